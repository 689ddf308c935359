/* `sheaf train` */
#include <stdio.h>

#include "cli/interrupt.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "sheaf/notation.h"

static const sheaf_option out_option = {
    .name = "--out", .value = "DIR", .help = "write model.safetensors and metrics.jsonl into DIR"};

static const sheaf_option overwrite_option = {.name = "--overwrite",
                                              .help = "replace an earlier run's files in DIR"};

static const sheaf_option emit_option = {.name = "--emit",
                                         .help = "print the round's computation, and do not train"};

static sheaf_status emit(const sheaf_job *job) {
    sheaf_computation *round;
    char *text = NULL;
    SHEAF_TRY(sheaf_job_computation(job, &round));
    sheaf_status status = sheaf_computation_to_text(round, &text);
    if (!status)
        puts(text);
    sheaf_release(text);
    sheaf_release(round);
    return status;
}

static sheaf_status run_rounds(sheaf_training *training, const sheaf_context *context,
                               sheaf_output *output, sheaf_progress *progress) {
    while (progress->finished < progress->rounds) {
        if (sheaf_interrupted())
            return sheaf_fail(SHEAF_CANCELLED, "interrupted");
        sheaf_value *line;
        SHEAF_TRY(sheaf_training_next(training, context, &line));
        sheaf_status status = sheaf_output_append(output, line);
        sheaf_progress_advance(progress, line);
        sheaf_release(line);
        SHEAF_TRY(status);
    }
    return sheaf_output_claim(output);
}

/* Takes the `status` that the rounds ended with. Whatever it is, finished rounds are not lost. */
static sheaf_status conclude(const sheaf_training *training, const sheaf_output *output,
                             const sheaf_progress *progress, sheaf_status status) {
    bool claimed = output->metrics >= 0;
    sheaf_progress_erase(progress);
    sheaf_status saving = claimed ? sheaf_training_save(training, output->model_path) : SHEAF_OK;
    if (sheaf_status_code(status) == SHEAF_CANCELLED) {
        sheaf_release(status);
        if (saving)
            return saving;
        if (!claimed)
            return sheaf_fail(SHEAF_CANCELLED, "interrupted in round 1; nothing was written");
        return sheaf_fail(SHEAF_CANCELLED, "interrupted; %s holds the model of round %zu",
                          output->model_path, progress->finished);
    }
    if (!status && !saving)
        sheaf_progress_summarize(progress, output->folder);
    if (!status)
        return saving;
    sheaf_release(saving);
    return status;
}

static sheaf_status print_summary(const sheaf_job *job) {
    char *summary;
    SHEAF_TRY(sheaf_job_summary(job, &summary));
    sheaf_print_message("", summary);
    sheaf_release(summary);
    return SHEAF_OK;
}

static sheaf_status train_on(const sheaf_session *session, const sheaf_job *job,
                             sheaf_output *output) {
    sheaf_training *training;
    sheaf_context *context;
    SHEAF_TRY(sheaf_training_create(job, session->runtime, session->stack, &training));
    sheaf_status status = print_summary(job);
    if (!status)
        status = sheaf_interrupt_watch(&context);
    if (!status) {
        sheaf_progress progress = sheaf_progress_start(sheaf_job_rounds(job));
        status = run_rounds(training, context, output, &progress);
        status = conclude(training, output, &progress, status);
        sheaf_interrupt_finish(context);
    }
    sheaf_release(training);
    return status;
}

static sheaf_status train(const sheaf_arguments *arguments, const sheaf_job *job) {
    sheaf_output output;
    sheaf_session session;
    SHEAF_TRY(sheaf_output_plan(sheaf_argument(arguments, &out_option),
                                sheaf_argument(arguments, &overwrite_option) != NULL, &output));
    SHEAF_TRY(sheaf_session_open(arguments, &session));
    sheaf_status status = train_on(&session, job, &output);
    sheaf_output_close(&output);
    return sheaf_session_close(&session, status);
}

static sheaf_status run(const sheaf_arguments *arguments) {
    bool emits = sheaf_argument(arguments, &emit_option);
    if (emits == (sheaf_argument(arguments, &out_option) != NULL))
        return sheaf_fail(SHEAF_INVALID, "train needs either --out DIR or --emit");
    sheaf_job *job = NULL;
    SHEAF_TRY(sheaf_load_job(arguments, &job));
    sheaf_status status = emits ? emit(job) : train(arguments, job);
    sheaf_release(job);
    return status;
}

const sheaf_command sheaf_train_command = {
    .name = "train",
    .operand = "JOB.json",
    .summary = "Run a federated training job.",
    .example = "examples/jobs/fashion-mnist.json --out runs/first --set rounds=50",
    .options = (const sheaf_option *const[]){&out_option, &overwrite_option, &sheaf_set_option,
                                             &emit_option, SHEAF_SESSION_OPTIONS, NULL},
    .run = run,
};
