/* A classifier's predictions, in the user's own labels. */
#ifndef SHEAF_DATASETS_TABLES_DECODE_H
#define SHEAF_DATASETS_TABLES_DECODE_H

#include "datasets/tables/encoding.h"

/* An int32 class becomes its label, and probabilities become a struct with a field for each class.
 * What the encoding has no labels for stays as it is. */
SHEAF_MUST_USE sheaf_status sheaf_decode_prediction(const sheaf_encoding *encoding,
                                                    const sheaf_value *prediction,
                                                    sheaf_value **out);

#endif
