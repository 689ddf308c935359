/* Divides examples among clients. A kind of partition is a row of the table in partition.c. */
#ifndef SHEAF_DATASETS_PARTITION_H
#define SHEAF_DATASETS_PARTITION_H

#include "datasets/model_examples.h"

typedef struct sheaf_partition {
    const struct sheaf_partition_kind *kind; /* NULL if the data names each example's client */
    sheaf_json place;
    size_t clients, shards_per_client;
    double alpha;
    bool balanced;

    /* If set, a hash of each row's values picks its client, so the clients' sizes vary by chance.
     * The kinds that go by label then assume `classes` equally common classes. */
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

/* Whether it has no form by value, and is then replaced by `iid`. */
bool sheaf_partition_needs_positions(const sheaf_partition *partition);

/* `owners` is the int32 client of each row, or NULL. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_partition_split(const sheaf_partition *partition,
                                                  const sheaf_table *rows,
                                                  const sheaf_value *owners, uint64_t seed,
                                                  sheaf_shares *out);
void sheaf_shares_clear(sheaf_shares *shares);

/* `owners` has the client of each row. A client's rows stay in order. The caller clears `out` even
 * if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_group_rows(const int32_t *owners, size_t rows, size_t clients,
                                             sheaf_shares *out);

/* The same for an int32 tensor, whose largest element is the last client. */
SHEAF_MUST_USE sheaf_status sheaf_split_by_owner(const sheaf_value *owners, sheaf_shares *out);

/* Each label's examples are shared out in proportions drawn from a Dirichlet distribution. */
SHEAF_MUST_USE sheaf_status sheaf_split_dirichlet(const sheaf_partition *partition,
                                                  const sheaf_table *rows, uint64_t seed,
                                                  sheaf_shares *out);

/* The examples are sorted by label and cut into shards, which are assigned at random. */
SHEAF_MUST_USE sheaf_status sheaf_split_shards(const sheaf_partition *partition,
                                               const sheaf_table *rows, uint64_t seed,
                                               sheaf_shares *out);

/* The training or the test side of a holdout: see holdout.c. Other clients have no effect on it. */
typedef struct sheaf_holdout {
    double fraction; /* 0 keeps nothing back */
    uint64_t seed;
    bool is_test;

    /* If set, a hash of each row's values and its client's name decides whether it is held out.
     * Otherwise a client holds out its exact share, chosen by its index and its count of rows. */
    bool by_value;
    const sheaf_string_table *names; /* borrowed; or NULL */
} sheaf_holdout;

/* Narrows a client's table to that side. The table owns its `order`. */
SHEAF_MUST_USE sheaf_status sheaf_holdout_table(sheaf_holdout side, size_t client,
                                                sheaf_table *table);

/* The same for all clients. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_holdout_shares(sheaf_holdout side, sheaf_value *examples,
                                                 const sheaf_shares *shares, sheaf_shares *out);

#endif
