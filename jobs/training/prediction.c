/* Setting up a prediction: the model, its encoding, and whose personal layers it has. */

#include "base/options.h"
#include "datasets/local.h"
#include "jobs/training/personal.h"
#include "jobs/training/predictor.h"

/* A model that was trained elsewhere has none, so it is learned as training would learn it. The
 * input of a generator is not data at all. */
static sheaf_status find_encoding(sheaf_predictor *predictor, const sheaf_value *metadata,
                                  sheaf_input_spec *input_spec) {
    const sheaf_data_spec *spec = predictor->job->data;
    if (predictor->network != &predictor->job->model)
        return sheaf_encoding_create(&predictor->encoding);
    sheaf_dataset_options options = sheaf_job_dataset_options(predictor->job);
    options.stack = predictor->stack;
    options.context = predictor->context;
    options.only_train = true;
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
    const sheaf_data_spec *spec = predictor->job->data;
    spec = spec->sites ? spec->sites->items[0] : spec;
    bool is_data = predictor->network == &predictor->job->model;
    sheaf_source source = is_data ? spec->train : (sheaf_source){0};
    if (predictor->options.encoding)
        source.dialect.charset = predictor->options.encoding;
    sheaf_reading reading = {&source, NULL, predictor->encoding, &input_spec};
    sheaf_inputs *inputs;
    SHEAF_TRY(sheaf_inputs_open(predictor->options.input, &reading, &inputs));
    sheaf_status status = sheaf_predictor_run(predictor, inputs);
    sheaf_release(inputs);
    return status;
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
