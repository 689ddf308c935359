/* Statistics are the non-trainable numbers that a pass in training replaces. Only they are sent to
 * the server, which takes their weighted mean; frozen weights and those of layers that stay at the
 * clients are left alone. */
#ifndef SHEAF_LEARNING_ALGORITHMS_STATISTICS_H
#define SHEAF_LEARNING_ALGORITHMS_STATISTICS_H

#include "learning/algorithms/task.h"

/* Those of WEIGHTS, as floats. They are sent whole: a mean of changes, added to the old value,
 * could round a variance to less than zero. */
sheaf_node *sheaf_build_statistics(const sheaf_task *task, sheaf_node *weights);

/* The non-trainable part of `weights` with such statistics. Integers are rounded. */
sheaf_node *sheaf_build_with_statistics(const sheaf_task *task, sheaf_node *weights,
                                        sheaf_node *statistics);

#endif
