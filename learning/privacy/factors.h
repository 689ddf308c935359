/* One tensor of one row's gradient, kept as the factors that the backward pass would multiply out.
 * Its norm follows from them, and many rows' factors go into one matrix product. */
#ifndef SHEAF_LEARNING_PRIVACY_FACTORS_H
#define SHEAF_LEARNING_PRIVACY_FACTORS_H

#include "learning/building.h"

/* Either `whole`, or the matrix leftᵀ·right with `updates` added to its rows at `indices`. What is
 * absent is NULL. */
typedef struct sheaf_factors {
    sheaf_node *whole;
    int64_t rows, columns, depth, count;
    sheaf_node *left, *right;      /* [depth, rows] and [depth, columns] */
    sheaf_node *indices, *updates; /* [count] and [count, columns] */
} sheaf_factors;

/* An array with one for each leaf of `gradient`, whose nodes are the open function's own; or NULL.
 * A leaf stays whole if that is quicker, or if it is made in any way that is not known here. */
sheaf_factors *sheaf_find_factors(sheaf_builder *builder, sheaf_node *gradient);

/* Squares of norms, as float64 scalars. Rounding may leave `squares` just below zero. A whole
 * tensor has only that. */
typedef struct sheaf_factor_norms {
    sheaf_node *squares;  /* of the tensor */
    sheaf_node *rounding; /* of the most that scaling and multiplying out in float32 can add */
    sheaf_node *unscaled; /* of the factor that is not scaled, which magnifies any underflow */
} sheaf_factor_norms;

sheaf_factor_norms sheaf_build_factor_norms(sheaf_builder *builder, const sheaf_factors *factors);

/* The factors of the tensor times `scale`, as a struct. If that float64 is 0, they are zeros, even
 * where they were not finite. */
sheaf_node *sheaf_build_scaled_factors(sheaf_builder *builder, const sheaf_factors *factors,
                                       sheaf_node *scale);

/* `total` plus the tensor that such a struct stands for, or plus those of a batch of them. */
sheaf_node *sheaf_build_factors_added(sheaf_builder *builder, const sheaf_factors *factors,
                                      sheaf_node *total, sheaf_node *scaled);

#endif
