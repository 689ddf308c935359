/* How the states of a round that is a program start, if it has no `initialize`. */
#ifndef SHEAF_LEARNING_ALGORITHMS_USUAL_START_H
#define SHEAF_LEARNING_ALGORITHMS_USUAL_START_H

#include "learning/algorithms/task.h"

/* A value of `type` at the server: whatever fits of the field `name` of what a built-in algorithm
 * makes of the placed `weights`, and elsewhere zeros. */
sheaf_node *sheaf_build_usual_start(const sheaf_task *task, sheaf_node *weights, const char *name,
                                    const sheaf_type *type);

#endif
