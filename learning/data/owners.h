/* Sharing examples among the clients that a column of the data names. */
#ifndef SHEAF_LEARNING_DATA_OWNERS_H
#define SHEAF_LEARNING_DATA_OWNERS_H

#include "learning/data/partition.h"

/* `owners` has the int32 client of each example. A client's rows stay in order. The caller clears
 * `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out);

#endif
