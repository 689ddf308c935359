/* Clients whose examples are stored apart: a list of where each one's are, and none of them. */
#ifndef SHEAF_DATASETS_FORMATS_CLIENT_INDEX_H
#define SHEAF_DATASETS_FORMATS_CLIENT_INDEX_H

#include <limits.h>

#include "base/arena.h"
#include "datasets/formats/input.h"
#include "datasets/formats/string_table.h"

/* A client's part of a file that has several. */
typedef struct sheaf_stretch {
    size_t file, offset, size;
    sheaf_bytes *kept; /* the whole file, if it cannot be read from the middle; else NULL */
} sheaf_stretch;

/* An object. */
typedef struct sheaf_shelf {
    char *root, *folder;              /* each may be NULL */
    SHEAF_VECTOR(const char *) files; /* in the folder */
    sheaf_arena file_names;
    sheaf_lexicon *clients;
    SHEAF_VECTOR(sheaf_stretch) stretches; /* without any, client i has file i */
} sheaf_shelf;

typedef struct sheaf_slot {
    const char *client;
    const sheaf_stretch *stretch; /* or NULL */
    const char *path;
} sheaf_slot;

/* No clients yet. Its files are those of a folder that end in `extension`, in the order of their
 * names; or the one at `location`, if that is no folder. */
SHEAF_MUST_USE sheaf_status sheaf_shelf_create(sheaf_location location, const char *extension,
                                               sheaf_shelf **out);

/* Fails if there is one of that name already. */
SHEAF_MUST_USE sheaf_status sheaf_shelf_add_client(sheaf_shelf *shelf, sheaf_string name);

/* With a client for each file, which has its name without the extension. */
SHEAF_MUST_USE sheaf_status sheaf_shelf_of_folder(sheaf_location location, const char *extension,
                                                  sheaf_shelf **out);

/* These write into `path`, and what they return points there. */
const char *sheaf_shelf_path(const sheaf_shelf *shelf, size_t file, char path[PATH_MAX]);
sheaf_slot sheaf_shelf_slot(const sheaf_shelf *shelf, size_t client, char path[PATH_MAX]);

/* A checksum of the clients' names, and of the files as they are stored. */
SHEAF_MUST_USE sheaf_status sheaf_shelf_digest(const sheaf_shelf *shelf, uint64_t *out);

#endif
