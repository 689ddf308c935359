/* Opens files beneath a data root, and refuses paths that lead out of it and private keys. */
#include "serialization/open_beneath_root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "serialization/file.h"

#define THE_ROOT                                                                                   \
    "the data root (a stack file's `root`, a worker's --root, or else the working directory)"
#define NO_FILES "this worker serves no files"

sheaf_status sheaf_serves_no_files(void) {
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        NO_FILES ": start it with --root DIR, or with a stack whose `data` names a `root`");
}

/* Compares the message, since the error may have come through a link. */
bool sheaf_is_for_lack_of_root(sheaf_status error) {
    return error->code == SHEAF_INVALID && strstr(sheaf_safe_message(error), NO_FILES);
}

sheaf_status sheaf_find_root(const char *path, char **out) {
    char real[PATH_MAX];
    struct stat facts;
    if (!realpath(path, real) || stat(real, &facts))
        return sheaf_file_error(SHEAF_INVALID, path, errno);
    if (!S_ISDIR(facts.st_mode))
        return sheaf_file_error(SHEAF_INVALID, path, ENOTDIR);
    *out = sheaf_text_copy(real, strlen(real));
    return *out ? SHEAF_OK : sheaf_no_memory();
}

/* TLS takes only PEM, where every kind of private key has a label that ends so. */
static bool is_key_file(int descriptor, size_t size) {
    static const char label[] = "PRIVATE KEY-----";
    char bytes[SHEAF_MAX_KEY_FILE_BYTES];
    ssize_t count = size <= sizeof bytes ? pread(descriptor, bytes, size, 0) : 0;
    return count > 0 && memmem(bytes, (size_t)count, label, strlen(label));
}

static sheaf_status leaves_root(void) {
    return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                           "the path leaves " THE_ROOT "; give one that stays beneath it");
}

static sheaf_status cannot_open(int number) {
    if (number == ENOENT)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "cannot open the file: no such file or directory beneath " THE_ROOT);
    return sheaf_mark_safe(sheaf_file_error(SHEAF_INVALID, "cannot open the file", number));
}

/* Looks only at the path's text, so the answer reveals nothing about files outside the root. */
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
static sheaf_status walk_down(const char *root, char *inside, int *out) {
    int descriptor =
        open(root, (inside[strspn(inside, "/")] ? O_PATH : O_RDONLY) | O_DIRECTORY | O_CLOEXEC);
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

sheaf_status sheaf_open_beneath(const char *root, const char *path, bool wants_folder, int *out) {
    char real[PATH_MAX], *inside = real;
    int descriptor;
    SHEAF_TRY(locate(root, path, real, &inside));
    SHEAF_TRY(walk_down(root, inside, &descriptor));
    struct stat facts;
    if (fstat(descriptor, &facts) ||
        (facts.st_mode & S_IFMT) != (wants_folder ? S_IFDIR : S_IFREG)) {
        close(descriptor);
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "not a %s", wants_folder ? "folder" : "regular file");
    }
    if (!wants_folder && is_key_file(descriptor, (size_t)facts.st_size)) {
        close(descriptor);
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the file holds a private key, which is never data");
    }
    *out = descriptor;
    return SHEAF_OK;
}
