/* The bound on the norms of updates, for the stages `clip` and `dp`: a number, or an estimate that
 * follows a quantile of them, as in Andrew et al., "Differentially Private Learning with Adaptive
 * Clipping". */
#ifndef SHEAF_LEARNING_AGGREGATION_CLIPPING_H
#define SHEAF_LEARNING_AGGREGATION_CLIPPING_H

#include "learning/aggregation/stage.h"

typedef struct sheaf_bound {
    double initial;
    double quantile, learning_rate; /* both 0 if it is fixed */
} sheaf_bound;

/* Reads a number, or the `object` of job_keys.c. */
SHEAF_MUST_USE sheaf_status sheaf_bound_read(sheaf_json place, const char *object,
                                             sheaf_bound *out);

static inline bool sheaf_bound_adapts(const sheaf_bound *bound) {
    return bound->learning_rate > 0;
}

/* A stage's initial state: <norm=float64>, or <> if it is fixed. */
sheaf_node *sheaf_build_bound_state(sheaf_builder *builder, const sheaf_bound *bound);

/* The bound in this round, as float64. */
sheaf_node *sheaf_build_bound(const sheaf_stage_call *call, const sheaf_bound *bound);

/* Sets the next state and the metrics, given the share of the updates that were within it. */
void sheaf_adapt_bound(sheaf_stage_call *call, const sheaf_bound *bound, sheaf_node *share);

#endif
