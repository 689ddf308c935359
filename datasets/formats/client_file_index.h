/* Lists where each client's examples are, in a source that stores them apart: a folder, or LEAF. */
#ifndef SHEAF_DATASETS_FORMATS_CLIENT_FILE_INDEX_H
#define SHEAF_DATASETS_FORMATS_CLIENT_FILE_INDEX_H

#include <limits.h>

#include "base/arena.h"
#include "datasets/formats/input_stream.h"
#include "datasets/formats/string_table.h"

/* A client's part of a file that has several. */
typedef struct sheaf_file_range {
    size_t file, offset, size;
    sheaf_bytes *kept; /* the whole file, if it cannot be read from the middle; else NULL */
} sheaf_file_range;

/* An object. */
typedef struct sheaf_client_index {
    char *root, *folder;              /* each may be NULL */
    SHEAF_VECTOR(const char *) files; /* in the folder */
    sheaf_arena file_names;
    sheaf_string_table *clients;
    SHEAF_VECTOR(sheaf_file_range) ranges; /* without any, client i has file i */
} sheaf_client_index;

/* Where one client's examples are. */
typedef struct sheaf_client_file {
    const char *client;
    const sheaf_file_range *range; /* or NULL */
    const char *path;
} sheaf_client_file;

/* No clients yet. Its files are those of a folder that end in `extension`, in the order of their
 * names; or the one at `location`, if that is no folder. */
SHEAF_MUST_USE sheaf_status sheaf_client_index_create(sheaf_location location,
                                                      const char *extension,
                                                      sheaf_client_index **out);

/* Fails if there is one of that name already. */
SHEAF_MUST_USE sheaf_status sheaf_client_index_add_client(sheaf_client_index *client_index,
                                                          sheaf_string name);

/* With a client for each file, which has its name without the extension. */
SHEAF_MUST_USE sheaf_status sheaf_client_index_of_folder(sheaf_location location,
                                                         const char *extension,
                                                         sheaf_client_index **out);

/* These write into `path`, and what they return points there. */
const char *sheaf_client_index_path(const sheaf_client_index *client_index, size_t file,
                                    char path[PATH_MAX]);
sheaf_client_file sheaf_client_index_file(const sheaf_client_index *client_index, size_t client,
                                          char path[PATH_MAX]);

/* A checksum of the clients' names, and of the files as they are stored. */
SHEAF_MUST_USE sheaf_status sheaf_client_index_digest(const sheaf_client_index *client_index,
                                                      uint64_t *out);

#endif
