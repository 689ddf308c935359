#include "learning/rounds/client.h"

#include "learning/rounds/statistics.h"

/* <weights, optimizer, totals>: the progress that the functions below carry along. */
static sheaf_node *build_start(const sheaf_task *task, sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    sheaf_node *state = sheaf_build_optimizer_state(
        builder, &task->recipe->client.optimizer, sheaf_build_field(builder, weights, "trainable"));
    return SHEAF_RECORD(builder, {"weights", weights}, {"optimizer", state},
                        {"totals", sheaf_build_zeros(builder, task->model->totals_type)});
}

/* The count of examples seen tells the steps of all epochs apart, so nothing more is carried. The
 * streams from 0 up are those of the epochs' shuffles. */
static sheaf_node *build_step_seed(sheaf_builder *builder, sheaf_node *own_seed,
                                   sheaf_node *totals) {
    sheaf_node *steps =
        SHEAF_APPLY(builder, "random_split", own_seed, sheaf_build_integer(builder, -1));
    return SHEAF_APPLY(builder, "random_split", steps,
                       sheaf_build_field(builder, totals, "examples"));
}

/* (progress, batch -> progress) */
static sheaf_node *define_train_on_batch(const sheaf_task *task, const sheaf_type *progress_type,
                                         sheaf_node *own_seed) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"progress", progress_type}, {"batch", task->model->batch_type});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *batch = sheaf_build_field(builder, given, "batch");
    sheaf_node *weights =
        sheaf_build_let(builder, "weights", sheaf_build_field(builder, progress, "weights"));
    sheaf_node *state = sheaf_build_field(builder, progress, "optimizer");
    sheaf_node *totals = sheaf_build_field(builder, progress, "totals");
    sheaf_node *seed = sheaf_build_let(builder, "seed", build_step_seed(builder, own_seed, totals));
    sheaf_node *pass = sheaf_build_let(
        builder, "pass", SHEAF_CALL(builder, task->nodes.training, weights, batch, seed));
    sheaf_node *gradient = sheaf_build_let(
        builder, "gradient", sheaf_build_model_gradient(&task->nodes, weights, batch, seed));
    sheaf_node *stepped =
        sheaf_build_step(builder, &task->recipe->client.optimizer, NULL,
                         sheaf_build_field(builder, weights, "trainable"), gradient, &state);
    totals = SHEAF_APPLY(builder, "add", totals, sheaf_build_field(builder, pass, "totals"));
    return sheaf_build_function(
        builder, "train_on_batch",
        SHEAF_RECORD(builder, {"weights", sheaf_build_weights(builder, stepped, pass)},
                     {"optimizer", state}, {"totals", totals}));
}

/* (progress, epoch -> progress), inside the function that has `client` and `seed`. */
static sheaf_node *define_train_for_epoch(const sheaf_task *task, const sheaf_type *progress_type,
                                          sheaf_node *client, sheaf_node *seed) {
    sheaf_builder *builder = task->builder;
    sheaf_node *examples = sheaf_build_field(builder, client, "examples");
    sheaf_node *own_seed = sheaf_build_let(
        builder, "own_seed",
        SHEAF_APPLY(builder, "random_split", seed, sheaf_build_field(builder, client, "id")));
    sheaf_node *train_on_batch = define_train_on_batch(task, progress_type, own_seed);
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", progress_type},
                                         {"epoch", sheaf_scalar_type(builder, SHEAF_INT32)});
    if (task->recipe->client.shuffle)
        examples = SHEAF_APPLY(builder, "sequence_shuffle", examples,
                               SHEAF_APPLY(builder, "random_split", own_seed,
                                           sheaf_build_field(builder, given, "epoch")));
    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", examples,
                    sheaf_build_integer(builder, (int64_t)task->recipe->client.batch_size));
    return sheaf_build_function(
        builder, "train_for_epoch",
        SHEAF_APPLY(builder, "sequence_reduce", sheaf_build_let(builder, "batches", batches),
                    sheaf_build_field(builder, given, "progress"), train_on_batch));
}

static sheaf_node *build_report(const sheaf_task *task, sheaf_node *weights, sheaf_node *progress) {
    sheaf_builder *builder = task->builder;
    sheaf_node *trained = sheaf_build_field(builder, progress, "weights");
    sheaf_node *update =
        SHEAF_APPLY(builder, "subtract", sheaf_build_field(builder, trained, "trainable"),
                    sheaf_build_field(builder, weights, "trainable"));
    return SHEAF_RECORD(
        builder, {"update", update},
        {"statistics", sheaf_build_statistics_change(&task->nodes, weights, trained)},
        {"totals", sheaf_build_field(builder, progress, "totals")});
}

sheaf_node *sheaf_define_local_training(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->model->weights_type},
                                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)},
                                         {"client", task->client_type});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_node *start = sheaf_build_let(builder, "start", build_start(task, weights));
    sheaf_node *train_for_epoch = define_train_for_epoch(
        task, sheaf_node_type(start), sheaf_build_field(builder, given, "client"),
        sheaf_build_field(builder, given, "seed"));
    sheaf_node *epochs = sheaf_build_integer(builder, (int64_t)task->recipe->client.epochs);
    sheaf_node *progress = sheaf_build_let(
        builder, "progress", SHEAF_APPLY(builder, "iterate", epochs, start, train_for_epoch));
    return sheaf_build_function(builder, "train_locally", build_report(task, weights, progress));
}
