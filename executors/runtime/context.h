/* The inside of a context. Requests always have one: the defaults are a constant. */
#ifndef SHEAF_EXECUTORS_RUNTIME_CONTEXT_H
#define SHEAF_EXECUTORS_RUNTIME_CONTEXT_H

#include "executors/runtime/client_failures.h"
#include "sheaf/executor.h"
#include "values/account.h"

#define SHEAF_DEFAULT_SHARE 100

/* The clients that a request is about. */
typedef struct sheaf_cohort {
    bool known;
    size_t count;
    size_t first;  /* the number of its first client in the whole call */
    bool is_block; /* the request is one block's work, on its way to a client stack */
} sheaf_cohort;

/* An object: what the host asked for, shared by all the contexts that derive from its own. */
typedef struct sheaf_call_options {
    void *state;
    const void *caller;  /* at a worker, whose call it is; only compared */
    sheaf_list *schemes; /* the texts of those that may be fetched; NULL for all */
    uint64_t deadline;   /* by uv_hrtime; 0 if there is none */
    uint64_t step_limit; /* see compiler/machine.h; only a worker sets it */

    /* In a worker's calls, the root of each `data` executor that names none: see
     * serialization/open_beneath_root.h. NULL in the host's own. */
    char *served_root;
    size_t budget, tolerated;
    unsigned share;
    atomic_bool cancelled;
    struct sheaf_cancellation *cancellation;
    _Atomic(sheaf_account *) account; /* made by its first work, which knows the runtime */
    atomic_int_least64_t used_time;   /* see executors/runtime/scheduler.c */
} sheaf_call_options;

/* An object: what became of the requests that a call had for other processes. Any thread. */
typedef struct sheaf_send_log {
    atomic_bool was_sent; /* any of them */
    atomic_bool was_cut; /* any that was sent lost its connection, or a result that it left there */
} sheaf_send_log;

/* What a round with differential privacy asks of the stack. */
typedef struct sheaf_call_privacy {
    bool sends_once;     /* a request that was resent would draw new noise that nobody counts */
    sheaf_send_log *log; /* or NULL */

    /* Whether a client is lost with a child must not depend on the rest of the cohort. So clients
     * go to children by their `keys`, and a `composing` that lacks those needs all its children. */
    bool hides_cohort;
    struct sheaf_rows *keys; /* a hash of each client; or NULL */
} sheaf_call_privacy;

struct sheaf_context {
    sheaf_call_options *call_options; /* NULL for the defaults */
    uint64_t deadline;                /* an executor's, beside that of `call_options`; or 0 */
    bool awaits_result;               /* a remote call settles only once the worker has answered */
    sheaf_cohort cohort;
    sheaf_client_failures *failures; /* of this call; NULL if there can be none */
    sheaf_client_failures *record;   /* of all calls, for the host to read; NULL for the defaults */
    bool dispensable; /* a quorum can do without this work, so do not wait for a lost link */
    sheaf_call_privacy privacy;
    struct sheaf_fetch_group *fetch_group; /* see executors/data/fetch_group.h; or NULL */
    unsigned fetch_depth;                  /* how many backends' fetches are making this call */
};

const sheaf_context *sheaf_context_or_default(const sheaf_context *context);

/* The same call, about other clients. Deriving from the host's own context begins a call. */
SHEAF_MUST_USE sheaf_status sheaf_context_derive(const sheaf_context *context, sheaf_cohort cohort,
                                                 sheaf_context **out);

/* The same, for a call that may lose children, and so records failures even if it tolerates
 * none. */
SHEAF_MUST_USE sheaf_status sheaf_context_begin(const sheaf_context *context, sheaf_cohort cohort,
                                                sheaf_context **out);

/* The same call, for sheaf_request_attempt. 0 `milliseconds` add no deadline. */
SHEAF_MUST_USE sheaf_status sheaf_context_attempt(const sheaf_context *context,
                                                  uint64_t milliseconds, sheaf_context **out);

/* The earlier of its two deadlines, by uv_hrtime; 0 if it has none. */
static inline uint64_t sheaf_context_deadline(const sheaf_context *context) {
    uint64_t hosts = context->call_options ? context->call_options->deadline : 0;
    return context->deadline && (!hosts || context->deadline < hosts) ? context->deadline : hosts;
}

/* The clients whose own failure a call can go on after. */
static inline size_t sheaf_context_tolerated(const sheaf_context *context) {
    return context->call_options ? context->call_options->tolerated : 0;
}

/* Whether a call under it has gone on without some client, which repeating it could not undo. */
static inline bool sheaf_context_has_failures(const sheaf_context *context) {
    size_t client;
    sheaf_status error;
    return sheaf_context_failure(context, 0, &client, &error);
}

static inline const char *sheaf_context_served_root(const sheaf_context *context) {
    return context->call_options ? context->call_options->served_root : NULL;
}

/* An address that stands for whom the work is done, and lasts as long as `context`. */
const void *sheaf_context_tenant(const sheaf_context *context);

/* Whether it has a list of schemes that allows this one. */
bool sheaf_context_lists_scheme(const sheaf_context *context, sheaf_string scheme);

/* SHEAF_OK if work under `context` may fetch URIs of this scheme. */
SHEAF_MUST_USE sheaf_status sheaf_context_expect_scheme(const sheaf_context *context,
                                                        sheaf_string scheme);

/* Takes a future that something outside Sheaf settles. Gives one that also settles when the call is
 * cancelled, its deadline passes, or the runtime shuts down. */
sheaf_future *sheaf_context_guard(const sheaf_context *context, sheaf_runtime *runtime,
                                  sheaf_future *future);

/* The account that work under `context` is charged to, borrowed; NULL if nobody counts. */
SHEAF_MUST_USE sheaf_status sheaf_context_account(const sheaf_context *context,
                                                  const sheaf_runtime *runtime,
                                                  sheaf_account **out);

/* SHEAF_OK if the call can go on without `client`, who has failed with `error`, which is borrowed.
 */
SHEAF_MUST_USE sheaf_status sheaf_context_tolerate(const sheaf_context *context, size_t client,
                                                   sheaf_status error);

/* SHEAF_OK if the number of clients is known, and else an error that says how to give it. */
SHEAF_MUST_USE sheaf_status sheaf_cohort_expect_known(sheaf_cohort cohort);

#endif
