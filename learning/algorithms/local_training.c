/* A client's loop over epochs and batches, and one step of it. */
#include "learning/algorithms/local_training.h"

#include "learning/algorithms/client_update.h"

sheaf_local_training sheaf_local_training_of(const sheaf_client_update *client) {
    return (sheaf_local_training){
        .task = client->task,
        .local_config = &client->task->config->client,
        .moving = SHEAF_EVERY_TENSOR,
        .weights = client->weights,
        .examples = client->examples,
        .seed = client->seed,
        .number = sheaf_build_field(client->task->builder, client->round, "number"),
    };
}

sheaf_node *sheaf_build_local_training_start(const sheaf_local_training *training) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *state = training->optimizer;
    if (!state)
        state = sheaf_build_optimizer_state(
            builder, &training->local_config->optimizer,
            sheaf_build_subset(builder, training->moving,
                               sheaf_build_field(builder, training->weights, "trainable")));
    return SHEAF_RECORD(builder, {"weights", training->weights}, {"optimizer", state},
                        {"totals", sheaf_build_zeros(builder, training->task->model->totals_type)},
                        {"steps", sheaf_build_scalar(builder, SHEAF_INT64, 0)});
}

/* `whole`, with its shared tensors x replaced by name(x, term). */
static sheaf_node *amend_shared(const sheaf_task *task, const char *name, sheaf_node *whole,
                                sheaf_node *term) {
    sheaf_builder *builder = task->builder;
    sheaf_subset shared = sheaf_shared_tensors(task->config);
    return sheaf_build_replaced(
        builder, shared, whole,
        SHEAF_APPLY(builder, name, sheaf_build_subset(builder, shared, whole), term));
}

static sheaf_node *optimize(const sheaf_local_training *training, sheaf_node *weights,
                            sheaf_node *gradient, sheaf_node **state) {
    const sheaf_task *task = training->task;
    const sheaf_optimizer *optimizer = &training->local_config->optimizer;
    sheaf_builder *builder = task->builder;
    if (training->mu > 0) {
        sheaf_node *proximal = SHEAF_FORMULA(builder, "mu, w, start: mu * (w - start)",
                                             training->mu, sheaf_build_shared(task, weights),
                                             sheaf_build_shared(task, training->weights));
        gradient = amend_shared(task, "add", gradient, proximal);
    }
    sheaf_node *trainable = sheaf_build_field(builder, weights, "trainable");
    sheaf_node *moved =
        sheaf_build_step(builder, optimizer, training->number,
                         sheaf_build_subset(builder, training->moving, trainable),
                         sheaf_build_subset(builder, training->moving, gradient), state);
    trainable = sheaf_build_replaced(builder, training->moving, trainable, moved);
    if (!training->drift)
        return trainable;
    return amend_shared(
        task, "subtract", trainable,
        sheaf_build_times_rate(builder, optimizer, training->number, training->drift));
}

sheaf_node *sheaf_build_local_training_step(const sheaf_local_training *training,
                                            sheaf_node *progress, sheaf_node *pass,
                                            sheaf_node *gradient) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *weights = sheaf_build_field(builder, progress, "weights");
    sheaf_node *state = sheaf_build_field(builder, progress, "optimizer");
    sheaf_node *trainable =
        training->step
            ? training->step(training, pass, sheaf_build_field(builder, weights, "trainable"),
                             gradient, &state)
            : optimize(training, weights, gradient, &state);
    return SHEAF_FORMULA(
        builder,
        "weights, state, p, pass:"
        "  <weights=weights, optimizer=state, totals=p.totals + pass.totals, steps=p.steps + 1>",
        sheaf_build_weights(builder, trainable, pass), state, progress, pass);
}

/* (progress, batch -> progress) */
static sheaf_node *define_train_on_batch(const sheaf_local_training *training,
                                         const sheaf_type *type) {
    const sheaf_task *task = training->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"progress", type}, {"batch", task->model->batch_type});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *batch = sheaf_build_field(builder, given, "batch");
    sheaf_node *weights =
        sheaf_build_let(builder, "weights", sheaf_build_field(builder, progress, "weights"));
    /* The seed's streams from 0 up are those of the epochs' shuffles. */
    sheaf_node *seed = SHEAF_FORMULA(
        builder, "own, p: let seed = random_split(random_split(own, -1), p.steps) in seed",
        training->seed, progress);
    sheaf_node *pass = sheaf_build_let(
        builder, "pass", SHEAF_CALL(builder, task->nodes.training, weights, batch, seed));
    sheaf_node *gradient = sheaf_build_let(
        builder, "gradient", sheaf_build_model_gradient(&task->nodes, weights, batch, seed));
    return sheaf_build_function(
        builder, "train_on_batch",
        sheaf_build_local_training_step(training, progress, pass, gradient));
}

static sheaf_node *build_batches(const sheaf_local_training *training, sheaf_node *epoch) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *examples = training->examples;
    if (training->local_config->shuffle)
        examples = SHEAF_FORMULA(
            builder, "rows, seed, epoch: sequence_shuffle(rows, random_split(seed, epoch))",
            examples, training->seed, epoch);
    return sheaf_build_let(
        builder, "batches",
        SHEAF_APPLY(builder, "sequence_batch", examples,
                    sheaf_build_integer(builder, (int64_t)training->local_config->batch_size)));
}

static sheaf_node *train_for_epochs(const sheaf_local_training *training, sheaf_node *start,
                                    sheaf_node *train_on_batch) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", sheaf_node_type(start)},
                                         {"epoch", sheaf_scalar_type(builder, SHEAF_INT32)});
    sheaf_node *batches = build_batches(training, sheaf_build_field(builder, given, "epoch"));
    sheaf_node *train_for_epoch = sheaf_build_function(
        builder, "train_for_epoch",
        SHEAF_APPLY(builder, "sequence_reduce", batches,
                    sheaf_build_field(builder, given, "progress"), train_on_batch));
    sheaf_node *epochs = sheaf_build_integer(builder, (int64_t)training->local_config->epochs);
    return SHEAF_APPLY(builder, "iterate", epochs, start, train_for_epoch);
}

/* An epoch has at least one batch, unless the client has no rows. So as many epochs as there are
 * steps are enough, and only those that are needed are read. */
static sheaf_node *train_for_steps(const sheaf_local_training *training, sheaf_node *start,
                                   sheaf_node *train_on_batch) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *steps =
        sheaf_build_scalar(builder, SHEAF_INT32, (double)training->local_config->steps);
    sheaf_node *epoch = sheaf_build_parameter(builder, sheaf_scalar_type(builder, SHEAF_INT32));
    sheaf_node *batches_of =
        sheaf_build_function(builder, "batches_of", build_batches(training, epoch));
    sheaf_node *batches = SHEAF_FORMULA(
        builder, "f, n: sequence_take(sequence_flatten(sequence_map(f, sequence_range(n))), n)",
        batches_of, steps);
    return SHEAF_APPLY(builder, "sequence_reduce", batches, start, train_on_batch);
}

sheaf_node *sheaf_build_local_training(const sheaf_local_training *training) {
    sheaf_builder *builder = training->task->builder;
    sheaf_node *start =
        sheaf_build_let(builder, "start", sheaf_build_local_training_start(training));
    sheaf_node *train_on_batch = define_train_on_batch(training, sheaf_node_type(start));
    return sheaf_build_let(builder, "progress",
                           training->local_config->steps
                               ? train_for_steps(training, start, train_on_batch)
                               : train_for_epochs(training, start, train_on_batch));
}

sheaf_node *sheaf_client_update_train(sheaf_client_update *client,
                                      const sheaf_local_training *training) {
    sheaf_builder *builder = client->task->builder;
    const sheaf_private_sgd *sgd = &client->task->config->private_sgd;
    sheaf_node *progress = sgd->steps ? sheaf_build_private_local_training(training, sgd)
                                      : sheaf_build_local_training(training);
    client->trained = sheaf_build_field(builder, progress, "weights");
    client->totals = sheaf_build_field(builder, progress, "totals");
    return progress;
}
