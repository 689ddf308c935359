/* A gradient cannot flow into a sequence. So the maps and scans that make a loop's elements, if
 * they depend on the parameter, become part of its step, which then reads a source that does not.
 */
#ifndef SHEAF_COMPUTATIONS_GRADIENT_PIPELINE_H
#define SHEAF_COMPUTATIONS_GRADIENT_PIPELINE_H

#include "computations/gradient/backward.h"

typedef struct sheaf_pipeline {
    sheaf_builder *builder;
    sheaf_node *source;
    sheaf_node *initial; /* a tuple of the first state of each scan, in the type that it declares */
    struct sheaf_pipeline_stage *last;
} sheaf_pipeline;

/* False if the builder has failed, as it does at an intrinsic that no gradient can pass. */
bool sheaf_pipeline_find(backward_pass *pass, sheaf_node *sequence, sheaf_pipeline *out);

/* The sequence's element for one of the source's, in the open function. Moves `*state` on. */
sheaf_node *sheaf_pipeline_step(const sheaf_pipeline *pipeline, sheaf_node *element,
                                sheaf_node **state);

#endif
