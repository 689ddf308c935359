/* One process among MPI's ranks. Rank 0 runs a command, and the others serve the rank above them.
 * None of these may be called from one of Sheaf's own threads. */
#ifndef SHEAF_TRANSPORTS_MPI_RANKS_H
#define SHEAF_TRANSPORTS_MPI_RANKS_H

#include "sheaf/stack.h"

typedef struct sheaf_ranks sheaf_ranks;

/* Every rank calls each of these two once. Leaving waits for the neighbouring ranks to leave. */
sheaf_ranks *sheaf_ranks_join(void);
void sheaf_ranks_leave(sheaf_ranks *ranks);

bool sheaf_ranks_is_first(const sheaf_ranks *ranks);

/* This rank's threads: what rank 0 was `asked` for, or for 0 its part of this machine's cores. */
size_t sheaf_ranks_threads(sheaf_ranks *ranks, size_t asked);

/* The stack that `config` describes at rank 0, spread over this rank and those below it. */
SHEAF_MUST_USE sheaf_status sheaf_ranks_create_stack(sheaf_ranks *ranks, sheaf_runtime *runtime,
                                                     const sheaf_stack_config *config,
                                                     sheaf_executor **out);

/* For the other ranks. Waits until rank 0 has made its stack; false if it leaves without one. */
bool sheaf_ranks_await_start(sheaf_ranks *ranks);

/* Answers the rank above until it leaves: on `stack`, or with `failure`, which is borrowed. */
void sheaf_ranks_serve(sheaf_ranks *ranks, sheaf_executor *stack, sheaf_status failure);

#endif
