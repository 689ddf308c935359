/* Partitions that give each client its own mix of labels. Their draws go by the seed and the
 * labels' values, so a test set that is split alike gives each client the mix that it trains on. */
#ifndef SHEAF_DATASETS_SKEW_H
#define SHEAF_DATASETS_SKEW_H

#include "datasets/partition.h"

/* Each label's examples are shared out in proportions drawn from a Dirichlet distribution. */
SHEAF_MUST_USE sheaf_status sheaf_split_dirichlet(const sheaf_partition *partition,
                                                  const sheaf_examples *encoded, uint64_t seed,
                                                  sheaf_shares *out);

/* The examples are sorted by label and cut into shards, which are dealt at random. */
SHEAF_MUST_USE sheaf_status sheaf_split_shards(const sheaf_partition *partition,
                                               const sheaf_examples *encoded, uint64_t seed,
                                               sheaf_shares *out);

#endif
