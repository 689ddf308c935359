/* Objects by name. Any thread. */
#ifndef SHEAF_EXECUTORS_RUNTIME_REGISTRY_H
#define SHEAF_EXECUTORS_RUNTIME_REGISTRY_H

#include <pthread.h>

#include "base/text.h"
#include "sheaf/type.h"

/* Searched from end to end: a runtime has a handful of each kind of name. */
typedef struct sheaf_registry {
    pthread_rwlock_t lock;
    SHEAF_VECTOR(struct sheaf_registry_entry) entries;
} sheaf_registry;

void sheaf_registry_init(sheaf_registry *registry);
void sheaf_registry_clear(sheaf_registry *registry);

/* Retains `object` in place of what had the name. NULL removes it. */
SHEAF_MUST_USE sheaf_status sheaf_registry_put(sheaf_registry *registry, const char *name,
                                               const void *object);

/* A new reference in `out`, or an error that calls the name an unknown `what` and lists the known.
 */
SHEAF_MUST_USE sheaf_status sheaf_registry_find(sheaf_registry *registry, const char *what,
                                                sheaf_string name, void *out);

#endif
