/* Requests and replies between a rank and its neighbours in the tree. */
#ifndef SHEAF_TRANSPORTS_MPI_LINKS_H
#define SHEAF_TRANSPORTS_MPI_LINKS_H

#include "transports/mpi/tree.h"
#include "transports/service/link.h"

/* An object. */
typedef struct sheaf_links sheaf_links;

SHEAF_MUST_USE sheaf_status sheaf_links_open(const sheaf_tree *tree, sheaf_links **out);
void sheaf_links_close(sheaf_links *links);

/* Lets stacks name {"executor": "rank", "number": N}, where N is a branch, and "shift". */
SHEAF_MUST_USE sheaf_status sheaf_links_add_executors(sheaf_links *links, sheaf_runtime *runtime);

/* Sends each branch its orders, which come before any request. */
void sheaf_links_send_orders(sheaf_links *links, const sheaf_bytes *orders);

/* Waits for this rank's orders. NULL if the rank above leaves first. */
sheaf_bytes *sheaf_links_await_orders(sheaf_links *links);

/* Answers the rank above until it leaves: as `caller`, or else with `trouble`. */
void sheaf_links_serve(sheaf_links *links, sheaf_caller *caller, sheaf_status trouble);

#endif
