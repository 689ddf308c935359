/* `sheaf eval` and `sheaf predict`: using a trained model. */
#include "cli/job.h"
#include "cli/predictions.h"
#include "cli/session.h"

static const sheaf_option weights_option = {.name = "--weights",
                                            .value = "FILE",
                                            .help = "the model's safetensors file",
                                            .reads = true,
                                            .required = true};

static const sheaf_option input_option = {.name = "--input",
                                          .value = "FILE",
                                          .help =
                                              "the rows to predict for: CSV, npy, npz, IDX or JSON",
                                          .reads = true,
                                          .required = true};

static const sheaf_option probabilities_option = {
    .name = "--probabilities", .help = "print a classifier's probabilities, and not its class"};

static const sheaf_option csv_option = {.name = "--csv",
                                        .help = "print a table with a header, and not JSON"};

static const sheaf_option client_option = {
    .name = "--client", .value = "NAME", .help = "use the personal layers of this client"};

typedef sheaf_status (*job_use)(const sheaf_arguments *arguments, const sheaf_job *job,
                                const sheaf_session *session);

static sheaf_status with_job(const sheaf_arguments *arguments, job_use use) {
    sheaf_job *job = NULL;
    sheaf_session session;
    SHEAF_TRY(sheaf_load_job(arguments, &job));
    sheaf_status status = sheaf_session_open(arguments, &session);
    if (!status)
        status = sheaf_session_close(&session, use(arguments, job, &session));
    sheaf_release(job);
    return status;
}

static sheaf_status evaluate(const sheaf_arguments *arguments, const sheaf_job *job,
                             const sheaf_session *session) {
    sheaf_value *metrics;
    SHEAF_TRY(sheaf_job_evaluate(job, sheaf_argument(arguments, &weights_option), session->runtime,
                                 session->stack, NULL, &metrics));
    sheaf_status status = sheaf_print_json_line(NULL, metrics);
    sheaf_release(metrics);
    return status;
}

static sheaf_status predict(const sheaf_arguments *arguments, const sheaf_job *job,
                            const sheaf_session *session) {
    bool is_csv = sheaf_argument(arguments, &csv_option);
    sheaf_prediction_table table = {0};
    sheaf_prediction_options options = {
        .size = sizeof options,
        .weights = sheaf_argument(arguments, &weights_option),
        .input = sheaf_argument(arguments, &input_option),
        .probabilities = sheaf_argument(arguments, &probabilities_option) != NULL,
        .sink = is_csv ? sheaf_print_csv_row : sheaf_print_json_line,
        .state = &table,
        .client = sheaf_argument(arguments, &client_option),
    };
    SHEAF_TRY(sheaf_job_predict(job, &options, session->stack, NULL));
    if (is_csv)
        sheaf_finish_csv(&table);
    return SHEAF_OK;
}

static sheaf_status run_eval(const sheaf_arguments *arguments) {
    return with_job(arguments, evaluate);
}

static sheaf_status run_predict(const sheaf_arguments *arguments) {
    return with_job(arguments, predict);
}

const sheaf_command sheaf_eval_command = {
    .name = "eval",
    .operand = "JOB.json",
    .summary = "Print a model's metrics on the job's test data, as JSON.",
    .example = "examples/jobs/fashion-mnist.json --weights runs/first/model.safetensors",
    .options = (const sheaf_option *const[]){&weights_option, &sheaf_set_option,
                                             SHEAF_SESSION_OPTIONS, NULL},
    .run = run_eval,
};

const sheaf_command sheaf_predict_command = {
    .name = "predict",
    .operand = "JOB.json",
    .summary = "Print a model's prediction for each row of a file, one a line.",
    .example = "job.json --weights runs/first/model.safetensors --input rows.csv",
    .options = (const sheaf_option *const[]){&weights_option, &input_option, &probabilities_option,
                                             &csv_option, &client_option, &sheaf_set_option,
                                             SHEAF_SESSION_OPTIONS, NULL},
    .run = run_predict,
};
