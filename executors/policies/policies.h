/* The executors that an operator adds to a stack. They use the public API alone, as a host's do. */
#ifndef SHEAF_EXECUTORS_POLICIES_POLICIES_H
#define SHEAF_EXECUTORS_POLICIES_POLICIES_H

#include "sheaf/extension.h"

/* The most that an option in seconds may be: about three years. */
#define SHEAF_MOST_SECONDS 1e8

/* Each is added with the runtime as its `user_data`. */
extern const sheaf_executor_definition sheaf_timeout_executor, sheaf_retry_executor,
    sheaf_limit_executor, sheaf_log_executor, sheaf_cache_executor;

SHEAF_MUST_USE sheaf_status sheaf_add_policy_executors(sheaf_runtime *runtime);

/* By a clock that never goes back. */
double sheaf_policy_seconds(void);

/* SHEAF_NO_MEMORY. */
SHEAF_MUST_USE sheaf_status sheaf_policy_no_memory(void) __attribute__((returns_nonnull));

#endif
