/* `file:PATH`: JSON and .npy files beneath the data executor's root, and nothing outside it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "executors/data/backend.h"
#include "serialization/value_file.h"

static sheaf_status leaves_root(void) {
    return sheaf_fail(SHEAF_INVALID, "the path leaves the data root");
}

static sheaf_status cannot_open(int number) {
    return sheaf_file_error(SHEAF_INVALID, "cannot open the file", number);
}

/* Judged by its spelling alone, so that the answer tells nothing of what exists outside. */
static bool climbs_out(const char *path) {
    if (*path == '/')
        return true;
    for (size_t depth = 0; *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        if (length == 2 && !memcmp(path, "..", 2)) {
            if (!depth--)
                return true;
        } else if (length != 1 || *path != '.') {
            depth++;
        }
        path += length;
    }
    return false;
}

/* Follows links into `real`, and gives the part of it below the root. */
static sheaf_status locate(const char *root, const char *path, char *real, char **inside) {
    if (climbs_out(path))
        return leaves_root();
    char joined[PATH_MAX];
    if ((size_t)snprintf(joined, sizeof joined, "%s/%s", root, path) >= sizeof joined)
        return cannot_open(ENAMETOOLONG);
    if (!realpath(joined, real))
        return cannot_open(errno);
    size_t length = strcmp(root, "/") ? strlen(root) : 0;
    if (strncmp(real, root, length) != 0 || (real[length] && real[length] != '/'))
        return leaves_root();
    *inside = real + length;
    return SHEAF_OK;
}

/* Walks down from the root without following a link, so one that was put there since the path was
 * located cannot lead out. Opening does not block, or a FIFO would hold the thread for ever. */
static sheaf_status open_beneath(const char *root, char *inside, int *out) {
    int descriptor = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *rest = NULL;
    for (char *name = strtok_r(inside, "/", &rest); name && descriptor >= 0;) {
        char *next = strtok_r(NULL, "/", &rest);
        int flags = next ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK;
        int child = openat(descriptor, name, flags | O_NOFOLLOW | O_CLOEXEC);
        int number = errno;
        close(descriptor);
        errno = number;
        descriptor = child;
        name = next;
    }
    *out = descriptor;
    return descriptor < 0 ? cannot_open(errno) : SHEAF_OK;
}

static sheaf_status read_beneath(const char *root, const char *path, sheaf_bytes **out) {
    char real[PATH_MAX], *inside = NULL;
    int descriptor;
    SHEAF_TRY(locate(root, path, real, &inside));
    SHEAF_TRY(open_beneath(root, inside, &descriptor));
    struct stat facts;
    sheaf_status status = fstat(descriptor, &facts) || !S_ISREG(facts.st_mode)
                              ? sheaf_fail(SHEAF_INVALID, "not a regular file")
                              : sheaf_file_read_descriptor(descriptor, "cannot read the file", out);
    close(descriptor);
    return status;
}

static sheaf_future *fetch_file(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    sheaf_bytes *bytes = NULL;
    SHEAF_TRY_ASYNC(read_beneath(fetch->root, fetch->path, &bytes));
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_decode(bytes, fetch->path, fetch->type, &value);
    sheaf_release(bytes);
    return sheaf_future_of(status, value);
}

sheaf_status sheaf_add_file_backend(sheaf_runtime *runtime) {
    sheaf_backend backend = {
        .size = sizeof backend, .scheme = "file", .blocks = true, .fetch = fetch_file};
    return sheaf_runtime_add_backend(runtime, &backend);
}
