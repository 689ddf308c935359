/* Messages between neighbouring ranks. One thread makes every MPI call for them. */
#ifndef SHEAF_TRANSPORTS_MPI_PROGRESS_THREAD_H
#define SHEAF_TRANSPORTS_MPI_PROGRESS_THREAD_H

#include "serialization/file.h"

typedef struct sheaf_envelope {
    uint64_t kind; /* the sender's own, but for SHEAF_MPI_CLOSE */
    uint64_t number, code;
} sheaf_envelope;

#define SHEAF_MPI_CLOSE 0 /* the last message that one rank sends another */

/* Runs on the progress thread, for each neighbour's messages in order. It borrows `body`. */
typedef void (*sheaf_mpi_handler)(void *state, int sender, sheaf_envelope envelope,
                                  sheaf_bytes *body);

/* An object. */
typedef struct sheaf_progress_thread sheaf_progress_thread;

/* Nobody else may call MPI until the thread is closed. */
SHEAF_MUST_USE sheaf_status sheaf_progress_thread_open(size_t count, const int *neighbours,
                                                       sheaf_mpi_handler handler, void *state,
                                                       sheaf_progress_thread **out);

/* Any thread. Retains `body`, which may be NULL. Once the thread is closing, it drops the
 * message. */
void sheaf_progress_thread_send(sheaf_progress_thread *progress, int rank, sheaf_envelope envelope,
                                const sheaf_bytes *body);

/* Any thread. Between these two, the rank works on its own clients, and messages for it can wait a
 * millisecond. They nest. */
void sheaf_progress_thread_begin_work(sheaf_progress_thread *progress);
void sheaf_progress_thread_end_work(sheaf_progress_thread *progress);

/* Sends SHEAF_MPI_CLOSE to every neighbour, and waits for theirs. */
void sheaf_progress_thread_close(sheaf_progress_thread *progress);

/* Any thread. Ends all ranks. A message that cannot be taken would leave its sender waiting for
 * ever. */
_Noreturn void sheaf_progress_thread_abort(sheaf_status cause);

#endif
