/* Arithmetic that formulas cannot express, or that several of them share. Each function takes a
 * tensor or a struct of tensors, and like the builder's own functions accepts NULL. */
#ifndef SHEAF_LEARNING_ARITHMETIC_H
#define SHEAF_LEARNING_ARITHMETIC_H

#include "learning/building.h"

/* The binary function `name` of each leaf and of `scalar`, which is cast to that leaf's dtype. */
sheaf_node *sheaf_build_with_scalar(sheaf_builder *builder, const char *name, sheaf_node *x,
                                    sheaf_node *scalar);

/* The L2 norm over all tensors, as float64, in which the squares of float32 cannot overflow. */
sheaf_node *sheaf_build_norm(sheaf_builder *builder, sheaf_node *x);

/* `x`, scaled down until that norm is at most `bound`: a bare number or a float64 scalar. */
sheaf_node *sheaf_build_clipped(sheaf_builder *builder, sheaf_node *x, sheaf_node *bound);

/* The sum of the squares of one tensor, in float64. */
sheaf_node *sheaf_build_sum_of_squares(sheaf_builder *builder, sheaf_node *tensor);

/* Integers as float64, so that they can be averaged; floats stay as they are. */
sheaf_node *sheaf_build_as_floats(sheaf_builder *builder, sheaf_node *x);

/* The reverse: `x` in the dtypes of `like`, rounded where those are integers. */
sheaf_node *sheaf_build_rounded_like(sheaf_builder *builder, sheaf_node *x, sheaf_node *like);

/* Whether `start` is true and every float in `x` is finite. */
sheaf_node *sheaf_build_all_finite(sheaf_builder *builder, sheaf_node *x, sheaf_node *start);

#endif
