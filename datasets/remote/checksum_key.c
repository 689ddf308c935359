/* Hides a site's checksums with a secret key, which lasts across restarts: sheaf/site.key in the
 * user's state folder. */
#include "datasets/remote/data_request.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "base/secret.h"
#include "base/text.h"
#include "serialization/file.h"

static sheaf_status find_path(char **out) {
    const char *state = getenv("XDG_STATE_HOME");
    char home[PATH_MAX];
    sheaf_text text = {0};
    if (state && *state == '/')
        sheaf_text_put(&text, state);
    else if (!uv_os_homedir(home, &(size_t){sizeof home}))
        sheaf_text_printf(&text, "%s/.local/state", home);
    else
        return sheaf_fail(SHEAF_FAILED, "the user has no home folder");
    sheaf_text_put(&text, "/sheaf/site.key");
    return sheaf_text_finish(&text, out);
}

/* Under a lock, since the workers of one machine may start together. */
static sheaf_status read_or_make(int descriptor, const char *path, uint8_t *key) {
    flock(descriptor, LOCK_EX);
    if (read(descriptor, key, SHEAF_KEY_SIZE) == SHEAF_KEY_SIZE)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_secret_key(key));
    /* By these words a worker knows not to serve the file: see serialization/open_beneath_root.h.
     */
    static const char label[] = "\n-----END SHEAF SITE PRIVATE KEY-----\n";
    if (pwrite(descriptor, key, SHEAF_KEY_SIZE, 0) != SHEAF_KEY_SIZE ||
        pwrite(descriptor, label, sizeof label - 1, SHEAF_KEY_SIZE) != sizeof label - 1 ||
        fsync(descriptor))
        return sheaf_file_error(SHEAF_FAILED, path, errno);
    return SHEAF_OK;
}

/* A key that is there already may be read-only. */
static sheaf_status load(const char *path, uint8_t *key) {
    SHEAF_TRY(sheaf_recode(sheaf_file_make_folders(path), SHEAF_FAILED));
    int mode = access(path, F_OK) || !access(path, W_OK) ? O_RDWR | O_CREAT : O_RDONLY;
    int descriptor = open(path, mode | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return sheaf_file_error(SHEAF_FAILED, path, errno);
    sheaf_status status = read_or_make(descriptor, path, key);
    close(descriptor);
    return status;
}

static uint64_t keyed(const uint8_t *key, uint32_t checksum) {
    sheaf_secret_stream stream;
    sheaf_secret_open(&stream, key, checksum, 0);
    return (uint32_t)sheaf_secret_draw(&stream);
}

sheaf_status sheaf_key_digest(sheaf_federated_dataset *dataset) {
    uint8_t key[SHEAF_KEY_SIZE];
    SHEAF_SCOPED char *path = NULL;
    sheaf_status status = find_path(&path);
    SHEAF_TRY(sheaf_mark_safe(sheaf_annotate(
        path ? load(path, key) : status,
        "start the site with XDG_STATE_HOME set to a folder in which it can keep its key")));
    uint64_t digest = dataset->digest;
    dataset->digest = (dataset->train ? keyed(key, (uint32_t)(digest >> 32)) << 32 : 0) |
                      (dataset->test ? keyed(key, (uint32_t)digest) : 0);
    return SHEAF_OK;
}
