/* How many threads this process can keep busy, and how much memory it may use. */
#ifndef SHEAF_ACTORS_RESOURCES_H
#define SHEAF_ACTORS_RESOURCES_H

#include <stddef.h>
#include <stdint.h>

/* The cores that this thread may run on, or fewer if its control group grants less time than they
 * have. At least 1. */
size_t sheaf_usable_cores(void);

/* The CPU quota of `group`, such as "/a/b", under the control groups mounted at `mount`: in cores,
 * rounded up. SIZE_MAX if it has no limit. */
size_t sheaf_granted_cores(const char *mount, const char *group);

/* The machine's memory, or less if a control group limits it. /proc and /sys are looked for in
 * `root`. */
uint64_t sheaf_usable_memory(const char *root);

#endif
