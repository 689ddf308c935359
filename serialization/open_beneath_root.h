/* Opening what lies beneath a folder, such as a data executor's root, and nothing outside it. */
#ifndef SHEAF_SERIALIZATION_OPEN_BENEATH_ROOT_H
#define SHEAF_SERIALIZATION_OPEN_BENEATH_ROOT_H

#include "base/status.h"

/* The root of a worker that serves no files. Nothing can be beneath it, for a host's backend
 * either.
 */
#define SHEAF_NO_ROOT "/dev/null"

/* What a caller who asks such a worker for a file is told; and whether `error` came from that. */
SHEAF_MUST_USE sheaf_status sheaf_serves_no_files(void);
bool sheaf_is_for_lack_of_root(sheaf_status error);

/* The folder at `path` as a root, which is a counted text. */
SHEAF_MUST_USE sheaf_status sheaf_find_root(const char *path, char **out);

/* A larger file is not searched for a private key, so it may not be used as one. */
#define SHEAF_MAX_KEY_FILE_BYTES 65536

/* Gives a descriptor of a regular file, or with `wants_folder` of a folder. `root` is absolute and
 * free of links. A key file is refused by what it holds, so no link, copy or format gets round
 * that. The caller adds the path to errors. */
SHEAF_MUST_USE sheaf_status sheaf_open_beneath(const char *root, const char *path,
                                               bool wants_folder, int *out);

#endif
