#include "learning/algorithms/local_training.h"

#include "learning/algorithms/client.h"
#include "learning/arithmetic.h"

sheaf_descent sheaf_descent_of(const sheaf_visit *visit) {
    return (sheaf_descent){
        .task = visit->task,
        .practice = &visit->task->recipe->client,
        .moving = SHEAF_EVERY_TENSOR,
        .weights = visit->weights,
        .examples = visit->examples,
        .seed = visit->seed,
        .number = sheaf_build_field(visit->task->builder, visit->round, "number"),
    };
}

sheaf_node *sheaf_build_descent_start(const sheaf_descent *descent) {
    sheaf_builder *builder = descent->task->builder;
    sheaf_node *state = descent->optimizer;
    if (!state)
        state = sheaf_build_optimizer_state(
            builder, &descent->practice->optimizer,
            sheaf_build_subset(builder, descent->moving,
                               sheaf_build_field(builder, descent->weights, "trainable")));
    return SHEAF_RECORD(builder, {"weights", descent->weights}, {"optimizer", state},
                        {"totals", sheaf_build_zeros(builder, descent->task->model->totals_type)},
                        {"steps", sheaf_build_scalar(builder, SHEAF_INT64, 0)});
}

/* `whole`, with the function `name` of its shared tensors and `term` in their place. */
static sheaf_node *amend_shared(const sheaf_task *task, const char *name, sheaf_node *whole,
                                sheaf_node *term) {
    sheaf_builder *builder = task->builder;
    sheaf_subset shared = sheaf_shared_tensors(task->recipe);
    return sheaf_build_replaced(
        builder, shared, whole,
        SHEAF_APPLY(builder, name, sheaf_build_subset(builder, shared, whole), term));
}

static sheaf_node *optimize(const sheaf_descent *descent, sheaf_node *weights, sheaf_node *gradient,
                            sheaf_node **state) {
    const sheaf_task *task = descent->task;
    const sheaf_optimizer *optimizer = &descent->practice->optimizer;
    sheaf_builder *builder = task->builder;
    if (descent->mu > 0) {
        sheaf_node *distance = SHEAF_APPLY(builder, "subtract", sheaf_build_shared(task, weights),
                                           sheaf_build_shared(task, descent->weights));
        gradient =
            amend_shared(task, "add", gradient, sheaf_build_times(builder, descent->mu, distance));
    }
    sheaf_node *trainable = sheaf_build_field(builder, weights, "trainable");
    sheaf_node *moved =
        sheaf_build_step(builder, optimizer, descent->number,
                         sheaf_build_subset(builder, descent->moving, trainable),
                         sheaf_build_subset(builder, descent->moving, gradient), state);
    trainable = sheaf_build_replaced(builder, descent->moving, trainable, moved);
    if (!descent->drift)
        return trainable;
    return amend_shared(
        task, "subtract", trainable,
        sheaf_build_times_rate(builder, optimizer, descent->number, descent->drift));
}

sheaf_node *sheaf_build_descent_step(const sheaf_descent *descent, sheaf_node *progress,
                                     sheaf_node *pass, sheaf_node *gradient) {
    sheaf_builder *builder = descent->task->builder;
    sheaf_node *weights = sheaf_build_field(builder, progress, "weights");
    sheaf_node *state = sheaf_build_field(builder, progress, "optimizer");
    sheaf_node *trainable =
        descent->step
            ? descent->step(descent, pass, sheaf_build_field(builder, weights, "trainable"),
                            gradient, &state)
            : optimize(descent, weights, gradient, &state);
    sheaf_node *totals = SHEAF_APPLY(builder, "add", sheaf_build_field(builder, progress, "totals"),
                                     sheaf_build_field(builder, pass, "totals"));
    sheaf_node *steps = SHEAF_APPLY(builder, "add", sheaf_build_field(builder, progress, "steps"),
                                    sheaf_build_integer(builder, 1));
    return SHEAF_RECORD(builder, {"weights", sheaf_build_weights(builder, trainable, pass)},
                        {"optimizer", state}, {"totals", totals}, {"steps", steps});
}

/* The streams from 0 up are those of the epochs' shuffles. */
static sheaf_node *build_step_seed(const sheaf_descent *descent, sheaf_node *progress) {
    sheaf_builder *builder = descent->task->builder;
    sheaf_node *steps = sheaf_build_stream(builder, descent->seed, -1);
    return SHEAF_APPLY(builder, "random_split", steps,
                       sheaf_build_field(builder, progress, "steps"));
}

/* (progress, batch -> progress) */
static sheaf_node *define_train_on_batch(const sheaf_descent *descent, const sheaf_type *type) {
    const sheaf_task *task = descent->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"progress", type}, {"batch", task->model->batch_type});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *batch = sheaf_build_field(builder, given, "batch");
    sheaf_node *weights =
        sheaf_build_let(builder, "weights", sheaf_build_field(builder, progress, "weights"));
    sheaf_node *seed = sheaf_build_let(builder, "seed", build_step_seed(descent, progress));
    sheaf_node *pass = sheaf_build_let(
        builder, "pass", SHEAF_CALL(builder, task->nodes.training, weights, batch, seed));
    sheaf_node *gradient = sheaf_build_let(
        builder, "gradient", sheaf_build_model_gradient(&task->nodes, weights, batch, seed));
    return sheaf_build_function(builder, "train_on_batch",
                                sheaf_build_descent_step(descent, progress, pass, gradient));
}

/* (progress, epoch -> progress) */
static sheaf_node *define_train_for_epoch(const sheaf_descent *descent, const sheaf_type *type) {
    sheaf_builder *builder = descent->task->builder;
    sheaf_node *examples = descent->examples;
    sheaf_node *train_on_batch = define_train_on_batch(descent, type);
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", type},
                                         {"epoch", sheaf_scalar_type(builder, SHEAF_INT32)});
    if (descent->practice->shuffle)
        examples = SHEAF_APPLY(builder, "sequence_shuffle", examples,
                               SHEAF_APPLY(builder, "random_split", descent->seed,
                                           sheaf_build_field(builder, given, "epoch")));
    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", examples,
                    sheaf_build_integer(builder, (int64_t)descent->practice->batch_size));
    return sheaf_build_function(
        builder, "train_for_epoch",
        SHEAF_APPLY(builder, "sequence_reduce", sheaf_build_let(builder, "batches", batches),
                    sheaf_build_field(builder, given, "progress"), train_on_batch));
}

sheaf_node *sheaf_build_descent(const sheaf_descent *descent) {
    sheaf_builder *builder = descent->task->builder;
    sheaf_node *start = sheaf_build_let(builder, "start", sheaf_build_descent_start(descent));
    sheaf_node *train_for_epoch = define_train_for_epoch(descent, sheaf_node_type(start));
    sheaf_node *epochs = sheaf_build_integer(builder, (int64_t)descent->practice->epochs);
    return sheaf_build_let(builder, "progress",
                           SHEAF_APPLY(builder, "iterate", epochs, start, train_for_epoch));
}

sheaf_node *sheaf_visit_descend(sheaf_visit *visit, const sheaf_descent *descent) {
    sheaf_builder *builder = visit->task->builder;
    const sheaf_private_sgd *sgd = &visit->task->recipe->private_sgd;
    sheaf_node *progress =
        sgd->steps ? sheaf_build_private_descent(descent, sgd) : sheaf_build_descent(descent);
    visit->trained = sheaf_build_field(builder, progress, "weights");
    visit->totals = sheaf_build_field(builder, progress, "totals");
    return progress;
}
