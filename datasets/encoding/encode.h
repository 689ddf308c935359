/* Applying an encoding to the numbers of a sheet. */
#ifndef SHEAF_DATASETS_ENCODING_ENCODE_H
#define SHEAF_DATASETS_ENCODING_ENCODE_H

#include "datasets/source_formats.h"

/* Gives the features that go to integer inputs a mean of 0 and a deviation of 1, if they would
 * else be measured. It does nothing while open categories leave their places unknown. */
void sheaf_exempt_integers(sheaf_encoding *encoding, const sheaf_input_spec *input_spec);

/* The model's inputs: each category gets one of its own, gaps are filled and numbers standardized,
 * all before any is rounded to sheaf_input_spec_dtype. A number that its input cannot hold is an
 * error. An array that needs none of that keeps its dtype. The sheet's x has real numbers, a row of
 * which gives as many inputs as the model has, and is used up. */
SHEAF_MUST_USE sheaf_status sheaf_encode_features(sheaf_raw_examples *raw,
                                                  const sheaf_encoding *encoding,
                                                  const sheaf_input_spec *input_spec,
                                                  sheaf_value **out);

/* The sheet's x as it is, with one number for each feature, to measure moments on. */
SHEAF_MUST_USE sheaf_status sheaf_raw_features(const sheaf_raw_examples *raw,
                                               const sheaf_encoding *encoding,
                                               const sheaf_input_spec *input_spec,
                                               sheaf_value **out);

/* Renumbers the sheet's labels in place, if they are words. */
SHEAF_MUST_USE sheaf_status sheaf_encode_labels(sheaf_raw_examples *raw,
                                                const sheaf_encoding *encoding);

#endif
