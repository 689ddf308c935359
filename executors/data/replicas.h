/* Published data that another process may be able to read for itself.
 *
 * A `memory:` reference means nothing elsewhere, so a link has to carry what it stands for. If its
 * name has an origin, each link first asks its far end whether it finds the same data there, and if
 * so sends only the URI. */
#ifndef SHEAF_EXECUTORS_DATA_REPLICAS_H
#define SHEAF_EXECUTORS_DATA_REPLICAS_H

#include "sheaf/executor.h"
#include "sheaf/runtime.h"

/* Says that `memory:NAME/PATH` is also the URI that is `replica` and then PATH, wherever the int32
 * at `replica` and then "check" can be fetched. NULL withdraws that. Any thread. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_publish_replica(sheaf_runtime *runtime, const char *name,
                                                          const char *replica);

/* Has every far end fetch the "check" of `replica`, a counted text, and waits for none. So each
 * can read its files while this process does. */
void sheaf_stack_announce_replica(sheaf_executor *stack, const char *replica);

/* Whether some of the stack is in another process. */
bool sheaf_stack_reaches_out(const sheaf_executor *stack);

/* Whether it has a `composing`. */
bool sheaf_stack_has_children(const sheaf_executor *stack);

#endif
