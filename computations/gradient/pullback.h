/* Sweeping a function that an intrinsic was given. Which outer tensors it reads is known only once
 * it has been swept, so it first becomes a pullback, which gives a gradient for each of them. */
#ifndef SHEAF_COMPUTATIONS_GRADIENT_PULLBACK_H
#define SHEAF_COMPUTATIONS_GRADIENT_PULLBACK_H

#include "computations/gradient/sweep.h"

typedef struct pullback {
    sheaf_node *function;
    size_t count;
    struct source {
        sheaf_node *node; /* in the outer function; a struct until the pullback is closed */
        size_t leaf;
    } * sources;
} pullback;

/* Sweeps the open function from `result`, given a gradient or NULL for each of its leaves. Returns
 * a struct with a gradient for each source. */
sheaf_node *sheaf_pullback_sweep(sweep *inner, sheaf_node *result, sheaf_node *const *gradients,
                                 pullback *made);

/* Closes that function on `result`, and ends its sweep. */
void sheaf_pullback_close(sweep *inner, sheaf_node *result, pullback *made);

/* Adds its sources to the `count` targets so far, each once, and returns the new count. */
size_t sheaf_pullback_targets(sweep *self, const pullback *made, size_t count,
                              sheaf_node **targets);

/* Adds each of `shares`, from a call of the pullback, to its target's place in `totals`. */
void sheaf_pullback_add(const sweep *self, const pullback *made, sheaf_node *shares,
                        sheaf_node **totals);

/* Gives each target its field of `totals`, and frees their slots. */
void sheaf_pullback_deliver(sweep *self, size_t count, sheaf_node *const *targets,
                            sheaf_node *totals);

#endif
