#include "datasets/formats/numpy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "serialization/file.h"
#include "serialization/tensors/npy.h"

enum {
    DEFLATE_BEST_RATIO = 1032,
    HEAD_SIZE = 4096 /* an npy header of the highest rank takes a tenth of this */
};

sheaf_status sheaf_npy_input_read(sheaf_input *input, sheaf_value **out) {
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    sheaf_string head;
    SHEAF_TRY(sheaf_input_peek(input, &head));
    size_t declared = sheaf_npy_declared_size(head.bytes, head.size);
    SHEAF_TRY(sheaf_input_rest(input, declared, &bytes));
    if (bytes->size > declared)
        return sheaf_fail(SHEAF_INVALID, "too long: the header declares %zu bytes, but more follow",
                          declared);
    return sheaf_npy_read(bytes->data, bytes->size, bytes, out);
}

struct sheaf_npz {
    zip_t *archive;
    uint64_t size; /* of the file */
};

static void destroy_npz(void *object) {
    sheaf_npz *npz = object;
    if (npz->archive)
        zip_discard(npz->archive);
}

static sheaf_status archive_error(zip_error_t *error) {
    int code = zip_error_code_zip(error);
    if (code == ZIP_ER_MEMORY)
        return sheaf_no_memory();
    if (code == ZIP_ER_NOZIP)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "not an npz file, or cut off: it has no ZIP directory");
    return SHEAF_FAIL_SAFE(SHEAF_INVALID, "corrupt or unreadable ZIP data: %s",
                           zip_error_strerror(error));
}

sheaf_status sheaf_npz_open(sheaf_location location, sheaf_npz **out) {
    SHEAF_SCOPED sheaf_npz *npz = sheaf_object_create(sizeof *npz, destroy_npz);
    if (!npz)
        return sheaf_no_memory();
    /* Opening a FIFO would block the thread, so the kind of file is checked first. */
    struct stat file;
    if (!location.root && sheaf_file_is_special(location.path))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "an npz file must be a regular file, not a pipe or a folder");
    int descriptor = -1, code = 0;
    SHEAF_TRY(sheaf_location_open(location, false, &descriptor));
    npz->size = fstat(descriptor, &file) ? 0 : (uint64_t)file.st_size;
    npz->archive = zip_fdopen(descriptor, 0, &code);
    if (!npz->archive) {
        close(descriptor);
        SHEAF_SCOPED_WITH(zip_error_fini) zip_error_t error = {0};
        zip_error_init_with_code(&error, code);
        return archive_error(&error);
    }
    *out = SHEAF_TAKE(npz);
    return SHEAF_OK;
}

static bool find_member(const sheaf_npz *npz, const char *name, zip_stat_t *out) {
    char member[256];
    snprintf(member, sizeof member, "%s.npy", name);
    return zip_stat(npz->archive, member, 0, out) == 0;
}

bool sheaf_npz_has(const sheaf_npz *npz, const char *name) {
    zip_stat_t member;
    return find_member(npz, name, &member);
}

/* Checks the directory's sizes against the file's, so that a false one costs no memory. */
static sheaf_status check_sizes(const sheaf_npz *npz, const zip_stat_t *member) {
    if (member->comp_method != ZIP_CM_STORE && member->comp_method != ZIP_CM_DEFLATE)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "it is neither stored nor deflated, as NumPy's are; save it again with numpy.savez");
    uint64_t ratio = member->comp_method == ZIP_CM_STORE ? 1 : DEFLATE_BEST_RATIO;
    if (member->comp_size <= npz->size && member->size / ratio <= member->comp_size)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "cut off: the directory declares %" PRIu64 " bytes, more than the file holds",
                      member->size);
}

static sheaf_status read_exactly(zip_file_t *file, char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        zip_int64_t more = zip_fread(file, bytes + done, size - done);
        if (more < 0)
            return archive_error(zip_file_get_error(file));
        if (!more)
            return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                                   "cut off: it is shorter than the directory declares");
        done += (size_t)more;
    }
    return SHEAF_OK;
}

/* Reading past the end is also what verifies the checksum. */
static sheaf_status read_end(zip_file_t *file) {
    char extra;
    zip_int64_t more = zip_fread(file, &extra, 1);
    if (more < 0)
        return archive_error(zip_file_get_error(file));
    return more ? SHEAF_FAIL_SAFE(SHEAF_INVALID,
                                  "too long: it is longer than the directory declares")
                : SHEAF_OK;
}

/* The rest is inflated only once the array's header agrees with the directory. */
static sheaf_status read_array(zip_file_t *file, size_t size, sheaf_value **out) {
    char head[HEAD_SIZE];
    size_t known = size < sizeof head ? size : sizeof head;
    SHEAF_TRY(read_exactly(file, head, known));
    SHEAF_TRY(sheaf_npy_check_size(head, known, size));
    SHEAF_SCOPED sheaf_bytes *bytes = sheaf_bytes_create(size);
    if (!bytes)
        return sheaf_no_memory();
    memcpy(bytes->data, head, known);
    SHEAF_TRY(read_exactly(file, bytes->data + known, size - known));
    SHEAF_TRY(read_end(file));
    return sheaf_npy_read(bytes->data, size, bytes, out);
}

static sheaf_status read_member(sheaf_npz *npz, const zip_stat_t *member, sheaf_value **out) {
    SHEAF_TRY(check_sizes(npz, member));
    SHEAF_TRY(sheaf_check_inflation(member->comp_size, member->size));
    zip_file_t *file = zip_fopen_index(npz->archive, member->index, 0);
    if (!file)
        return archive_error(zip_get_error(npz->archive));
    sheaf_status status = read_array(file, member->size, out);
    zip_fclose(file);
    return status;
}

sheaf_status sheaf_npz_read(sheaf_npz *npz, const char *name, sheaf_value **out) {
    zip_stat_t member;
    if (!find_member(npz, name, &member))
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "there is no array \"%s\"; name it when saving, as in numpy.savez(path, %s=...)", name,
            name);
    return sheaf_annotate(read_member(npz, &member, out), "array \"%s\"", name);
}
