/* Prediction is federated like evaluation: shards of the input stand as clients. They go through
 * the stack a wave at a time, so the memory for activations and results has a bound. */
#include <string.h>

#include "base/options.h"
#include "learning/data/rows.h"
#include "learning/embedded.h"
#include "learning/evaluation.h"
#include "learning/models/activation.h"
#include "serialization/file.h"

enum {
    MOST_SHARDS = 256,
    MOST_OUTPUTS = 1 << 22 /* numbers in a wave, unless one shard has more */
};

typedef struct predictor {
    const sheaf_network *network;
    sheaf_prediction_options options;
    sheaf_executor *stack;
    const sheaf_context *context;
    sheaf_value *weights, *x;
    sheaf_model *model;
    sheaf_handle *function;
} predictor;

static const sheaf_type *shard_type(const predictor *predictor) {
    return predictor->model->batch_type->fields.types[0];
}

/* A lone label gets its class as a scalar. */
static sheaf_node *build_answer(sheaf_builder *builder, const predictor *predictor,
                                sheaf_node *output) {
    const sheaf_loss *loss = predictor->network->loss;
    if (!loss->decide || predictor->options.probabilities)
        return sheaf_build_activation(builder, loss->folds, output);
    sheaf_extent target = sheaf_loss_target(loss, &predictor->network->output);
    return sheaf_build_reshaped(builder, loss->decide(builder, output),
                                sheaf_extent_count(&target) > 1 ? target.rank : 0, target.sizes);
}

/* (weights: WEIGHTS@SERVER, shards: {x}@CLIENTS -> {predictions}@CLIENTS) */
static sheaf_node *define_prediction(sheaf_builder *builder, const predictor *predictor) {
    const sheaf_type *weights = predictor->model->weights_type, *x = shard_type(predictor);
    sheaf_node *own = SHEAF_PARAMETERS(builder, {"weights", weights}, {"x", x});
    sheaf_node *output =
        sheaf_build_call(builder, sheaf_build_computation(builder, predictor->model->predict), own);
    sheaf_node *answer =
        sheaf_build_function(builder, "answer", build_answer(builder, predictor, output));
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", sheaf_placed_type(builder, weights, SHEAF_AT_SERVER)},
                         {"shards", sheaf_placed_type(builder, x, SHEAF_AT_CLIENTS)});
    sheaf_node *sent =
        SHEAF_APPLY(builder, "federated_broadcast", sheaf_build_field(builder, given, "weights"));
    return sheaf_build_lambda(
        builder, SHEAF_MAP(builder, answer, sent, sheaf_build_field(builder, given, "shards")));
}

static sheaf_status embed(predictor *predictor) {
    sheaf_type *batch;
    sheaf_builder *builder = NULL;
    sheaf_computation *computation = NULL;
    SHEAF_TRY(
        sheaf_batch_type(predictor->network, predictor->x->tensor.dtype, SHEAF_FLOAT32, &batch));
    sheaf_status status =
        sheaf_network_model(predictor->network, predictor->weights, batch, &predictor->model);
    if (!status)
        status = sheaf_builder_create(&builder);
    if (!status)
        status = sheaf_builder_finish(builder, define_prediction(builder, predictor), &computation);
    if (!status)
        status = sheaf_embed_computation(predictor->stack, computation, &predictor->function);
    sheaf_release(computation);
    sheaf_release(builder);
    sheaf_release(batch);
    return status;
}

static size_t row_count(const sheaf_value *tensor) {
    return (size_t)tensor->tensor.sizes[0];
}

static const void *row_at(const sheaf_value *tensor, size_t row) {
    return (const char *)tensor->tensor.elements +
           row * (sheaf_tensor_bytes(tensor) / row_count(tensor));
}

/* A view of the shard of `x` that starts at row `first`. */
static sheaf_status view_shard(const sheaf_value *x, size_t first, sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    size_t left = row_count(x) - first;
    memcpy(sizes, x->tensor.sizes, x->tensor.rank * sizeof *sizes);
    sizes[0] = left < SHEAF_TEST_SHARD_ROWS ? (int64_t)left : SHEAF_TEST_SHARD_ROWS;
    return sheaf_tensor_view(x->tensor.dtype, x->tensor.rank, sizes, row_at(x, first), x, out);
}

/* Up to `most` shards from row `*next`, which moves past them. */
static sheaf_status make_wave(const predictor *predictor, size_t most, size_t *next,
                              sheaf_value **out) {
    sheaf_value *shards[MOST_SHARDS] = {0};
    sheaf_status status = SHEAF_OK;
    size_t count = 0;
    for (; count < most && *next < row_count(predictor->x) && !status;
         *next += SHEAF_TEST_SHARD_ROWS)
        status = view_shard(predictor->x, *next, &shards[count++]);
    if (!status)
        status = sheaf_value_federated(shard_type(predictor), SHEAF_AT_CLIENTS, count, shards, out);
    sheaf_values_clear(shards, count);
    return status;
}

static sheaf_status deliver(const predictor *predictor, const sheaf_value *answers) {
    for (size_t row = 0; row < row_count(answers); row++) {
        sheaf_value *prediction;
        SHEAF_TRY(sheaf_tensor_view(answers->tensor.dtype, answers->tensor.rank - 1,
                                    answers->tensor.sizes + 1, row_at(answers, row), answers,
                                    &prediction));
        sheaf_status status = predictor->options.sink(predictor->options.state, prediction);
        sheaf_release(prediction);
        SHEAF_TRY(status);
    }
    return SHEAF_OK;
}

static sheaf_status predict_wave(const predictor *predictor, size_t *next) {
    size_t most =
        MOST_OUTPUTS / SHEAF_TEST_SHARD_ROWS / sheaf_extent_count(&predictor->network->output);
    sheaf_value *shards = NULL, *answers = NULL;
    SHEAF_TRY(make_wave(predictor, most < MOST_SHARDS ? most + 1 : MOST_SHARDS, next, &shards));
    sheaf_status status =
        sheaf_embedded_call(predictor->stack, predictor->context, predictor->function,
                            (sheaf_value *[]){predictor->weights, shards}, &answers);
    for (size_t i = 0; !status && i < sheaf_value_count(answers); i++)
        status = deliver(predictor, sheaf_value_item(answers, i));
    sheaf_release(answers);
    sheaf_release(shards);
    return status;
}

/* Leaves `x` NULL if the input has no rows. */
static sheaf_status load_input(predictor *predictor) {
    const char *path = predictor->options.input;
    sheaf_value *stored;
    SHEAF_TRY(sheaf_rows_load(path, sheaf_extent_count(&predictor->network->input), &stored));
    sheaf_status status = SHEAF_OK;
    if (!stored->tensor.rank || row_count(stored))
        status = sheaf_dataset_shape_x(stored, predictor->network, &predictor->x);
    sheaf_release(stored);
    return sheaf_annotate(status, "%s", sheaf_file_label(path));
}

static sheaf_status predict(predictor *predictor) {
    const sheaf_prediction_options *options = &predictor->options;
    const sheaf_network *network = predictor->network;
    if (!options->weights || !options->input || !options->sink)
        return sheaf_fail(SHEAF_INVALID, "predicting needs weights, an input and a sink");
    if (options->probabilities && !network->loss->decide)
        return sheaf_json_fail(sheaf_json_required(network->place, "loss"),
                               "only a classifier gives probabilities");
    SHEAF_TRY(sheaf_weights_load(&network->weights, options->weights, &predictor->weights));
    SHEAF_TRY(load_input(predictor));
    if (!predictor->x)
        return SHEAF_OK;
    SHEAF_TRY(embed(predictor));
    for (size_t next = 0; next < row_count(predictor->x);)
        SHEAF_TRY(predict_wave(predictor, &next));
    return SHEAF_OK;
}

sheaf_status sheaf_job_predict(const sheaf_job *job, const sheaf_prediction_options *options,
                               sheaf_executor *stack, const sheaf_context *context) {
    predictor predictor = {.network = &job->model, .stack = stack, .context = context};
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &predictor.options));
    sheaf_status status = predict(&predictor);
    sheaf_release(predictor.function);
    sheaf_release(predictor.model);
    sheaf_release(predictor.x);
    sheaf_release(predictor.weights);
    return status;
}
