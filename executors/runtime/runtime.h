/* The inside of a runtime. It is an object, so that stacks can outlive its threads. */
#ifndef SHEAF_EXECUTORS_RUNTIME_RUNTIME_H
#define SHEAF_EXECUTORS_RUNTIME_RUNTIME_H

#include <pthread.h>

#include "actors/cancellation.h"
#include "actors/event_lane.h"
#include "actors/trace.h"
#include "base/redaction.h"
#include "base/text.h"
#include "executors/runtime/scheduler.h"
#include "sheaf/runtime.h"
#include "sheaf/type.h"

/* Objects by name. Any thread. The search is linear, since a runtime has only a handful of each
 * kind. */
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

/* A new reference to the object at `index`, or NULL past the last. */
void *sheaf_registry_at(sheaf_registry *registry, size_t index);

struct sheaf_runtime {
    sheaf_runtime_options options; /* with the defaults filled in */
    sheaf_list *lanes;
    sheaf_list *schedulers; /* one for each lane */
    sheaf_parallel_pools *pools;
    sheaf_lane *io;                    /* for reads that block */
    sheaf_lane *waiting;               /* see sheaf_runtime_waiting_lane; under the lock of `io` */
    struct sheaf_limiter *io_places;   /* shares its threads among tenants */
    sheaf_event_lane *clock, *network; /* for timers; for sockets */
    sheaf_cancellation *shutdown;
    sheaf_redactions redactions; /* what its stack files read from the environment */

    sheaf_registry executors;  /* sheaf_executor_class objects */
    sheaf_registry backends;   /* sheaf_backend_definition objects, by URI scheme */
    sheaf_registry describers; /* sheaf_describer objects, likewise */
    sheaf_registry published;  /* values, for the `memory:` backend */
    sheaf_registry plugins;    /* see executors/plugins.c */
    pthread_mutex_t loading;   /* held while plug-ins are loaded */
    _Atomic(pthread_t) loader; /* the thread that holds it, or 0 */

    sheaf_trace *trace;     /* NULL unless the host asked for it */
    sheaf_account *account; /* likewise */
    struct {
        atomic_uint_least64_t in_progress, finished, failed, refused;
    } calls;
};

/* One line to the host's log, if it has one. */
void sheaf_log(const sheaf_runtime *runtime, sheaf_log_level level, const char *format, ...)
    SHEAF_PRINTF(3, 4);

/* An object: one of the runtime's bounded number of calls in progress, until it is released. */
typedef struct sheaf_permit sheaf_permit;

/* SHEAF_BUSY if the runtime is full. */
SHEAF_MUST_USE sheaf_status sheaf_admit(sheaf_runtime *runtime, sheaf_permit **out);

/* Takes both, and gives the call's outcome once the permit has been released. */
sheaf_future *sheaf_permit_follow(sheaf_permit *permit, sheaf_future *call);

/* A pool for work that blocks until a future settles, borrowed. That future may need an I/O thread,
 * so such work must not take one. The pool is made when it is first asked for. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_waiting_lane(sheaf_runtime *runtime, sheaf_lane **out);

#endif
