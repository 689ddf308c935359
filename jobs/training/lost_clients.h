/* What training and testing do about the children that a call went on without. */
#ifndef SHEAF_JOBS_TRAINING_LOST_CLIENTS_H
#define SHEAF_JOBS_TRAINING_LOST_CLIENTS_H

#include "executors/runtime/client_failures.h"
#include "values/fields.h"

/* After the one call that was made under `context`: takes those that it lost out of its `clients`,
 * and their members out of its `result`. */
SHEAF_MUST_USE sheaf_status sheaf_leave_out_lost(const sheaf_context *context, sheaf_rows *clients,
                                                 sheaf_value **result);

/* A struct with the cause under each lost child's name; NULL if none was lost. */
SHEAF_MUST_USE sheaf_status sheaf_list_lost(const sheaf_context *context, sheaf_value **out);

#endif
