/* Writing files so that a crash leaves either the old bytes or the new. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "serialization/file.h"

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

static int write_in_place(int folder, const char *path, sheaf_file_filler fill, const void *state) {
    int descriptor = openat(folder, path, O_WRONLY | O_CLOEXEC);
    return descriptor < 0 ? errno : close_after(descriptor, fill(state, descriptor));
}

/* Where a chain of symbolic links ends. realpath() cannot start from a descriptor. */
static void follow_links(int folder, const char *path, char target[PATH_MAX]) {
    char link[PATH_MAX];
    snprintf(target, PATH_MAX, "%s", path);
    for (int i = 0; i < MAXSYMLINKS; i++) {
        ssize_t size = readlinkat(folder, target, link, sizeof link);
        int kept = size > 0 && *link != '/' ? sheaf_file_folder_length(target) : 0;
        if (size <= 0 || kept + size >= PATH_MAX)
            return;
        memcpy(target + kept, link, (size_t)size);
        target[kept + size] = 0;
    }
}

/* How the name of each temporary file for `path` starts. */
typedef struct temporary_stem {
    char text[NAME_MAX / 2];
} temporary_stem;

static temporary_stem stem_for(const char *path) {
    temporary_stem stem;
    snprintf(stem.text, sizeof stem.text, ".%.100s.sheaf-", path + sheaf_file_folder_length(path));
    return stem;
}

/* Unlike mkstemp, leaves the permissions to the umask. Returns a descriptor, as open() does. */
static int create_beside(int folder, const char *path, mode_t mode, char temporary[PATH_MAX]) {
    for (unsigned attempt = 0;; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s%s%d-%u.tmp", sheaf_file_folder_length(path), path,
                     stem_for(path).text, (int)getpid(), attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        int descriptor = openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
    }
}

static int open_folder_of(int folder, const char *path) {
    char inner[PATH_MAX];
    snprintf(inner, sizeof inner, "%.*s.", sheaf_file_folder_length(path), path);
    return openat(folder, inner, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Makes a change of names durable. Not every file system can, and the file is whole either way. */
static void sync_folder_of(int folder, const char *path) {
    int descriptor = open_folder_of(folder, path);
    if (descriptor < 0)
        return;
    fsync(descriptor);
    close(descriptor);
}

static int replace(int folder, const char *path, mode_t mode, sheaf_file_filler fill,
                   const void *state) {
    char temporary[PATH_MAX];
    int descriptor = create_beside(folder, path, mode, temporary);
    if (descriptor < 0)
        return errno;
    int failure = fill(state, descriptor);
    if (!failure && fsync(descriptor))
        failure = errno;
    failure = close_after(descriptor, failure);
    if (!failure && renameat(folder, temporary, folder, path))
        failure = errno;
    if (failure)
        unlinkat(folder, temporary, 0);
    else
        sync_folder_of(folder, path);
    return failure;
}

/* A link keeps pointing to the file, a file gains no permission, and a device or a pipe is written
 * to rather than replaced. */
static int write_file(sheaf_destination file, sheaf_file_filler fill, const void *state) {
    const char *path = file.path + file.start;
    mode_t allowed = file.is_private ? S_IRWXU : ACCESSPERMS;
    struct stat info;
    if (fstatat(file.folder, path, &info, 0))
        return replace(file.folder, path, DEFFILEMODE & allowed, fill, state);
    if (!S_ISREG(info.st_mode))
        return write_in_place(file.folder, path, fill, state);
    char target[PATH_MAX];
    follow_links(file.folder, path, target);
    return replace(file.folder, target, info.st_mode & allowed, fill, state);
}

sheaf_status sheaf_file_write_with(sheaf_destination file, sheaf_file_filler fill,
                                   const void *state) {
    int failure = write_file(file, fill, state);
    return failure ? sheaf_file_error(SHEAF_FAILED, file.path, failure) : SHEAF_OK;
}

typedef struct span {
    const void *data;
    size_t size;
} span;

static int put_span(const void *state, int descriptor) {
    const span *bytes = state;
    return sheaf_file_put(descriptor, bytes->data, bytes->size);
}

sheaf_status sheaf_file_write(sheaf_destination file, const void *data, size_t size) {
    return sheaf_file_write_with(file, put_span, &(span){data, size});
}

void sheaf_file_remove_temporaries(sheaf_destination file) {
    char path[PATH_MAX];
    follow_links(file.folder, file.path + file.start, path);
    int descriptor = open_folder_of(file.folder, path);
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

sheaf_status sheaf_file_remove(sheaf_destination file) {
    if (unlinkat(file.folder, file.path + file.start, 0))
        return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_FAILED, file.path, errno);
    sync_folder_of(file.folder, file.path + file.start);
    return SHEAF_OK;
}

sheaf_status sheaf_file_make_folders(const char *path) {
    char folder[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        if (!mkdir(folder, ACCESSPERMS))
            sync_folder_of(AT_FDCWD, folder);
        else if (*folder && errno != EEXIST)
            return sheaf_file_error(errno == ENOSPC ? SHEAF_FAILED : SHEAF_INVALID, folder, errno);
    }
    return SHEAF_OK;
}
