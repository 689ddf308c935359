/* What the commands that take a job file share. */
#ifndef SHEAF_CLI_JOB_H
#define SHEAF_CLI_JOB_H

#include "cli/session.h"
#include "sheaf/learning.h"

extern const sheaf_option sheaf_job_operand, sheaf_set_option, sheaf_weights_option;

/* For the table of a command that calls sheaf_with_job. */
#define SHEAF_JOB_OPTIONS &sheaf_set_option, SHEAF_SESSION_OPTIONS

typedef sheaf_status (*sheaf_job_use)(const sheaf_arguments *arguments, const sheaf_job *job,
                                      const sheaf_session *session);

/* Reads the job, with the changes that each --set makes, and calls `use` within a session. */
SHEAF_MUST_USE sheaf_status sheaf_with_job(const sheaf_arguments *arguments, sheaf_job_use use);

#endif
