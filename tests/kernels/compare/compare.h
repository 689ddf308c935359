/* Compares an instruction set's kernels with the scalar ones, on awkward shapes, in buffers that
 * touch unreadable pages. Needs no library, so that it can be cross-compiled. */
#ifndef SHEAF_TESTS_KERNELS_COMPARE_H
#define SHEAF_TESTS_KERNELS_COMPARE_H

#include "base/object.h"
#include "kernels/isa.h"

/* Each prints the first difference that it finds, and then gives false. */
bool products_agree(const sheaf_kernels *kernels);
bool elementwise_agrees(const sheaf_kernels *kernels);
bool functions_are_accurate(const sheaf_kernels *kernels);
bool reductions_agree(const sheaf_kernels *kernels);
bool matrix_functions_agree(const sheaf_kernels *kernels);
bool attention_agrees(const sheaf_kernels *kernels);
bool normalizations_agree(const sheaf_kernels *kernels);
bool convolutions_agree(const sheaf_kernels *kernels);
bool grouped_convolutions_agree(const sheaf_kernels *kernels);
bool wide_convolutions_agree(const sheaf_kernels *kernels);
bool poolings_agree(const sheaf_kernels *kernels);
bool winograd_agrees(const sheaf_kernels *kernels);
bool pooled_convolutions_agree(const sheaf_kernels *kernels);
bool fused_kernels_agree(const sheaf_kernels *kernels);
bool double_kernels_agree(const sheaf_kernels *kernels);
bool random_kernels_agree(const sheaf_kernels *kernels);

extern const sheaf_kernels scalar_kernels;

/* Memory that lasts until the same slot is asked for again. By turns, it ends or starts at a page
 * that faults. */
#define FENCED_SLOTS 10
void *fenced(size_t slot, size_t size);

typedef enum filling {
    WHOLE,     /* small whole numbers, whose sums and products are exact in any order */
    FRACTIONS, /* from -8 to 8 */
    AWKWARD,   /* those, among zeros, denormals, infinities and NaN */
} filling;

float *fenced_floats(size_t slot, size_t count, filling kind);
uint64_t draw(uint64_t bound);

/* So that a check gets the same numbers whatever has run before it. */
void restart_draws(uint64_t stream);

/* The floats from one to the other. NaN is next to nothing but NaN. */
uint64_t floats_apart(float a, float b);

/* Prints a line, and gives false. */
bool differs(const sheaf_kernels *kernels, const char *format, ...) SHEAF_PRINTF(2, 3);

#endif
