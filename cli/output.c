#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sheaf/json.h"

static sheaf_status system_error(sheaf_code code, const char *path) {
    return sheaf_fail(code, "%s: %s", path, strerror(errno));
}

static sheaf_status already_there(const char *path) {
    return sheaf_fail(SHEAF_INVALID, "%s exists already; choose another --out, or pass --overwrite",
                      path);
}

static sheaf_status plan_file(const sheaf_output *output, const char *name, char path[PATH_MAX]) {
    const char *slash = output->folder[strlen(output->folder) - 1] == '/' ? "" : "/";
    if (snprintf(path, PATH_MAX, "%s%s%s", output->folder, slash, name) >= PATH_MAX)
        return sheaf_fail(SHEAF_INVALID, "--out: %s", strerror(ENAMETOOLONG));
    struct stat found;
    if (lstat(path, &found) != 0)
        return errno == ENOENT ? SHEAF_OK : system_error(SHEAF_INVALID, output->folder);
    if (S_ISDIR(found.st_mode))
        return sheaf_fail(SHEAF_INVALID, "%s: %s", path, strerror(EISDIR));
    return output->overwrite ? SHEAF_OK : already_there(path);
}

sheaf_status sheaf_output_plan(const char *folder, bool overwrite, sheaf_output *out) {
    *out = (sheaf_output){.folder = folder, .overwrite = overwrite, .metrics = -1};
    SHEAF_TRY(plan_file(out, "metrics.jsonl", out->metrics_path));
    return plan_file(out, "model.safetensors", out->model_path);
}

static sheaf_status make_folders_for(const char *file) {
    char path[PATH_MAX];
    for (const char *slash = strchr(file + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - file), file);
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return system_error(SHEAF_INVALID, path);
    }
    return SHEAF_OK;
}

/* A run holds a lock on its metrics for as long as it lives, which even --overwrite respects. */
static sheaf_status lock_and_empty(int descriptor, const char *path) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return sheaf_fail(SHEAF_INVALID, "%s: another run is writing it", path);
    if (ftruncate(descriptor, 0) != 0 && errno != EINVAL) /* a device has no size to change */
        return system_error(SHEAF_FAILED, path);
    return SHEAF_OK;
}

sheaf_status sheaf_output_claim(sheaf_output *output) {
    if (output->metrics >= 0)
        return SHEAF_OK;
    const char *path = output->metrics_path;
    SHEAF_TRY(make_folders_for(path));
    int descriptor =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (output->overwrite ? 0 : O_EXCL), 0666);
    if (descriptor < 0)
        return errno == EEXIST ? already_there(path) : system_error(SHEAF_INVALID, path);
    sheaf_status status = lock_and_empty(descriptor, path);
    if (status)
        close(descriptor);
    else
        output->metrics = descriptor;
    return status;
}

sheaf_status sheaf_output_append(sheaf_output *output, const sheaf_value *line) {
    char *json;
    SHEAF_TRY(sheaf_output_claim(output));
    SHEAF_TRY(sheaf_value_to_json(line, NULL, &json));
    off_t whole = lseek(output->metrics, 0, SEEK_CUR);
    sheaf_status status = SHEAF_OK;
    if (dprintf(output->metrics, "%s\n", json) < 0) {
        status = system_error(SHEAF_FAILED, output->metrics_path);
        if (ftruncate(output->metrics, whole) != 0)
            status = sheaf_annotate(status, "the last line may be cut off");
    }
    sheaf_release(json);
    return status;
}

void sheaf_output_close(sheaf_output *output) {
    if (output->metrics >= 0)
        close(output->metrics);
    output->metrics = -1;
}
