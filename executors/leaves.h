/* Flatten, gather, pack: how every executor deals with a struct. */
#ifndef SHEAF_EXECUTORS_LEAVES_H
#define SHEAF_EXECUTORS_LEAVES_H

#include "executors/executor.h"

/* What to do with one leaf. It sets one of the two: a leaf that is ready needs no future. */
typedef struct sheaf_leaf_outcome {
    sheaf_value *ready;
    sheaf_future *later;
} sheaf_leaf_outcome;

typedef sheaf_status (*sheaf_leaf_step)(sheaf_request *request, sheaf_value *leaf,
                                        sheaf_leaf_outcome *out);

/* The future `value` in which `step` has replaced, all at once, each leaf that is one of `wanted`,
 * a set of SHEAF_HOLDS bits. It looks inside structs, and inside the lists and federated values
 * that are not wanted themselves. */
sheaf_future *sheaf_gather_leaves(sheaf_request *request, const sheaf_value *value, unsigned wanted,
                                  sheaf_leaf_step step);

/* An `embed` method: `step` on the leaves that the class `embeds`, and then the stack below. */
sheaf_future *sheaf_embed_leaves(sheaf_request *request, sheaf_leaf_step step);

#endif
