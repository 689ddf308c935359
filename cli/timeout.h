/* `--timeout`, for the commands that may run long. */
#ifndef SHEAF_CLI_TIMEOUT_H
#define SHEAF_CLI_TIMEOUT_H

#include "cli/command.h"

extern const sheaf_option sheaf_timeout_option;

/* Leaves `milliseconds` alone if the option was not given. */
SHEAF_MUST_USE sheaf_status sheaf_timeout_read(const sheaf_arguments *arguments,
                                               uint64_t *milliseconds);

#endif
