/* The source whose examples are values, which the job's stack fetches from URIs. */
#ifndef SHEAF_DATASETS_URI_SOURCE_H
#define SHEAF_DATASETS_URI_SOURCE_H

#include "datasets/source_formats.h"

/* Reads the keys `uri` and `type`, after `client`. */
SHEAF_MUST_USE sheaf_status sheaf_uri_source_read(sheaf_json place, sheaf_source *source);

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_uri_source_load(const sheaf_reading *reading,
                                                  sheaf_raw_examples *out);

#endif
