/* `sheaf inspect`: a look at a job's data before training on it. */
#include <stdio.h>

#include "cli/job.h"
#include "sheaf/data.h"

static sheaf_status inspect(const sheaf_arguments *arguments, const sheaf_job *job,
                            const sheaf_session *session) {
    (void)arguments;
    char *text;
    SHEAF_TRY(sheaf_job_inspect(job, session->stack, NULL, &text));
    fputs(text, stdout);
    sheaf_release(text);
    return SHEAF_OK;
}

static sheaf_status run(const sheaf_arguments *arguments) {
    return sheaf_with_job(arguments, inspect);
}

const sheaf_command sheaf_inspect_command = {
    .name = "inspect",
    .operand = &sheaf_job_operand,
    .summary = "Show a job's clients, their sizes, its columns and its labels.",
    .example = "examples/jobs/reviews.json",
    .options = (const sheaf_option *const[]){SHEAF_JOB_OPTIONS, NULL},
    .run = run,
};
