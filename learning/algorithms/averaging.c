/* Builds the round of federated averaging, and the server's part of it. */
#include "learning/algorithms/averaging.h"

#include "learning/algorithms/client_update.h"
#include "learning/arithmetic.h"

/* (weights -> <state=STATE, client_state=OWN>) */
static sheaf_node *define_start(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    const sheaf_train_config *config = task->config;
    sheaf_node *weights = sheaf_build_parameter(builder, task->model->weights_type);
    sheaf_node *shared = sheaf_build_shared(task, weights);
    sheaf_node *server_state = config->variant->initial_server_state
                                   ? config->variant->initial_server_state(task, weights)
                                   : sheaf_build_nothing(builder);
    sheaf_node *state = SHEAF_RECORD(
        builder, {"weights", weights},
        {"optimizer", sheaf_build_optimizer_state(builder, &config->server_optimizer, shared)},
        {"aggregator", sheaf_build_aggregator_state(builder, &config->aggregator,
                                                    sheaf_node_type(shared), task->model, weights)},
        {"algorithm", server_state});
    return sheaf_build_function(
        builder, "start",
        SHEAF_RECORD(builder, {"state", state},
                     {"client_state", sheaf_build_initial_own(task, weights)}));
}

sheaf_node *sheaf_averaging_initialize(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *start = define_start(task);
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, task->model->weights_type)});
    sheaf_node *both = SHEAF_MAP(builder, start, sheaf_build_field(builder, given, "weights"));
    return sheaf_build_lambda(
        builder, SHEAF_FORMULA(builder, "s: <state=s.state, client_state=s.client_state>", both));
}

/* The weights after a step against the update, with the statistics' mean. Replaces `optimizer`. */
static sheaf_node *build_server_step(const sheaf_server_update *server, sheaf_node **optimizer) {
    const sheaf_task *task = server->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *gradient = SHEAF_FORMULA(builder, "merged: -merged.update", server->merged);
    sheaf_node *shared =
        sheaf_build_step(builder, &task->config->server_optimizer,
                         sheaf_build_field(builder, server->round, "number"),
                         sheaf_build_shared(task, server->before), gradient, optimizer);
    sheaf_node *trainable =
        sheaf_build_replaced(builder, sheaf_shared_tensors(task->config),
                             sheaf_build_field(builder, server->before, "trainable"), shared);
    sheaf_node *non_trainable = sheaf_build_with_statistics(
        task, server->before, sheaf_build_field(builder, server->merged, "statistics"));
    return SHEAF_FORMULA(builder, "a, b, old: <trainable=a, non_trainable=b, local=old.local>",
                         trainable, non_trainable, server->before);
}

/* Whether all that the round has replaced in a STATE is finite. The aggregator's state is not
 * checked. */
static sheaf_node *stays_finite(sheaf_builder *builder, sheaf_node *state, sheaf_node *next) {
    next = sheaf_build_with_field(builder, next, "aggregator",
                                  sheaf_build_field(builder, state, "aggregator"));
    sheaf_node **before = sheaf_build_leaves(builder, state),
               **after = sheaf_build_leaves(builder, next);
    sheaf_node *finite = sheaf_build_scalar(builder, SHEAF_BOOL, true);
    for (size_t i = 0; before && after && i < next->type->leaf_count; i++)
        if (after[i] != before[i])
            finite = sheaf_build_let(builder, "finite",
                                     sheaf_build_all_finite(builder, after[i], finite));
    return finite;
}

/* `next` if it is `taken`. What the round has not replaced, such as a frozen tensor, stays the very
 * same value, so that it is neither copied nor sent to a worker again. */
static sheaf_node *choose_state(sheaf_builder *builder, sheaf_node *taken, sheaf_node *next,
                                sheaf_node *state) {
    sheaf_node *chosen = SHEAF_APPLY(builder, "where", taken, next, state);
    sheaf_node **leaves = sheaf_build_leaves(builder, chosen);
    sheaf_node **before = sheaf_build_leaves(builder, state),
               **after = sheaf_build_leaves(builder, next);
    if (!leaves || !before || !after)
        return NULL;
    for (size_t i = 0; i < chosen->type->leaf_count; i++)
        leaves[i] = after[i] == before[i] ? before[i] : leaves[i];
    return sheaf_build_packed(builder, chosen->type, leaves);
}

/* If the step is not `taken`, the metrics say that no client was kept. */
static sheaf_node *build_metrics(const sheaf_server_update *server, sheaf_node *aggregate,
                                 sheaf_node *taken) {
    sheaf_builder *builder = server->task->builder;
    sheaf_node *metrics =
        SHEAF_FORMULA(builder,
                      "taken, merged, summarize: <kept=where(taken, merged.kept, 0),"
                      "                           train=summarize(where(taken, merged.totals, 0))>",
                      taken, server->merged, server->task->nodes.summarize);
    if (sheaf_train_config_privacy(server->task->config))
        metrics = sheaf_build_nothing(builder); /* no epsilon covers them */
    metrics =
        sheaf_build_joined(builder, metrics, sheaf_build_field(builder, aggregate, "metrics"));
    return sheaf_build_joined(builder, metrics, server->metrics);
}

/* (state, round, aggregate -> <state, metrics>), which changes nothing if no client was kept, or if
 * the step would overflow. */
static sheaf_node *define_update_server(const sheaf_task *task, const sheaf_type *state_type,
                                        const sheaf_type *aggregate_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"state", state_type}, {"round", task->round_type}, {"aggregate", aggregate_type});
    sheaf_node *state = sheaf_build_field(builder, given, "state");
    sheaf_node *aggregate = sheaf_build_field(builder, given, "aggregate");
    sheaf_node *optimizer = sheaf_build_field(builder, state, "optimizer");
    sheaf_server_update server = {.task = task};
    server.round = sheaf_build_field(builder, given, "round");
    server.before = sheaf_build_field(builder, state, "weights");
    server.merged = sheaf_build_field(builder, aggregate, "merged");
    server.applied = sheaf_build_field(builder, aggregate, "apply");
    server.weights = build_server_step(&server, &optimizer);
    server.server_state = sheaf_build_field(builder, state, "algorithm");
    server.metrics = sheaf_build_nothing(builder);
    if (task->config->variant->update_server)
        task->config->variant->update_server(&server);
    sheaf_node *next = SHEAF_RECORD(builder, {"weights", server.weights}, {"optimizer", optimizer},
                                    {"aggregator", sheaf_build_field(builder, aggregate, "state")},
                                    {"algorithm", server.server_state});
    sheaf_node *taken = sheaf_build_let(
        builder, "taken",
        SHEAF_APPLY(builder, "logical_and", server.applied, stays_finite(builder, state, next)));
    next = choose_state(builder, taken, next, state);
    return sheaf_build_function(
        builder, "update_server",
        SHEAF_RECORD(builder, {"state", next},
                     {"metrics", build_metrics(&server, aggregate, taken)}));
}

/* Maps `update_client` over the cohort. */
static sheaf_node *build_client_results(const sheaf_task *task, sheaf_node *update_client,
                                        sheaf_node *given, const sheaf_type *own_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *state = sheaf_build_field(builder, given, "state");
    sheaf_node *weights = sheaf_build_broadcast(builder, state, "weights");
    sheaf_node *server_state =
        task->config->variant->hides_server_state
            ? sheaf_build_empty_at_clients(builder, sheaf_tuple_type(builder, 0, NULL))
            : sheaf_build_broadcast(builder, state, "algorithm");
    sheaf_node *round = sheaf_build_broadcast(builder, given, "round");
    sheaf_node *own = own_type->leaf_count ? sheaf_build_field(builder, given, "client_states")
                                           : sheaf_build_empty_at_clients(builder, own_type);
    return sheaf_build_let(builder, "visits",
                           SHEAF_MAP(builder, update_client, weights, server_state, round,
                                     sheaf_build_field(builder, given, "clients"), own));
}

static sheaf_node *build_aggregate(const sheaf_task *task, sheaf_node *given, sheaf_node *results,
                                   const sheaf_type *server_state_type, sheaf_node **kept) {
    sheaf_builder *builder = task->builder;
    sheaf_node *state = sheaf_build_field(builder, given, "state");
    sheaf_aggregator_inputs inputs = {.model = task->model};
    inputs.weights = sheaf_build_field(builder, state, "weights");
    inputs.state = sheaf_build_field(builder, state, "aggregator");
    inputs.round = sheaf_build_field(builder, given, "round");
    inputs.ids = SHEAF_FORMULA(builder, "given: given.clients.id", given);
    inputs.reports = sheaf_build_field(builder, results, "report");
    inputs.sent = sheaf_tuple_type(
        builder, 2, (const sheaf_type *[]){task->model->weights_type, server_state_type});
    return sheaf_build_let(
        builder, "aggregate",
        sheaf_build_aggregate(builder, &task->config->aggregator, &inputs, kept));
}

/* Only the aggregator knows which clients were `kept`, since a stage may drop one. This gives those
 * clients their new OWN, and the others their old one. */
static sheaf_node *commit_client_states(sheaf_builder *builder, sheaf_node *kept, sheaf_node *after,
                                        sheaf_node *before) {
    if (!before)
        return NULL;
    const sheaf_type *type = sheaf_type_member(before->type);
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"kept", sheaf_scalar_type(builder, SHEAF_BOOL)},
                                         {"after", type}, {"before", type});
    sheaf_node *own = SHEAF_FORMULA(builder, "x: where(x.kept, x.after, x.before)", given);
    return SHEAF_MAP(builder, sheaf_build_function(builder, "settle", own), kept, after, before);
}

/* Each client's <kept=bool, METRICS...>. */
static sheaf_node *build_client_metrics(sheaf_builder *builder, sheaf_node *kept,
                                        sheaf_node *metrics) {
    if (!metrics)
        return NULL;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"kept", sheaf_scalar_type(builder, SHEAF_BOOL)},
                                         {"metrics", sheaf_type_member(metrics->type)});
    sheaf_node *marked = sheaf_build_joined(
        builder, SHEAF_RECORD(builder, {"kept", sheaf_build_field(builder, given, "kept")}),
        sheaf_build_field(builder, given, "metrics"));
    return SHEAF_MAP(builder, sheaf_build_function(builder, "mark", marked), kept, metrics);
}

sheaf_node *sheaf_averaging_next(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    const sheaf_type *start = sheaf_result_type(define_start(task));
    if (!start)
        return NULL;
    const sheaf_type *state_type = sheaf_field_type(start, "state");
    const sheaf_type *own_type = sheaf_field_type(start, "client_state");
    const sheaf_type *server_state_type = task->config->variant->hides_server_state
                                              ? sheaf_tuple_type(builder, 0, NULL)
                                              : sheaf_field_type(state_type, "algorithm");
    sheaf_node *update_client = sheaf_define_client_update(task, server_state_type, own_type);
    const char *states = sheaf_name_if(own_type->leaf_count, "client_states");
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"state", sheaf_at_server(builder, state_type)},
                                         {"round", sheaf_at_server(builder, task->round_type)},
                                         {"clients", sheaf_at_clients(builder, task->client_type)},
                                         {states, sheaf_at_clients(builder, own_type)});
    sheaf_node *results = build_client_results(task, update_client, given, own_type);
    sheaf_node *kept = NULL,
               *aggregate = build_aggregate(task, given, results, server_state_type, &kept);
    if (!aggregate)
        return NULL;
    sheaf_node *update_server =
        define_update_server(task, state_type, aggregate->type->federated.member);
    sheaf_node *updated = sheaf_build_let(
        builder, "updated",
        SHEAF_MAP(builder, update_server, sheaf_build_field(builder, given, "state"),
                  sheaf_build_field(builder, given, "round"), aggregate));
    sheaf_node *own = NULL, *each = NULL;
    if (own_type->leaf_count)
        own = commit_client_states(builder, kept, sheaf_build_field(builder, results, "own"),
                                   sheaf_build_field(builder, given, "client_states"));
    if (task->config->client_metrics)
        each = build_client_metrics(builder, kept, sheaf_build_field(builder, results, "metrics"));
    return sheaf_build_lambda(
        builder, SHEAF_RECORD(builder, {"state", sheaf_build_field(builder, updated, "state")},
                              {"metrics", sheaf_build_field(builder, updated, "metrics")},
                              {states, own}, {sheaf_name_if(each, "client_metrics"), each}));
}
