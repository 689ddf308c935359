/* What `--help` prints. */
#ifndef SHEAF_CLI_HELP_H
#define SHEAF_CLI_HELP_H

#include "cli/command.h"

/* `commands` ends with NULL. */
void sheaf_help_overview(const sheaf_command *const *commands);

void sheaf_help_command(const sheaf_command *command);

#endif
