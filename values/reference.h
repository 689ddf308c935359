/* Data references. */
#ifndef SHEAF_VALUES_REFERENCE_H
#define SHEAF_VALUES_REFERENCE_H

#include <string.h>

#include "values/value.h"

/* sheaf_value_data, for the URI that is `start` and then `end`. */
SHEAF_MUST_USE sheaf_status sheaf_data_joined(const char *start, const char *end,
                                              const sheaf_type *type, sheaf_value **out);

static inline bool sheaf_uri_has_scheme(const char *uri, const char *scheme) {
    return !strncmp(uri, scheme, strlen(scheme)) && uri[strlen(scheme)] == ':';
}

#endif
