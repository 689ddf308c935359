/* A pass over the clients in one process. */
#ifndef SHEAF_EXECUTORS_FEDERATED_BLOCKS_H
#define SHEAF_EXECUTORS_FEDERATED_BLOCKS_H

#include "executors/federated/coordinator.h"

/* The `run_pass` of a coordinator that has a worker on each lane. The pass's `share` takes the
 * inputs <first client, clients, <a list for each member>>, and gives what it keeps as lists. */
sheaf_future *sheaf_run_blocks(sheaf_pass_call *call);

#endif
