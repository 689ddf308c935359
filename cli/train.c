/* `sheaf train`: runs a job's rounds into a folder, or prints its round. */
#include <signal.h>
#include <stdio.h>

#include "cli/job.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/timeout.h"
#include "sheaf/notation.h"
#include "sheaf/output.h"

static const sheaf_option out_option = {
    .name = "--out",
    .value = "DIR",
    .help = "write the model, metrics, checkpoint and report into DIR"};

static const sheaf_option resume_option = {
    .name = "--resume", .help = "continue from the checkpoint in DIR, if there is one"};

static const sheaf_option overwrite_option = {.name = "--overwrite",
                                              .help = "replace an earlier run's files in DIR"};

static const sheaf_option emit_option = {.name = "--emit",
                                         .help = "print the round's computation, and do not train"};

static sheaf_status create_context(const sheaf_arguments *arguments, sheaf_context **out) {
    sheaf_context_options options = {.size = sizeof options};
    SHEAF_TRY(sheaf_timeout_read(arguments, &options.timeout_milliseconds));
    return sheaf_context_create(&options, out);
}

static sheaf_status emit(const sheaf_arguments *arguments, const sheaf_job *job,
                         const sheaf_session *session) {
    (void)arguments;
    sheaf_computation *round;
    char *text = NULL;
    SHEAF_TRY(sheaf_job_computation(job, session->stack, NULL, &round));
    sheaf_status status = sheaf_computation_to_text(round, &text);
    if (!status)
        puts(text);
    sheaf_release(text);
    sheaf_release(round);
    return status;
}

static sheaf_status run_rounds(const sheaf_training *training, sheaf_output *output,
                               const sheaf_context *context, sheaf_progress *progress) {
    while (sheaf_training_rounds_left(training)) {
        if (sheaf_signals_arrived())
            return sheaf_fail(SHEAF_CANCELLED, "interrupted");
        sheaf_value *line;
        SHEAF_TRY(sheaf_context_check(context));
        SHEAF_TRY(sheaf_output_next(output, context, &line));
        sheaf_progress_advance(progress, line, sheaf_training_lost(training));
        sheaf_release(line);
    }
    return SHEAF_OK;
}

/* Takes the status that the rounds ended with, and that of writing the last files. */
static sheaf_status conclude(const sheaf_progress *progress, const sheaf_value *best,
                             const char *folder, sheaf_status rounds, sheaf_status writing) {
    bool interrupted = sheaf_status_code(rounds) == SHEAF_CANCELLED;
    if (rounds && !interrupted) {
        if (!writing && progress->finished)
            fprintf(stderr, "%s holds the model of round %zu, from which --resume continues\n",
                    folder, progress->finished);
        sheaf_release(writing);
        return rounds;
    }
    sheaf_release(rounds);
    SHEAF_TRY(writing);
    if (interrupted && !progress->finished)
        return sheaf_fail(SHEAF_CANCELLED, "interrupted in round 1");
    if (interrupted)
        return sheaf_fail(SHEAF_CANCELLED,
                          "interrupted; --resume continues, and %s holds the model of round %zu",
                          folder, progress->finished);
    sheaf_progress_summarize(progress, best, folder);
    return SHEAF_OK;
}

static sheaf_status print_summary(const sheaf_job *job) {
    char *summary;
    SHEAF_TRY(sheaf_job_summary(job, &summary));
    sheaf_print_message("", summary);
    sheaf_release(summary);
    return SHEAF_OK;
}

static sheaf_status train_into(const sheaf_training *training, sheaf_output *output,
                               const sheaf_job *job, const char *folder, sheaf_context *context) {
    SHEAF_TRY(print_summary(job));
    SHEAF_TRY(sheaf_interrupt_watch(context));
    sheaf_progress progress =
        sheaf_progress_start(sheaf_output_rounds(output), sheaf_job_rounds(job));
    sheaf_status rounds = run_rounds(training, output, context, &progress);
    sheaf_progress_stop(&progress);
    if (rounds) /* the stack may be what failed, so the report is not to wait for it */
        sheaf_context_cancel(context);
    sheaf_status writing = sheaf_output_finish(output, context);
    sheaf_interrupt_finish();
    return conclude(&progress, sheaf_training_best(training), folder, rounds, writing);
}

static sheaf_status train(const sheaf_arguments *arguments, const sheaf_job *job,
                          const sheaf_session *session) {
    sheaf_output_options options = {.size = sizeof options,
                                    .folder = sheaf_argument(arguments, &out_option)};
    if (sheaf_argument(arguments, &resume_option))
        options.earlier = SHEAF_EARLIER_RESUME;
    if (sheaf_argument(arguments, &overwrite_option))
        options.earlier = SHEAF_EARLIER_OVERWRITE;
    signal(SIGPIPE, SIG_IGN); /* the rounds go on when nobody reads their progress any more */
    sheaf_context *context;
    sheaf_training *training = NULL;
    sheaf_output *output = NULL;
    SHEAF_TRY(create_context(arguments, &context));
    sheaf_status status = sheaf_training_create(job, session->stack, context, &training);
    if (!status)
        status = sheaf_output_open(training, &options, &output);
    if (!status)
        status = train_into(training, output, job, options.folder, context);
    sheaf_release(output);
    sheaf_release(training);
    sheaf_release(context);
    return status;
}

static sheaf_status run(const sheaf_arguments *arguments) {
    bool emits = sheaf_argument(arguments, &emit_option);
    bool resumes = sheaf_argument(arguments, &resume_option);
    bool overwrites = sheaf_argument(arguments, &overwrite_option);
    if (emits == (sheaf_argument(arguments, &out_option) != NULL))
        return sheaf_misuse(&sheaf_train_command, "needs either --out DIR or --emit");
    if (resumes && overwrites)
        return sheaf_misuse(&sheaf_train_command, "takes either --resume or --overwrite, not both");
    if (emits && (resumes || overwrites))
        return sheaf_misuse(&sheaf_train_command, "takes %s only with --out",
                            resumes ? resume_option.name : overwrite_option.name);
    if (emits && sheaf_argument(arguments, &sheaf_timeout_option))
        return sheaf_misuse(&sheaf_train_command, "takes --timeout only with --out");
    return sheaf_with_job(arguments, emits ? emit : train);
}

const sheaf_command sheaf_train_command = {
    .name = "train",
    .operand = &sheaf_job_operand,
    .summary = "Run a federated training job.",
    .example = "examples/jobs/reviews.json --out runs/reviews --resume",
    .options =
        (const sheaf_option *const[]){&out_option, &resume_option, &overwrite_option,
                                      &sheaf_timeout_option, &emit_option, SHEAF_JOB_OPTIONS, NULL},
    .run = run,
};
