/* The inside of a runtime. It is an object, so that stacks can outlive its threads. */
#ifndef SHEAF_EXECUTORS_RUNTIME_RUNTIME_H
#define SHEAF_EXECUTORS_RUNTIME_RUNTIME_H

#include "actors/cancellation.h"
#include "actors/clock.h"
#include "actors/trace.h"
#include "executors/runtime/parallel_pool.h"
#include "executors/runtime/registry.h"
#include "sheaf/runtime.h"

struct sheaf_runtime {
    sheaf_runtime_options options; /* with the defaults filled in */
    sheaf_list *lanes;
    sheaf_list *schedulers; /* one for each lane */
    sheaf_parallel_pools *pools;
    sheaf_lane *io; /* for reads that block */
    sheaf_clock *clock;
    struct sheaf_network_lane *network;
    sheaf_cancellation *shutdown;

    sheaf_registry executors;  /* sheaf_executor_class objects */
    sheaf_registry backends;   /* sheaf_backend_definition objects, by URI scheme */
    sheaf_registry describers; /* sheaf_describer objects, likewise */
    sheaf_registry published;  /* values, for the `memory:` backend */

    sheaf_trace *trace;     /* NULL unless the host asked for it */
    sheaf_account *account; /* likewise */
    struct {
        atomic_uint_least64_t in_progress, finished, failed, refused;
    } calls;
};

/* One line to the host's log, if it has one. */
void sheaf_log(const sheaf_runtime *runtime, sheaf_log_level level, const char *format, ...)
    SHEAF_PRINTF(3, 4);

#endif
