/* Sharing examples among clients, once the client of each is known. */
#ifndef SHEAF_DATASETS_OWNERS_H
#define SHEAF_DATASETS_OWNERS_H

#include "datasets/partition.h"

/* `owners` has the client of each row. A client's rows stay in order. The caller clears `out` even
 * if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_group_rows(const int32_t *owners, size_t rows, size_t clients,
                                             sheaf_shares *out);

/* The same for an int32 tensor, whose largest element is the last client. */
SHEAF_MUST_USE sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out);

/* Renumbers the clients in the order of their names. */
SHEAF_MUST_USE sheaf_status sheaf_sort_owners(sheaf_value **owners, sheaf_string_table **names);

#endif
