/* metrics.jsonl: a line for each round. A run holds a lock on it for as long as it lives. */
#ifndef SHEAF_JOBS_OUTPUT_JOURNAL_H
#define SHEAF_JOBS_OUTPUT_JOURNAL_H

#include "serialization/file.h"
#include "sheaf/value.h"

typedef struct sheaf_journal {
    const char *path; /* borrowed */
    int descriptor;   /* or -1, while there is no file */
    uint64_t size;    /* of the lines that this run has kept or written */
} sheaf_journal;

/* Locks the file if it is there, and changes nothing. Close `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_journal_open(const char *path, sheaf_journal *out);

/* Makes the file, and lets go of any other. Fails if another run has made it first. */
SHEAF_MUST_USE sheaf_status sheaf_journal_create(sheaf_journal *journal, sheaf_destination file);

/* Visits each line, with its newline. Only the last can lack one. */
typedef sheaf_status (*sheaf_line_visitor)(void *state, sheaf_string line);
SHEAF_MUST_USE sheaf_status sheaf_journal_read(const sheaf_journal *journal,
                                               sheaf_line_visitor visit, void *state);

/* Keeps the first `size` bytes, and appends after them from now on. */
SHEAF_MUST_USE sheaf_status sheaf_journal_cut(sheaf_journal *journal, uint64_t size);

/* Adds all of a line, or none. */
SHEAF_MUST_USE sheaf_status sheaf_journal_append(sheaf_journal *journal, const sheaf_value *line);

/* Makes the lines so far durable. Another thread may do this while lines are appended. */
SHEAF_MUST_USE sheaf_status sheaf_journal_sync(const sheaf_journal *journal);

void sheaf_journal_close(sheaf_journal *journal);

#endif
