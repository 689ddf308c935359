/* What the parts of reverse-mode differentiation share. */
#ifndef SHEAF_COMPUTATIONS_GRADIENT_SWEEP_H
#define SHEAF_COMPUTATIONS_GRADIENT_SWEEP_H

#include "computations/intrinsic.h"

/* How a node depends on the parameter. Gradients flow only into those that are not INERT. */
typedef enum dependence {
    INERT,
    PART_OF_PARAMETER,
    DERIVED
} dependence;

typedef struct record {
    sheaf_node *node;
    dependence dependence;
    bool reached;         /* it has a gradient, or a tensor that is selected from it has */
    sheaf_node *gradient; /* of a tensor: the sum so far over its uses */
    size_t slot;          /* while a cond or a loop is swept, its place among the targets, from 1 */
} record;

typedef struct sweep {
    sheaf_builder *builder;
    const sheaf_node *parameter;
    struct sweep *outer;          /* for a branch or a step, the sweep of the function around it */
    SHEAF_VECTOR(record) records; /* by position */
} sweep;

dependence sheaf_dependence_of(const sweep *self, const sheaf_node *node);
record *sheaf_record_of(const sweep *self, const sheaf_node *node);

/* Gives a record to each node that has been built since. False once the builder has failed. */
bool sheaf_sweep_catch_up(sweep *self);

/* The leaves of a node, each with a record; or NULL. */
sheaf_node **sheaf_sweep_leaves(sweep *self, sheaf_node *node);

void sheaf_sweep_accumulate(sweep *self, const sheaf_node *tensor, sheaf_node *gradient);
void sheaf_sweep_back(sweep *self);
void sheaf_sweep_refuse(const sweep *self, const char *obstacle);

/* `total` is NULL before the first term. */
sheaf_node *sheaf_gradient_plus(sheaf_builder *builder, sheaf_node *total, sheaf_node *term);

/* A gradient, or zeros if it is NULL, with exactly the type of its leaf. */
sheaf_node *sheaf_gradient_conformed(sheaf_builder *builder, sheaf_node *gradient,
                                     sheaf_node *leaf);

/* These pass on the gradients of an intrinsic's leaves. */
void sheaf_sweep_cond(sweep *self, sheaf_node *cond);
void sheaf_sweep_reduce(sweep *self, sheaf_node *reduce);
void sheaf_sweep_iterate(sweep *self, sheaf_node *iterate);
void sheaf_sweep_sum(sweep *self, sheaf_node *sum);

#endif
