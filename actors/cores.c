/* libuv counts the affinity mask alone, which in a container is the whole machine's. */
#include "actors/cores.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "base/least.h"

/* What follows `prefix` on the first line of a file that starts with it; or "". */
typedef struct line {
    char text[PATH_MAX];
} line;

static line find_line(const char *folder, const char *name, const char *prefix) {
    line found = {""}, next;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return found;
    while (!*found.text && fgets(next.text, sizeof next.text, file))
        if (!strncmp(next.text, prefix, strlen(prefix)))
            memcpy(found.text, next.text + strlen(prefix),
                   strcspn(next.text + strlen(prefix), "\n"));
    fclose(file);
    return found;
}

static size_t cores_of(long long quota, long long period) {
    return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

/* "QUOTA PERIOD", or "max PERIOD". */
static size_t own_limit(const char *folder) {
    line limit = find_line(folder, "cpu.max", "");
    char *rest;
    long long quota = strtoll(limit.text, &rest, 10);
    return cores_of(quota, strtoll(rest, NULL, 10));
}

/* Under the first version of control groups, a container has its own group at the top. */
static size_t first_version_limit(const char *mount) {
    return cores_of(strtoll(find_line(mount, "cpu/cpu.cfs_quota_us", "").text, NULL, 10),
                    strtoll(find_line(mount, "cpu/cpu.cfs_period_us", "").text, NULL, 10));
}

size_t sheaf_granted_cores(const char *mount, const char *group) {
    char folder[PATH_MAX];
    if ((size_t)snprintf(folder, sizeof folder, "%s%s/", mount, group) >= sizeof folder)
        return SIZE_MAX;
    size_t cores = first_version_limit(mount);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        cores = least(cores, own_limit(folder));
    }
    return cores;
}

size_t sheaf_usable_cores(void) {
    line group = find_line("/proc/self", "cgroup", "0::");
    return least(uv_available_parallelism(), sheaf_granted_cores("/sys/fs/cgroup", group.text));
}
