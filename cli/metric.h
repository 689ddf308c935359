/* Reading a round's line of metrics. A private job's lacks some fields, and a user's program may
 * give any, so nothing is taken for granted. Each `object` may be NULL. */
#ifndef SHEAF_CLI_METRIC_H
#define SHEAF_CLI_METRIC_H

#include "sheaf/learning.h"

/* The field, if it is a scalar. */
const sheaf_value *sheaf_metric_scalar(const sheaf_value *object, const char *name);

/* Whether the field is a `float32`, `float64` or `int64` scalar. */
bool sheaf_metric_number(const sheaf_value *object, const char *name, double *out);

/* Empty unless the field is a `str` scalar. */
sheaf_string sheaf_metric_text(const sheaf_value *object, const char *name);

#endif
