#include "jobs/output/folder.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum {
    COUNT_DIGITS = 18
};

static const char *const file_names[SHEAF_RUN_FILES] = {"metrics.jsonl",
                                                        "checkpoint",
                                                        "model.safetensors",
                                                        "model.personal.safetensors",
                                                        "report.html",
                                                        "releases",
                                                        "checkpoint.records",
                                                        "model.best.safetensors",
                                                        "model.best.personal.safetensors",
                                                        "model.onnx",
                                                        "model.best.onnx"};

static sheaf_status check_file(const char *path, sheaf_earlier_run earlier) {
    struct stat facts;
    if (lstat(path, &facts))
        return errno == ENOENT ? SHEAF_OK : sheaf_file_error(SHEAF_INVALID, path, errno);
    if (S_ISDIR(facts.st_mode))
        return sheaf_file_error(SHEAF_INVALID, path, EISDIR);
    if (earlier != SHEAF_EARLIER_REFUSE)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s exists already; choose another --out, or pass --resume or --overwrite",
                      path);
}

/* Spares the user a round, or a second of them, whose results could not be kept. */
static sheaf_status check_writable(const char *folder) {
    if (!faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) ||
        (errno != EACCES && errno != EROFS))
        return SHEAF_OK;
    return sheaf_file_error(SHEAF_INVALID, folder, errno);
}

static sheaf_status check_not_source(const char *path, const char *source) {
    if (!sheaf_file_is_same(path, source))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s is the job's model, which the run would replace; choose another --out",
                      path);
}

sheaf_status sheaf_run_folder_check_not_source(const sheaf_run_folder *folder, const char *source) {
    for (sheaf_run_file i = 0; i < SHEAF_RUN_FILES; i++)
        SHEAF_TRY(check_not_source(folder->paths[i], source));
    return SHEAF_OK;
}

sheaf_status sheaf_run_folder_open(const sheaf_output_options *options, const char *onnx,
                                   sheaf_run_folder *out) {
    *out = (sheaf_run_folder){.descriptor = -1, .releases = -1, .metrics.descriptor = -1};
    const char *slash = sheaf_file_has_extension(options->folder, "/") ? "" : "/";
    for (sheaf_run_file i = 0; i < SHEAF_RUN_FILES; i++) {
        sheaf_text path = {0};
        sheaf_text_printf(&path, "%s%s%s", options->folder, slash, file_names[i]);
        SHEAF_TRY(sheaf_text_finish(&path, &out->paths[i]));
    }
    /* The lock comes first, so that what is checked stays as it is. */
    SHEAF_TRY(sheaf_metrics_file_open(out->paths[SHEAF_RUN_METRICS], &out->metrics));
    if (onnx)
        SHEAF_TRY(sheaf_run_folder_check_not_source(out, onnx));
    for (sheaf_run_file i = 0; i < (onnx ? SHEAF_RUN_FILES : SHEAF_RUN_ONNX); i++)
        SHEAF_TRY(check_file(out->paths[i], options->earlier));
    return check_writable(options->folder);
}

static sheaf_destination destination_of(const sheaf_run_folder *folder, sheaf_run_file file) {
    const char *path = folder->paths[file];
    return (sheaf_destination){path, folder->descriptor, (size_t)sheaf_file_folder_length(path),
                               .is_private =
                                   file == SHEAF_RUN_CHECKPOINT || file == SHEAF_RUN_RECORDS};
}

static bool has_metrics(const sheaf_run_folder *folder) {
    struct stat locked, named;
    return !fstat(folder->metrics.descriptor, &locked) &&
           !fstatat(folder->descriptor, file_names[SHEAF_RUN_METRICS], &named, 0) &&
           locked.st_dev == named.st_dev && locked.st_ino == named.st_ino;
}

static sheaf_status open_descriptor(sheaf_run_folder *folder) {
    const char *metrics = folder->paths[SHEAF_RUN_METRICS];
    SHEAF_TRY(sheaf_annotate(sheaf_file_make_folders(metrics), "cannot make the folder"));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", sheaf_file_folder_length(metrics), metrics);
    folder->descriptor = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder->descriptor < 0 ? sheaf_file_error(SHEAF_INVALID, path, errno) : SHEAF_OK;
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

/* An earlier run that has been moved aside since it was locked is not this one's to overwrite. */
sheaf_status sheaf_run_folder_take(sheaf_run_folder *folder) {
    if (sheaf_run_folder_is_taken(folder))
        return SHEAF_OK;
    SHEAF_TRY(open_descriptor(folder));
    sheaf_status status =
        has_metrics(folder) ? SHEAF_OK
                            : sheaf_metrics_file_create(&folder->metrics,
                                                        destination_of(folder, SHEAF_RUN_METRICS));
    if (status)
        close_descriptor(&folder->descriptor);
    for (sheaf_run_file i = SHEAF_RUN_CHECKPOINT; !status && i < SHEAF_RUN_FILES; i++)
        sheaf_file_remove_temporaries(destination_of(folder, i));
    return status;
}

sheaf_status sheaf_run_folder_file(const sheaf_run_folder *folder, sheaf_run_file file,
                                   sheaf_destination *out) {
    *out = destination_of(folder, file);
    if (has_metrics(folder))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED,
                      "%s was removed or replaced during the run, which writes no more to that "
                      "folder",
                      folder->paths[SHEAF_RUN_METRICS]);
}

sheaf_status sheaf_run_folder_remove(const sheaf_run_folder *folder, sheaf_run_file file) {
    sheaf_destination destination;
    SHEAF_TRY(sheaf_run_folder_file(folder, file, &destination));
    return sheaf_file_remove(destination);
}

sheaf_status sheaf_run_folder_read_releases(const sheaf_run_folder *folder, size_t *out) {
    const char *path = folder->paths[SHEAF_RUN_RELEASES];
    sheaf_bytes *text;
    char *end;
    *out = 0;
    if (access(path, F_OK) && errno == ENOENT)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_file_read(path, &text));
    long long count = strtoll(text->data, &end, 10);
    bool is_count = end == text->data + COUNT_DIGITS && *end == '\n' && count >= 0;
    sheaf_release(text);
    *out = is_count ? (size_t)count : 0;
    return is_count ? SHEAF_OK
                    : sheaf_fail(SHEAF_INVALID, "%s: corrupt: it is not a count of rounds", path);
}

/* The count has a fixed width, so after the first time it is overwritten in place, with one sync.
 */
sheaf_status sheaf_run_folder_write_releases(sheaf_run_folder *folder, size_t count) {
    char text[32];
    int size = snprintf(text, sizeof text, "%0*zu\n", COUNT_DIGITS, count);
    sheaf_destination file;
    SHEAF_TRY(sheaf_run_folder_file(folder, SHEAF_RUN_RELEASES, &file));
    if (folder->releases >= 0 && pwrite(folder->releases, text, (size_t)size, 0) == size)
        return fdatasync(folder->releases) ? sheaf_file_error(SHEAF_FAILED, file.path, errno)
                                           : SHEAF_OK;
    close_descriptor(&folder->releases);
    SHEAF_TRY(sheaf_file_write(file, text, (size_t)size));
    folder->releases = openat(file.folder, file.path + file.start, O_WRONLY | O_CLOEXEC);
    return SHEAF_OK;
}

void sheaf_run_folder_close(sheaf_run_folder *folder) {
    sheaf_metrics_file_close(&folder->metrics);
    close_descriptor(&folder->releases);
    close_descriptor(&folder->descriptor);
    for (sheaf_run_file i = 0; i < SHEAF_RUN_FILES; i++)
        sheaf_release(folder->paths[i]);
}
