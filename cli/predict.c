/* `sheaf predict`: a trained model's output for each row of a file. */
#include "cli/job.h"
#include "cli/predictions.h"

static const sheaf_option input_option = {.name = "--input",
                                          .value = "FILE",
                                          .help = "the rows: CSV, npy, npz, IDX or JSON",
                                          .reads = true,
                                          .required = true};

static const sheaf_option encoding_option = {
    .name = "--encoding", .value = "NAME", .help = "that of a table, if it is not data.train's"};

static const sheaf_option probabilities_option = {
    .name = "--probabilities", .help = "print a classifier's probabilities, and not its class"};

static const sheaf_option csv_option = {.name = "--csv",
                                        .help = "print a table with a header, and not JSON"};

static const sheaf_option client_option = {
    .name = "--client", .value = "NAME", .help = "use the personal layers of this client"};

static sheaf_status predict(const sheaf_arguments *arguments, const sheaf_job *job,
                            const sheaf_session *session) {
    bool is_csv = sheaf_argument(arguments, &csv_option);
    sheaf_prediction_table table = {0};
    sheaf_prediction_options options = {
        .size = sizeof options,
        .weights = sheaf_argument(arguments, &sheaf_weights_option),
        .input = sheaf_argument(arguments, &input_option),
        .probabilities = sheaf_argument(arguments, &probabilities_option) != NULL,
        .sink = is_csv ? sheaf_print_csv_row : sheaf_print_json_line,
        .user_data = &table,
        .client = sheaf_argument(arguments, &client_option),
        .encoding = sheaf_argument(arguments, &encoding_option),
    };
    SHEAF_TRY(sheaf_job_predict(job, session->stack, NULL, &options));
    if (is_csv)
        sheaf_finish_csv(&table);
    return SHEAF_OK;
}

static sheaf_status run(const sheaf_arguments *arguments) {
    return sheaf_with_job(arguments, predict);
}

const sheaf_command sheaf_predict_command = {
    .name = "predict",
    .operand = &sheaf_job_operand,
    .summary = "Print a model's prediction for each row of a file, one a line.",
    .example = "examples/jobs/reviews.json --weights runs/reviews/model.safetensors \\\n"
               "        --input examples/jobs/reviews-test.npz",
    .follows = &sheaf_train_command,
    .options = (const sheaf_option *const[]){&sheaf_weights_option, &input_option, &encoding_option,
                                             &probabilities_option, &csv_option, &client_option,
                                             SHEAF_JOB_OPTIONS, NULL},
    .run = run,
};
