/* The ranks form a binomial tree under rank 0. Each works on its own share of the clients, and
 * hands the rest to the ranks just below it, so no rank has more than log2(N) links. */
#ifndef SHEAF_TRANSPORTS_MPI_TREE_H
#define SHEAF_TRANSPORTS_MPI_TREE_H

#include <jansson.h>

#include "base/status.h"

#define SHEAF_MAX_BRANCHES 31

typedef struct sheaf_tree {
    int rank, ranks;
    int parent; /* of all but rank 0 */
    size_t count;
    int branches[SHEAF_MAX_BRANCHES];
} sheaf_tree;

sheaf_tree sheaf_tree_at(int rank, int ranks);

/* A stack file's document for this rank, with a `composing` over `entries` and the branches, each
 * of which is an executor named "rank". NULL if there is no memory. */
json_t *sheaf_tree_stack(const sheaf_tree *tree, json_t *entries);

#endif
