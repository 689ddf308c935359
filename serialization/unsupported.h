/* Errors about well-formed input that asks for something Sheaf lacks. */
#ifndef SHEAF_SERIALIZATION_UNSUPPORTED_H
#define SHEAF_SERIALIZATION_UNSUPPORTED_H

#include "base/vector.h"

/* "Sheaf does not support WHAT", with the code SHEAF_INVALID. */
SHEAF_MUST_USE sheaf_status sheaf_unsupported(const char *format, ...) SHEAF_PRINTF(1, 2)
    __attribute__((returns_nonnull));

bool sheaf_status_is_unsupported(sheaf_status status);

/* Collects such errors, so that a user learns of them all at once. Starts as {0}. */
typedef struct sheaf_unsupported_list {
    SHEAF_VECTOR(sheaf_status) errors; /* one for each WHAT, up to a limit */
    bool overflowed;
    const char *page; /* of the manual, which lists what is supported; NULL for docs/tff.md */
} sheaf_unsupported_list;

/* Takes `status`. Notes it if it is unsupported, and else returns it. */
SHEAF_MUST_USE sheaf_status sheaf_unsupported_collect(sheaf_unsupported_list *unsupported,
                                                      sheaf_status status);

/* Empties `unsupported` and takes `status`. Returns that if it is an error, or else one that lists
 * all. */
SHEAF_MUST_USE sheaf_status sheaf_unsupported_finish(sheaf_unsupported_list *unsupported,
                                                     sheaf_status status);

#endif
