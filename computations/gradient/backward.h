/* The backward pass over one function, which keeps a record for each of its nodes. */
#ifndef SHEAF_COMPUTATIONS_GRADIENT_BACKWARD_H
#define SHEAF_COMPUTATIONS_GRADIENT_BACKWARD_H

#include "computations/intrinsic.h"

/* How a node depends on the parameter. Gradients flow only into those that are not INDEPENDENT. */
typedef enum dependence {
    INDEPENDENT,
    PART_OF_PARAMETER,
    DERIVED
} dependence;

typedef struct record {
    sheaf_node *node;
    dependence dependence;
    bool reached;         /* it has a gradient, or a tensor that is selected from it has */
    sheaf_node *gradient; /* of a tensor: the sum so far over its uses */
    size_t slot; /* in a cond's or a loop's gradient, its place among the targets, from 1 */
} record;

typedef struct backward_pass {
    sheaf_builder *builder;
    const sheaf_node *parameter;
    struct backward_pass *outer;  /* for a branch or a step, that of the function around it */
    SHEAF_VECTOR(record) records; /* by position */
} backward_pass;

static inline bool sheaf_is_float_tensor(const sheaf_type *type) {
    return type->kind == SHEAF_TENSOR &&
           sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS | SHEAF_HALVES);
}

dependence sheaf_dependence_of(const backward_pass *self, const sheaf_node *node);
record *sheaf_record_of(const backward_pass *self, const sheaf_node *node);

/* Gives a record to each node that has been built since. False once the builder has failed. */
bool sheaf_backward_add_records(backward_pass *self);

/* The leaves of a node, each with a record; or NULL. */
sheaf_node **sheaf_backward_leaves(backward_pass *self, sheaf_node *node);

void sheaf_backward_accumulate(backward_pass *self, const sheaf_node *tensor, sheaf_node *gradient);
void sheaf_backward_run(backward_pass *self);
void sheaf_backward_refuse(const backward_pass *self, const char *obstacle);

/* Refuses a loop's state that holds a sequence, whose gradient would be lost silently. */
bool sheaf_backward_can_carry(const backward_pass *self, const sheaf_type *state);

/* `total` is NULL before the first term. */
sheaf_node *sheaf_gradient_plus(sheaf_builder *builder, sheaf_node *total, sheaf_node *term);

/* A gradient, or zeros if it is NULL, with exactly the type of its leaf. */
sheaf_node *sheaf_gradient_conformed(sheaf_builder *builder, sheaf_node *gradient,
                                     sheaf_node *leaf);

/* These pass on the gradients of an intrinsic's leaves. */
void sheaf_backward_cond(backward_pass *self, sheaf_node *cond);
void sheaf_backward_reduce(backward_pass *self, sheaf_node *reduce);
void sheaf_backward_iterate(backward_pass *self, sheaf_node *iterate);
void sheaf_backward_scan(backward_pass *pass, sheaf_node *scan);
void sheaf_backward_sum(backward_pass *self, sheaf_node *sum);

#endif
