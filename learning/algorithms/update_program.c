/* `client.update`: a client's part of federated averaging as a user's program. */
#include "learning/algorithms/algorithm.h"

#include <string.h>

#include "computations/scope.h"
#include "learning/algorithms/client_update.h"
#include "learning/algorithms/local_training.h"
#include "learning/programs/prelude.h"
#include "learning/programs/program.h"

/* (examples, seed -> the batches of one epoch) */
static sheaf_node *define_batches(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    const sheaf_local_config *local_config = &task->config->client;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"examples", sheaf_field_type(task->client_type, "examples")},
                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
    sheaf_node *examples = local_config->shuffle ? SHEAF_APPLY(builder, "sequence_shuffle", given)
                                                 : sheaf_build_field(builder, given, "examples");
    return sheaf_build_function(
        builder, "batches",
        SHEAF_APPLY(builder, "sequence_batch", examples,
                    sheaf_build_integer(builder, (int64_t)local_config->batch_size)));
}

/* (weights, examples, seed -> <weights, totals>): what a client of fedavg does. */
static sheaf_node *define_train(sheaf_client_update client, const sheaf_type *trainable) {
    sheaf_builder *builder = client.task->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", trainable},
                         {"examples", sheaf_field_type(client.task->client_type, "examples")},
                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
    client.weights =
        sheaf_build_weights(builder, sheaf_build_field(builder, given, "weights"), client.weights);
    client.examples = sheaf_build_field(builder, given, "examples");
    client.seed = sheaf_build_field(builder, given, "seed");
    sheaf_local_training training = sheaf_local_training_of(&client);
    sheaf_client_update_train(&client, &training);
    return sheaf_build_function(
        builder, "train",
        SHEAF_RECORD(builder, {"weights", sheaf_build_field(builder, client.trained, "trainable")},
                     {"totals", client.totals}));
}

/* Of the client, this reads only `weights` and `round`. */
static sheaf_user_function parse(const sheaf_client_update *client, sheaf_node **start) {
    const sheaf_task *task = client->task;
    sheaf_builder *builder = task->builder;
    const sheaf_train_config *config = task->config;
    const sheaf_type *trainable = sheaf_field_type(task->model->weights_type, "trainable");
    sheaf_prelude prelude = sheaf_model_prelude(builder, task->model, trainable, client->weights);
    sheaf_prelude_add_value(&prelude, "batches", define_batches(task));
    /* Only one is defined, so that no program counts epochs where the job asks for steps. */
    size_t steps = config->client.steps, length = steps ? steps : config->client.epochs;
    sheaf_prelude_add_value(&prelude, steps ? "steps" : "epochs",
                            sheaf_build_integer(builder, (int64_t)length));
    if (json_object_get(json_object_get(config->place.value, "client"), "optimizer"))
        sheaf_prelude_add_value(&prelude, "train", define_train(*client, trainable));
    sheaf_result_slot slots[] = {{"next", .required = true}, {.name = "start"}, {0}};
    if (!sheaf_program_unpack(builder, config->update, prelude.definitions, slots) && steps &&
        strstr(sheaf_status_message(builder->status), "unknown name epochs"))
        builder->status = sheaf_annotate(builder->status, "client.steps takes the place of epochs");
    *start = slots[1].node;
    return (sheaf_user_function){builder, config->update, "a client update", slots[0].node};
}

static sheaf_node *start_state(const sheaf_task *task, sheaf_node *weights) {
    sheaf_node *start, *no_round = sheaf_build_zeros(task->builder, task->round_type);
    sheaf_user_function next =
        parse(&(sheaf_client_update){.task = task, .weights = weights, .round = no_round}, &start);
    return sheaf_user_function_initial_state(
        &next, start, sheaf_build_field(task->builder, weights, "trainable"));
}

static sheaf_node *skip_step(const sheaf_local_training *training, sheaf_node *pass,
                             sheaf_node *trainable, sheaf_node *gradient, sheaf_node **state) {
    (void)training, (void)pass, (void)gradient, (void)state;
    return trainable;
}

/* The PROGRESS of an epoch without steps, which finds the totals and moves the statistics. */
static sheaf_node *forward_epoch(const sheaf_client_update *client, sheaf_node *trainable) {
    sheaf_builder *builder = client->task->builder;
    sheaf_local_training training = sheaf_local_training_of(client);
    sheaf_local_config once = *training.local_config;
    once.epochs = 1;
    once.steps = 0;
    training.local_config = &once;
    training.weights = sheaf_build_weights(builder, trainable, client->weights);
    training.optimizer = sheaf_build_nothing(builder);
    training.step = skip_step;
    return sheaf_build_local_training(&training);
}

/* The terms of each metric's mean. One that is not finite must not get its client dropped. */
static sheaf_node *terms_of(sheaf_builder *builder, sheaf_node *metrics) {
    return SHEAF_FORMULA(builder,
                         "x: <sum=where(isfinite(x), x, 0), count=cast(isfinite(x), float64)>",
                         sheaf_build_cast(builder, metrics, SHEAF_FLOAT64));
}

static void report_means(sheaf_server_update *server) {
    sheaf_builder *builder = server->task->builder;
    sheaf_node *terms = sheaf_build_field(builder, server->merged, "extra");
    if (!terms || !terms->type->leaf_count)
        return;
    server->metrics =
        SHEAF_FORMULA(builder, "terms: <client=cast(terms.sum / terms.count, float32)>", terms);
}

static void run_program(sheaf_client_update *client) {
    const sheaf_task *task = client->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *start, *weights = sheaf_build_field(builder, client->weights, "trainable");
    sheaf_user_function next = parse(client, &start);
    const sheaf_named_node available[] = {{"weights", weights},
                                          {"examples", client->examples},
                                          {"id", client->id},
                                          {"round", client->round},
                                          {"seed", client->seed},
                                          {"state", client->client_state},
                                          {0}};
    sheaf_result_slot given[] = {{"update", sheaf_node_type(weights), .required = true},
                                 {"state", sheaf_node_type(client->client_state),
                                  .required = sheaf_user_function_parameter(&next, "state")},
                                 {"totals", .type = task->model->totals_type},
                                 {.name = "metrics"},
                                 {0}};
    if (!sheaf_user_function_unpack(&next, sheaf_user_function_call(&next, available), given) ||
        !sheaf_user_function_check_metrics(&next, sheaf_node_type(given[3].node)))
        return;
    sheaf_node *update = given[0].node, *state = given[1].node, *totals = given[2].node;
    sheaf_node *trained = SHEAF_APPLY(builder, "add", weights, update);
    client->update = sheaf_build_subset(builder, sheaf_shared_tensors(task->config), update);
    client->trained = sheaf_build_weights(
        builder, trained, sheaf_build_field(builder, forward_epoch(client, trained), "weights"));
    client->totals =
        totals ? totals : sheaf_build_field(builder, forward_epoch(client, weights), "totals");
    client->client_state = state ? state : client->client_state;
    if (given[3].node && !sheaf_aggregator_is_private(&task->config->aggregator))
        client->extra = terms_of(builder, given[3].node);
}

sheaf_status sheaf_read_client_update(sheaf_json place, sheaf_train_config *config) {
    static const sheaf_variant variant = {.update_client = run_program,
                                          .update_server = report_means,
                                          .initial_client_state = start_state,
                                          .has_no_optimizer = true};
    SHEAF_TRY(sheaf_program_open(place, &config->update));
    if (config->update)
        config->variant = &variant;
    return SHEAF_OK;
}
