/* The vector kernels that work in float64. Norms and privacy noise spend their time in these. */
#ifndef SHEAF_KERNELS_DOUBLES_H
#define SHEAF_KERNELS_DOUBLES_H

#include "kernels/kernels.h"

/* a·bᵀ in float64, of float32 [rows, depth] and [columns, depth]. Only the sums are rounded. If
 * `a` is `b`, it takes half the time. */
typedef void (*sheaf_widened_product)(size_t rows, size_t columns, size_t depth, double *out,
                                      const float *a, const float *b);

/* A step of Gram and Schmidt's method, on the columns of `panel`, [length, SHEAF_PROJECTED].
 * Subtracts `last` times its overlap from each, and then sets the overlaps to their products with
 * `next`. Every instruction set gives the bits of the plain loops. */
#define SHEAF_PROJECTED 16
typedef void (*sheaf_projection)(size_t length, double *panel, double *overlaps, const double *last,
                                 const double *next);

typedef struct sheaf_double_isa {
    sheaf_elementwise_kernel elementwise[SHEAF_ELEMENTWISE_COUNT]; /* NULL falls to the scalar */
    sheaf_elementwise_kernel widen, narrow;                        /* from and to float32 */
    sheaf_widened_product widened_product;
    sheaf_projection project;
} sheaf_double_isa;

/* NULL means that the casts and the product have to be run apart. */
sheaf_widened_product sheaf_widened_product_find(const sheaf_kernels *kernels);

/* That of the best instruction set. */
sheaf_projection sheaf_projection_find(void);

#endif
