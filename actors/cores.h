/* How many threads this process can keep busy. */
#ifndef SHEAF_ACTORS_CORES_H
#define SHEAF_ACTORS_CORES_H

#include <stddef.h>

/* The cores that this thread may run on, or fewer if its control group grants less time than they
 * have. At least 1. */
size_t sheaf_usable_cores(void);

/* The time that `group`, such as "/a/b", gets of the control groups mounted at `mount`: in cores,
 * rounded up. SIZE_MAX if it has no limit. */
size_t sheaf_granted_cores(const char *mount, const char *group);

#endif
