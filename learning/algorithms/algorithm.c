/* The built-in algorithms, each a variant of federated averaging, and the table of them. */
#include "learning/algorithms/algorithm.h"

#include "learning/algorithms/client_update.h"
#include "learning/algorithms/local_training.h"
#include "learning/arithmetic.h"
#include "learning/programs/program.h"

static void fedavg_client(sheaf_client_update *client) {
    sheaf_local_training training = sheaf_local_training_of(client);
    sheaf_client_update_train(client, &training);
}

static const sheaf_variant fedavg = {.update_client = fedavg_client, .supports_dp_sgd = true};

/* FedProx. Its options are mu alone. */

static sheaf_status read_fedprox(sheaf_json place, sheaf_train_config *config) {
    double *mu = config->options = sheaf_object_create(sizeof *mu, NULL);
    return mu ? sheaf_json_factor(sheaf_json_required(place, "mu"), mu) : sheaf_no_memory();
}

static void fedprox_client(sheaf_client_update *client) {
    sheaf_local_training training = sheaf_local_training_of(client);
    training.mu = *(const double *)client->task->config->options;
    sheaf_client_update_train(client, &training);
}

static const sheaf_variant fedprox = {.update_client = fedprox_client, .supports_dp_sgd = true};

/* FedSGD. A client takes no step, and reports minus its mean gradient. */

static sheaf_status read_fedsgd(sheaf_json place, sheaf_train_config *config) {
    (void)place;
    if (!config->personal.value)
        return SHEAF_OK;
    return sheaf_json_fail(config->personal, "under fedsgd clients take no steps, so these layers "
                                             "would never learn; use fedavg");
}

/* What the loss of these totals is a mean over. A step of DP-SGD counts as one example. */
static sheaf_node *weight_of_loss(const sheaf_task *task, sheaf_node *totals) {
    bool is_weighed =
        sheaf_field_type(sheaf_field_type(task->model->totals_type, "loss"), "weight");
    return is_weighed && !task->config->private_sgd.steps
               ? SHEAF_FORMULA(task->builder, "totals: totals.loss.weight", totals)
               : sheaf_build_field(task->builder, totals, "examples");
}

static sheaf_node *add_gradient(const sheaf_local_training *training, sheaf_node *pass,
                                sheaf_node *trainable, sheaf_node *gradient, sheaf_node **sum) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *weight = weight_of_loss(training->task, sheaf_build_field(builder, pass, "totals"));
    *sum = SHEAF_APPLY(builder, "add", *sum,
                       sheaf_build_with_scalar(builder, "multiply", gradient, weight));
    return trainable;
}

static void fedsgd_client(sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    sheaf_local_training training = sheaf_local_training_of(client);
    sheaf_local_config once = *training.local_config;
    once.epochs = 1;
    training.local_config = &once;
    training.step = add_gradient;
    training.optimizer = SHEAF_APPLY(builder, "zeros_like",
                                     sheaf_build_field(builder, client->weights, "trainable"));
    sheaf_node *sum =
        sheaf_build_field(builder, sheaf_client_update_train(client, &training), "optimizer");
    sheaf_node *weight = weight_of_loss(client->task, client->totals);
    client->update =
        sheaf_build_with_scalar(builder, "divide", sum, SHEAF_APPLY(builder, "negative", weight));
}

static const sheaf_variant fedsgd = {
    .update_client = fedsgd_client, .has_no_optimizer = true, .supports_dp_sgd = true};

/* SCAFFOLD, by the second option of Karimireddy et al. (2020). The states are the server's control
 * variate and the client's. The correction follows the optimizer's step and does not pass through
 * it, so under any optimizer a client's new control is the mean direction of its steps. */

static sheaf_node *zero_control(const sheaf_task *task, sheaf_node *weights) {
    return SHEAF_APPLY(task->builder, "zeros_like", sheaf_build_shared(task, weights));
}

static void scaffold_client(sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    sheaf_local_training training = sheaf_local_training_of(client);
    training.drift = SHEAF_FORMULA(builder, "c, own: let drift = c - own in drift",
                                   client->server_state, client->client_state);
    sheaf_node *steps =
        sheaf_build_field(builder, sheaf_client_update_train(client, &training), "steps");
    sheaf_node *span =
        sheaf_build_times_rate(builder, &training.local_config->optimizer, training.number,
                               sheaf_build_cast(builder, steps, SHEAF_FLOAT64));
    sheaf_node *slope = sheaf_build_with_scalar(builder, "divide", sheaf_build_update(client),
                                                SHEAF_APPLY(builder, "negative", span));
    client->extra = SHEAF_FORMULA(builder, "span, slope, c: where(greater(span, 0), slope - c, 0)",
                                  span, slope, client->server_state);
    client->client_state = SHEAF_APPLY(builder, "add", client->client_state,
                                       sheaf_build_let(builder, "control_change", client->extra));
}

/* The server's control stays the mean of every client's, sampled or not. */
static void scaffold_server(sheaf_server_update *server) {
    sheaf_builder *builder = server->task->builder;
    sheaf_node *change = sheaf_build_with_scalar(
        builder, "divide", sheaf_build_field(builder, server->merged, "extra"),
        sheaf_build_field(builder, server->round, "population"));
    server->server_state = SHEAF_APPLY(builder, "add", server->server_state, change);
}

static const sheaf_variant scaffold = {.update_client = scaffold_client,
                                       .update_server = scaffold_server,
                                       .initial_server_state = zero_control,
                                       .initial_client_state = zero_control,
                                       .supports_dp_sgd = true};

/* Federated reconstruction, after Singhal et al. (2021). A client first fits the local layers, from
 * their initial values, and then trains the others with those frozen. It keeps nothing. */

typedef struct fedrecon_options {
    sheaf_local_config local_config;
    bool split;
} fedrecon_options;

static sheaf_status read_fedrecon(sheaf_json place, sheaf_train_config *config) {
    fedrecon_options *options = config->options = sheaf_object_create(sizeof *options, NULL);
    if (!options)
        return sheaf_no_memory();
    size_t count;
    *options = (fedrecon_options){.local_config = config->client, .split = true};
    config->rebuilt = sheaf_json_required(place, "local");
    SHEAF_TRY(sheaf_json_array(config->rebuilt, 1, SIZE_MAX, &count));
    SHEAF_TRY(sheaf_local_config_read(place, &options->local_config));
    return sheaf_json_boolean(sheaf_json_optional(place, "split"), &options->split);
}

static sheaf_node *reconstruct(const sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    const sheaf_train_config *config = client->task->config;
    sheaf_local_training training = sheaf_local_training_of(client);
    training.local_config = &((const fedrecon_options *)config->options)->local_config;
    training.moving = (sheaf_subset){.lists = {config->rebuilt.value}};
    training.seed = sheaf_build_subseed(builder, client->seed, -2);
    return sheaf_build_let(
        builder, "rebuilt",
        sheaf_build_field(builder, sheaf_build_local_training(&training), "weights"));
}

static void fedrecon_client(sheaf_client_update *client) {
    sheaf_builder *builder = client->task->builder;
    const sheaf_train_config *config = client->task->config;
    sheaf_client_update support = *client;
    sheaf_local_training training = sheaf_local_training_of(client);
    if (((const fedrecon_options *)config->options)->split) {
        support.examples = sheaf_build_half(builder, client->examples, SHEAF_SUPPORT);
        training.examples = sheaf_build_half(builder, client->examples, SHEAF_QUERY);
    }
    training.weights = reconstruct(&support);
    training.moving = (sheaf_subset){.lists = {config->rebuilt.value}, .inverted = true};
    sheaf_client_update_train(client, &training);
}

static const sheaf_variant fedrecon = {.update_client = fedrecon_client, .adapt = reconstruct};

#define AVERAGING sheaf_averaging_initialize, sheaf_averaging_next

static const sheaf_algorithm algorithms[] = {
    {"fedavg", AVERAGING, &fedavg, NULL},
    {"fedprox", AVERAGING, &fedprox, read_fedprox},
    {"fedsgd", AVERAGING, &fedsgd, read_fedsgd},
    {"scaffold", AVERAGING, &scaffold, NULL},
    {"fedrecon", AVERAGING, &fedrecon, read_fedrecon},
    {"gan", AVERAGING, &fedavg, sheaf_read_gan},
};

sheaf_status sheaf_algorithm_read(sheaf_json place, sheaf_train_config *config) {
    size_t row;
    if (!config->variant)
        config->variant = &fedavg;
    if (sheaf_is_program(place))
        return sheaf_read_round_program(place, config);
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "algorithm", algorithms, &row));
    config->algorithm = &algorithms[row];
    if (config->algorithm->variant != &fedavg) {
        if (config->update)
            return sheaf_json_fail(
                place, "%s has a client update of its own; with client.update, take fedavg",
                config->algorithm->name);
        config->variant = config->algorithm->variant;
    }
    return config->algorithm->read ? config->algorithm->read(place, config) : SHEAF_OK;
}
