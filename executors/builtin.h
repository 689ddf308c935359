/* The executors that every runtime knows. */
#ifndef SHEAF_EXECUTORS_BUILTIN_H
#define SHEAF_EXECUTORS_BUILTIN_H

#include "executors/executor.h"

extern const sheaf_executor_class sheaf_resolving_executor, sheaf_federating_executor,
    sheaf_composing_executor, sheaf_sizing_executor, sheaf_sequence_executor, sheaf_data_executor,
    sheaf_eager_executor;

/* Stands before every executor that `is_elsewhere`: see executors/data/replicas.h. */
extern const sheaf_executor_class sheaf_replicas_executor;

/* Ends a stack that nothing else ends, by refusing what gets that far. */
extern const sheaf_executor_class sheaf_floor_executor;

#endif
