/* Finds the cores and the memory that this process may use, from its control groups. libuv counts
 * only the affinity mask, which in a container is the whole machine's, and before 1.45 reads memory
 * limits only from cgroup v1. */
#include "actors/resources.h"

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
static size_t core_limit(const char *folder) {
    line limit = find_line(folder, "cpu.max", "");
    char *rest;
    long long quota = strtoll(limit.text, &rest, 10);
    return cores_of(quota, strtoll(rest, NULL, 10));
}

/* Under cgroup v1, a container sees its own group at the top. */
static size_t first_version_limit(const char *mount) {
    return cores_of(strtoll(find_line(mount, "cpu/cpu.cfs_quota_us", "").text, NULL, 10),
                    strtoll(find_line(mount, "cpu/cpu.cfs_period_us", "").text, NULL, 10));
}

/* The tightest limit that `limit_of` finds for `group` or any group that contains it. */
static size_t tightest(const char *mount, const char *group,
                       size_t (*limit_of)(const char *folder)) {
    char folder[PATH_MAX];
    size_t limit = SIZE_MAX;
    if ((size_t)snprintf(folder, sizeof folder, "%s%s/", mount, group) >= sizeof folder)
        return limit;
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        limit = least(limit, limit_of(folder));
    }
    return limit;
}

size_t sheaf_granted_cores(const char *mount, const char *group) {
    return least(first_version_limit(mount), tightest(mount, group, core_limit));
}

size_t sheaf_usable_cores(void) {
    line group = find_line("/proc/self", "cgroup", "0::");
    return least(uv_available_parallelism(), sheaf_granted_cores("/sys/fs/cgroup", group.text));
}

static size_t zero_is_unlimited(uint64_t bytes) {
    return bytes ? bytes : SIZE_MAX;
}

static size_t memory_limit(const char *folder) {
    return zero_is_unlimited(strtoull(find_line(folder, "memory.max", "").text, NULL, 10));
}

uint64_t sheaf_usable_memory(const char *root) {
    size_t bytes = least(uv_get_total_memory(), zero_is_unlimited(uv_get_constrained_memory()));
    line group = find_line(root, "proc/self/cgroup", "0::");
    char mount[PATH_MAX];
    snprintf(mount, sizeof mount, "%s/sys/fs/cgroup", root);
    return *group.text ? least(bytes, tightest(mount, group.text, memory_limit)) : bytes;
}
