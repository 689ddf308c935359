/* Requests and replies between a rank and its neighbours in the tree. */
#ifndef SHEAF_TRANSPORTS_MPI_LINKS_H
#define SHEAF_TRANSPORTS_MPI_LINKS_H

#include <jansson.h>

#include "base/status.h"
#include "sheaf/runtime.h"
#include "transports/mpi/progress_thread.h"
#include "transports/service/link.h"

/* The executor above a rank's own clients, which tells the progress thread when they are at
 * work. Traces show its name. */
#define SHEAF_BUSY_MARKER_EXECUTOR "shift"

/* The ranks form a binomial tree under rank 0. Each works on its own share of the clients, and
 * hands the rest to the ranks just below it, so no rank has more than log2(N) links. */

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

/* An object. */
typedef struct sheaf_links sheaf_links;

SHEAF_MUST_USE sheaf_status sheaf_links_open(const sheaf_tree *tree, sheaf_links **out);
void sheaf_links_close(sheaf_links *links);

/* Lets stacks name {"executor": "rank", "number": N}, where N is a branch, and "shift". */
SHEAF_MUST_USE sheaf_status sheaf_links_add_executors(sheaf_links *links, sheaf_runtime *runtime);

/* Sends each branch the launch configuration, which comes before any request. */
void sheaf_links_send_config(sheaf_links *links, const sheaf_bytes *config);

/* Waits for the launch configuration. NULL if the rank above leaves first. */
sheaf_bytes *sheaf_links_await_config(sheaf_links *links);

/* Answers the rank above until it leaves: as `caller`, or else with `failure`. */
void sheaf_links_serve(sheaf_links *links, sheaf_caller *caller, sheaf_status failure);

#endif
