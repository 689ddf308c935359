/* Whole files. These calls block, so they belong on an I/O thread or before any work starts. */
#ifndef SHEAF_SERIALIZATION_FILE_H
#define SHEAF_SERIALIZATION_FILE_H

#include <fcntl.h>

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

/* A file to write. Past its first `start` bytes, `path` is relative to the open `folder`, and so
 * follows that folder if it is moved. Errors name the whole path. */
typedef struct sheaf_destination {
    const char *path;
    int folder;
    size_t start;
    bool is_private; /* only its owner may read it */
} sheaf_destination;

static inline sheaf_destination sheaf_destination_of(const char *path) {
    return (sheaf_destination){path, .folder = AT_FDCWD};
}

/* Replaces the file all at once and durably. After a crash or an error (SHEAF_FAILED), such as a
 * full disk, it holds either all of the old bytes or all of the new. */
SHEAF_MUST_USE sheaf_status sheaf_file_write(sheaf_destination file, const void *data, size_t size);

/* The same for content that is made as it is written. `fill` hands it to sheaf_file_put, and each
 * of them returns an errno value, or 0. */
typedef int (*sheaf_file_filler)(const void *state, int descriptor);
SHEAF_MUST_USE sheaf_status sheaf_file_write_with(sheaf_destination file, sheaf_file_filler fill,
                                                  const void *state);
SHEAF_MUST_USE int sheaf_file_put(int descriptor, const void *data, size_t size);

/* Removes the temporary files that killed writers of `file` left. Nobody may be writing it now. */
void sheaf_file_remove_temporaries(sheaf_destination file);

/* Removes a file durably, if it is there. */
SHEAF_MUST_USE sheaf_status sheaf_file_remove(sheaf_destination file);

/* Makes the folders that lead to the file `path`, where they are missing. */
SHEAF_MUST_USE sheaf_status sheaf_file_make_folders(const char *path);

/* The `path` that is written inside the file `mentioned_in`, as a path from the working directory.
 * `mentioned_in` may be "-" or NULL, which stand in the working directory. */
SHEAF_MUST_USE sheaf_status sheaf_file_resolve(const char *mentioned_in, const char *path,
                                               char **out);

/* Whether something other than a regular file is there, such as a pipe, which is read only once. */
bool sheaf_file_is_special(const char *path);

/* Whether both paths lead to one file that exists. */
bool sheaf_file_is_same(const char *a, const char *b);

#endif
