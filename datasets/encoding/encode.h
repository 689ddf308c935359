/* Applies an encoding to raw examples. */
#ifndef SHEAF_DATASETS_ENCODING_ENCODE_H
#define SHEAF_DATASETS_ENCODING_ENCODE_H

#include "datasets/source_formats.h"

/* Gives the features that go to integer inputs a mean of 0 and a deviation of 1, if they would
 * otherwise be measured. It does nothing while open categories leave their places unknown. */
void sheaf_exempt_integers(sheaf_encoding *encoding, const sheaf_input_spec *input_spec);

/* The model's inputs: each category gets one of its own, missing values are filled and numbers
 * standardized, all before any is rounded to sheaf_input_spec_dtype. A number that its input cannot
 * hold is an error. An array that needs none of that keeps its dtype. `raw->x` has real numbers, a
 * row of which gives as many inputs as the model has, and is used up. */
SHEAF_MUST_USE sheaf_status sheaf_encode_features(sheaf_raw_examples *raw,
                                                  const sheaf_encoding *encoding,
                                                  const sheaf_input_spec *input_spec,
                                                  sheaf_value **out);

/* `raw->x` as it is, with one number for each feature, to measure moments on. */
SHEAF_MUST_USE sheaf_status sheaf_raw_features(const sheaf_raw_examples *raw,
                                               const sheaf_encoding *encoding,
                                               const sheaf_input_spec *input_spec,
                                               sheaf_value **out);

/* Renumbers the labels in place, if they are words. */
SHEAF_MUST_USE sheaf_status sheaf_encode_labels(sheaf_raw_examples *raw,
                                                const sheaf_encoding *encoding);

/* For rare_words.c: how many rows hold each word of a column. */
typedef SHEAF_VECTOR(size_t) sheaf_column_counts;

/* Starts as {0}, and is cleared whatever fails. It has the features, and then the classes. */
typedef SHEAF_VECTOR(sheaf_column_counts) sheaf_word_counts;

/* `encoding` has the features of `raw` in their order, and all its words. */
SHEAF_MUST_USE sheaf_status sheaf_count_words(sheaf_word_counts *counts,
                                              const sheaf_encoding *encoding,
                                              const sheaf_raw_examples *raw);

/* Takes the words that fewer than SHEAF_LEAST_ROWS_REPORTED rows hold out of the open columns. */
SHEAF_MUST_USE sheaf_status sheaf_drop_rare_words(const sheaf_word_counts *counts,
                                                  sheaf_encoding *encoding);

void sheaf_word_counts_clear(sheaf_word_counts *counts);

#endif
