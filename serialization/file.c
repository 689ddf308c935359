/* Reads whole files, and works with their names. Writing is in file_write.c. */
#include "serialization/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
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

int sheaf_file_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

sheaf_status sheaf_file_error(sheaf_code code, const char *path, int number) {
    char buffer[128];
    const char *cause = strerror_r(number, buffer, sizeof buffer);
    int initial = *cause >= 'A' && *cause <= 'Z' ? *cause - 'A' + 'a' : *cause;
    return sheaf_fail(code, "%s: %c%s", path, initial, cause + 1);
}

/* read(), but it retries after a signal, and waits if the descriptor is non-blocking. */
static ssize_t read_retrying(int descriptor, char *buffer, size_t size) {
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
        ssize_t got = read_retrying(descriptor, bytes->data + bytes->size, capacity - bytes->size);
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
    struct stat info;
    if (fstat(descriptor, &info))
        return sheaf_file_error(SHEAF_INVALID, label, errno);
    if (S_ISDIR(info.st_mode))
        return sheaf_file_error(SHEAF_INVALID, label, EISDIR);
    SHEAF_SCOPED sheaf_bytes *bytes = sheaf_object_create(sizeof *bytes, destroy_bytes);
    if (!bytes)
        return sheaf_no_memory();
    SHEAF_TRY(read_to_end(descriptor, label, (size_t)info.st_size, bytes));
    *out = SHEAF_TAKE(bytes);
    return SHEAF_OK;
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

sheaf_status sheaf_file_resolve(const char *mentioned_in, const char *path, char **out) {
    sheaf_text text = {0};
    if (mentioned_in && *path != '/')
        sheaf_text_write(&text, mentioned_in, (size_t)sheaf_file_folder_length(mentioned_in));
    /* Inside a file, "-" is a name like any other. */
    if (!text.bytes.count && !strcmp(path, "-"))
        sheaf_text_put(&text, "./");
    sheaf_text_put(&text, path);
    return sheaf_text_finish(&text, out);
}

bool sheaf_file_is_special(const char *path) {
    struct stat facts;
    return !stat(path, &facts) && !S_ISREG(facts.st_mode);
}

bool sheaf_file_is_same(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
