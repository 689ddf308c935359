/* The few files that the command line handles itself. The libraries read and write the rest. */
#ifndef SHEAF_CLI_FILES_H
#define SHEAF_CLI_FILES_H

#include "sheaf/base.h"

/* The error for an `errno`, worded as the libraries word it. */
SHEAF_MUST_USE sheaf_status sheaf_system_error(sheaf_code code, const char *place, int number);

bool sheaf_is_folder(const char *path);

/* Refuses a file to write whose folder is missing, so that no work is done in vain. */
SHEAF_MUST_USE sheaf_status sheaf_check_destination(const char *path);

/* Returns 0 or an `errno`. It replaces no file, and leaves none half written. */
int sheaf_write_new_file(const char *path, const char *text);

#endif
