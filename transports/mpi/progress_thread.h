/* Letters between neighbouring ranks. One thread makes every MPI call for them. */
#ifndef SHEAF_TRANSPORTS_MPI_PROGRESS_THREAD_H
#define SHEAF_TRANSPORTS_MPI_PROGRESS_THREAD_H

#include "serialization/file.h"

typedef struct sheaf_envelope {
    uint64_t kind; /* the sender's own, but for SHEAF_FAREWELL */
    uint64_t number, code;
} sheaf_envelope;

#define SHEAF_FAREWELL 0 /* the last letter that one rank sends another */

/* Runs on the post's thread, for each neighbour's letters in order. It borrows `body`. */
typedef void (*sheaf_letter_handler)(void *state, int sender, sheaf_envelope envelope,
                                     sheaf_bytes *body);

/* An object. */
typedef struct sheaf_post sheaf_post;

/* Nobody else may call MPI from now until the post is closed. */
SHEAF_MUST_USE sheaf_status sheaf_post_open(size_t count, const int *neighbours,
                                            sheaf_letter_handler handler, void *state,
                                            sheaf_post **out);

/* Any thread. Retains `body`, which may be NULL. Once the post is closing it drops the letter. */
void sheaf_post_send(sheaf_post *post, int rank, sheaf_envelope envelope, const sheaf_bytes *body);

/* Any thread. Between these two, the rank works on its own clients, and letters for it can wait a
 * millisecond. They nest. */
void sheaf_post_clock_in(sheaf_post *post);
void sheaf_post_clock_out(sheaf_post *post);

/* Says farewell to every neighbour, and waits for theirs. */
void sheaf_post_close(sheaf_post *post);

/* Any thread. Ends all ranks. A letter that cannot be taken would leave its sender waiting for
 * ever. */
_Noreturn void sheaf_post_abort(sheaf_status cause);

#endif
