#include "cli/job.h"

#include "cli/files.h"

const sheaf_option sheaf_job_operand = {
    .name = "JOB.json", .help = "a job file, such as `sheaf init` writes", .reads = true};

const sheaf_option sheaf_set_option = {.name = "--set",
                                       .value = "PATH=JSON",
                                       .help = "change the job, as in client.epochs=2",
                                       .repeats = true};

const sheaf_option sheaf_weights_option = {.name = "--weights",
                                           .value = "FILE",
                                           .help = "the model's safetensors file",
                                           .reads = true,
                                           .required = true};

static sheaf_status check_weights(const char *path) {
    if (!path || !sheaf_is_folder(path))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "--weights: %s is a folder; name the model.safetensors that is in it", path);
}

sheaf_status sheaf_with_job(const sheaf_arguments *arguments, sheaf_job_use use) {
    SHEAF_TRY(check_weights(sheaf_argument(arguments, &sheaf_weights_option)));
    sheaf_argument_list changes = sheaf_argument_values(arguments, &sheaf_set_option);
    sheaf_session session;
    sheaf_job *job = NULL;
    SHEAF_TRY(sheaf_session_open(arguments, &session));
    sheaf_status status =
        sheaf_job_load_with(session.ops, arguments->operand, changes.count, changes.values, &job);
    status = sheaf_session_close(&session, status ? status : use(arguments, job, &session));
    sheaf_release(job);
    return status;
}
