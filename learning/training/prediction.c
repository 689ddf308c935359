/* Prediction is federated like evaluation: shards of the input stand as clients. They go through
 * the stack a wave at a time, so the memory for activations and results has a bound. */
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "learning/data/answers.h"
#include "learning/data/inputs.h"
#include "learning/data/local.h"
#include "learning/models/activation.h"
#include "learning/training/embedded.h"
#include "learning/training/personal.h"

enum {
    MOST_SHARDS = 256,
    MOST_OUTPUTS = 1 << 22 /* numbers in a wave, unless one shard has more */
};

typedef struct predictor {
    const sheaf_job *job;
    const sheaf_network *network;
    sheaf_prediction_options options;
    sheaf_executor *stack;
    const sheaf_context *context;
    sheaf_value *weights;
    sheaf_encoding *encoding;
    sheaf_value *x, *dropped; /* the rows in hand: see sheaf_inputs_next */
    size_t delivered;         /* of those */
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
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, weights)},
                                         {"shards", sheaf_at_clients(builder, x)});
    sheaf_node *sent = sheaf_build_broadcast(builder, given, "weights");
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

static sheaf_status deliver_row(const predictor *predictor, const sheaf_value *answers,
                                size_t row) {
    const sheaf_prediction_options *options = &predictor->options;
    if (predictor->dropped && *(const float *)row_at(predictor->dropped, predictor->delivered) != 0)
        return options->sink(options->user_data, NULL);
    sheaf_value *numbers, *prediction = NULL;
    SHEAF_TRY(sheaf_tensor_view(answers->tensor.dtype, answers->tensor.rank - 1,
                                answers->tensor.sizes + 1, row_at(answers, row), answers,
                                &numbers));
    sheaf_status status = sheaf_decode_prediction(predictor->encoding, numbers, &prediction);
    if (!status)
        status = options->sink(options->user_data, prediction);
    sheaf_release(prediction);
    sheaf_release(numbers);
    return status;
}

static sheaf_status deliver(predictor *predictor, const sheaf_value *answers) {
    for (size_t row = 0; row < row_count(answers); row++, predictor->delivered++)
        SHEAF_TRY(deliver_row(predictor, answers, row));
    return SHEAF_OK;
}

static sheaf_status predict_wave(predictor *predictor, size_t *next) {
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

static sheaf_status predict_all(predictor *predictor, sheaf_inputs *inputs) {
    for (;;) {
        sheaf_values_clear(&predictor->x, 1);
        sheaf_values_clear(&predictor->dropped, 1);
        SHEAF_TRY(sheaf_inputs_next(inputs, &predictor->x, &predictor->dropped));
        if (!predictor->x)
            return SHEAF_OK;
        if (!predictor->function)
            SHEAF_TRY(embed(predictor));
        predictor->delivered = 0;
        for (size_t next = 0; next < row_count(predictor->x);)
            SHEAF_TRY(predict_wave(predictor, &next));
    }
}

static sheaf_corpus_options training_data(const predictor *predictor) {
    sheaf_corpus_options options = sheaf_job_corpus_options(predictor->job);
    options.stack = predictor->stack;
    options.context = predictor->context;
    options.model_path = predictor->options.weights;
    options.encoding = predictor->encoding;
    options.only_train = true;
    return options;
}

/* A model that was trained elsewhere has none, so it is learned as training would learn it. The
 * input of a generator is not data at all. */
static sheaf_status find_encoding(predictor *predictor, const sheaf_value *metadata) {
    const sheaf_data_spec *spec = predictor->job->data;
    if (predictor->network != &predictor->job->model)
        return sheaf_encoding_create(&predictor->encoding);
    sheaf_corpus_options options = training_data(predictor);
    options.model_metadata = metadata;
    SHEAF_TRY(sheaf_corpus_guide(spec, &options, &predictor->encoding));
    if (!sheaf_may_learn(spec, predictor->encoding))
        return SHEAF_OK;
    sheaf_corpus *corpus;
    SHEAF_TRY(sheaf_corpus_open(spec, &options, &corpus));
    sheaf_release(predictor->encoding);
    predictor->encoding = sheaf_retain(corpus->encoding);
    sheaf_release(corpus);
    return SHEAF_OK;
}

/* A client goes by its name if the data has names, and else by its id. */
static sheaf_status find_client(const predictor *predictor, size_t *out) {
    const char *client = predictor->options.client;
    sheaf_corpus_options options = training_data(predictor);
    sheaf_corpus *corpus;
    SHEAF_TRY(sheaf_corpus_open(predictor->job->data, &options, &corpus));
    const sheaf_clients *clients = sheaf_population_clients(corpus->train);
    char *end;
    *out = strtoull(client, &end, 10);
    sheaf_status status = SHEAF_OK;
    if (clients->names && !sheaf_lexicon_find(clients->names, sheaf_string_of(client), out))
        status = sheaf_fail(SHEAF_INVALID, "there is no client \"%s\"; the data has %s", client,
                            sheaf_lexicon_list(clients->names).text);
    if (!clients->names && (*end || end == client || *out >= clients->count))
        status = sheaf_fail(SHEAF_INVALID, "there is no client \"%s\"; the ids are 0 to %zu",
                            client, clients->count - 1);
    sheaf_release(corpus);
    return status;
}

static sheaf_status personalize(predictor *predictor) {
    sheaf_value *shared = predictor->weights;
    size_t id = 0;
    SHEAF_TRY(find_client(predictor, &id));
    SHEAF_TRY(sheaf_personal_weights(predictor->job, shared, predictor->options.weights, id,
                                     &predictor->weights));
    sheaf_release(shared);
    return SHEAF_OK;
}

static sheaf_status check_request(const predictor *predictor) {
    const sheaf_prediction_options *options = &predictor->options;
    const sheaf_recipe *recipe = &predictor->job->recipe;
    if (!options->weights || !options->input || !options->sink)
        return sheaf_fail(SHEAF_INVALID, "predicting needs weights, an input and a sink");
    if (options->probabilities && !predictor->network->loss->decide)
        return sheaf_json_fail(sheaf_json_required(predictor->network->place, "loss"),
                               "only a classifier gives probabilities");
    if (recipe->rebuilt.value)
        return sheaf_json_fail(recipe->rebuilt, "these layers are rebuilt from a client's labelled "
                                                "examples, so rows alone cannot be predicted for");
    if (recipe->personal.value && !options->client)
        return sheaf_json_fail(recipe->personal,
                               "each client has its own model; name the client to predict for");
    if (!recipe->personal.value && options->client)
        return sheaf_fail(
            SHEAF_INVALID,
            "a client is named, but the job has no client.personal, so all have one model");
    return SHEAF_OK;
}

static sheaf_status load_model(predictor *predictor) {
    sheaf_value *metadata = NULL;
    sheaf_status status = sheaf_model_file_load(
        &predictor->network->weights, predictor->options.weights, &metadata, &predictor->weights);
    if (!status)
        status = find_encoding(predictor, metadata);
    sheaf_release(metadata);
    return status || !predictor->options.client ? status : personalize(predictor);
}

static sheaf_status predict(predictor *predictor) {
    SHEAF_TRY(check_request(predictor));
    SHEAF_TRY(load_model(predictor));
    const sheaf_data_spec *spec = predictor->job->data;
    spec = spec->sites ? spec->sites->items[0] : spec;
    bool is_data = predictor->network == &predictor->job->model;
    sheaf_needs needs = sheaf_needs_of(predictor->network);
    sheaf_reading reading = {is_data ? &spec->train : &(sheaf_source){0}, NULL, predictor->encoding,
                             &needs};
    sheaf_inputs *inputs;
    SHEAF_TRY(sheaf_inputs_open(predictor->options.input, &reading, &inputs));
    sheaf_status status = predict_all(predictor, inputs);
    sheaf_release(inputs);
    return status;
}

sheaf_status sheaf_job_predict(const sheaf_job *job, sheaf_executor *stack,
                               const sheaf_context *context,
                               const sheaf_prediction_options *options) {
    const sheaf_network *network = job->model.predictor ? job->model.predictor : &job->model;
    predictor predictor = {.job = job, .network = network, .stack = stack, .context = context};
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &predictor.options));
    sheaf_status status = predict(&predictor);
    sheaf_release(predictor.function);
    sheaf_release(predictor.model);
    sheaf_release(predictor.dropped);
    sheaf_release(predictor.x);
    sheaf_release(predictor.encoding);
    sheaf_release(predictor.weights);
    return status;
}
