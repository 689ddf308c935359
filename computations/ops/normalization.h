/* The functions that are written with `normalize`, and the forms of it and of its gradient that do
 * the work around them too. Those forms are for the compiler alone. */
#ifndef SHEAF_COMPUTATIONS_OPS_NORMALIZATION_H
#define SHEAF_COMPUTATIONS_OPS_NORMALIZATION_H

#include "computations/op.h"

sheaf_node *sheaf_expand_layer_norm(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands);
sheaf_node *sheaf_expand_rms_norm(sheaf_builder *builder, size_t count,
                                  sheaf_node *const *operands);
sheaf_node *sheaf_expand_group_norm(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands);

/* The operands of `normalize`, and then those of its fused forms. In a gradient, all are one place
 * later. One that is left out is `centered` again. */
enum {
    SHEAF_NORM_X,
    SHEAF_NORM_AXES,
    SHEAF_NORM_EPSILON,
    SHEAF_NORM_CENTERED,
    SHEAF_NORM_GAMMA,
    SHEAF_NORM_BETA,   /* in a gradient, whatever has as many elements as there are channels */
    SHEAF_NORM_ADDEND, /* in a gradient, the result of the relu that the gradient passes through */
    SHEAF_NORM_OPERANDS
};

/* Bits of an op's `operation`. */
enum {
    SHEAF_NORM_BACKWARD = 1,
    SHEAF_NORM_RELU = 2,

    /* Two vectors follow the result's elements: the gradients of gamma and beta; or in the forward
     * pass, each group's sum and its sum of squared deviations. */
    SHEAF_NORM_SUMS = 4
};

bool sheaf_op_normalizes(const sheaf_op *op);
const sheaf_op *sheaf_fused_normalization(int operation);

/* Whether a call of such a form can run. */
bool sheaf_normalization_can_fuse(const sheaf_op_call *call);

/* Copies the first or the second of those vectors from behind its one operand. */
const sheaf_op *sheaf_normalization_sums(bool second);

#endif
