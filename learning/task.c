#include "learning/task.h"

/* (weights, batch -> output). The batch is as it was stored, so only it is ever held as floats. */
static sheaf_node *define_predict(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    double scale = task->job->data.scale;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->weights_type},
                                         {"batch", task->dataset->batch_type});
    sheaf_node *x = sheaf_build_field(builder, sheaf_build_field(builder, given, "batch"), "x");
    x = sheaf_build_as(builder, x, SHEAF_FLOAT32);
    if (scale != 1)
        x = SHEAF_APPLY(builder, "multiply", x, sheaf_build_real(builder, scale));
    sheaf_node *output = sheaf_build_forward(builder, &task->job->model,
                                             sheaf_build_field(builder, given, "weights"),
                                             sheaf_build_let(builder, "x", x));
    return sheaf_build_function(builder, "predict", output);
}

/* What a loss compares, inside a function of (weights, batch). */
typedef struct comparison {
    sheaf_node *weights, *batch, *output, *y;
} comparison;

static comparison open_comparison(const sheaf_task *task, sheaf_node *predict) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->weights_type},
                                         {"batch", task->dataset->batch_type});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_node *batch = sheaf_build_field(builder, given, "batch");
    sheaf_node *y = sheaf_build_field(builder, batch, "y");
    y = sheaf_build_as(builder, y, task->job->model.loss->sparse ? SHEAF_INT32 : SHEAF_FLOAT32);
    sheaf_node *output = SHEAF_CALL(builder, predict, weights, batch);
    return (comparison){weights, batch, sheaf_build_let(builder, "output", output),
                        sheaf_build_let(builder, "y", y)};
}

static sheaf_node *define_loss(const sheaf_task *task, sheaf_node *predict) {
    comparison compared = open_comparison(task, predict);
    sheaf_node *mean = task->job->model.loss->mean(task->builder, compared.output, compared.y);
    return sheaf_build_function(task->builder, "loss", mean);
}

/* Once calls are inlined, this shares one forward pass with the loss and its gradient. */
static sheaf_node *define_measure(const sheaf_task *task, sheaf_node *predict) {
    sheaf_builder *builder = task->builder;
    const sheaf_loss *loss = task->job->model.loss;
    comparison compared = open_comparison(task, predict);
    sheaf_node *rows = SHEAF_APPLY(builder, "size", compared.y, sheaf_build_integer(builder, 0));
    sheaf_node *mean = SHEAF_CALL(builder, task->loss, compared.weights, compared.batch);
    sheaf_named_node totals[4] = {
        {"examples",
         sheaf_build_cast(builder, sheaf_build_let(builder, "rows", rows), SHEAF_INT64)},
        {"loss", SHEAF_APPLY(builder, "multiply", sheaf_build_cast(builder, mean, SHEAF_FLOAT64),
                             sheaf_build_cast(builder, rows, SHEAF_FLOAT64))},
    };
    if (loss->hits) {
        sheaf_node *hits = loss->hits(builder, compared.output, compared.y);
        totals[2] = (sheaf_named_node){
            "hits", SHEAF_APPLY(builder, "sum", sheaf_build_cast(builder, hits, SHEAF_INT64))};
    }
    return sheaf_build_function(builder, "measure", sheaf_build_record(builder, totals));
}

static sheaf_node *ratio(sheaf_builder *builder, sheaf_node *total, sheaf_node *count) {
    sheaf_node *exact =
        SHEAF_APPLY(builder, "divide", sheaf_build_as(builder, total, SHEAF_FLOAT64), count);
    return sheaf_build_cast(builder, exact, SHEAF_FLOAT32);
}

static sheaf_node *define_summarize(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    const sheaf_model *model = &task->job->model;
    sheaf_node *totals = sheaf_build_let(
        builder, "totals", sheaf_build_parameter(builder, sheaf_result_type(task->measure)));
    sheaf_node *examples = sheaf_build_field(builder, totals, "examples");
    sheaf_node *count =
        sheaf_build_let(builder, "count", sheaf_build_cast(builder, examples, SHEAF_FLOAT64));
    sheaf_named_node metrics[4] = {
        {"examples", examples},
        {"loss", ratio(builder, sheaf_build_field(builder, totals, "loss"), count)},
    };
    if (model->loss->hits) {
        sheaf_extent target = sheaf_loss_target(model->loss, &model->output);
        sheaf_node *labels =
            SHEAF_APPLY(builder, "multiply", count,
                        sheaf_build_integer(builder, (int64_t)sheaf_extent_count(&target)));
        metrics[2] = (sheaf_named_node){
            "accuracy", ratio(builder, sheaf_build_field(builder, totals, "hits"), labels)};
    }
    return sheaf_build_function(builder, "summarize", sheaf_build_record(builder, metrics));
}

sheaf_status sheaf_task_compose(const sheaf_job *job, const sheaf_dataset *dataset,
                                const sheaf_value *weights, sheaf_task_program program,
                                sheaf_computation **out) {
    sheaf_type *weights_type;
    SHEAF_TRY(sheaf_value_type(weights, &weights_type));
    sheaf_task task = {.job = job, .dataset = dataset, .weights_type = weights_type};
    sheaf_status status = sheaf_builder_create(&task.builder);
    if (!status) {
        sheaf_node *predict = define_predict(&task);
        task.loss = define_loss(&task, predict);
        task.measure = define_measure(&task, predict);
        task.summarize = define_summarize(&task);
        status = sheaf_builder_finish(task.builder, program(&task), out);
    }
    sheaf_release(task.builder);
    sheaf_release(weights_type);
    return sheaf_json_annotate(job->model.place, status);
}

sheaf_node *sheaf_build_no_totals(const sheaf_task *task) {
    return sheaf_build_zeros(task->builder, sheaf_result_type(task->measure));
}

sheaf_node *sheaf_build_tally(const sheaf_task *task, sheaf_node *totals, sheaf_node *weights,
                              sheaf_node *batch) {
    sheaf_node *seen = SHEAF_CALL(task->builder, task->measure, weights, batch);
    return SHEAF_APPLY(task->builder, "add", totals, sheaf_build_let(task->builder, "seen", seen));
}
