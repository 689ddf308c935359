/* Applying an encoding to the numbers of a sheet. */
#ifndef SHEAF_LEARNING_DATA_ENCODE_H
#define SHEAF_LEARNING_DATA_ENCODE_H

#include "learning/data/source.h"

/* Gives each category an input of its own, and then normalizes. The sheet's x has real numbers. */
SHEAF_MUST_USE sheaf_status sheaf_encode_features(sheaf_sheet *sheet,
                                                  const sheaf_encoding *encoding,
                                                  sheaf_value **out);

/* Fills gaps with means and standardizes, in place, as far as the encoding asks for either. While
 * it lacks moments this does nothing, so that they can be measured and `x` given here again. */
void sheaf_normalize(const sheaf_encoding *encoding, sheaf_value *x);

/* Renumbers the sheet's labels in place, if they are words. */
SHEAF_MUST_USE sheaf_status sheaf_encode_labels(sheaf_sheet *sheet, const sheaf_encoding *encoding);

#endif
