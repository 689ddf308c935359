/* Adds the policy executors to a runtime, and has what they share. */
#include "executors/policies/policies.h"

#include <time.h>

sheaf_status sheaf_add_policy_executors(sheaf_runtime *runtime) {
    static const sheaf_executor_definition *const all[] = {
        &sheaf_timeout_executor, &sheaf_retry_executor, &sheaf_limit_executor, &sheaf_log_executor,
        &sheaf_cache_executor};
    for (size_t i = 0; i < sizeof all / sizeof(void *); i++) {
        sheaf_executor_definition definition = *all[i];
        definition.user_data = runtime;
        SHEAF_TRY(sheaf_runtime_add_executor(runtime, &definition));
    }
    return SHEAF_OK;
}

double sheaf_policy_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

sheaf_status sheaf_policy_no_memory(void) {
    return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
}
