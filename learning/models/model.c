/* Making a model: its two forward passes, and what follows from them. */
#include "learning/models/model.h"

#include "computations/scope.h"
#include "learning/models/pass.h"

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
    sheaf_value *empty, *fields[SHEAF_COUNT(parts)];
    SHEAF_TRY(check_weights(weights));
    SHEAF_TRY(sheaf_value_struct(0, NULL, NULL, &empty));
    for (size_t i = 0; i < SHEAF_COUNT(parts); i++) {
        sheaf_value *part = sheaf_value_field(weights, parts[i]);
        fields[i] = part ? part : empty;
    }
    sheaf_status status = sheaf_value_struct(SHEAF_COUNT(parts), parts, fields, out);
    sheaf_release(empty);
    return status;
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

/* The rest of the batch belongs to an outer function, so that any use of it shows as a capture. */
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

static sheaf_status compose(sheaf_builder *builder, sheaf_model *model, sheaf_pass_maker make,
                            void *state) {
    SHEAF_TRY(sheaf_type_expect_plain(model->batch_type, "a batch"));
    SHEAF_TRY(sheaf_value_type(model->weights, &model->weights_type));
    SHEAF_TRY(compose_forward(builder, model, true, make, state, &model->training));
    SHEAF_TRY(compose_forward(builder, model, false, make, state, &model->inference));
    SHEAF_TRY(compose_metrics(builder, model));
    return compose_predict(builder, model);
}

sheaf_status sheaf_model_assemble(const sheaf_value *weights, const sheaf_type *batch,
                                  sheaf_pass_maker make, void *state, sheaf_model **out) {
    sheaf_model *model = sheaf_object_create(sizeof *model, destroy_model);
    if (!model)
        return sheaf_no_memory();
    model->batch_type = sheaf_retain(batch);
    sheaf_builder *builder = NULL;
    sheaf_status status = complete_weights(weights, &model->weights);
    if (!status)
        status = sheaf_builder_create(&builder);
    if (!status)
        status = compose(builder, model, make, state);
    sheaf_release(builder);
    if (status)
        sheaf_release(model);
    else
        *out = model;
    return status;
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
