/* How many rows hold each word of an encoding's open columns. */
#ifndef SHEAF_DATASETS_ENCODING_RARE_WORDS_H
#define SHEAF_DATASETS_ENCODING_RARE_WORDS_H

#include "datasets/source_formats.h"

typedef SHEAF_VECTOR(size_t) sheaf_word_counts;

/* Starts as {0}, and is cleared whatever fails. It has the features, and then the classes. */
typedef SHEAF_VECTOR(sheaf_word_counts) sheaf_tally;

/* `encoding` has the sheet's features in their order, and all its words. */
SHEAF_MUST_USE sheaf_status sheaf_tally_add(sheaf_tally *tally, const sheaf_encoding *encoding,
                                            const sheaf_raw_examples *raw);

SHEAF_MUST_USE sheaf_status sheaf_tally_drop_rare_words(const sheaf_tally *tally, size_t least_rows,
                                                        sheaf_encoding *encoding);

void sheaf_tally_clear(sheaf_tally *tally);

#endif
