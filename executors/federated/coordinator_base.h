/* What `federating` and `composing` share. A coordinator runs a schedule: the server's work on the
 * stack below, and each pass on its workers, in the way that its dispatch says. */
#ifndef SHEAF_EXECUTORS_FEDERATED_COORDINATOR_BASE_H
#define SHEAF_EXECUTORS_FEDERATED_COORDINATOR_BASE_H

#include "executors/executor.h"
#include "executors/federated/per_client.h"
#include "executors/federated/schedule.h"

/* An object: what `composing` keeps for one call. It is opaque here. */
typedef struct sheaf_fanout sheaf_fanout;

/* An object: one pass. A dispatch sees only those that have clients. */
typedef struct sheaf_pass_call {
    sheaf_executor *executor;
    sheaf_context *context; /* its cohort is known */
    sheaf_schedule *schedule;
    size_t stage;
    const sheaf_client_pass *pass;
    sheaf_value *shared;  /* a struct, computed */
    sheaf_value *members; /* a struct of per-client content */

    /* Only where the workers are children. */
    sheaf_fanout *fanout;
    sheaf_list *answers; /* theirs, in case the pass is repeated without one of them */
} sheaf_pass_call;

typedef struct sheaf_dispatch {
    sheaf_share_form form;

    /* The future <S, kept>: the merged partial results, and a struct of per-client content. */
    sheaf_future *(*run_pass)(sheaf_pass_call *call);

    /* The future value of per-client content. `fanout` is the call's, if there is one. */
    sheaf_future *(*fetch)(sheaf_executor *executor, const sheaf_context *context,
                           sheaf_fanout *fanout, const sheaf_value *content);

    /* These two are NULL unless the workers are children. The first starts a call whose cohort is
     * in `context`; `values` is its argument's leaves and its literals, with NULLs between. The
     * second says whether `shards` are already at the children that this call assigns their clients
     * to. */
    sheaf_status (*create_fanout)(sheaf_executor *executor, const sheaf_context *context,
                                  size_t count, sheaf_value *const *values, sheaf_fanout **out);
    bool (*is_in_place)(const sheaf_fanout *fanout, const sheaf_shards *shards);
} sheaf_dispatch;

/* The executor's state. */
typedef struct sheaf_coordinator {
    const sheaf_dispatch *dispatch;
    sheaf_list *workers;                  /* stacks, which the executor's `configure` fills in */
    struct sheaf_children_config *config; /* likewise; NULL unless the workers are children */
} sheaf_coordinator;

SHEAF_MUST_USE sheaf_status sheaf_coordinator_create(sheaf_executor *executor,
                                                     const sheaf_dispatch *dispatch,
                                                     size_t workers);

static inline sheaf_list *sheaf_workers_of(const sheaf_executor *executor) {
    return ((const sheaf_coordinator *)executor->state)->workers;
}

sheaf_future *sheaf_coordinator_embed(sheaf_request *request);
sheaf_future *sheaf_coordinator_call(sheaf_request *request);
sheaf_future *sheaf_coordinator_compute(sheaf_request *request);

/* The fields of a coordinator's sheaf_executor_class. */
#define SHEAF_COORDINATOR_METHODS                                                                  \
    .embed = sheaf_coordinator_embed, .embeds = SHEAF_HOLDS_ANYTHING,                              \
    .call = sheaf_coordinator_call, .compute = sheaf_coordinator_compute,                          \
    .computes = SHEAF_HOLDS_ANYTHING

/* Runs `schedule` on the request's argument, and gives the future content of its result. */
sheaf_future *sheaf_schedule_run(const sheaf_request *request, const sheaf_schedule *schedule);

/* Has `stack` call one of the pass's functions on <shared, <parts...>>, and gives future content.
 */
sheaf_future *sheaf_pass_invoke(const sheaf_pass_call *call, sheaf_executor *stack,
                                const sheaf_context *context, const sheaf_value *function,
                                size_t count, sheaf_value *const *parts);

/* The future <S, kept> that `run_pass` gives. `partials` is NULL if no client took part. */
sheaf_future *sheaf_pass_finish(const sheaf_pass_call *call, const sheaf_value *partials,
                                const sheaf_list *kept);

#endif
