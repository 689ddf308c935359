/* Words that are kept apart, but that people may have meant as one. */
#ifndef SHEAF_DATASETS_FORMATS_NEAR_DUPLICATES_H
#define SHEAF_DATASETS_FORMATS_NEAR_DUPLICATES_H

#include "datasets/formats/string_table.h"

/* Describes the first two that differ only in case or spacing, such as Oslo and oslo, or that are
 * one number, such as 007 and 7. The text is empty if there are none. `words` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_describe_near_duplicates(const sheaf_string_table *words,
                                                           sheaf_word_list *out);

#endif
