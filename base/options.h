/* Public structs that can grow: each starts with its size as its caller's compiler saw it.
 *
 * A new field must lie beyond the last release's sizeof, for what an older caller has in its
 * padding is not zero. packaging/abi/layout has those sizes. */
#ifndef SHEAF_BASE_OPTIONS_H
#define SHEAF_BASE_OPTIONS_H

#include "base/status.h"

/* Copies `given`, which may be NULL, and zeroes the fields that it lacks. Refuses a size that was
 * not set, and fields beyond ours that are not zero. */
SHEAF_MUST_USE sheaf_status sheaf_read_options(const void *given, size_t size, void *out);
#define SHEAF_READ_OPTIONS(given, out) sheaf_read_options(given, sizeof *(out), out)

#endif
