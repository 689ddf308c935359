/* The clients that a call went on without: those whose own failure was tolerated, and those that
 * were abandoned with a lost child. Any thread. */
#ifndef SHEAF_EXECUTORS_RUNTIME_CLIENT_FAILURES_H
#define SHEAF_EXECUTORS_RUNTIME_CLIENT_FAILURES_H

#include "sheaf/context.h"
#include "values/sequence.h"

typedef struct sheaf_client_failures sheaf_client_failures;

/* Takes up to `limit` failures, and passes all it is told on to `whole`, which may be NULL. NULL if
 * there is no memory. */
sheaf_client_failures *sheaf_client_failures_create(sheaf_client_failures *whole, size_t limit);

/* The failures among some of the clients of `whole`, renumbered: client i here is client `first +
 * positions[i]` there. The positions ascend. */
SHEAF_MUST_USE sheaf_status sheaf_client_failures_part(sheaf_client_failures *whole, size_t first,
                                                       const sheaf_rows *positions,
                                                       sheaf_client_failures **out);

/* Records a client and retains its error, unless the limit is reached: then fails with it. */
SHEAF_MUST_USE sheaf_status sheaf_client_failures_add(sheaf_client_failures *failures,
                                                      size_t client, sheaf_status error);

/* Records `count` clients from `first` on, which went with a lost child. There is no limit to
 * them. It retains `error`, and `child`, a string object or NULL. */
SHEAF_MUST_USE sheaf_status sheaf_client_failures_abandon(sheaf_client_failures *failures,
                                                          size_t first, size_t count,
                                                          const char *child, sheaf_status error);

/* These accept NULL, which has none. */
size_t sheaf_client_failures_among(sheaf_client_failures *failures, size_t first, size_t count);
size_t sheaf_client_failures_abandoned(sheaf_client_failures *failures); /* how many clients */
bool sheaf_client_failures_at(sheaf_client_failures *failures, size_t index, size_t *client,
                              sheaf_status *error);
bool sheaf_client_failures_child(sheaf_client_failures *failures, size_t index, const char **name,
                                 sheaf_status *error);

/* The host's `context`, which may be NULL, with an empty record of failures of its own. */
SHEAF_MUST_USE sheaf_status sheaf_context_branch(const sheaf_context *context, sheaf_context **out);

#endif
