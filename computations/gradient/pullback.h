/* A branch or a step gets a backward pass of its own. Which outer tensors it reads is known only
 * afterwards, so it first becomes a pullback: a function that gives a gradient for each of them. */
#ifndef SHEAF_COMPUTATIONS_GRADIENT_PULLBACK_H
#define SHEAF_COMPUTATIONS_GRADIENT_PULLBACK_H

#include "computations/gradient/backward.h"

typedef struct pullback {
    sheaf_node *function;
    size_t count;
    struct source {
        sheaf_node *node; /* in the outer function; a struct until the pullback is closed */
        size_t leaf;
    } * sources;
} pullback;

/* Runs the backward pass of the open function from `result`, given a gradient or NULL for each of
 * its leaves. Returns a struct with a gradient for each source. */
sheaf_node *sheaf_pullback_run(backward_pass *inner, sheaf_node *result,
                               sheaf_node *const *gradients, pullback *made);

/* Closes that function on `result`, and ends its backward pass. */
void sheaf_pullback_close(backward_pass *inner, sheaf_node *result, pullback *made);

#endif
