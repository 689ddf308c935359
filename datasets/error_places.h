/* Adds a place to an error about data, and to the safe message that a worker sends to its caller.
 */
#ifndef SHEAF_DATASETS_ERROR_PLACES_H
#define SHEAF_DATASETS_ERROR_PLACES_H

#include "serialization/json/document.h"

/* sheaf_json_annotate for a key of a job, which a worker may send back to whoever gave it. */
SHEAF_MUST_USE sheaf_status sheaf_annotate_key(sheaf_json place, sheaf_status status);

/* sheaf_annotate_safe, where the safe message has a place of its own. */
SHEAF_MUST_USE sheaf_status sheaf_annotate_apart(sheaf_status status, const char *place,
                                                 const char *safe_place);

#endif
