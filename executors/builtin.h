/* The built-in executors. To add one, define its class (executors/executor.h), declare it here, and
 * list it in `add_builtins` in executors/runtime/runtime.c. */
#ifndef SHEAF_EXECUTORS_BUILTIN_H
#define SHEAF_EXECUTORS_BUILTIN_H

#include "executors/executor.h"

extern const sheaf_executor_class sheaf_resolving_executor, sheaf_federating_executor,
    sheaf_composing_executor, sheaf_sizing_executor, sheaf_sequence_executor, sheaf_data_executor,
    sheaf_eager_executor;

/* Inserted above every executor that `is_remote`: see executors/data/replicas.h. */
extern const sheaf_executor_class sheaf_replicas_executor;

/* Appended to a stack that has no last executor, to refuse whatever gets that far. */
extern const sheaf_executor_class sheaf_floor_executor;

/* The `configure` of a class whose definition has one. */
SHEAF_MUST_USE sheaf_status sheaf_configure_shared(sheaf_executor *executor,
                                                   const sheaf_executor_config *config);

/* The function that a coordinator's content, or that of `sizing`, was embedded from; or NULL. */
const sheaf_value *sheaf_kept_function(const sheaf_value *content);
const sheaf_value *sheaf_measured_function(const sheaf_value *content);

#endif
