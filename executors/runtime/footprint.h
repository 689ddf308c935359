/* A short program can inline to millions of nodes, so a budget has to count those. */
#ifndef SHEAF_EXECUTORS_RUNTIME_FOOTPRINT_H
#define SHEAF_EXECUTORS_RUNTIME_FOOTPRINT_H

#include "executors/executor.h"

/* `function`, whose nodes are charged to the request's budget for as long as it lasts. */
SHEAF_MUST_USE sheaf_status sheaf_charge_function(const sheaf_request *request,
                                                  const sheaf_value *function, sheaf_value **out);

#endif
