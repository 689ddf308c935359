#include "serialization/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

static void destroy_bytes(void *object) {
    sheaf_free(((sheaf_bytes *)object)->data);
}

sheaf_bytes *sheaf_bytes_create(size_t size) {
    sheaf_bytes *bytes = size < SIZE_MAX ? sheaf_object_create(sizeof *bytes, destroy_bytes) : NULL;
    if (!bytes)
        return NULL;
    *bytes = (sheaf_bytes){sheaf_reallocate(NULL, size + 1, 1), size};
    if (!bytes->data) {
        sheaf_release(bytes);
        return NULL;
    }
    bytes->data[size] = '\0';
    return bytes;
}

const char *sheaf_file_label(const char *path) {
    return strcmp(path, "-") ? path : "<stdin>";
}

bool sheaf_file_has_extension(const char *path, const char *extension) {
    size_t length = strlen(path), wanted = strlen(extension);
    return length >= wanted && !strcmp(path + length - wanted, extension);
}

sheaf_status sheaf_file_error(sheaf_code code, const char *path, int number) {
    char buffer[128];
    const char *cause = strerror_r(number, buffer, sizeof buffer);
    int initial = *cause >= 'A' && *cause <= 'Z' ? *cause - 'A' + 'a' : *cause;
    return sheaf_fail(code, "%s: %c%s", path, initial, cause + 1);
}

/* read(), but it outlasts signals, and waits on a descriptor that does not block. */
static ssize_t read_patiently(int descriptor, char *buffer, size_t size) {
    for (;;) {
        ssize_t got = read(descriptor, buffer, size);
        if (got >= 0 || (errno != EINTR && errno != EAGAIN))
            return got;
        poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, -1);
    }
}

/* The size that was expected is only a hint: pipes have none, and files may grow. */
static sheaf_status read_to_end(int descriptor, const char *label, size_t expected,
                                sheaf_bytes *bytes) {
    size_t capacity = 0;
    for (;;) {
        if (bytes->size == capacity &&
            !sheaf_vector_grow(&bytes->data, &capacity, expected ? expected + 1 : BUFSIZ, 1))
            return sheaf_no_memory();
        ssize_t got = read_patiently(descriptor, bytes->data + bytes->size, capacity - bytes->size);
        if (got < 0)
            return sheaf_file_error(SHEAF_INVALID, label, errno);
        if (!got) {
            bytes->data[bytes->size] = '\0';
            return SHEAF_OK;
        }
        bytes->size += (size_t)got;
    }
}

sheaf_status sheaf_file_read_descriptor(int descriptor, const char *label, sheaf_bytes **out) {
    struct stat facts;
    if (fstat(descriptor, &facts))
        return sheaf_file_error(SHEAF_INVALID, label, errno);
    if (S_ISDIR(facts.st_mode))
        return sheaf_file_error(SHEAF_INVALID, label, EISDIR);
    sheaf_bytes *bytes = sheaf_object_create(sizeof *bytes, destroy_bytes);
    if (!bytes)
        return sheaf_no_memory();
    sheaf_status status = read_to_end(descriptor, label, (size_t)facts.st_size, bytes);
    if (status)
        sheaf_release(bytes);
    else
        *out = bytes;
    return status;
}

sheaf_status sheaf_file_read(const char *path, sheaf_bytes **out) {
    if (!strcmp(path, "-"))
        return sheaf_file_read_descriptor(STDIN_FILENO, sheaf_file_label(path), out);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return sheaf_file_error(SHEAF_INVALID, path, errno);
    sheaf_status status = sheaf_file_read_descriptor(descriptor, path, out);
    close(descriptor);
    return status;
}

int sheaf_file_put(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += written < 0 ? 0 : (size_t)written;
    }
    return 0;
}

/* The functions that write return an errno value, or 0. */
static int close_after(int descriptor, int failure) {
    return close(descriptor) && !failure ? errno : failure;
}

static int write_in_place(const char *path, sheaf_file_filler fill, const void *state) {
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    return descriptor < 0 ? errno : close_after(descriptor, fill(state, descriptor));
}

/* The bytes of `path` up to and including its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* How the name of each temporary file for `path` starts. */
typedef struct temporary_stem {
    char text[NAME_MAX / 2];
} temporary_stem;

static temporary_stem stem_for(const char *path) {
    temporary_stem stem;
    snprintf(stem.text, sizeof stem.text, ".%.100s.sheaf-", path + folder_length(path));
    return stem;
}

/* Unlike mkstemp, leaves the permissions to the umask. Returns a descriptor, as open() does. */
static int create_beside(const char *path, mode_t mode, char temporary[PATH_MAX]) {
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s%s%d-%u.tmp", folder_length(path), path,
                     stem_for(path).text, (int)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static int open_folder_of(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    return open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Makes a change of names durable. Not every file system can, and the file is whole either way. */
static void sync_folder_of(const char *path) {
    int descriptor = open_folder_of(path);
    if (descriptor < 0)
        return;
    fsync(descriptor);
    close(descriptor);
}

static int replace(const char *path, mode_t mode, sheaf_file_filler fill, const void *state) {
    char temporary[PATH_MAX];
    int descriptor = create_beside(path, mode, temporary);
    if (descriptor < 0)
        return errno;
    int failure = fill(state, descriptor);
    if (!failure && fsync(descriptor))
        failure = errno;
    failure = close_after(descriptor, failure);
    if (!failure && rename(temporary, path))
        failure = errno;
    if (failure)
        unlink(temporary);
    else
        sync_folder_of(path);
    return failure;
}

/* A link keeps pointing to the file, a private file stays private, and a device or a pipe is
 * written to rather than replaced. */
static int write_file(const char *path, sheaf_file_filler fill, const void *state) {
    struct stat facts;
    if (stat(path, &facts))
        return replace(path, DEFFILEMODE, fill, state);
    if (!S_ISREG(facts.st_mode))
        return write_in_place(path, fill, state);
    char target[PATH_MAX];
    return replace(realpath(path, target) ? target : path, facts.st_mode & ACCESSPERMS, fill,
                   state);
}

sheaf_status sheaf_file_write_with(const char *path, sheaf_file_filler fill, const void *state) {
    int failure = write_file(path, fill, state);
    return failure ? sheaf_file_error(SHEAF_FAILED, path, failure) : SHEAF_OK;
}

typedef struct span {
    const void *data;
    size_t size;
} span;

static int put_span(const void *state, int descriptor) {
    const span *bytes = state;
    return sheaf_file_put(descriptor, bytes->data, bytes->size);
}

sheaf_status sheaf_file_write(const char *path, const void *data, size_t size) {
    return sheaf_file_write_with(path, put_span, &(span){data, size});
}

void sheaf_file_sweep(const char *path) {
    char target[PATH_MAX];
    path = realpath(path, target) ? target : path;
    int descriptor = open_folder_of(path);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!folder) {
        if (descriptor >= 0)
            close(descriptor);
        return;
    }
    temporary_stem stem = stem_for(path);
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (!strncmp(entry->d_name, stem.text, strlen(stem.text)) &&
            sheaf_file_has_extension(entry->d_name, ".tmp"))
            unlinkat(descriptor, entry->d_name, 0);
    closedir(folder);
}

sheaf_status sheaf_file_remove(const char *path) {
    if (unlink(path))
        return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_FAILED, path, errno);
    sync_folder_of(path);
    return SHEAF_OK;
}

sheaf_status sheaf_file_make_folders(const char *path) {
    char folder[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (!mkdir(folder, ACCESSPERMS))
            sync_folder_of(folder);
        else if (*folder && errno != EEXIST)
            return sheaf_file_error(errno == ENOSPC ? SHEAF_FAILED : SHEAF_INVALID, folder, errno);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_file_resolve(const char *mentioned_in, const char *path, char **out) {
    sheaf_text text = {0};
    if (mentioned_in && *path != '/')
        sheaf_text_write(&text, mentioned_in, (size_t)folder_length(mentioned_in));
    /* Inside a file, "-" is a name like any other. */
    if (!text.bytes.count && !strcmp(path, "-"))
        sheaf_text_put(&text, "./");
    sheaf_text_put(&text, path);
    return sheaf_text_finish(&text, out);
}
