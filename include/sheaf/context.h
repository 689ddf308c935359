/* What goes along with a request, all the way down a stack. Where a function takes a context, NULL
 * stands for the defaults. Calls that share a context share its deadline, budget and turns. Any
 * thread may use one, while its calls run too. */
#ifndef SHEAF_CONTEXT_H
#define SHEAF_CONTEXT_H

#include "sheaf/value.h"

typedef struct sheaf_context sheaf_context;

typedef struct sheaf_context_options {
    size_t size;      /* sizeof(sheaf_context_options) */
    bool has_clients; /* if not, their number comes from a call's argument */
    size_t clients;

    const void *state; /* such as the tenant, for backends and executors to read */

    uint64_t timeout_milliseconds; /* from now; then work ends with SHEAF_DEADLINE_EXCEEDED */

    /* Bytes that the values made for its calls may hold at once. Beyond it, SHEAF_OVER_BUDGET. */
    size_t memory_budget;

    /* Its weight where contexts compete for a lane: 200 gets twice the time of the default, 100. */
    unsigned share;

    /* Clients whose data or work may fail in a call. Such a client is left out of that pass and the
     * later ones, and its members in a per-client result are zeros. */
    size_t tolerated_failures;

    /* Unless NULL, the only URI schemes that its calls may fetch in this process, such as "sqlite".
     * "*" stands for all, and with a count of 0 nothing is fetched. `file:`, `examples:` and
     * `memory:` know nothing of tenants, so a reference to them that was read from JSON is refused
     * unless it is listed here. A program in the notation counts as the host's own code. */
    size_t scheme_count;
    const char *const *schemes;
} sheaf_context_options;

/* `options` may be NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_context_create(const sheaf_context_options *options,
                                                           sheaf_context **out);

/* Ends the work under `context` within a batch, with SHEAF_CANCELLED, and frees what that work
 * held. Later calls under it are cancelled too. The caller keeps its reference. */
SHEAF_API void sheaf_context_cancel(sheaf_context *context);

/* The `state` of its options, borrowed. */
SHEAF_API void *sheaf_context_state(const sheaf_context *context);

/* SHEAF_OK while work under `context` should go on. A backend that works for long asks this. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_context_check(const sheaf_context *context);

/* Client `index` among those that calls went on without so far, in their order: one whose failure
 * was tolerated, or whose child was lost. Gives the client's position in its call, and its error,
 * borrowed from `context`. False past the last. */
SHEAF_API bool sheaf_context_failure(const sheaf_context *context, size_t index, size_t *client,
                                     sheaf_status *error);

/* The same for the children of `composing` that were lost while a quorum survived: gives the name,
 * which is the index for a child of a list, and "a/b" for child b of child a. */
SHEAF_API bool sheaf_context_lost(const sheaf_context *context, size_t index, const char **child,
                                  sheaf_status *error);

/* The `result` of the one call that was made under `context`, without the members of the clients
 * that it went on without. In the result itself they are zeros. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_context_survivors(const sheaf_context *context,
                                                              const sheaf_value *result,
                                                              sheaf_value **out);

#endif
