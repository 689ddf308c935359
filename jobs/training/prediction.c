/* Predicting with a model's file. It is federated like evaluation: shards of the input stand as
 * clients. They go through the stack in groups, so the memory for activations has a bound. */
#include <string.h>

#include "base/options.h"
#include "datasets/encoding/encoding.h"
#include "datasets/federated_dataset.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/prediction_inputs.h"
#include "jobs/job.h"
#include "jobs/training/embedded.h"
#include "jobs/training/personal.h"
#include "learning/building.h"
#include "learning/models/activation.h"
#include "learning/models/model.h"

typedef struct sheaf_predictor {
    const sheaf_job *job;
    const sheaf_network *network; /* the job's model, or a GAN's generator */
    sheaf_prediction_options options;
    sheaf_executor *stack;
    const sheaf_context *context;
    sheaf_value *weights;
    sheaf_encoding *encoding;
} sheaf_predictor;

enum {
    MOST_SHARDS = 256,
    MOST_OUTPUTS = 1 << 22 /* numbers in a group, unless one shard has more */
};

typedef struct run {
    const sheaf_predictor *predictor;
    sheaf_value *x, *dropped; /* the rows in hand: see sheaf_inputs_next */
    size_t delivered;         /* of those */
    size_t earlier;           /* rows before those */
    sheaf_model *model;       /* made once the first rows show their dtype */
    sheaf_handle *function;
} run;

static const sheaf_type *shard_type(const run *self) {
    return self->model->batch_type->fields.types[0];
}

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
static sheaf_node *build_answer(sheaf_builder *builder, const run *self, sheaf_node *output) {
    const sheaf_loss *loss = self->predictor->network->loss;
    if (!loss->decide || self->predictor->options.probabilities)
        return sheaf_build_activation(builder, loss->folds, output);
    sheaf_shape target = sheaf_label_shape(loss->labels, &self->predictor->network->output);
    return sheaf_build_reshaped(builder, build_classes(builder, loss, output),
                                sheaf_shape_elements(&target) > 1 ? target.rank : 0, target.sizes);
}

/* (weights: WEIGHTS@SERVER, shards: {x}@CLIENTS -> {predictions}@CLIENTS) */
static sheaf_node *define_prediction(sheaf_builder *builder, const run *self) {
    const sheaf_type *weights = self->model->weights_type, *x = shard_type(self);
    sheaf_node *own = SHEAF_PARAMETERS(builder, {"weights", weights}, {"x", x});
    sheaf_node *output =
        sheaf_build_call(builder, sheaf_build_computation(builder, self->model->predict), own);
    sheaf_node *answer =
        sheaf_build_function(builder, "answer", build_answer(builder, self, output));
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, weights)},
                                         {"shards", sheaf_at_clients(builder, x)});
    sheaf_node *sent = sheaf_build_broadcast(builder, given, "weights");
    return sheaf_build_lambda(
        builder, SHEAF_MAP(builder, answer, sent, sheaf_build_field(builder, given, "shards")));
}

static sheaf_status embed(run *self) {
    SHEAF_SCOPED sheaf_type *batch = NULL;
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    sheaf_input_spec input_spec = sheaf_input_spec_of(self->predictor->network);
    SHEAF_TRY(sheaf_batch_type(&input_spec, self->x, SHEAF_FLOAT32, &batch));
    SHEAF_TRY(sheaf_network_model(self->predictor->network, self->predictor->weights, batch,
                                  &self->model));
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(sheaf_builder_finish(builder, define_prediction(builder, self), &computation));
    return sheaf_embed_computation(self->predictor->stack, computation, &self->function);
}

static const void *row_at(const sheaf_value *tensor, size_t row) {
    return (const char *)tensor->tensor.elements +
           row * sheaf_tensor_row_size(tensor) * sheaf_dtypes[tensor->tensor.dtype].size;
}

/* A view of the shard of `x` that starts at row `first`. */
static sheaf_status view_shard(const sheaf_value *x, size_t first, sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    size_t left = sheaf_tensor_rows(x) - first;
    memcpy(sizes, x->tensor.sizes, x->tensor.rank * sizeof *sizes);
    sizes[0] = left < SHEAF_TEST_SHARD_ROWS ? (int64_t)left : SHEAF_TEST_SHARD_ROWS;
    return sheaf_tensor_view(x->tensor.dtype, x->tensor.rank, sizes, row_at(x, first), x, out);
}

/* Up to `most` shards from row `*next`, which moves past them. */
static sheaf_status make_group(const run *self, size_t most, size_t *next, sheaf_value **out) {
    sheaf_value *shards[MOST_SHARDS] = {0};
    sheaf_status status = SHEAF_OK;
    size_t count = 0;
    for (; count < most && *next < sheaf_tensor_rows(self->x) && !status;
         *next += SHEAF_TEST_SHARD_ROWS)
        status = view_shard(self->x, *next, &shards[count++]);
    if (!status)
        status = sheaf_value_federated(shard_type(self), SHEAF_AT_CLIENTS, count, shards, out);
    sheaf_values_clear(shards, count);
    return status;
}

static sheaf_status check_classes(const run *self, const sheaf_value *answers, size_t row) {
    const int32_t *classes = row_at(answers, row);
    for (size_t i = 0; answers->tensor.dtype == SHEAF_INT32 && i < sheaf_tensor_row_size(answers);
         i++)
        if (classes[i] < 0)
            return sheaf_fail(SHEAF_INVALID,
                              "%s: example %zu has no class, for the model's output is NaN; look "
                              "for a NaN or an infinity in the example or the weights",
                              sheaf_file_label(self->predictor->options.input),
                              self->earlier + self->delivered);
    return SHEAF_OK;
}

static sheaf_status deliver_row(const run *self, const sheaf_value *answers, size_t row) {
    const sheaf_prediction_options *options = &self->predictor->options;
    if (self->dropped && *(const float *)row_at(self->dropped, self->delivered) != 0)
        return options->sink(options->user_data, NULL);
    SHEAF_SCOPED sheaf_value *numbers = NULL, *prediction = NULL;
    SHEAF_TRY(check_classes(self, answers, row));
    SHEAF_TRY(sheaf_tensor_view(answers->tensor.dtype, answers->tensor.rank - 1,
                                answers->tensor.sizes + 1, row_at(answers, row), answers,
                                &numbers));
    SHEAF_TRY(sheaf_decode_prediction(self->predictor->encoding, numbers, &prediction));
    return options->sink(options->user_data, prediction);
}

static sheaf_status deliver(run *self, const sheaf_value *answers) {
    for (size_t row = 0; row < sheaf_tensor_rows(answers); row++, self->delivered++)
        SHEAF_TRY(deliver_row(self, answers, row));
    return SHEAF_OK;
}

static sheaf_status predict_group(run *self, size_t *next) {
    const sheaf_predictor *predictor = self->predictor;
    size_t most =
        MOST_OUTPUTS / SHEAF_TEST_SHARD_ROWS / sheaf_shape_elements(&predictor->network->output);
    SHEAF_SCOPED_WITH(sheaf_fields_clear) sheaf_fields arguments = {0};
    SHEAF_SCOPED sheaf_value *answers = NULL;
    sheaf_value *shards;
    SHEAF_TRY(make_group(self, most < MOST_SHARDS ? most + 1 : MOST_SHARDS, next, &shards));
    SHEAF_TRY(sheaf_fields_take(&arguments, "shards", shards));
    SHEAF_TRY(sheaf_fields_take(&arguments, "weights", sheaf_retain(predictor->weights)));
    SHEAF_TRY(sheaf_future_wait(
        sheaf_embedded_call(predictor->stack, predictor->context, self->function, &arguments),
        &answers));
    for (size_t i = 0; i < sheaf_value_count(answers); i++)
        SHEAF_TRY(deliver(self, sheaf_value_item(answers, i)));
    return SHEAF_OK;
}

static sheaf_status predict_all(run *self, sheaf_inputs *inputs) {
    for (;;) {
        sheaf_values_clear(&self->x, 1);
        sheaf_values_clear(&self->dropped, 1);
        SHEAF_TRY(sheaf_inputs_next(inputs, &self->x, &self->dropped));
        if (!self->x)
            return SHEAF_OK;
        if (!self->function)
            SHEAF_TRY(embed(self));
        self->earlier += self->delivered;
        self->delivered = 0;
        for (size_t next = 0; next < sheaf_tensor_rows(self->x);)
            SHEAF_TRY(predict_group(self, &next));
    }
}

/* Gives the sink a prediction for each row. Blocks. */
static sheaf_status predictor_run(const sheaf_predictor *predictor, sheaf_inputs *inputs) {
    run self = {.predictor = predictor};
    sheaf_status status = predict_all(&self, inputs);
    sheaf_release(self.function);
    sheaf_release(self.model);
    sheaf_release(self.dropped);
    sheaf_release(self.x);
    return status;
}

/* A model that was trained elsewhere has none, so it is learned as training would learn it. The
 * input of a generator is not data at all. */
static sheaf_status find_encoding(sheaf_predictor *predictor, const sheaf_value *metadata,
                                  sheaf_input_spec *input_spec) {
    const sheaf_data_config *spec = predictor->job->data;
    if (predictor->network != &predictor->job->model)
        return sheaf_encoding_create(&predictor->encoding);
    sheaf_dataset_options options = sheaf_job_dataset_options(predictor->job);
    options.stack = predictor->stack;
    options.context = predictor->context;
    options.purpose = SHEAF_ONLY_TRAIN;
    SHEAF_TRY(sheaf_job_known_encoding(predictor->job, predictor->options.weights, metadata,
                                       &options.input_spec, &predictor->encoding));
    options.encoding = predictor->encoding;
    *input_spec = options.input_spec;
    if (!sheaf_may_learn(spec, predictor->encoding))
        return SHEAF_OK;
    sheaf_federated_dataset *dataset;
    SHEAF_TRY(sheaf_job_open_dataset(predictor->job, &options, &dataset));
    sheaf_release(predictor->encoding);
    predictor->encoding = sheaf_retain(dataset->encoding);
    sheaf_release(dataset);
    return SHEAF_OK;
}

static sheaf_status personalize(sheaf_predictor *predictor) {
    sheaf_value *shared = predictor->weights;

    SHEAF_TRY(sheaf_personal_weights(predictor->job, shared, predictor->options.weights,
                                     predictor->options.client, &predictor->weights));
    sheaf_release(shared);
    return SHEAF_OK;
}

static sheaf_status check_request(const sheaf_predictor *predictor) {
    const sheaf_prediction_options *options = &predictor->options;
    const sheaf_train_config *config = &predictor->job->config;
    if (!options->weights || !options->input || !options->sink)
        return sheaf_fail(SHEAF_INVALID, "predicting needs weights, an input and a sink");
    if (options->probabilities && !predictor->network->loss->decide)
        return sheaf_json_fail(sheaf_json_required(predictor->network->place, "loss"),
                               "only a classifier gives probabilities; predict without them");
    if (config->rebuilt.value)
        return sheaf_json_fail(
            config->rebuilt,
            "these layers are rebuilt from a client's labelled "
            "examples, so rows alone cannot be predicted for; `sheaf eval` tests such a model");
    if (config->personal.value && !options->client)
        return sheaf_json_fail(config->personal,
                               "each client has its own model; name the client to predict for");
    if (!config->personal.value && options->client)
        return sheaf_fail(SHEAF_INVALID, "a client is named, but the job has no client.personal, "
                                         "so all have one model; name none");
    return SHEAF_OK;
}

static sheaf_status load_model(sheaf_predictor *predictor, sheaf_input_spec *input_spec) {
    sheaf_value *metadata = NULL;
    sheaf_status status = sheaf_weights_load(
        &predictor->network->weights, predictor->options.weights, &metadata, &predictor->weights);
    if (!status)
        status = find_encoding(predictor, metadata, input_spec);
    sheaf_release(metadata);
    return status || !predictor->options.client ? status : personalize(predictor);
}

static sheaf_status predict(sheaf_predictor *predictor) {
    SHEAF_TRY(check_request(predictor));
    sheaf_input_spec input_spec = sheaf_input_spec_of(predictor->network);
    SHEAF_TRY(load_model(predictor, &input_spec));
    const sheaf_data_config *spec = predictor->job->data;
    spec = spec->sites ? spec->sites->items[0] : spec;
    bool is_data = predictor->network == &predictor->job->model;
    sheaf_source source = is_data ? spec->train : (sheaf_source){0};
    if (predictor->options.encoding)
        source.dialect.charset = predictor->options.encoding;
    sheaf_reading reading = {&source, NULL, predictor->encoding, &input_spec};
    SHEAF_SCOPED sheaf_inputs *inputs = NULL;
    SHEAF_TRY(sheaf_inputs_open(predictor->options.input, &reading, &inputs));
    return predictor_run(predictor, inputs);
}

sheaf_status sheaf_job_predict(const sheaf_job *job, sheaf_executor *stack,
                               const sheaf_context *context,
                               const sheaf_prediction_options *options) {
    const sheaf_network *network = job->model.predictor ? job->model.predictor : &job->model;
    sheaf_predictor predictor = {
        .job = job, .network = network, .stack = stack, .context = context};
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &predictor.options));
    sheaf_status status = predict(&predictor);
    sheaf_release(predictor.encoding);
    sheaf_release(predictor.weights);
    return status;
}
