/* Sheets of the formats that store whole arrays. */
#ifndef SHEAF_DATASETS_ARRAYS_H
#define SHEAF_DATASETS_ARRAYS_H

#include "datasets/source.h"

/* Completes a sheet that has only `x`, and perhaps `y` and `owners`, as they were stored. */
SHEAF_MUST_USE sheaf_status sheaf_raw_examples_of_arrays(const sheaf_reading *reading,
                                                         sheaf_raw_examples *raw);

/* Numbers the clients in order of first appearance. `stored` has a number or a text for each of
 * `rows`. The caller releases `names` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_number_owners(const sheaf_value *stored, size_t rows,
                                                sheaf_string_table **names, sheaf_value **out);

/* The error for a label that closed classes lack. */
SHEAF_MUST_USE sheaf_status sheaf_unknown_class(const sheaf_encoding *encoding, sheaf_string label);

#endif
