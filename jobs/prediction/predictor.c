/* Makes a predictor from weights in memory. */
#include "jobs/prediction/predictor.h"

#include "base/options.h"
#include "jobs/training/personal.h"
#include "jobs/training/training.h"
#include "learning/models/model_file.h"

#define LABEL "the weights"

static void destroy_predictor(void *object) {
    sheaf_predictor *self = object;
    for (size_t i = 0; i < self->functions.count; i++)
        sheaf_release(self->functions.items[i]);
    sheaf_free(self->functions.items);
    pthread_mutex_destroy(&self->lock);
    sheaf_release(self->encoding);
    sheaf_release(self->weights);
    sheaf_release(self->stack);
    sheaf_release(self->job);
}

static sheaf_status check_model(const sheaf_job *job, const sheaf_network *network,
                                bool probabilities) {
    if (probabilities && !network->loss->decide)
        return sheaf_json_fail(sheaf_json_required(network->place, "loss"),
                               "only a classifier gives probabilities; predict without them");
    if (job->config.rebuilt.value)
        return sheaf_json_fail(
            job->config.rebuilt,
            "these layers are rebuilt from a client's labelled "
            "examples, so rows alone cannot be predicted for; `sheaf eval` tests such a model");
    return SHEAF_OK;
}

sheaf_status sheaf_predictor_begin(const sheaf_job *job, sheaf_executor *stack, bool probabilities,
                                   sheaf_predictor **out) {
    const sheaf_network *network = job->model.predictor ? job->model.predictor : &job->model;
    SHEAF_TRY(check_model(job, network, probabilities));
    sheaf_predictor *self = sheaf_object_create(sizeof *self, destroy_predictor);
    if (!self)
        return sheaf_no_memory();
    const sheaf_data_config *data = job->data->sites ? job->data->sites->items[0] : job->data;
    *self = (sheaf_predictor){.job = sheaf_retain(job),
                              .network = network,
                              .stack = sheaf_retain(stack),
                              .probabilities = probabilities,
                              .source = job->model.predictor ? (sheaf_source){0} : data->train,
                              .input_spec = sheaf_input_spec_of(network),
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    *out = self;
    return SHEAF_OK;
}

/* The input of a generator is not data at all. */
sheaf_status sheaf_predictor_read_encoding(sheaf_predictor *self, const char *path,
                                           const sheaf_value *metadata) {
    if (self->job->model.predictor)
        return sheaf_encoding_create(&self->encoding);
    return sheaf_job_known_encoding(self->job, path, metadata, &self->input_spec, &self->encoding);
}

sheaf_status sheaf_predictor_check_client(const sheaf_job *job, const char *client) {
    if (job->config.personal.value && !client)
        return sheaf_json_fail(job->config.personal,
                               "each client has its own model; name the client to predict for");
    if (!job->config.personal.value && client)
        return sheaf_fail(SHEAF_INVALID, "a client is named, but the job has no client.personal, "
                                         "so all have one model; name none");
    return SHEAF_OK;
}

static sheaf_status read_options(const sheaf_job *job, const sheaf_predictor_options *options,
                                 sheaf_predictor_options *out) {
    *out = (sheaf_predictor_options){0};
    if (options)
        SHEAF_TRY(SHEAF_READ_OPTIONS(options, out));
    return sheaf_predictor_check_client(job, out->client);
}

static sheaf_status create(const sheaf_job *job, sheaf_executor *stack, const sheaf_value *tensors,
                           const sheaf_value *metadata, bool probabilities, sheaf_predictor **out) {
    SHEAF_SCOPED sheaf_predictor *self = NULL;
    SHEAF_TRY(sheaf_predictor_begin(job, stack, probabilities, &self));
    SHEAF_TRY(sheaf_annotate(
        sheaf_weights_of_tensors(&self->network->weights, tensors, &self->weights), LABEL));
    SHEAF_TRY(sheaf_predictor_read_encoding(self, LABEL, metadata));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

sheaf_status sheaf_training_predictor(const sheaf_training *training,
                                      const sheaf_predictor_options *options,
                                      sheaf_predictor **out) {
    sheaf_predictor_options known;
    SHEAF_SCOPED sheaf_value *own = NULL, *tensors = NULL;
    SHEAF_TRY(sheaf_training_expect_idle(training));
    SHEAF_TRY(read_options(training->job, options, &known));
    const sheaf_value *shared = sheaf_value_field(training->state, "weights");
    if (known.client)
        SHEAF_TRY(sheaf_personal_weights_now(training->job, shared, training->client_states,
                                             training->dataset->train, known.client, &own));
    SHEAF_TRY(
        sheaf_weights_to_tensors(&training->job->model.weights, own ? own : shared, &tensors));
    SHEAF_SCOPED sheaf_value *metadata = sheaf_retain(training->dataset->metadata);
    if (!metadata)
        SHEAF_TRY(sheaf_value_struct(0, NULL, NULL, &metadata));
    return create(training->job, training->stack, tensors, metadata, known.probabilities, out);
}

sheaf_status sheaf_job_predictor(const sheaf_job *job, sheaf_executor *stack, const void *bytes,
                                 size_t size, const sheaf_predictor_options *options,
                                 sheaf_predictor **out) {
    sheaf_predictor_options known;
    SHEAF_SCOPED sheaf_value *tensors = NULL, *metadata = NULL;
    if (job->config.personal.value)
        return sheaf_json_fail(job->config.personal,
                               "each client has its own model, which these bytes lack; name the "
                               "client to sheaf_training_predictor or sheaf_job_predict");
    SHEAF_TRY(read_options(job, options, &known));
    SHEAF_TRY(sheaf_annotate(sheaf_model_file_parse(bytes, size, &metadata, &tensors), LABEL));
    return create(job, stack, tensors, metadata, known.probabilities, out);
}
