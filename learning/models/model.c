/* Makes a model from its weights and forward pass, and builds its gradient and its evaluation. */
#include "learning/models/model.h"

#include "computations/scope.h"

static const char *const parts[] = {"trainable", "non_trainable", "local"};

static void destroy_model(void *object) {
    sheaf_model *model = object;
    sheaf_release(model->weights);
    sheaf_release(model->weights_type);
    sheaf_release(model->batch_type);
    sheaf_release(model->training);
    sheaf_release(model->inference);
    sheaf_release(model->predict);
    sheaf_release(model->metrics);
    sheaf_release(model->client_metrics);
    sheaf_release(model->gan);
}

static sheaf_status check_weights(const sheaf_value *weights) {
    size_t found = 0;
    for (size_t i = 0; weights->kind == SHEAF_STRUCT && i < SHEAF_COUNT(parts); i++)
        found += sheaf_value_field(weights, parts[i]) != NULL;
    if (weights->kind != SHEAF_STRUCT || found != weights->fields.count)
        return sheaf_fail(SHEAF_INVALID, "the weights must be a struct whose fields are among "
                                         "trainable, non_trainable and local");
    if (weights->holds & ~(SHEAF_HOLDS(SHEAF_STRUCT) | SHEAF_HOLDS(SHEAF_TENSOR)))
        return sheaf_fail(SHEAF_INVALID, "the weights must hold nothing but tensors");
    return SHEAF_OK;
}

/* The same weights with all three parts, in order. */
static sheaf_status complete_weights(const sheaf_value *weights, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *empty = NULL;
    sheaf_value *fields[SHEAF_COUNT(parts)];
    SHEAF_TRY(check_weights(weights));
    SHEAF_TRY(sheaf_value_struct(0, NULL, NULL, &empty));
    for (size_t i = 0; i < SHEAF_COUNT(parts); i++) {
        sheaf_value *part = sheaf_value_field(weights, parts[i]);
        fields[i] = part ? part : empty;
    }
    return sheaf_value_struct(SHEAF_COUNT(parts), parts, fields, out);
}

sheaf_node *sheaf_open_forward(sheaf_builder *builder, const sheaf_model *model) {
    return SHEAF_PARAMETERS(builder, {"weights", model->weights_type}, {"batch", model->batch_type},
                            {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
}

static sheaf_status compose_forward(sheaf_builder *builder, const sheaf_model *model, bool training,
                                    sheaf_pass_maker make, void *state, sheaf_computation **out) {
    sheaf_node *given = sheaf_open_forward(builder, model);
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_pass start = {.builder = builder, .training = training};
    start.batch = sheaf_build_field(builder, given, "batch");
    start.seed = sheaf_build_field(builder, given, "seed");
    start.trainable = sheaf_build_field(builder, weights, "trainable");
    start.non_trainable = sheaf_build_field(builder, weights, "non_trainable");
    start.local = sheaf_build_field(builder, weights, "local");
    sheaf_node *result = sheaf_builder_status(builder) ? NULL : make(state, &start);
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), out);
}

static const sheaf_type *totals_of(const sheaf_computation *forward) {
    const sheaf_type *result = forward->type->function.result;
    return result->fields.types[result->fields.count - 1];
}

static sheaf_status compose_metrics(sheaf_builder *builder, sheaf_model *model) {
    const sheaf_type *trained = totals_of(model->training), *inferred = totals_of(model->inference);
    if (!sheaf_type_equal(trained, inferred))
        return sheaf_fail(SHEAF_INVALID, "the metrics differ: %s in training, and %s in inference",
                          sheaf_label(trained).text, sheaf_label(inferred).text);
    SHEAF_TRY(
        sheaf_builder_finish(builder, sheaf_define_metrics(builder, trained), &model->metrics));
    model->totals_type = model->metrics->type->function.parameter;
    return SHEAF_OK;
}

/* Predictions may read only the field x of a batch. The other fields are made the parameter of an
 * outer function, so that any use of them shows as a capture. */
static sheaf_status compose_predict(sheaf_builder *builder, sheaf_model *model) {
    const sheaf_type *type = model->batch_type;
    const sheaf_type *x_type = sheaf_field_type(type, "x");
    sheaf_node *rest = sheaf_build_parameter(builder, type);
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", model->weights_type}, {"x", x_type ? x_type : type});
    sheaf_node *x = sheaf_build_field(builder, given, "x");
    sheaf_node *arguments[] = {sheaf_build_field(builder, given, "weights"),
                               x_type ? sheaf_build_with_field(builder, rest, "x", x) : x,
                               sheaf_build_scalar(builder, SHEAF_INT64, 0)};
    sheaf_node *result =
        sheaf_build_inlined(builder, sheaf_build_computation(builder, model->inference),
                            sheaf_build_struct(builder, SHEAF_COUNT(arguments), NULL, arguments));
    sheaf_node *predict =
        sheaf_build_lambda(builder, sheaf_build_field(builder, result, "predictions"));
    if (!predict)
        return sheaf_retain(sheaf_builder_status(builder));
    if (predict->operand_count)
        return sheaf_fail(SHEAF_INVALID, "the predictions need more of a batch than its field x");
    model->predict = sheaf_retain(predict->detail.body);
    return SHEAF_OK;
}

sheaf_status sheaf_model_assemble(const sheaf_value *weights, const sheaf_type *batch,
                                  sheaf_pass_maker make, void *state, sheaf_model **out) {
    SHEAF_SCOPED sheaf_model *model = sheaf_object_create(sizeof *model, destroy_model);
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    if (!model)
        return sheaf_no_memory();
    model->batch_type = sheaf_retain(batch);
    SHEAF_TRY(complete_weights(weights, &model->weights));
    SHEAF_TRY(sheaf_type_expect_plain(batch, "a batch"));
    SHEAF_TRY(sheaf_value_type(model->weights, &model->weights_type));
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(compose_forward(builder, model, true, make, state, &model->training));
    SHEAF_TRY(compose_forward(builder, model, false, make, state, &model->inference));
    SHEAF_TRY(compose_metrics(builder, model));
    SHEAF_TRY(compose_predict(builder, model));
    *out = SHEAF_TAKE(model);
    return SHEAF_OK;
}

typedef struct callback {
    sheaf_forward forward;
    void *state;
} callback;

static sheaf_node *call_forward(void *state, const sheaf_pass *start) {
    const callback *given = state;
    return sheaf_build_pass(start, given->forward, given->state);
}

sheaf_status sheaf_model_create(const sheaf_value *weights, const sheaf_type *batch,
                                sheaf_forward forward, void *user_data, sheaf_model **out) {
    return sheaf_model_assemble(weights, batch, call_forward, &(callback){forward, user_data}, out);
}

sheaf_value *sheaf_model_weights(const sheaf_model *model) {
    return model->weights;
}

sheaf_computation *sheaf_model_prediction(const sheaf_model *model) {
    return model->predict;
}

sheaf_computation *sheaf_model_forward(const sheaf_model *model, bool training) {
    return training ? model->training : model->inference;
}

sheaf_computation *sheaf_model_metrics(const sheaf_model *model) {
    return model->metrics;
}

static sheaf_node *define(sheaf_builder *builder, const char *name,
                          const sheaf_computation *function) {
    return sheaf_build_let(builder, name, sheaf_build_computation(builder, function));
}

sheaf_model_nodes sheaf_define_model(sheaf_builder *builder, const sheaf_model *model) {
    sheaf_model_nodes nodes = {.builder = builder, .model = model};
    nodes.training = define(builder, "forward", model->training);
    nodes.inference = define(builder, "infer", model->inference);
    nodes.summarize = define(builder, "summarize", model->metrics);
    nodes.summarize_client = model->client_metrics
                                 ? define(builder, "summarize_client", model->client_metrics)
                                 : nodes.summarize;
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
    return SHEAF_FORMULA(builder, "gradients: gradients.weights.trainable", gradients);
}

sheaf_node *sheaf_build_weights(sheaf_builder *builder, sheaf_node *trainable, sheaf_node *rest) {
    return SHEAF_FORMULA(
        builder, "w, rest: <trainable=w, non_trainable=rest.non_trainable, local=rest.local>",
        trainable, rest);
}

/* The state of the loop over batches: `totals`, and the weights in `rest` that a pass
 * may change. */
static sheaf_node *progress_of(sheaf_builder *builder, sheaf_node *rest, sheaf_node *totals) {
    return SHEAF_FORMULA(
        builder,
        "rest, totals: <non_trainable=rest.non_trainable, local=rest.local, totals=totals>", rest,
        totals);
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
    sheaf_node *seen = SHEAF_FORMULA(
        builder, "infer, w, given: let seen = infer(w, given.batch, zeros(int64)) in seen",
        nodes->inference, sheaf_build_weights(builder, trainable, progress), given);
    sheaf_node *totals = SHEAF_FORMULA(builder, "a, b: a.totals + b.totals", progress, seen);
    sheaf_node *add =
        sheaf_build_function(builder, "add_batch", progress_of(builder, seen, totals));
    return SHEAF_FORMULA(builder,
                         "batches, start, add: sequence_reduce(batches, start, add).totals",
                         batches, start, add);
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
    SHEAF_SCOPED sheaf_type *batches_type = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_type_sequence(model->batch_type, &batches_type));
    SHEAF_TRY(sheaf_builder_create(&builder));
    return sheaf_builder_finish(builder, define_evaluation(builder, model, batches_type), out);
}
