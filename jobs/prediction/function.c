/* Builds the function that a predictor calls, and keeps it in the stack. */
#include "datasets/formats/tensor_rows.h"
#include "executors/executor.h"
#include "jobs/prediction/predictor.h"
#include "jobs/training/embedded.h"
#include "learning/building.h"
#include "learning/models/activation.h"
#include "learning/models/model.h"

/* A class is chosen even among NaNs, so it is marked as none, which is -1. */
static sheaf_node *build_classes(sheaf_builder *builder, const sheaf_loss *loss,
                                 sheaf_node *output) {
    sheaf_node *is_nan = SHEAF_APPLY(builder, "isnan", output);
    if (loss->labels->sparse)
        is_nan = SHEAF_APPLY(builder, "any", is_nan, sheaf_build_integer(builder, -1));
    return SHEAF_APPLY(builder, "where", is_nan, sheaf_build_integer(builder, -1),
                       loss->decide(builder, output));
}

/* A lone label gets its class as a scalar. */
static sheaf_node *build_answer(sheaf_builder *builder, const sheaf_predictor *self,
                                sheaf_node *output) {
    const sheaf_loss *loss = self->network->loss;
    if (!loss->decide || self->probabilities)
        return sheaf_build_activation(builder, loss->folds, output);
    sheaf_shape target = sheaf_label_shape(loss->labels, &self->network->output);
    return sheaf_build_reshaped(builder, build_classes(builder, loss, output),
                                sheaf_shape_elements(&target) > 1 ? target.rank : 0, target.sizes);
}

static sheaf_node *define_prediction(sheaf_builder *builder, const sheaf_predictor *self,
                                     const sheaf_model *model, bool is_federated) {
    const sheaf_type *weights = model->weights_type, *x = model->batch_type->fields.types[0];
    sheaf_node *own = SHEAF_PARAMETERS(builder, {"weights", weights}, {"x", x});
    sheaf_node *output =
        sheaf_build_call(builder, sheaf_build_computation(builder, model->predict), own);
    sheaf_node *answer =
        sheaf_build_function(builder, "answer", build_answer(builder, self, output));
    if (!is_federated)
        return answer;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, weights)},
                                         {"shards", sheaf_at_clients(builder, x)});
    sheaf_node *sent = sheaf_build_broadcast(builder, given, "weights");
    return sheaf_build_lambda(
        builder, SHEAF_MAP(builder, answer, sent, sheaf_build_field(builder, given, "shards")));
}

static sheaf_status embed(const sheaf_predictor *self, const sheaf_value *x,
                          sheaf_prediction_function *function) {
    SHEAF_SCOPED sheaf_type *batch = NULL;
    SHEAF_SCOPED sheaf_model *model = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    sheaf_input_spec input_spec = sheaf_input_spec_of(self->network);
    SHEAF_TRY(sheaf_batch_type(&input_spec, x, SHEAF_FLOAT32, &batch));
    SHEAF_TRY(sheaf_network_model(self->network, self->weights, batch, &model));
    function->shard = sheaf_retain(model->batch_type->fields.types[0]);
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(sheaf_builder_finish(
        builder, define_prediction(builder, self, model, function->is_federated), &computation));
    SHEAF_TRY(sheaf_embed_computation(self->stack, computation, &function->handle));
    if (function->is_federated)
        return SHEAF_OK;
    return sheaf_executor_create_value(self->stack, NULL, self->weights, model->weights_type,
                                       &function->weights);
}

static void destroy_function(void *object) {
    sheaf_prediction_function *function = object;
    sheaf_release(function->shard);
    sheaf_release(function->handle);
    sheaf_release(function->weights);
}

/* Embedding can fail after it has returned, as without memory. That is not kept for ever. */
static bool has_failed(const sheaf_handle *handle) {
    SHEAF_SCOPED sheaf_future *content = handle ? sheaf_handle_content(handle) : NULL;
    return content && sheaf_future_is_settled(content) && content->error;
}

static sheaf_status find_or_add(sheaf_predictor *self, const sheaf_value *x, bool is_federated,
                                sheaf_prediction_function **out) {
    sheaf_prediction_function wanted = {x->tensor.dtype, sheaf_tensor_row_size(x),
                                        .is_federated = is_federated};
    for (size_t i = 0; i < self->functions.count; i++) {
        sheaf_prediction_function *kept = self->functions.items[i];
        if (kept->dtype != wanted.dtype || kept->row_size != wanted.row_size ||
            kept->is_federated != is_federated)
            continue;
        if (!has_failed(kept->handle) && !has_failed(kept->weights)) {
            *out = sheaf_retain(kept);
            return SHEAF_OK;
        }
        self->functions.items[i] = self->functions.items[--self->functions.count];
        sheaf_release(kept);
        break;
    }
    SHEAF_SCOPED sheaf_prediction_function *function =
        sheaf_object_create(sizeof *function, destroy_function);
    if (!function)
        return sheaf_no_memory();
    *function = wanted;
    SHEAF_TRY(embed(self, x, function));
    SHEAF_TRY(SHEAF_PUSH(&self->functions, function));
    *out = sheaf_retain(SHEAF_TAKE(function));
    return SHEAF_OK;
}

sheaf_status sheaf_predictor_function(const sheaf_predictor *predictor, const sheaf_value *x,
                                      bool is_federated, sheaf_prediction_function **out) {
    sheaf_predictor *self = (sheaf_predictor *)predictor;
    pthread_mutex_lock(&self->lock);
    sheaf_status status = find_or_add(self, x, is_federated, out);
    pthread_mutex_unlock(&self->lock);
    return status;
}
