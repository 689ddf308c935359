/* Data references. */
#ifndef SHEAF_VALUES_REFERENCE_H
#define SHEAF_VALUES_REFERENCE_H

#include <string.h>

#include "values/value.h"

/* sheaf_value_data, for the URI that is `start` and then `end`. */
SHEAF_MUST_USE sheaf_status sheaf_data_joined(const char *start, const char *end,
                                              const sheaf_type *type, sheaf_value **out);

/* sheaf_value_data, for a URI that has been read from a text. `is_callers`: that is JSON which the
 * host may have been sent, so the reference gets SHEAF_HOLDS_PARSED. */
SHEAF_MUST_USE sheaf_status sheaf_data_parsed(const char *uri, const sheaf_type *type,
                                              bool is_callers, sheaf_value **out);

static inline bool sheaf_uri_has_scheme(const char *uri, const char *scheme) {
    return !strncmp(uri, scheme, strlen(scheme)) && uri[strlen(scheme)] == ':';
}

/* A reference to data that Sheaf has published for a call of its own. A context's `schemes` need
 * not list it, so they can keep that call from all other published data. */
SHEAF_MUST_USE sheaf_status sheaf_data_own(const char *uri, const sheaf_type *type,
                                           sheaf_value **out);

#endif
