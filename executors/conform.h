/* Inside a stack, a value need only fit its type. What leaves the stack has exactly that type. */
#ifndef SHEAF_EXECUTORS_CONFORM_H
#define SHEAF_EXECUTORS_CONFORM_H

#include "executors/runtime/context.h"

/* `value` with the names of `type`, and with a member for each client where the type has one. */
SHEAF_MUST_USE sheaf_status sheaf_conform(const sheaf_value *value, const sheaf_type *type,
                                          sheaf_cohort cohort, sheaf_value **out);

#endif
