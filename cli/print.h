/* Results go to standard output, and messages to standard error. */
#ifndef SHEAF_CLI_PRINT_H
#define SHEAF_CLI_PRINT_H

#include "sheaf/base.h"

/* Ends the line. A message can quote the user's files, whose control characters must not reach a
 * terminal, so those are escaped. Any thread may call it. */
void sheaf_print_message(const char *prefix, const char *message);

/* Takes `status`, and prints it if it is an error. Returns whether it was. */
bool sheaf_print_error(sheaf_status status);

/* Fails if a result could not be written, now or earlier. */
SHEAF_MUST_USE sheaf_status sheaf_print_check(void);

#endif
