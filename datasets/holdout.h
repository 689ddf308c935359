/* Keeping a fraction of each client's examples back, to test on. */
#ifndef SHEAF_DATASETS_HOLDOUT_H
#define SHEAF_DATASETS_HOLDOUT_H

#include "datasets/partition.h"

/* One side of the split. It depends on the client alone. */
typedef struct sheaf_holdout {
    double fraction; /* 0 keeps nothing back */
    uint64_t seed;
    bool is_test;

    /* Each row is then held by chance, as its values and its client's name decide. Otherwise a
     * client holds its exact share, as its index and its count of rows decide. */
    bool by_value;
    const sheaf_string_table *names; /* borrowed; or NULL */
} sheaf_holdout;

/* Narrows a client's table to that side. The table owns its `order`. */
SHEAF_MUST_USE sheaf_status sheaf_holdout_table(sheaf_holdout side, size_t client,
                                                sheaf_table *table);

/* The same for all clients. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_holdout_shares(sheaf_holdout side, const sheaf_examples *encoded,
                                                 const sheaf_shares *shares, sheaf_shares *out);

#endif
