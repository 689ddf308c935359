#include "learning/client.h"

/* (weights -> <learner, totals>): the progress that the functions below carry along. */
static sheaf_node *define_start(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *weights =
        sheaf_build_let(builder, "weights", sheaf_build_parameter(builder, task->weights_type));
    sheaf_node *learner = sheaf_build_learner(builder, &task->job->client.optimizer, weights);
    return sheaf_build_function(
        builder, "start",
        SHEAF_RECORD(builder, {"learner", learner}, {"totals", sheaf_build_no_totals(task)}));
}

/* (progress, batch -> progress) */
static sheaf_node *define_train_on_batch(const sheaf_task *task, const sheaf_type *progress_type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", progress_type},
                                         {"batch", task->dataset->batch_type});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *batch = sheaf_build_field(builder, given, "batch");
    sheaf_node *learner = sheaf_build_field(builder, progress, "learner");
    sheaf_node *weights =
        sheaf_build_let(builder, "weights", sheaf_build_field(builder, learner, "weights"));
    sheaf_node *gradients =
        SHEAF_CALL(builder, SHEAF_APPLY(builder, "grad", task->loss), weights, batch);
    sheaf_node *gradient =
        sheaf_build_let(builder, "gradient", sheaf_build_field(builder, gradients, "weights"));
    sheaf_node *stepped =
        sheaf_build_step(builder, &task->job->client.optimizer, learner, gradient);
    sheaf_node *totals =
        sheaf_build_tally(task, sheaf_build_field(builder, progress, "totals"), weights, batch);
    return sheaf_build_function(builder, "train_on_batch",
                                SHEAF_RECORD(builder, {"learner", stepped}, {"totals", totals}));
}

/* (progress, epoch -> progress), inside the function that has `client` and `seed`. */
static sheaf_node *define_train_for_epoch(const sheaf_task *task, sheaf_node *train_on_batch,
                                          sheaf_node *client, sheaf_node *seed) {
    sheaf_builder *builder = task->builder;
    sheaf_node *examples = sheaf_build_field(builder, client, "examples");
    sheaf_node *own_seed = sheaf_build_let(
        builder, "own_seed",
        SHEAF_APPLY(builder, "random_split", seed, sheaf_build_field(builder, client, "id")));
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", sheaf_result_type(train_on_batch)},
                                         {"epoch", sheaf_scalar_type(builder, SHEAF_INT32)});
    if (task->job->client.shuffle)
        examples = SHEAF_APPLY(builder, "sequence_shuffle", examples,
                               SHEAF_APPLY(builder, "random_split", own_seed,
                                           sheaf_build_field(builder, given, "epoch")));
    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", examples,
                    sheaf_build_integer(builder, (int64_t)task->job->client.batch_size));
    return sheaf_build_function(
        builder, "train_for_epoch",
        SHEAF_APPLY(builder, "sequence_reduce", sheaf_build_let(builder, "batches", batches),
                    sheaf_build_field(builder, given, "progress"), train_on_batch));
}

sheaf_node *sheaf_define_local_training(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *start = define_start(task);
    sheaf_node *train_on_batch = define_train_on_batch(task, sheaf_result_type(start));
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->weights_type},
                                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)},
                                         {"client", task->dataset->client_type});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_node *train_for_epoch =
        define_train_for_epoch(task, train_on_batch, sheaf_build_field(builder, given, "client"),
                               sheaf_build_field(builder, given, "seed"));
    sheaf_node *epochs = sheaf_build_integer(builder, (int64_t)task->job->client.epochs);
    sheaf_node *progress =
        sheaf_build_let(builder, "progress",
                        SHEAF_APPLY(builder, "iterate", epochs,
                                    sheaf_build_call(builder, start, weights), train_for_epoch));
    sheaf_node *trained =
        sheaf_build_field(builder, sheaf_build_field(builder, progress, "learner"), "weights");
    return sheaf_build_function(
        builder, "train_locally",
        SHEAF_RECORD(builder, {"update", SHEAF_APPLY(builder, "subtract", trained, weights)},
                     {"totals", sheaf_build_field(builder, progress, "totals")}));
}
