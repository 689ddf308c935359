/* A trace as a pure function of its variables, whole or pruned. */
#ifndef SHEAF_COMPUTATIONS_TRACING_PRUNE_H
#define SHEAF_COMPUTATIONS_TRACING_PRUNE_H

#include "computations/tracing/tracer.h"

typedef struct sheaf_pruning {
    size_t feed_count, fetch_count;
    const char *const *feeds, *const *fetches;
} sheaf_pruning;

/* The function (<variables, argument> -> <assigned, result>), without `argument` if there is none.
 * `variables` has the value of each in order, and `assigned` the new values of those that change,
 * under their names. A NULL `pruning` keeps the trace's argument, result and every assignment. */
SHEAF_MUST_USE sheaf_status sheaf_tracer_lift(const sheaf_tracer *tracer,
                                              const sheaf_pruning *pruning,
                                              sheaf_computation **out);

#endif
