/* How much memory this process may use before the system ends it. */
#ifndef SHEAF_TRANSPORTS_SERVICE_MEMORY_H
#define SHEAF_TRANSPORTS_SERVICE_MEMORY_H

#include <stdint.h>

/* The machine's, or less if a control group says so. /proc and /sys are looked for in `root`. */
uint64_t sheaf_usable_memory(const char *root);

#endif
