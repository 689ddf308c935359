#include "learning/evaluation.h"

#include "learning/data/population.h"
#include "learning/embedded.h"
#include "learning/rounds/task.h"

/* (weights, client -> totals) */
static sheaf_node *define_evaluate_locally(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->model->weights_type},
                                         {"client", task->client_type});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_node *examples =
        sheaf_build_field(builder, sheaf_build_field(builder, given, "client"), "examples");

    sheaf_node *batches = SHEAF_APPLY(builder, "sequence_batch", examples,
                                      sheaf_build_integer(builder, SHEAF_SHARD_ROWS));
    return sheaf_build_function(builder, "evaluate_locally",
                                sheaf_build_model_totals(&task->nodes, weights, batches));
}

/* (weights: WEIGHTS@SERVER, clients: {client}@CLIENTS -> METRICS@SERVER) */
static sheaf_node *define_evaluation(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *evaluate_locally = define_evaluate_locally(task);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder,
        {"weights", sheaf_placed_type(builder, task->model->weights_type, SHEAF_AT_SERVER)},
        {"clients", sheaf_placed_type(builder, task->client_type, SHEAF_AT_CLIENTS)});
    sheaf_node *totals = SHEAF_MAP(
        builder, evaluate_locally,
        SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, given, "weights")),
        sheaf_build_field(builder, given, "clients"));
    return sheaf_build_lambda(builder, SHEAF_MAP(builder, task->nodes.summarize,
                                                 SHEAF_APPLY(builder, "federated_sum", totals)));
}

struct sheaf_evaluation {
    sheaf_executor *stack;
    sheaf_population *shards;
    sheaf_handle *function;
};

static void destroy_evaluation(void *object) {
    sheaf_evaluation *evaluation = object;
    sheaf_release(evaluation->function);
    sheaf_release(evaluation->shards);
    sheaf_release(evaluation->stack);
}

/* The shards depend on the count of examples alone, and so the order of every sum does. */
static sheaf_status prepare(sheaf_evaluation *evaluation, sheaf_runtime *runtime,
                            const sheaf_model *model, const sheaf_dataset *dataset) {
    sheaf_partition shards =
        sheaf_partition_contiguous((dataset->count + SHEAF_SHARD_ROWS - 1) / SHEAF_SHARD_ROWS);
    SHEAF_TRY(sheaf_population_create(runtime, dataset, &shards, 0, &evaluation->shards));
    return sheaf_embed_task(evaluation->stack, model, NULL, define_evaluation,
                            &evaluation->function);
}

sheaf_status sheaf_evaluation_create(const sheaf_job *job, const sheaf_value *weights,
                                     sheaf_runtime *runtime, sheaf_executor *stack,
                                     sheaf_evaluation **out) {
    sheaf_evaluation *evaluation = sheaf_object_create(sizeof *evaluation, destroy_evaluation);
    if (!evaluation)
        return sheaf_no_memory();
    evaluation->stack = sheaf_retain(stack);
    sheaf_dataset *dataset = NULL;
    sheaf_model *model = NULL;
    sheaf_status status = sheaf_dataset_load(&job->data.test, &job->model, &dataset);
    if (!status)
        status = sheaf_network_model(&job->model, weights, dataset->batch_type, &model);
    if (!status)
        status = prepare(evaluation, runtime, model, dataset);
    sheaf_release(model);
    sheaf_release(dataset);
    if (status)
        sheaf_release(evaluation);
    else
        *out = evaluation;
    return status;
}

sheaf_status sheaf_evaluation_run(const sheaf_evaluation *evaluation, const sheaf_context *context,
                                  sheaf_value *weights, sheaf_value **out) {
    sheaf_value *shards, *metrics = NULL;
    SHEAF_TRY(sheaf_population_cohort(evaluation->shards, NULL, &shards));
    sheaf_status status = sheaf_embedded_call(evaluation->stack, context, evaluation->function,
                                              (sheaf_value *[]){weights, shards}, &metrics);
    if (!status)
        *out = sheaf_retain(sheaf_value_item(metrics, 0));
    sheaf_release(metrics);
    sheaf_release(shards);
    return status;
}

sheaf_status sheaf_job_evaluate(const sheaf_job *job, const char *weights_path,
                                sheaf_runtime *runtime, sheaf_executor *stack,
                                const sheaf_context *context, sheaf_value **out) {
    sheaf_value *weights;
    sheaf_evaluation *evaluation = NULL;
    SHEAF_TRY(sheaf_job_expect_test(job));
    SHEAF_TRY(sheaf_weights_load(&job->model.weights, weights_path, &weights));
    sheaf_status status = sheaf_evaluation_create(job, weights, runtime, stack, &evaluation);
    if (!status)
        status = sheaf_evaluation_run(evaluation, context, weights, out);
    sheaf_release(evaluation);
    sheaf_release(weights);
    return status;
}
