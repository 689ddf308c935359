/* Opening what lies beneath a data executor's root, and nothing outside it. */
#ifndef SHEAF_EXECUTORS_DATA_ROOT_H
#define SHEAF_EXECUTORS_DATA_ROOT_H

#include "base/status.h"

/* Gives a descriptor of a regular file, or with `wants_folder` of a folder. `root` is absolute and
 * free of links. The caller adds the path to errors. */
SHEAF_MUST_USE sheaf_status sheaf_open_beneath(const char *root, const char *path,
                                               bool wants_folder, int *out);

#endif
