/* Sharing examples among clients. A kind of partition is a row of the table in partition.c. */
#ifndef SHEAF_LEARNING_DATA_PARTITION_H
#define SHEAF_LEARNING_DATA_PARTITION_H

#include "learning/data/dataset.h"
#include "values/sequence.h"

typedef struct sheaf_partition {
    const struct sheaf_partition_kind *kind; /* NULL if the data names each example's client */
    sheaf_json place;
    size_t clients, shards_per_client;
    double alpha;
    bool balanced;
} sheaf_partition;

/* Client i has the rows of `order` from `bounds[i]` up to `bounds[i + 1]`, which may be none. */
typedef struct sheaf_shares {
    sheaf_rows *order; /* NULL for the order they are stored in */
    sheaf_rows *bounds;
} sheaf_shares;

SHEAF_MUST_USE sheaf_status sheaf_partition_read(sheaf_json place, sheaf_partition *out);

sheaf_partition sheaf_partition_contiguous(size_t clients);

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_partition_split(const sheaf_partition *partition,
                                                  const sheaf_dataset *dataset, uint64_t seed,
                                                  sheaf_shares *out);
void sheaf_shares_clear(sheaf_shares *shares);

#endif
