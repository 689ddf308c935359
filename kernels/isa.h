/* The table of float32 kernels that each instruction set provides. */
#ifndef SHEAF_KERNELS_ISA_H
#define SHEAF_KERNELS_ISA_H

#include "kernels/fused.h"
#include "kernels/packed_product.h"

/* The softmax of an element of a row is exp(element - largest) / total. */
typedef struct sheaf_normalizer {
    float largest, total;
} sheaf_normalizer;

/* Whatever is NULL here falls to the scalar kernels. */
typedef struct sheaf_isa {
    const char *name;
    size_t lanes;
    void (*choose_product)(sheaf_product *product); /* sets `run` and `scratch_size` */
    void (*multiply_packed)(const sheaf_packed_product *product, size_t left, size_t width);
    sheaf_elementwise_kernel elementwise[SHEAF_ELEMENTWISE_COUNT];
    sheaf_elementwise_kernel words[SHEAF_ELEMENTWISE_COUNT]; /* on uint32 */
    sheaf_elementwise_kernel cast_bytes;                     /* from uint8 or bool */
    sheaf_reduction_kernel reductions[SHEAF_REDUCTION_COUNT];
    sheaf_elementwise_kernel fused_maps[SHEAF_FUSED_MAP_COUNT];
    sheaf_matrix_kernel matrix_functions[SHEAF_MATRIX_FUNCTION_COUNT];

    /* On one long row; never NULL. The second is scale * softmax(in) + offset, maybe in place. */
    sheaf_normalizer (*find_normalizer)(size_t count, const float *in);
    void (*scale_softmax)(size_t count, float *out, const float *in, sheaf_normalizer normalizer,
                          float scale, float offset);

    /* On short rows; never NULL. Makes `out` into gradient - out * sum(gradient). */
    void (*subtract_shares)(size_t rows, size_t columns, float *out, const float *gradient);

    const struct sheaf_attention_kernel *attention;
    const struct sheaf_normalization_kernel *normalization;
    const struct sheaf_double_isa *doubles;
    const struct sheaf_random_isa *random; /* has no scalar counterpart */
    const struct sheaf_image_isa *images;
} sheaf_isa;

extern const sheaf_isa sheaf_avx512, sheaf_avx2, sheaf_neon, sheaf_portable;

/* In the order of sheaf_runnable_isa. */
const sheaf_isa *sheaf_isa_at(size_t index);

/* Another library that takes over the products at which it is faster. */
typedef struct sheaf_product_library {
    bool (*take)(sheaf_product *product);
} sheaf_product_library;

struct sheaf_kernels {
    const sheaf_isa *isa;
    sheaf_product_library *library; /* an object, or NULL */
};

#endif
