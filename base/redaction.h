/* Keeping the values of environment variables out of messages, where "$NAME" takes their place. */
#ifndef SHEAF_BASE_REDACTION_H
#define SHEAF_BASE_REDACTION_H

#include <stdatomic.h>

#include "base/status.h"

/* Starts as {0}. It only grows, and any thread may add to it or read it. */
typedef struct sheaf_redactions {
    _Atomic(struct sheaf_redaction *) first;
} sheaf_redactions;

/* A number is replaced only after "found ", as elsewhere the same digits mean something else. */
SHEAF_MUST_USE sheaf_status sheaf_redactions_add(sheaf_redactions *set, const char *name,
                                                 const char *value, bool is_number);
SHEAF_MUST_USE sheaf_status sheaf_redactions_add_all(sheaf_redactions *set,
                                                     const sheaf_redactions *more);
void sheaf_redactions_clear(sheaf_redactions *set);

/* Whether the start of a value is replaced too, where a quotation was cut short. That is only for
 * text that the operator alone sees, since it would let a caller guess a value a byte at a time. */
typedef enum sheaf_redaction_reach {
    SHEAF_WHOLE_VALUES,
    SHEAF_EXCERPTS_TOO
} sheaf_redaction_reach;

/* Writes as much as fits, with a terminator, and gives the whole length, as snprintf does. */
size_t sheaf_redact_text(const sheaf_redactions *set, sheaf_redaction_reach reach, const char *text,
                         char *out, size_t size);

/* Takes `status`, and returns it with both its messages redacted. SHEAF_OK passes through. */
SHEAF_MUST_USE sheaf_status sheaf_redact(const sheaf_redactions *set, sheaf_redaction_reach reach,
                                         sheaf_status status);

#endif
