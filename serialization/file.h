/* Whole files. These calls block, so they belong on an I/O thread or before any work starts. */
#ifndef SHEAF_SERIALIZATION_FILE_H
#define SHEAF_SERIALIZATION_FILE_H

#include "base/status.h"

/* An object. `data` is aligned for any dtype, and a NUL follows its `size` bytes. */
typedef struct sheaf_bytes {
    char *data;
    size_t size;
} sheaf_bytes;

/* Bytes that the caller must fill, or NULL if there is no memory. */
sheaf_bytes *sheaf_bytes_create(size_t size);

/* What a message calls `path`: "<stdin>" for "-", and else the path itself. */
const char *sheaf_file_label(const char *path);

/* Whether `path` ends in `extension`, such as ".npy". */
bool sheaf_file_has_extension(const char *path, const char *extension);

/* The bytes of `path` up to and including its last slash. */
int sheaf_file_folder_length(const char *path);

/* "PATH: CAUSE" for an errno value. */
SHEAF_MUST_USE sheaf_status sheaf_file_error(sheaf_code code, const char *path, int number);

/* Reads a file, or standard input for "-". Errors are SHEAF_INVALID, and name the path. */
SHEAF_MUST_USE sheaf_status sheaf_file_read(const char *path, sheaf_bytes **out);

/* The same from where `descriptor` stands to its end. It stays open, and errors call it `label`. */
SHEAF_MUST_USE sheaf_status sheaf_file_read_descriptor(int descriptor, const char *label,
                                                       sheaf_bytes **out);

/* Replaces the file all at once and durably. After a crash or an error (SHEAF_FAILED), such as a
 * full disk, `path` holds either all of the old bytes or all of the new. */
SHEAF_MUST_USE sheaf_status sheaf_file_write(const char *path, const void *data, size_t size);

/* The same for content that is made as it is written. `fill` hands it to sheaf_file_put, and each
 * of them returns an errno value, or 0. */
typedef int (*sheaf_file_filler)(const void *state, int descriptor);
SHEAF_MUST_USE sheaf_status sheaf_file_write_with(const char *path, sheaf_file_filler fill,
                                                  const void *state);
SHEAF_MUST_USE int sheaf_file_put(int descriptor, const void *data, size_t size);

/* Removes what killed processes left half written of `path`. Nobody may be writing it now. */
void sheaf_file_sweep(const char *path);

/* Removes a file durably, if it is there. */
SHEAF_MUST_USE sheaf_status sheaf_file_remove(const char *path);

/* Makes the folders that lead to the file `path`, where they are missing. */
SHEAF_MUST_USE sheaf_status sheaf_file_make_folders(const char *path);

/* The `path` that is written inside the file `mentioned_in`, as a path from the working directory.
 * `mentioned_in` may be "-" or NULL, which stand in the working directory. */
SHEAF_MUST_USE sheaf_status sheaf_file_resolve(const char *mentioned_in, const char *path,
                                               char **out);

#endif
