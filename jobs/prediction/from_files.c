/* Predicts with a model's file for the rows of another, as they are read. */
#include "base/options.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/prediction_inputs.h"
#include "jobs/prediction/predictor.h"
#include "jobs/training/personal.h"

static sheaf_status predict_all(sheaf_prediction_run *run, sheaf_inputs *inputs) {
    for (;; run->earlier += run->delivered) {
        SHEAF_SCOPED sheaf_value *x = NULL, *dropped = NULL;
        SHEAF_TRY(sheaf_inputs_next(inputs, &x, &dropped));
        if (!x)
            return SHEAF_OK;
        run->x = x;
        run->dropped = dropped;
        for (run->delivered = 0; run->delivered < sheaf_tensor_rows(x);) {
            SHEAF_SCOPED sheaf_value *answers = NULL;
            SHEAF_TRY(sheaf_future_wait(sheaf_prediction_start_group(run), &answers));
            SHEAF_TRY(sheaf_prediction_deliver(run, answers));
        }
    }
}

/* A model that was trained elsewhere has no encoding, so that is learned as training would learn
 * it. */
static sheaf_status learn_encoding(sheaf_predictor *predictor, const sheaf_context *context) {
    const sheaf_job *job = predictor->job;
    if (job->model.predictor || !sheaf_may_learn(job->data, predictor->encoding))
        return SHEAF_OK;
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    options.stack = predictor->stack;
    options.context = context;
    options.purpose = SHEAF_ONLY_TRAIN;
    options.input_spec = predictor->input_spec;
    options.encoding = predictor->encoding;
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    SHEAF_TRY(sheaf_job_open_dataset(job, &options, &dataset));
    sheaf_release(predictor->encoding);
    predictor->encoding = sheaf_retain(dataset->encoding);
    return SHEAF_OK;
}

static sheaf_status load_model(sheaf_predictor *predictor, const sheaf_context *context,
                               const sheaf_prediction_options *options) {
    SHEAF_SCOPED sheaf_value *metadata = NULL, *shared = NULL;
    SHEAF_TRY(
        sheaf_weights_load(&predictor->network->weights, options->weights, &metadata, &shared));
    SHEAF_TRY(sheaf_predictor_read_encoding(predictor, options->weights, metadata));
    SHEAF_TRY(learn_encoding(predictor, context));
    if (options->client)
        return sheaf_personal_weights(predictor->job, shared, options->weights, options->client,
                                      &predictor->weights);
    predictor->weights = SHEAF_TAKE(shared);
    return SHEAF_OK;
}

sheaf_status sheaf_job_predict(const sheaf_job *job, sheaf_executor *stack,
                               const sheaf_context *context,
                               const sheaf_prediction_options *options) {
    sheaf_prediction_options known;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &known));
    if (!known.weights || !known.input || !known.sink)
        return sheaf_fail(SHEAF_INVALID, "predicting needs weights, an input and a sink");
    SHEAF_SCOPED sheaf_predictor *predictor = NULL;
    SHEAF_SCOPED sheaf_inputs *inputs = NULL;
    SHEAF_TRY(sheaf_predictor_begin(job, stack, known.probabilities, &predictor));
    SHEAF_TRY(sheaf_predictor_check_client(job, known.client));
    SHEAF_TRY(load_model(predictor, context, &known));
    if (known.encoding)
        predictor->source.dialect.charset = known.encoding;
    sheaf_reading reading = sheaf_predictor_reading(predictor);
    SHEAF_TRY(sheaf_inputs_open(known.input, &reading, &inputs));
    sheaf_prediction_run run = {predictor, (sheaf_context *)context,
                                .label = sheaf_file_label(known.input), .sink = known.sink,
                                .user_data = known.user_data};
    return predict_all(&run, inputs);
}
