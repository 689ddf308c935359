/* Builds federated evaluation, in which each client may first adapt the model to its own data. */
#include "learning/algorithms/evaluation.h"

#include "learning/algorithms/client_update.h"
#include "learning/algorithms/local_training.h"

enum {
    BATCH_ROWS = 128 /* enough for products to run at full speed */
};

typedef struct evaluation {
    sheaf_task trained, tested;
    const sheaf_type *personal_type;
    bool by_client;
} evaluation;

bool sheaf_adapts_before_evaluation(const sheaf_train_config *config) {
    return config->variant->adapt || config->evaluation.fine_tunes;
}

static sheaf_node *measure(const sheaf_task *task, sheaf_node *weights, sheaf_node *examples) {
    sheaf_node *batches = SHEAF_APPLY(task->builder, "sequence_batch", examples,
                                      sheaf_build_integer(task->builder, BATCH_ROWS));
    return sheaf_build_model_totals(&task->nodes, weights, batches);
}

static sheaf_node *fine_tune(const sheaf_client_update *client) {
    const sheaf_train_config *config = client->task->config;
    sheaf_local_training training = sheaf_local_training_of(client);
    training.local_config = &config->evaluation.fine_tuning;
    if (config->evaluation.tuned.value)
        training.moving = (sheaf_subset){.lists = {config->evaluation.tuned.value}};
    return sheaf_build_field(client->task->builder, sheaf_build_local_training(&training),
                             "weights");
}

/* <totals, baseline>: on `query`, after the client has adapted to its `examples`. The baseline
 * is before fine-tuning, and is there only if there is any. */
static sheaf_node *adapt_and_measure(const evaluation *self, sheaf_client_update client,
                                     sheaf_node *query) {
    sheaf_builder *builder = client.task->builder;
    const sheaf_train_config *config = client.task->config;
    if (config->variant->adapt)
        client.weights = config->variant->adapt(&client);
    sheaf_node *totals = measure(&self->tested, client.weights, query);
    if (!config->evaluation.fine_tunes)
        return SHEAF_RECORD(builder, {"totals", totals});
    return SHEAF_RECORD(builder, {"totals", measure(&self->tested, fine_tune(&client), query)},
                        {"baseline", totals});
}

/* A client that has no training examples adapts to half of its test examples instead, and is
 * measured on the other half. */
static sheaf_node *adapt_either_way(const evaluation *self, sheaf_client_update client,
                                    sheaf_node *client_data) {
    sheaf_builder *builder = client.task->builder;
    sheaf_node *examples = client.examples;
    sheaf_node *is_known =
        SHEAF_FORMULA(builder, "id, r: less(id, r.population)", client.id, client.round);
    sheaf_build_parameter(builder, NULL);
    client.examples = sheaf_build_half(builder, examples, SHEAF_SUPPORT);
    sheaf_node *unknown = sheaf_build_lambda(
        builder, adapt_and_measure(self, client, sheaf_build_half(builder, examples, SHEAF_QUERY)));

    sheaf_build_parameter(builder, NULL);
    client.task = &self->trained;
    client.examples = sheaf_build_field(builder, client_data, "examples");
    sheaf_node *known = sheaf_build_lambda(builder, adapt_and_measure(self, client, examples));
    return SHEAF_APPLY(builder, "cond", is_known, known, unknown);
}

/* (weights, round, test, personal[, client] -> <totals[, baseline]>) */
static sheaf_node *define_test_locally(const evaluation *self) {
    const sheaf_task *task = &self->tested;
    sheaf_builder *builder = task->builder;
    bool adapts = sheaf_adapts_before_evaluation(task->config);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"weights", task->model->weights_type}, {"round", task->round_type},
        {"test", task->client_type}, {"personal", self->personal_type},
        {sheaf_name_if(adapts, "client"), self->trained.client_type});
    sheaf_client_update client = sheaf_client_update_open(
        task, sheaf_build_field(builder, given, "weights"),
        sheaf_build_field(builder, given, "personal"), sheaf_build_field(builder, given, "round"),
        sheaf_build_field(builder, given, "test"));
    return sheaf_build_function(
        builder, "test_locally",
        adapts ? adapt_either_way(self, client, sheaf_build_field(builder, given, "client"))
               : adapt_and_measure(self, client, client.examples));
}

/* (<totals[, baseline]> -> METRICS) */
static sheaf_node *define_conclude(const sheaf_task *task, sheaf_node *summarize,
                                   const sheaf_type *type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = sheaf_build_parameter(builder, type);
    sheaf_node *metrics = SHEAF_FORMULA(builder, "f, x: f(x.totals)", summarize, given);
    if (task->config->evaluation.fine_tunes)
        metrics = sheaf_build_joined(
            builder, metrics,
            SHEAF_FORMULA(builder, "f, x: <baseline=f(x.baseline)>", summarize, given));
    return sheaf_build_function(builder, "conclude", metrics);
}

static sheaf_node *define_evaluation(const evaluation *self) {
    const sheaf_task *task = &self->tested;
    sheaf_builder *builder = task->builder;
    bool adapts = sheaf_adapts_before_evaluation(task->config),
         personal = task->config->personal.value;
    sheaf_node *test_locally = define_test_locally(self);
    const sheaf_type *result = sheaf_result_type(test_locally);
    sheaf_node *conclude = define_conclude(task, task->nodes.summarize, result);
    sheaf_node *conclude_client = define_conclude(task, task->nodes.summarize_client, result);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"weights", sheaf_at_server(builder, task->model->weights_type)},
        {"round", sheaf_at_server(builder, task->round_type)},
        {"tests", sheaf_at_clients(builder, task->client_type)},
        {sheaf_name_if(personal, "personal"), sheaf_at_clients(builder, self->personal_type)},
        {sheaf_name_if(adapts, "clients"), sheaf_at_clients(builder, self->trained.client_type)});
    sheaf_node *arguments[] = {
        sheaf_build_broadcast(builder, given, "weights"),
        sheaf_build_broadcast(builder, given, "round"), sheaf_build_field(builder, given, "tests"),
        personal ? sheaf_build_field(builder, given, "personal")
                 : sheaf_build_empty_at_clients(builder, self->personal_type),
        adapts ? sheaf_build_field(builder, given, "clients") : NULL};
    sheaf_node *each =
        sheaf_build_map_with(builder, test_locally, SHEAF_COUNT(arguments) - !adapts, arguments);
    sheaf_node *metrics = SHEAF_MAP(builder, conclude, SHEAF_APPLY(builder, "federated_sum", each));
    return sheaf_build_lambda(builder,
                              SHEAF_RECORD(builder, {"metrics", metrics},
                                           {sheaf_name_if(self->by_client, "client_metrics"),
                                            SHEAF_MAP(builder, conclude_client, each)}));
}

static const sheaf_type *type_of_personal(const sheaf_task *task) {
    sheaf_node *weights = sheaf_build_parameter(task->builder, task->model->weights_type);
    return sheaf_result_type(
        sheaf_build_lambda(task->builder, sheaf_build_personal(task, weights)));
}

sheaf_status sheaf_compose_evaluation(const sheaf_model *trained, const sheaf_model *tested,
                                      const sheaf_train_config *config, bool by_client,
                                      sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_task_check(tested, config));
    SHEAF_TRY(sheaf_builder_create(&builder));
    evaluation self = {.tested = sheaf_task_open(builder, tested, config), .by_client = by_client};
    self.trained = trained == tested ? self.tested : sheaf_task_open(builder, trained, config);
    self.personal_type = type_of_personal(&self.tested);
    return sheaf_builder_finish(builder, self.personal_type ? define_evaluation(&self) : NULL, out);
}
