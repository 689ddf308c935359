/* Changes to a job's `data` that only say how to read the same examples. */
#ifndef SHEAF_JOBS_OUTPUT_RESPELLING_H
#define SHEAF_JOBS_OUTPUT_RESPELLING_H

#include "serialization/json/document.h"

/* Takes those out of the `data` of two jobs, so that what still differs is a change: a source's
 * `encoding`, a site's copy of a shared source, and lists of words, or of sites' features, that
 * used to be learned. `sees_order` is whether the data's checksum would notice words in another
 * order. */
SHEAF_MUST_USE sheaf_status sheaf_drop_respellings(json_t *now, json_t *before, bool sees_order);

#endif
