/* The inside of a runtime. It is an object, so that stacks can outlive its threads. */
#ifndef SHEAF_EXECUTORS_RUNTIME_H
#define SHEAF_EXECUTORS_RUNTIME_H

#include "actors/lane.h"
#include "executors/registry.h"
#include "sheaf/runtime.h"

struct sheaf_runtime {
    sheaf_list *lanes;
    sheaf_list *engines;      /* one for each lane */
    sheaf_lane *io;           /* for reads that block */
    sheaf_registry executors; /* sheaf_executor_class objects */
    sheaf_registry backends;  /* sheaf_backend objects, by URI scheme */
    sheaf_registry published; /* values, for the `memory:` backend */
};

#endif
