/* Replicas: copies of published data that another process can read for itself.
 *
 * A `memory:` reference means nothing in another process, so a link normally sends the data. If its
 * name has a replica, each link first asks whether its far end finds the same data there, and if so
 * sends only the URI. */
#ifndef SHEAF_EXECUTORS_DATA_REPLICAS_H
#define SHEAF_EXECUTORS_DATA_REPLICAS_H

#include "sheaf/executor.h"
#include "sheaf/runtime.h"

/* Declares that `memory:NAME/PATH` equals the URI `replica` + PATH, in any process that can fetch
 * the int32 at `replica` + "check". NULL withdraws that. Any thread. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_publish_replica(sheaf_runtime *runtime, const char *name,
                                                          const char *replica);

/* Has every far end fetch the "check" of `replica`, a string object, without waiting. So they read
 * their files while this process reads its own. */
void sheaf_stack_announce_replica(sheaf_executor *stack, const char *replica);

/* Whether some of the stack is in another process. */
bool sheaf_stack_has_remote(const sheaf_executor *stack);

/* Whether it has a `composing`. */
bool sheaf_stack_has_children(const sheaf_executor *stack);

#endif
