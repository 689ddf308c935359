#include "jobs/output/metrics_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "serialization/json/value_json.h"

enum {
    OPEN_FLAGS = O_RDWR | O_APPEND | O_CLOEXEC,
    READ_BYTES = 1 << 16
};

static sheaf_status taken(const sheaf_metrics_file *metrics) {
    return sheaf_fail(SHEAF_INVALID,
                      "%s: another run is writing it; wait for it to end, or choose another --out",
                      metrics->path);
}

/* On a file system that has no locks, a run goes ahead without one. */
static sheaf_status lock(const sheaf_metrics_file *metrics) {
    bool held = flock(metrics->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    return held ? taken(metrics) : SHEAF_OK;
}

sheaf_status sheaf_metrics_file_open(const char *path, sheaf_metrics_file *out) {
    *out = (sheaf_metrics_file){.path = path, .descriptor = open(path, OPEN_FLAGS)};
    if (out->descriptor >= 0)
        return lock(out);
    return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_INVALID, path, errno);
}

sheaf_status sheaf_metrics_file_create(sheaf_metrics_file *metrics, sheaf_destination file) {
    sheaf_metrics_file_close(metrics);
    metrics->descriptor =
        openat(file.folder, file.path + file.start, OPEN_FLAGS | O_CREAT | O_EXCL, DEFFILEMODE);
    if (metrics->descriptor < 0 && errno == EEXIST)
        return taken(metrics);
    if (metrics->descriptor < 0)
        return sheaf_file_error(errno == ENOSPC ? SHEAF_FAILED : SHEAF_INVALID, metrics->path,
                                errno);
    sheaf_status status = lock(metrics);
    if (status)
        sheaf_metrics_file_close(metrics);
    return status;
}

typedef struct reader {
    sheaf_line_visitor visit;
    void *state;
    SHEAF_VECTOR(char) pending;
} reader;

/* Visits the lines that end among the last `fresh` bytes, and keeps what follows them. */
static sheaf_status visit_whole_lines(reader *reader, size_t fresh) {
    char *start = reader->pending.items, *end = start + reader->pending.count;
    for (char *newline = memchr(end - fresh, '\n', fresh); newline;
         newline = memchr(start, '\n', (size_t)(end - start))) {
        SHEAF_TRY(
            reader->visit(reader->state, (sheaf_string){start, (size_t)(newline + 1 - start)}));
        start = newline + 1;
    }
    reader->pending.count = (size_t)(end - start);
    if (start != reader->pending.items)
        memmove(reader->pending.items, start, reader->pending.count);
    return SHEAF_OK;
}

/* Goes by the file's size, for a device may have no end. */
static sheaf_status read_lines(const sheaf_metrics_file *metrics, reader *reader) {
    struct stat facts;
    if (fstat(metrics->descriptor, &facts))
        return sheaf_file_error(SHEAF_FAILED, metrics->path, errno);
    for (off_t offset = 0; offset < facts.st_size;) {
        SHEAF_TRY(SHEAF_RESERVE(&reader->pending, READ_BYTES));
        ssize_t got = pread(metrics->descriptor, reader->pending.items + reader->pending.count,
                            READ_BYTES, offset);
        if (got < 0)
            return sheaf_file_error(SHEAF_FAILED, metrics->path, errno);
        if (!got)
            break;
        offset += got;
        reader->pending.count += (size_t)got;
        SHEAF_TRY(visit_whole_lines(reader, (size_t)got));
    }
    sheaf_string rest = {reader->pending.items, reader->pending.count};
    return rest.size ? reader->visit(reader->state, rest) : SHEAF_OK;
}

sheaf_status sheaf_metrics_file_read(const sheaf_metrics_file *metrics, sheaf_line_visitor visit,
                                     void *state) {
    reader reader = {.visit = visit, .state = state};
    sheaf_status status = metrics->descriptor < 0 ? SHEAF_OK : read_lines(metrics, &reader);
    sheaf_free(reader.pending.items);
    return status;
}

/* Takes a system call's result. A device has nothing to cut or to sync, and says EINVAL. */
static sheaf_status outcome(const sheaf_metrics_file *metrics, int result) {
    if (!result || errno == EINVAL)
        return SHEAF_OK;
    return sheaf_file_error(SHEAF_FAILED, metrics->path, errno);
}

sheaf_status sheaf_metrics_file_cut(sheaf_metrics_file *metrics, uint64_t size) {
    metrics->size = size;
    return outcome(metrics, ftruncate(metrics->descriptor, (off_t)size));
}

sheaf_status sheaf_metrics_file_sync(const sheaf_metrics_file *metrics) {
    return outcome(metrics, fdatasync(metrics->descriptor));
}

static sheaf_status append(sheaf_metrics_file *metrics, const char *line) {
    size_t size = strlen(line);
    int failure = sheaf_file_put(metrics->descriptor, line, size);
    if (!failure) {
        metrics->size += size;
        return SHEAF_OK;
    }
    /* Should half a line stay, resuming cuts it off. */
    sheaf_release(sheaf_metrics_file_cut(metrics, metrics->size));
    return sheaf_file_error(SHEAF_FAILED, metrics->path, failure);
}

sheaf_status sheaf_metrics_file_append(sheaf_metrics_file *metrics, const sheaf_value *line) {
    sheaf_text text = {0};
    char *json = NULL;
    sheaf_status status = sheaf_value_write_json(&text, line, NULL);
    sheaf_text_put(&text, "\n");
    if (!status)
        status = sheaf_text_finish(&text, &json);
    if (!status)
        status = append(metrics, json);
    sheaf_text_discard(&text);
    sheaf_release(json);
    return status;
}

void sheaf_metrics_file_close(sheaf_metrics_file *metrics) {
    if (metrics->descriptor >= 0)
        close(metrics->descriptor);
    metrics->descriptor = -1;
}
