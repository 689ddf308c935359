#include "cli/files.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

sheaf_status sheaf_system_error(sheaf_code code, const char *place, int number) {
    const char *cause = strerror(number);
    return sheaf_fail(code, "%s: %c%s", place, tolower((unsigned char)*cause), cause + 1);
}

bool sheaf_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

sheaf_status sheaf_check_destination(const char *path) {
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash + 1 - path) : 0, path);
    if (!slash || sheaf_is_folder(folder))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s: there is no folder %s; make it first", path, folder);
}

int sheaf_write_new_file(const char *path, const char *text) {
    FILE *file = fopen(path, "wxe");
    if (!file)
        return errno;
    int failure = fputs(text, file) < 0 ? errno : 0;
    if (fclose(file) != 0 && !failure)
        failure = errno;
    if (failure)
        remove(path);
    return failure;
}
