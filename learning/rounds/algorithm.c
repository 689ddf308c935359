#include "learning/rounds/algorithm.h"

#include "learning/rounds/client.h"
#include "learning/rounds/statistics.h"

/* (weights -> state) */
static sheaf_node *define_start_server(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *weights = sheaf_build_parameter(builder, task->model->weights_type);
    sheaf_node *state = sheaf_build_optimizer_state(
        builder, &task->recipe->server_optimizer, sheaf_build_field(builder, weights, "trainable"));
    return sheaf_build_function(builder, "start_server",
                                SHEAF_RECORD(builder, {"weights", weights}, {"optimizer", state}));
}

static sheaf_node *initialize_server(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *start = define_start_server(task);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder,
        {"weights", sheaf_placed_type(builder, task->model->weights_type, SHEAF_AT_SERVER)});
    return sheaf_build_lambda(
        builder, SHEAF_MAP(builder, start, sheaf_build_field(builder, given, "weights")));
}

/* The server's next state: a step against the update, and the statistics' mean. */
static sheaf_node *build_server_step(const sheaf_task *task, sheaf_node *state,
                                     sheaf_node *merged) {
    sheaf_builder *builder = task->builder;
    sheaf_node *weights = sheaf_build_field(builder, state, "weights");
    sheaf_node *optimizer = sheaf_build_field(builder, state, "optimizer");
    sheaf_node *gradient =
        SHEAF_APPLY(builder, "negative", sheaf_build_field(builder, merged, "update"));
    sheaf_node *trainable =
        sheaf_build_step(builder, &task->recipe->server_optimizer, NULL,
                         sheaf_build_field(builder, weights, "trainable"), gradient, &optimizer);
    sheaf_node *non_trainable = sheaf_build_changed_statistics(
        &task->nodes, weights, sheaf_build_field(builder, merged, "statistics"));
    weights = SHEAF_RECORD(builder, {"trainable", trainable}, {"non_trainable", non_trainable},
                           {"local", sheaf_build_field(builder, weights, "local")});
    return SHEAF_RECORD(builder, {"weights", weights}, {"optimizer", optimizer});
}

/* (state, merged -> state), which changes nothing if no client was kept. */
static sheaf_node *define_update_server(const sheaf_task *task, const sheaf_type *state_type,
                                        const sheaf_type *merged_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"state", state_type}, {"merged", merged_type});
    sheaf_node *merged = sheaf_build_field(builder, given, "merged");
    sheaf_node *state = sheaf_build_field(builder, given, "state");
    sheaf_node *stepped = build_server_step(task, state, merged);
    sheaf_node *any = SHEAF_APPLY(builder, "greater", sheaf_build_field(builder, merged, "kept"),
                                  sheaf_build_integer(builder, 0));
    return sheaf_build_function(
        builder, "update_server",
        SHEAF_APPLY(builder, "where", sheaf_build_let(builder, "any_kept", any), stepped, state));
}

/* The round of any algorithm whose clients report <update, statistics, totals> from `work`. */
static sheaf_node *average_updates(const sheaf_task *task, sheaf_node *work) {
    sheaf_builder *builder = task->builder;
    const sheaf_type *state_type = sheaf_result_type(define_start_server(task));
    sheaf_node *aggregate =
        sheaf_define_aggregator(builder, &task->recipe->aggregator, sheaf_result_type(work));
    const sheaf_type *placed = sheaf_result_type(aggregate);
    sheaf_node *update_server =
        define_update_server(task, state_type, placed ? placed->federated.member : NULL);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"state", sheaf_placed_type(builder, state_type, SHEAF_AT_SERVER)},
        {"seed",
         sheaf_placed_type(builder, sheaf_scalar_type(builder, SHEAF_INT64), SHEAF_AT_SERVER)},
        {"clients", sheaf_placed_type(builder, task->client_type, SHEAF_AT_CLIENTS)});
    sheaf_node *state = sheaf_build_field(builder, given, "state");
    sheaf_node *reports = SHEAF_MAP(
        builder, work,
        SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, state, "weights")),
        SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, given, "seed")),
        sheaf_build_field(builder, given, "clients"));
    sheaf_node *merged = sheaf_build_let(
        builder, "merged",
        sheaf_build_call(builder, aggregate, sheaf_build_let(builder, "reports", reports)));
    sheaf_node *kept = sheaf_build_field(builder, merged, "kept");
    sheaf_node *next = SHEAF_MAP(builder, update_server, state, merged);
    sheaf_node *train =
        SHEAF_MAP(builder, task->nodes.summarize, sheaf_build_field(builder, merged, "totals"));
    return sheaf_build_lambda(
        builder, SHEAF_RECORD(builder, {"state", next}, {"kept", kept}, {"train", train}));
}

static sheaf_node *federated_averaging(const sheaf_task *task) {
    return average_updates(task, sheaf_define_local_training(task));
}

static const sheaf_algorithm algorithms[] = {
    {{"fedavg", SHEAF_WORDS("name")}, initialize_server, federated_averaging},
};

sheaf_status sheaf_algorithm_read(sheaf_json place, const sheaf_algorithm **out) {
    size_t row;
    SHEAF_TRY(sheaf_refuse_keys(place, SHEAF_WORDS("program")));
    SHEAF_TRY(sheaf_catalog_find(
        SHEAF_CATALOG("name", algorithms, SHEAF_WORDS("fedprox", "fedsgd")), place, &row));
    *out = &algorithms[row];
    return SHEAF_OK;
}
