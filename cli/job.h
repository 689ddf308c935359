/* The job file that is a command's operand. */
#ifndef SHEAF_CLI_JOB_H
#define SHEAF_CLI_JOB_H

#include "cli/command.h"
#include "sheaf/learning.h"

extern const sheaf_option sheaf_set_option;

/* Reads it, with the changes that each --set makes. */
SHEAF_MUST_USE sheaf_status sheaf_load_job(const sheaf_arguments *arguments, sheaf_job **out);

#endif
