#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "tests/fuzz/targets/fuzz.h"

static const char *const files[] = {"input", "part.sheaf", "rows.csv", "job.json"};
static char folder[PATH_MAX];

static const char *path_of(const char *name) {
    static char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    return path;
}

static void remove_folder(void) {
    for (size_t i = 0; i < SHEAF_COUNT(files); i++)
        unlink(path_of(files[i]));
    rmdir(folder);
}

const char *fuzz_folder(void) {
    if (!*folder) {
        char pattern[PATH_MAX];
        const char *parent = getenv("TMPDIR");
        snprintf(pattern, sizeof pattern, "%s/sheaf-fuzz-XXXXXX", parent ? parent : "/tmp");
        FUZZ_EXPECT(mkdtemp(pattern) && realpath(pattern, folder));
        atexit(remove_folder);
    }
    return folder;
}

/* Cutting the file afterwards, and not with O_TRUNC, keeps ext4 from flushing it on each close. */
const char *fuzz_put(const char *name, sheaf_string content) {
    const char *path = path_of(name);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    FUZZ_EXPECT(descriptor >= 0 && !sheaf_file_put(descriptor, content.bytes, content.size));
    FUZZ_EXPECT(!ftruncate(descriptor, (off_t)content.size) && !close(descriptor));
    return path;
}

/* Every path in a job or a stack passes through sheaf_file_resolve, which this replaces. */
/* NOLINTNEXTLINE(*-reserved-identifier): the linker's --wrap chooses the name. */
sheaf_status __wrap_sheaf_file_resolve(const char *mentioned_in, const char *path, char **out) {
    (void)mentioned_in;
    const char *name = strcmp(path, ".") ? "missing" : ".";
    for (size_t i = 0; i < SHEAF_COUNT(files); i++)
        name = strcmp(path, files[i]) ? name : files[i];
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%s/%s", fuzz_folder(), name);
    return sheaf_text_finish(&text, out);
}
