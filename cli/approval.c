#include "cli/approval.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files.h"
#include "cli/print.h"

enum {
    HASH_DIGITS = 64,
    LEAST_FILE_BYTES = 4096,
    MAX_RECORDED_BYTES = 256 << 20 /* so that a caller cannot fill the disk */
};

typedef struct subject {
    const char *noun, *suffix;
} subject;

static subject subject_of(const char *text) {
    return *text == '{' ? (subject){"use of data", "use.json"} : (subject){"program", "sheaf"};
}

/* As HASH.json, where it would now be HASH.use.json. */
static bool names_old_record(const char *line) {
    char name[HASH_DIGITS + sizeof ".json"];
    snprintf(name, sizeof name, "%.*s.json", HASH_DIGITS, line);
    return strstr(line + HASH_DIGITS, name);
}

static sheaf_status read_line(const char *line, const char *hash, bool *found) {
    line += strspn(line, " \t\r\n");
    if (!*line || *line == '#')
        return SHEAF_OK;
    if (strspn(line, "0123456789abcdefABCDEF") != HASH_DIGITS ||
        !strchr(" \t\r\n", line[HASH_DIGITS]))
        return sheaf_fail(SHEAF_INVALID, "expected a SHA-256 hash, as sha256sum prints it");
    if (names_old_record(line))
        return sheaf_fail(
            SHEAF_INVALID,
            "Sheaf 1.0 recorded this use of data, and approved it for every program; "
            "record again, with --record and an empty folder, and approve those files");
    *found |= !strncasecmp(line, hash, HASH_DIGITS);
    return SHEAF_OK;
}

static sheaf_status search(const char *path, const char *hash, bool *found) {
    FILE *file = fopen(path, "re");
    if (!file)
        return sheaf_system_error(SHEAF_INVALID, path, errno);
    char *line = NULL;
    size_t capacity = 0;
    sheaf_status status = SHEAF_OK;
    for (size_t number = 1; !status && getline(&line, &capacity, file) >= 0; number++)
        status = sheaf_annotate(read_line(line, hash, found), "%s:%zu", path, number);
    if (!status && ferror(file))
        status = sheaf_system_error(SHEAF_INVALID, path, errno);
    free(line);
    fclose(file);
    return status;
}

sheaf_status sheaf_approval_prepare(const sheaf_approval *approval) {
    bool found = false;
    SHEAF_TRY(approval->list ? search(approval->list, "", &found) : SHEAF_OK);
    if (!approval->folder || !mkdir(approval->folder, 0700))
        return SHEAF_OK;
    int failure = errno;
    return sheaf_is_folder(approval->folder)
               ? SHEAF_OK
               : sheaf_system_error(SHEAF_INVALID, approval->folder, failure);
}

static sheaf_status record(sheaf_approval *approval, const char *hash, const char *text) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s.%s", approval->folder, hash, subject_of(text).suffix) >=
        (int)sizeof path)
        return sheaf_system_error(SHEAF_FAILED, approval->folder, ENAMETOOLONG);
    if (!access(path, F_OK))
        return SHEAF_OK;
    size_t size = strlen(text) + LEAST_FILE_BYTES;
    if (atomic_fetch_add(&approval->recorded_bytes, size) + size > MAX_RECORDED_BYTES)
        return sheaf_fail(SHEAF_FAILED, "%s is not written: the limit is %d bytes of records", path,
                          MAX_RECORDED_BYTES);
    int failure = sheaf_write_new_file(path, text);
    return failure && failure != EEXIST ? sheaf_system_error(SHEAF_FAILED, path, failure)
                                        : SHEAF_OK;
}

/* What is wrong with the operator's files is printed, for it is not for callers to read. */
sheaf_status sheaf_approval_decide(void *approval, const char *hash, const char *text) {
    sheaf_approval *self = approval;
    bool found = false;
    if (self->folder)
        sheaf_print_error(record(self, hash, text));
    if (!self->list || (!sheaf_print_error(search(self->list, hash, &found)) && found))
        return SHEAF_OK;
    const char *noun = subject_of(text).noun;
    sheaf_print_error(sheaf_fail(SHEAF_INVALID, "refused the %s %s", noun, hash));
    return sheaf_fail(SHEAF_INVALID,
                      "the worker's operator has not approved the %s %s%s; "
                      "the operator can record it with `sheaf serve --record DIR`, read "
                      "DIR/HASH.%s, and add its hash to the file of --approved",
                      noun, hash, *text == '{' ? ", which gives this data to this program" : "",
                      subject_of(text).suffix);
}
