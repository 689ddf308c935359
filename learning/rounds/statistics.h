/* Statistics are the non-trainable numbers that a pass in training replaces. Only they are sent to
 * the server, which takes their weighted mean; frozen weights and those of layers that stay at the
 * clients are left alone. */
#ifndef SHEAF_LEARNING_ROUNDS_STATISTICS_H
#define SHEAF_LEARNING_ROUNDS_STATISTICS_H

#include "learning/rounds/task.h"

/* The changes in the statistics from one WEIGHTS to another, as floats. */
sheaf_node *sheaf_build_statistics_change(const sheaf_task *task, sheaf_node *before,
                                          sheaf_node *after);

/* The non-trainable part of `weights` after such a change. Integers are rounded. */
sheaf_node *sheaf_build_changed_statistics(const sheaf_task *task, sheaf_node *weights,
                                           sheaf_node *change);

#endif
