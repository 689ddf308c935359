/* Makes raw examples from the formats that store whole arrays. */
#ifndef SHEAF_DATASETS_ARRAY_EXAMPLES_H
#define SHEAF_DATASETS_ARRAY_EXAMPLES_H

#include "datasets/source_formats.h"

/* Completes raw examples that have only `x`, and perhaps `y` and `owners`, as they were stored. */
SHEAF_MUST_USE sheaf_status sheaf_raw_examples_of_arrays(const sheaf_reading *reading,
                                                         sheaf_raw_examples *raw);

/* Numbers the clients in order of first appearance. `stored` has a number or a text for each of
 * `rows`. The caller releases `names` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_number_owners(const sheaf_value *stored, size_t rows,
                                                sheaf_string_table **names, sheaf_value **out);

/* The error for a label that closed classes lack. */
SHEAF_MUST_USE sheaf_status sheaf_unknown_class(const sheaf_encoding *encoding, sheaf_string label);

/* Drops rows and sets zeros as for a table's empty cells. The arrays are as stored. */
SHEAF_MUST_USE sheaf_status sheaf_apply_missing(sheaf_missing policy, sheaf_raw_examples *raw);

/* For inputs, whose rows keep their places: `dropped` gets a float32 for each, which is 1 if the
 * policy drops it, and such a row's NaNs become zeros. It is left alone if no row is dropped. */
SHEAF_MUST_USE sheaf_status sheaf_mark_missing(sheaf_missing policy, sheaf_raw_examples *raw,
                                               sheaf_value **dropped);

#endif
