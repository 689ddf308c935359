/* What data.missing does with the NaNs of arrays. Means are filled in later, by encode.h. */
#ifndef SHEAF_DATASETS_MISSING_VALUES_H
#define SHEAF_DATASETS_MISSING_VALUES_H

#include "datasets/source.h"

/* Drops rows and sets zeros as for a table's empty cells. The sheet's arrays are as stored. */
SHEAF_MUST_USE sheaf_status sheaf_apply_missing(sheaf_missing policy, sheaf_raw_examples *raw);

/* For inputs, whose rows keep their places: `dropped` gets a float32 for each, which is 1 if the
 * policy drops it, and such a row's NaNs become zeros. It is left alone if no row is dropped. */
SHEAF_MUST_USE sheaf_status sheaf_mark_missing(sheaf_missing policy, sheaf_raw_examples *raw,
                                               sheaf_value **dropped);

#endif
