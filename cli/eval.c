/* `sheaf eval`: a trained model's metrics. */
#include <stdio.h>

#include "cli/job.h"
#include "cli/predictions.h"
#include "cli/print.h"

static sheaf_status evaluate(const sheaf_arguments *arguments, const sheaf_job *job,
                             const sheaf_session *session) {
    sheaf_value *metrics;
    SHEAF_TRY(sheaf_job_evaluate(job, session->stack, NULL,
                                 sheaf_argument(arguments, &sheaf_weights_option), &metrics));
    const sheaf_value *warning = sheaf_value_field(metrics, "warning");
    if (warning && sheaf_value_dtype(warning) == SHEAF_STR) {
        const sheaf_string *text = sheaf_value_elements(warning);
        char message[1024];
        snprintf(message, sizeof message, "%.*s", (int)text->size, text->bytes);
        sheaf_print_message("warning: ", message);
    }
    sheaf_status status = sheaf_print_json_line(NULL, metrics);
    sheaf_release(metrics);
    return status;
}

static sheaf_status run(const sheaf_arguments *arguments) {
    return sheaf_with_job(arguments, evaluate);
}

const sheaf_command sheaf_eval_command = {
    .name = "eval",
    .operand = &sheaf_job_operand,
    .summary = "Print a model's metrics on the job's test data, as JSON.",
    .example = "examples/jobs/reviews.json --weights runs/reviews/model.safetensors",
    .follows = &sheaf_train_command,
    .options = (const sheaf_option *const[]){&sheaf_weights_option, SHEAF_JOB_OPTIONS, NULL},
    .run = run,
};
