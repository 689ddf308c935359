#include "jobs/output/journal.h"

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

static sheaf_status taken(const sheaf_journal *journal) {
    return sheaf_fail(SHEAF_INVALID,
                      "%s: another run is writing it; wait for it to end, or choose another --out",
                      journal->path);
}

/* On a file system that has no locks, a run goes ahead without one. */
static sheaf_status lock(const sheaf_journal *journal) {
    bool held = flock(journal->descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
    return held ? taken(journal) : SHEAF_OK;
}

sheaf_status sheaf_journal_open(const char *path, sheaf_journal *out) {
    *out = (sheaf_journal){.path = path, .descriptor = open(path, OPEN_FLAGS)};
    if (out->descriptor >= 0)
        return lock(out);
    return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_INVALID, path, errno);
}

sheaf_status sheaf_journal_create(sheaf_journal *journal, sheaf_destination file) {
    sheaf_journal_close(journal);
    journal->descriptor =
        openat(file.folder, file.path + file.start, OPEN_FLAGS | O_CREAT | O_EXCL, DEFFILEMODE);
    if (journal->descriptor < 0 && errno == EEXIST)
        return taken(journal);
    if (journal->descriptor < 0)
        return sheaf_file_error(errno == ENOSPC ? SHEAF_FAILED : SHEAF_INVALID, journal->path,
                                errno);
    sheaf_status status = lock(journal);
    if (status)
        sheaf_journal_close(journal);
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
static sheaf_status read_lines(const sheaf_journal *journal, reader *reader) {
    struct stat facts;
    if (fstat(journal->descriptor, &facts))
        return sheaf_file_error(SHEAF_FAILED, journal->path, errno);
    for (off_t offset = 0; offset < facts.st_size;) {
        SHEAF_TRY(SHEAF_RESERVE(&reader->pending, READ_BYTES));
        ssize_t got = pread(journal->descriptor, reader->pending.items + reader->pending.count,
                            READ_BYTES, offset);
        if (got < 0)
            return sheaf_file_error(SHEAF_FAILED, journal->path, errno);
        if (!got)
            break;
        offset += got;
        reader->pending.count += (size_t)got;
        SHEAF_TRY(visit_whole_lines(reader, (size_t)got));
    }
    sheaf_string rest = {reader->pending.items, reader->pending.count};
    return rest.size ? reader->visit(reader->state, rest) : SHEAF_OK;
}

sheaf_status sheaf_journal_read(const sheaf_journal *journal, sheaf_line_visitor visit,
                                void *state) {
    reader reader = {.visit = visit, .state = state};
    sheaf_status status = journal->descriptor < 0 ? SHEAF_OK : read_lines(journal, &reader);
    sheaf_free(reader.pending.items);
    return status;
}

/* Takes a system call's result. A device has nothing to cut or to sync, and says EINVAL. */
static sheaf_status outcome(const sheaf_journal *journal, int result) {
    if (!result || errno == EINVAL)
        return SHEAF_OK;
    return sheaf_file_error(SHEAF_FAILED, journal->path, errno);
}

sheaf_status sheaf_journal_cut(sheaf_journal *journal, uint64_t size) {
    journal->size = size;
    return outcome(journal, ftruncate(journal->descriptor, (off_t)size));
}

sheaf_status sheaf_journal_sync(const sheaf_journal *journal) {
    return outcome(journal, fdatasync(journal->descriptor));
}

static sheaf_status append(sheaf_journal *journal, const char *line) {
    size_t size = strlen(line);
    int failure = sheaf_file_put(journal->descriptor, line, size);
    if (!failure) {
        journal->size += size;
        return SHEAF_OK;
    }
    /* Should half a line stay, resuming cuts it off. */
    sheaf_release(sheaf_journal_cut(journal, journal->size));
    return sheaf_file_error(SHEAF_FAILED, journal->path, failure);
}

sheaf_status sheaf_journal_append(sheaf_journal *journal, const sheaf_value *line) {
    sheaf_text text = {0};
    char *json = NULL;
    sheaf_status status = sheaf_value_write_json(&text, line, NULL);
    sheaf_text_put(&text, "\n");
    if (!status)
        status = sheaf_text_finish(&text, &json);
    if (!status)
        status = append(journal, json);
    sheaf_text_discard(&text);
    sheaf_release(json);
    return status;
}

void sheaf_journal_close(sheaf_journal *journal) {
    if (journal->descriptor >= 0)
        close(journal->descriptor);
    journal->descriptor = -1;
}
