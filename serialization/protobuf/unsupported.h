/* Errors about well-formed messages that ask for something Sheaf lacks. */
#ifndef SHEAF_SERIALIZATION_PROTOBUF_UNSUPPORTED_H
#define SHEAF_SERIALIZATION_PROTOBUF_UNSUPPORTED_H

#include "base/vector.h"

/* "Sheaf does not support WHAT", with the code SHEAF_INVALID. */
SHEAF_MUST_USE sheaf_status sheaf_unsupported(const char *format, ...) SHEAF_PRINTF(1, 2)
    __attribute__((returns_nonnull));

bool sheaf_status_is_unsupported(sheaf_status status);

/* Collects such errors, so that a user learns of them all at once. Starts as {0}. */
typedef struct sheaf_gaps {
    SHEAF_VECTOR(sheaf_status) errors; /* one for each WHAT, up to a limit */
    bool overflowed;
} sheaf_gaps;

/* Takes `status`. Notes it if it is unsupported, and else returns it. */
SHEAF_MUST_USE sheaf_status sheaf_gaps_note(sheaf_gaps *gaps, sheaf_status status);

/* Empties `gaps` and takes `status`. Returns that if it is an error, or else one that lists all. */
SHEAF_MUST_USE sheaf_status sheaf_gaps_finish(sheaf_gaps *gaps, sheaf_status status);

#endif
