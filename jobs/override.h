/* Changing a job's document before it is read. */
#ifndef SHEAF_JOBS_OVERRIDE_H
#define SHEAF_JOBS_OVERRIDE_H

#include "serialization/json/document.h"

/* Applies `a.b=JSON`. An array's item is `a[2]` or `a.2`, and must exist; objects that are missing
 * on the way are made. */
SHEAF_MUST_USE sheaf_status sheaf_override(json_t *document, const char *assignment);

#endif
