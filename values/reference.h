/* Data references. */
#ifndef SHEAF_VALUES_REFERENCE_H
#define SHEAF_VALUES_REFERENCE_H

#include "values/value.h"

/* sheaf_value_data, for the URI that is `start` and then `end`. */
SHEAF_MUST_USE sheaf_status sheaf_data_joined(const char *start, const char *end,
                                              const sheaf_type *type, sheaf_value **out);

#endif
