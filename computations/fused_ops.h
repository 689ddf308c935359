/* Ops that do the work of two, for the compiler alone: they have neither type rule nor gradient.
 * Each takes the scratch of the op that it extends, and is NULL if there is no such op. */
#ifndef SHEAF_COMPUTATIONS_FUSED_OPS_H
#define SHEAF_COMPUTATIONS_FUSED_OPS_H

#include "computations/op.h"

/* op(...) + bias, where the bias lies along the last axis and becomes the first operand. */
const sheaf_op *sheaf_op_with_bias(const sheaf_op *op);

/* relu(op(...)). */
const sheaf_op *sheaf_op_with_relu(const sheaf_op *op);

/* relu_gradient(op(g, x, ...), x). */
const sheaf_op *sheaf_op_with_relu_gradient(const sheaf_op *op);

/* op(x, a, y - z, b) on float32, where `z` becomes the last operand. */
const sheaf_op *sheaf_op_with_difference(const sheaf_op *op);

#endif
