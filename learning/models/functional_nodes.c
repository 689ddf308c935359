/* Building on a model: its functions as nodes, its gradient, and its federated evaluation. */
#include "learning/models/model.h"

static sheaf_node *define(sheaf_builder *builder, const char *name,
                          const sheaf_computation *function) {
    return sheaf_build_let(builder, name, sheaf_build_computation(builder, function));
}

sheaf_model_nodes sheaf_define_model(sheaf_builder *builder, const sheaf_model *model) {
    sheaf_model_nodes nodes = {.builder = builder, .model = model};
    nodes.training = define(builder, "forward", model->training);
    nodes.inference = define(builder, "infer", model->inference);
    nodes.summarize = define(builder, "summarize", model->metrics);
    sheaf_node *given = sheaf_open_forward(builder, model);
    sheaf_node *result = sheaf_build_call(builder, nodes.training, given);
    nodes.loss = sheaf_build_function(builder, "loss", sheaf_build_field(builder, result, "loss"));
    return nodes;
}

sheaf_node *sheaf_build_model_gradient(const sheaf_model_nodes *nodes, sheaf_node *weights,
                                       sheaf_node *batch, sheaf_node *seed) {
    sheaf_builder *builder = nodes->builder;
    sheaf_node *gradients =
        SHEAF_CALL(builder, SHEAF_APPLY(builder, "grad", nodes->loss), weights, batch, seed);
    return sheaf_build_field(builder, sheaf_build_field(builder, gradients, "weights"),
                             "trainable");
}

sheaf_node *sheaf_build_weights(sheaf_builder *builder, sheaf_node *trainable, sheaf_node *rest) {
    return SHEAF_RECORD(builder, {"trainable", trainable},
                        {"non_trainable", sheaf_build_field(builder, rest, "non_trainable")},
                        {"local", sheaf_build_field(builder, rest, "local")});
}

/* What goes from batch to batch: `totals`, and the weights in `rest` that a pass may change. */
static sheaf_node *progress_of(sheaf_builder *builder, sheaf_node *rest, sheaf_node *totals) {
    return SHEAF_RECORD(builder,
                        {"non_trainable", sheaf_build_field(builder, rest, "non_trainable")},
                        {"local", sheaf_build_field(builder, rest, "local")}, {"totals", totals});
}

sheaf_node *sheaf_build_model_totals(const sheaf_model_nodes *nodes, sheaf_node *weights,
                                     sheaf_node *batches) {
    sheaf_builder *builder = nodes->builder;
    sheaf_node *trainable = sheaf_build_field(builder, weights, "trainable");
    sheaf_node *start =
        progress_of(builder, weights, sheaf_build_zeros(builder, nodes->model->totals_type));

    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", sheaf_node_type(start)},
                                         {"batch", nodes->model->batch_type});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *seen = SHEAF_CALL(
        builder, nodes->inference, sheaf_build_weights(builder, trainable, progress),
        sheaf_build_field(builder, given, "batch"), sheaf_build_scalar(builder, SHEAF_INT64, 0));
    sheaf_node *totals =
        SHEAF_APPLY(builder, "add", sheaf_build_field(builder, progress, "totals"),
                    sheaf_build_field(builder, sheaf_build_let(builder, "seen", seen), "totals"));
    sheaf_node *add_batch =
        sheaf_build_function(builder, "add_batch", progress_of(builder, seen, totals));

    return sheaf_build_field(
        builder, SHEAF_APPLY(builder, "sequence_reduce", batches, start, add_batch), "totals");
}

static sheaf_node *define_evaluation(sheaf_builder *builder, const sheaf_model *model,
                                     const sheaf_type *batches_type) {
    sheaf_model_nodes nodes = sheaf_define_model(builder, model);
    sheaf_node *local =
        SHEAF_PARAMETERS(builder, {"weights", model->weights_type}, {"batches", batches_type});
    sheaf_node *evaluate_locally = sheaf_build_function(
        builder, "evaluate_locally",
        sheaf_build_model_totals(&nodes, sheaf_build_field(builder, local, "weights"),
                                 sheaf_build_field(builder, local, "batches")));

    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, model->weights_type)},
                         {"batches", sheaf_at_clients(builder, batches_type)});
    sheaf_node *totals =
        SHEAF_MAP(builder, evaluate_locally, sheaf_build_broadcast(builder, given, "weights"),
                  sheaf_build_field(builder, given, "batches"));
    return sheaf_build_lambda(builder, SHEAF_MAP(builder, nodes.summarize,
                                                 SHEAF_APPLY(builder, "federated_sum", totals)));
}

sheaf_status sheaf_model_evaluation(const sheaf_model *model, sheaf_computation **out) {
    sheaf_type *batches_type;
    sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_type_sequence(model->batch_type, &batches_type));
    sheaf_status status = sheaf_builder_create(&builder);
    if (!status)
        status =
            sheaf_builder_finish(builder, define_evaluation(builder, model, batches_type), out);
    sheaf_release(builder);
    sheaf_release(batches_type);
    return status;
}
