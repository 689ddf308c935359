#include "datasets/formats/client_file_index.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "datasets/formats/cell.h"
#include "serialization/utf8.h"

enum {
    PIECE_BYTES = 1 << 16
};

static void destroy_client_index(void *object) {
    sheaf_client_index *client_index = object;
    for (size_t i = 0; i < client_index->ranges.count; i++)
        sheaf_release(client_index->ranges.items[i].kept);
    sheaf_free(client_index->ranges.items);
    sheaf_release(client_index->root);
    sheaf_release(client_index->folder);
    sheaf_free(client_index->files.items);
    sheaf_arena_clear(&client_index->file_names);
    sheaf_release(client_index->clients);
}

/* Hidden files and an office suite's locks are not data. */
static bool is_data(const struct dirent *entry, const char *extension) {
    size_t stem;
    return entry->d_name[0] != '.' && strncmp(entry->d_name, "~$", 2) != 0 &&
           entry->d_type != DT_DIR && sheaf_path_ends_in(entry->d_name, extension, &stem);
}

static sheaf_status add_file(sheaf_client_index *client_index, const char *name) {
    char *copy = sheaf_arena_allocate(&client_index->file_names, strlen(name) + 1, 1);
    return copy ? SHEAF_PUSH(&client_index->files, memcpy(copy, name, strlen(name) + 1))
                : sheaf_no_memory();
}

static int compare_names(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static sheaf_status add_entries(DIR *folder, const char *extension,
                                sheaf_client_index *client_index) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? sheaf_file_error(SHEAF_INVALID, "cannot be read", errno) : SHEAF_OK;
        if (is_data(entry, extension))
            SHEAF_TRY(add_file(client_index, entry->d_name));
    }
}

static sheaf_status list_folder(sheaf_location location, const char *extension,
                                sheaf_client_index *client_index) {
    int descriptor;
    SHEAF_TRY(sheaf_location_open(location, true, &descriptor));
    DIR *folder = fdopendir(descriptor);
    if (!folder) {
        close(descriptor);
        return sheaf_no_memory();
    }
    sheaf_status status = add_entries(folder, extension, client_index);
    closedir(folder);
    if (!status && !client_index->files.count)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the folder has no %s files", extension);
    return status;
}

static sheaf_status copy_path(const char *path, char **out) {
    *out = path ? sheaf_text_copy(path, strlen(path)) : NULL;
    return path && !*out ? sheaf_no_memory() : SHEAF_OK;
}

sheaf_status sheaf_client_index_create(sheaf_location location, const char *extension,
                                       sheaf_client_index **out) {
    SHEAF_SCOPED sheaf_client_index *self = sheaf_object_create(sizeof *self, destroy_client_index);
    if (!self)
        return sheaf_no_memory();
    if (strlen(location.path) + NAME_MAX + 2 > PATH_MAX)
        return sheaf_file_error(SHEAF_INVALID, "cannot be read", ENAMETOOLONG);
    SHEAF_TRY(copy_path(location.root, &self->root));
    SHEAF_TRY(sheaf_string_table_create(&self->clients));
    if (sheaf_location_is_folder(location)) {
        SHEAF_TRY(copy_path(location.path, &self->folder));
        SHEAF_TRY(list_folder(location, extension, self));
        qsort(self->files.items, self->files.count, sizeof *self->files.items, compare_names);
    } else {
        SHEAF_TRY(add_file(self, location.path));
    }
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

sheaf_status sheaf_client_index_add_client(sheaf_client_index *client_index, sheaf_string name) {
    size_t before = sheaf_string_table_count(client_index->clients), number = before;
    sheaf_status status = sheaf_check_word(name);
    if (!status)
        status = sheaf_string_table_add(client_index->clients, name, &number);
    if (!status && number < before)
        status = sheaf_with_safe_message(sheaf_fail(SHEAF_INVALID, "is there twice"),
                                         "two clients have one name");
    if (!status)
        return SHEAF_OK;
    return sheaf_annotate(status, "client \"%s\"", sheaf_excerpt_of(name.bytes, name.size).text);
}

sheaf_status sheaf_client_index_of_folder(sheaf_location location, const char *extension,
                                          sheaf_client_index **out) {
    SHEAF_SCOPED sheaf_client_index *client_index = NULL;
    sheaf_status status = sheaf_client_index_create(location, extension, &client_index);
    if (!client_index)
        return status;
    for (size_t i = 0; i < client_index->files.count; i++) {
        sheaf_string name = {.bytes = client_index->files.items[i]};
        sheaf_path_ends_in(name.bytes, extension, &name.size);
        if (sheaf_utf8_valid_run(name.bytes, name.size) != name.size)
            return sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID, "the name of the file \"%s\" is not UTF-8; rename it",
                           sheaf_excerpt_of(name.bytes, strlen(name.bytes)).text),
                "the name of a file is not UTF-8; rename it");
        SHEAF_TRY(sheaf_client_index_add_client(client_index, name));
    }
    *out = SHEAF_TAKE(client_index);
    return SHEAF_OK;
}

const char *sheaf_client_index_path(const sheaf_client_index *client_index, size_t file,
                                    char path[PATH_MAX]) {
    const char *folder = client_index->folder ? client_index->folder : "";
    bool needs_slash = *folder && folder[strlen(folder) - 1] != '/';
    snprintf(path, PATH_MAX, "%s%s%s", folder, needs_slash ? "/" : "",
             client_index->files.items[file]);
    return path;
}

sheaf_client_file sheaf_client_index_file(const sheaf_client_index *client_index, size_t client,
                                          char path[PATH_MAX]) {
    const sheaf_file_range *range =
        client_index->ranges.count ? &client_index->ranges.items[client] : NULL;
    return (sheaf_client_file){
        sheaf_string_table_word(client_index->clients, client).bytes, range,
        sheaf_client_index_path(client_index, range ? range->file : client, path)};
}

static sheaf_status digest_file(sheaf_location location, unsigned char *piece, uint64_t *digest) {
    int descriptor;
    SHEAF_TRY(sheaf_location_open(location, false, &descriptor));
    ssize_t size;
    while ((size = read(descriptor, piece, PIECE_BYTES)) > 0)
        *digest = crc32_z(*digest, piece, (size_t)size);
    int cause = errno;
    close(descriptor);
    return size < 0 ? sheaf_file_error(SHEAF_INVALID, "cannot be read", cause) : SHEAF_OK;
}

sheaf_status sheaf_client_index_digest(const sheaf_client_index *client_index, uint64_t *out) {
    SHEAF_SCOPED_MEMORY unsigned char *piece = sheaf_allocate(PIECE_BYTES, 1);
    if (!piece)
        return sheaf_no_memory();
    *out = 0;
    for (size_t i = 0; i < sheaf_string_table_count(client_index->clients); i++) {
        sheaf_string name = sheaf_string_table_word(client_index->clients, i);
        *out = crc32_z(*out, (const void *)name.bytes, name.size + 1);
    }
    for (size_t i = 0; i < client_index->files.count; i++) {
        char path[PATH_MAX];
        sheaf_location file = {client_index->root, sheaf_client_index_path(client_index, i, path)};
        SHEAF_TRY(sheaf_annotate(digest_file(file, piece, out), "%s", file.path));
    }
    return SHEAF_OK;
}
