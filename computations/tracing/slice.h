/* A slice is the part of a trace that some nodes need, built again with others in place of a few.
 * Pruning, gradients and models all come down to this. Errors are held back by its builder. */
#ifndef SHEAF_COMPUTATIONS_TRACING_SLICE_H
#define SHEAF_COMPUTATIONS_TRACING_SLICE_H

#include "computations/tracing/tracer.h"

typedef struct sheaf_slice_entry {
    sheaf_node *node;
    sheaf_node *image; /* what stands for it in the copy; NULL until that is made */
    bool is_fed;
    struct sheaf_slice_entry *user; /* these two are the stack of the walk */
    size_t next_operand;
} sheaf_slice_entry;

/* Starts as {tracer, builder}, and ends with sheaf_slice_clear.
 *
 * If the builder is the tracer's own, the slice is in place: it ends at the values of variables,
 * and a node that nothing has changed stands for itself. */
typedef struct sheaf_slice {
    const sheaf_tracer *tracer;
    sheaf_builder *builder;
    sheaf_index index;
    SHEAF_VECTOR(sheaf_slice_entry *) reached; /* operands first; without what is fed */
    size_t copied;
} sheaf_slice;

/* Makes `image` stand for a node that has not been reached. */
void sheaf_slice_feed(sheaf_slice *slice, sheaf_node *node, sheaf_node *image);

/* Adds what `node` needs to `reached`. */
void sheaf_slice_reach(sheaf_slice *slice, sheaf_node *node);

/* The same, and it builds all that has no image yet in the open function. Gives that of `node`. */
sheaf_node *sheaf_slice_copy(sheaf_slice *slice, sheaf_node *node);

void sheaf_slice_clear(sheaf_slice *slice);

/* The computation that `define` builds from a slice, in a new builder. */
typedef sheaf_node *(*sheaf_slice_program)(sheaf_slice *slice, void *state);
SHEAF_MUST_USE sheaf_status sheaf_slice_compose(const sheaf_tracer *tracer,
                                                sheaf_slice_program define, void *state,
                                                sheaf_computation **out);

#endif
