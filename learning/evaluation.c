#include "learning/evaluation.h"

/* Enough for products to run at full speed, and few enough to share a small set among lanes. */
enum {
    SHARD_ROWS = 128
};

sheaf_partition sheaf_evaluation_shards(const sheaf_dataset *dataset) {
    return sheaf_partition_contiguous((dataset->count + SHARD_ROWS - 1) / SHARD_ROWS);
}

/* (weights, client -> totals) */
static sheaf_node *define_evaluate_locally(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", task->weights_type},
                                         {"client", task->dataset->client_type});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_node *examples =
        sheaf_build_field(builder, sheaf_build_field(builder, given, "client"), "examples");

    sheaf_node *step = SHEAF_PARAMETERS(builder, {"totals", sheaf_result_type(task->measure)},
                                        {"batch", task->dataset->batch_type});
    sheaf_node *add_batch =
        sheaf_build_function(builder, "add_batch",
                             sheaf_build_tally(task, sheaf_build_field(builder, step, "totals"),
                                               weights, sheaf_build_field(builder, step, "batch")));

    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", examples, sheaf_build_integer(builder, SHARD_ROWS));
    return sheaf_build_function(
        builder, "evaluate_locally",
        SHEAF_APPLY(builder, "sequence_reduce", batches, sheaf_build_no_totals(task), add_batch));
}

sheaf_node *sheaf_define_evaluation(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    sheaf_node *evaluate_locally = define_evaluate_locally(task);
    sheaf_node *given = SHEAF_PARAMETERS(
        builder, {"weights", sheaf_placed_type(builder, task->weights_type, SHEAF_AT_SERVER)},
        {"clients", sheaf_placed_type(builder, task->dataset->client_type, SHEAF_AT_CLIENTS)});
    sheaf_node *totals = SHEAF_MAP(
        builder, evaluate_locally,
        SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, given, "weights")),
        sheaf_build_field(builder, given, "clients"));
    return sheaf_build_lambda(builder, SHEAF_MAP(builder, task->summarize,
                                                 SHEAF_APPLY(builder, "federated_sum", totals)));
}
