/* Sharing examples among clients. A kind of partition is a row of the table in partition.c. */
#ifndef SHEAF_DATASETS_PARTITION_H
#define SHEAF_DATASETS_PARTITION_H

#include "datasets/examples.h"
#include "values/sequence.h"

typedef struct sheaf_partition {
    const struct sheaf_partition_kind *kind; /* NULL if the data names each example's client */
    sheaf_json place;
    size_t clients, shards_per_client;
    double alpha;
    bool balanced;

    /* Each row's client then follows from its own values, so the clients' sizes vary by chance. The
     * kinds that go by label then take the labels for this many equally common classes. */
    bool by_value;
    size_t classes;
} sheaf_partition;

/* Client i has the rows of `order` from `bounds[i]` up to `bounds[i + 1]`, which may be none. */
typedef struct sheaf_shares {
    sheaf_rows *order; /* NULL for the order they are stored in */
    sheaf_rows *bounds;
} sheaf_shares;

SHEAF_MUST_USE sheaf_status sheaf_partition_read(sheaf_json place, sheaf_partition *out);

sheaf_partition sheaf_partition_contiguous(size_t clients);

/* Whether it has no form by value, and is then dealt as `iid`. */
bool sheaf_partition_needs_positions(const sheaf_partition *partition);

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_partition_split(const sheaf_partition *partition,
                                                  const sheaf_examples *encoded, uint64_t seed,
                                                  sheaf_shares *out);
void sheaf_shares_clear(sheaf_shares *shares);

/* `owners` has the client of each row. A client's rows stay in order. The caller clears `out` even
 * if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_group_rows(const int32_t *owners, size_t rows, size_t clients,
                                             sheaf_shares *out);

/* The same for an int32 tensor, whose largest element is the last client. */
SHEAF_MUST_USE sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out);

/* Renumbers the clients in the order of their names. */
SHEAF_MUST_USE sheaf_status sheaf_sort_owners(sheaf_value **owners, sheaf_string_table **names);

/* Each label's examples are shared out in proportions drawn from a Dirichlet distribution. */
SHEAF_MUST_USE sheaf_status sheaf_split_dirichlet(const sheaf_partition *partition,
                                                  const sheaf_examples *encoded, uint64_t seed,
                                                  sheaf_shares *out);

/* The examples are sorted by label and cut into shards, which are dealt at random. */
SHEAF_MUST_USE sheaf_status sheaf_split_shards(const sheaf_partition *partition,
                                               const sheaf_examples *encoded, uint64_t seed,
                                               sheaf_shares *out);

#endif
