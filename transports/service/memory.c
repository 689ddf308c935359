/* Before 1.45, libuv knows only the first version of control groups. */
#include "transports/service/memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* A limit of 0 is none. */
static uint64_t within(uint64_t bytes, uint64_t limit) {
    return limit && limit < bytes ? limit : bytes;
}

/* The first line of the file that starts with `prefix`, without that or its end. */
static bool find_line(const char *path, const char *prefix, char out[PATH_MAX]) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = !strncmp(line, prefix, strlen(prefix));
    fclose(file);
    if (found)
        snprintf(out, PATH_MAX, "%.*s", (int)(strcspn(line, "\n") - strlen(prefix)),
                 line + strlen(prefix));
    return found;
}

uint64_t sheaf_usable_memory(const char *root) {
    uint64_t bytes = within(uv_get_total_memory(), uv_get_constrained_memory());
    char path[2 * PATH_MAX], group[PATH_MAX], limit[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    if (!find_line(path, "0::", group))
        return bytes;
    for (;;) { /* each group that it is within has a say */
        snprintf(path, sizeof path, "%s/sys/fs/cgroup%s/memory.max", root, group);
        if (find_line(path, "", limit))
            bytes = within(bytes, strtoull(limit, NULL, 10));
        char *last = strrchr(group, '/');
        if (!last)
            return bytes;
        *last = '\0';
    }
}
