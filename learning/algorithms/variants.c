#include "learning/algorithms/variants.h"

#include "learning/algorithms/client.h"
#include "learning/algorithms/local_training.h"
#include "learning/arithmetic.h"

static void descend(sheaf_client_update *work) {
    sheaf_local_training training = sheaf_local_training_of(work);
    sheaf_client_update_train(work, &training);
}

const sheaf_variant sheaf_fedavg = {.work = descend, .only_descends = true};

/* FedProx. Its options are mu alone. */

sheaf_status sheaf_read_fedprox(sheaf_json place, sheaf_train_config *config) {
    double *mu = config->options = sheaf_object_create(sizeof *mu, NULL);
    return mu ? sheaf_json_factor(sheaf_json_required(place, "mu"), mu) : sheaf_no_memory();
}

static void descend_nearby(sheaf_client_update *work) {
    sheaf_local_training training = sheaf_local_training_of(work);
    training.mu = *(const double *)work->task->config->options;
    sheaf_client_update_train(work, &training);
}

const sheaf_variant sheaf_fedprox = {.work = descend_nearby, .only_descends = true};

/* FedSGD. */

sheaf_status sheaf_read_fedsgd(sheaf_json place, sheaf_train_config *config) {
    (void)place;
    if (!config->personal.value)
        return SHEAF_OK;
    return sheaf_json_fail(config->personal, "under fedsgd clients take no steps, so these layers "
                                             "would never learn; use fedavg");
}

static sheaf_node *add_gradient(const sheaf_local_training *training, sheaf_node *pass,
                                sheaf_node *trainable, sheaf_node *gradient, sheaf_node **sum) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *examples = sheaf_build_field(builder, pass, "examples");
    *sum = SHEAF_APPLY(builder, "add", *sum,
                       sheaf_build_with_scalar(builder, "multiply", gradient, examples));
    return trainable;
}

static void measure_gradient(sheaf_client_update *work) {
    sheaf_builder *builder = work->task->builder;
    sheaf_local_training training = sheaf_local_training_of(work);
    sheaf_local_config once = *training.local_config;
    once.epochs = 1;
    training.local_config = &once;
    training.step = add_gradient;
    training.optimizer =
        SHEAF_APPLY(builder, "zeros_like", sheaf_build_field(builder, work->weights, "trainable"));
    sheaf_node *sum =
        sheaf_build_field(builder, sheaf_client_update_train(work, &training), "optimizer");
    sheaf_node *examples = sheaf_build_field(builder, work->totals, "examples");
    work->update =
        sheaf_build_with_scalar(builder, "divide", sum, SHEAF_APPLY(builder, "negative", examples));
}

const sheaf_variant sheaf_fedsgd = {
    .work = measure_gradient, .has_no_optimizer = true, .only_descends = true};

/* SCAFFOLD, by the second option of Karimireddy et al. (2020). COMMON is the server's control, and
 * MEMORY the client's. The correction follows the optimizer's step and does not pass through it,
 * so under any optimizer a client's new control is the mean direction of its steps. */

static sheaf_node *no_control(const sheaf_task *task, sheaf_node *weights) {
    return SHEAF_APPLY(task->builder, "zeros_like", sheaf_build_shared(task, weights));
}

static void descend_under_control(sheaf_client_update *work) {
    sheaf_builder *builder = work->task->builder;
    sheaf_local_training training = sheaf_local_training_of(work);
    training.drift = sheaf_build_let(builder, "drift",
                                     SHEAF_APPLY(builder, "subtract", work->common, work->memory));
    sheaf_node *steps =
        sheaf_build_field(builder, sheaf_client_update_train(work, &training), "steps");
    sheaf_node *span =
        sheaf_build_times_rate(builder, &training.local_config->optimizer, training.number,
                               sheaf_build_cast(builder, steps, SHEAF_FLOAT64));
    sheaf_node *slope = sheaf_build_with_scalar(builder, "divide", sheaf_build_update(work),
                                                SHEAF_APPLY(builder, "negative", span));
    sheaf_node *zero = sheaf_build_integer(builder, 0);
    work->extra = SHEAF_APPLY(builder, "where", SHEAF_APPLY(builder, "greater", span, zero),
                              SHEAF_APPLY(builder, "subtract", slope, work->common), zero);
    work->memory = SHEAF_APPLY(builder, "add", work->memory,
                               sheaf_build_let(builder, "control_change", work->extra));
}

/* The server's control stays the mean of every client's, sampled or not. */
static void move_control(sheaf_server_update *server) {
    sheaf_builder *builder = server->task->builder;
    sheaf_node *change = sheaf_build_with_scalar(
        builder, "divide", sheaf_build_field(builder, server->merged, "extra"),
        sheaf_build_field(builder, server->round, "population"));
    server->common = SHEAF_APPLY(builder, "add", server->common, change);
}

const sheaf_variant sheaf_scaffold = {.work = descend_under_control,
                                      .close = move_control,
                                      .initial_server_state = no_control,
                                      .initial_client_state = no_control,
                                      .only_descends = true};
