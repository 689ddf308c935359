/* The inside of an error. */
#ifndef SHEAF_BASE_STATUS_H
#define SHEAF_BASE_STATUS_H

#include "base/object.h"

struct sheaf_error {
    sheaf_code code;
    const char *message;
    const char *safe; /* see below; NULL if it has been given none */

    /* A worker that can be reached has lost a value, so the work may succeed if it is all done
     * again. Annotating keeps this. */
    bool is_stale;
};

/* An error that needs no memory. */
typedef struct sheaf_constant_error {
    sheaf_object_header header;
    struct sheaf_error error;
} sheaf_constant_error;

extern const sheaf_constant_error sheaf_no_memory_error;

static inline sheaf_status sheaf_no_memory(void) {
    return (sheaf_status)&sheaf_no_memory_error.error;
}

/* Takes `status`, and returns its message under another code. A lack of memory or budget stays so.
 */
SHEAF_MUST_USE sheaf_status sheaf_recode(sheaf_status status, sheaf_code code);

/* Takes `status`, and if it refuses an input returns it with "; ADVICE" after its message, and
 * after its safe one. So the advice quotes no data. It may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_advise(sheaf_status status, const char *advice);

/* Takes an error that was just made, and gives it. Only SHEAF_UNAVAILABLE can be stale. */
SHEAF_MUST_USE sheaf_status sheaf_set_stale(sheaf_status fresh, bool is_stale);

/* Safe messages. An error can quote data, so a worker keeps the message of any call that has its
 * data. It logs that, and sends the code and the safe message, which has only the text that the
 * functions below were given. Give them nothing from a file's contents or from a computed value.
 * What the caller sent, such as a URI, a type or a job's column, is safe.
 *
 * sheaf_annotate and sheaf_recode keep the safe message as it is, and it crosses links, so a worker
 * of a worker can give one. An error that is made afresh from another's message has none.
 *
 * The first three take `status`, and SHEAF_OK passes through. */

/* All of its message so far is safe. */
SHEAF_MUST_USE sheaf_status sheaf_mark_safe(sheaf_status status);

/* This is its safe message, in place of any that it had. It gains a pointer to the worker's log. */
SHEAF_MUST_USE sheaf_status sheaf_with_safe_message(sheaf_status status, const char *format, ...)
    SHEAF_PRINTF(2, 3);

/* sheaf_annotate for a place that is safe, and so goes before both messages. */
SHEAF_MUST_USE sheaf_status sheaf_annotate_safe(sheaf_status status, const char *format, ...)
    SHEAF_PRINTF(2, 3);

/* sheaf_fail for a message that is safe. */
#define SHEAF_FAIL_SAFE(...) sheaf_mark_safe(sheaf_fail(__VA_ARGS__))

/* An error with copies of both messages. `safe` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_error_create(sheaf_code code, const char *message,
                                               const char *safe);

/* Without one, a sentence that points to the worker's log. A constant error's message is safe. */
const char *sheaf_safe_message(sheaf_status error);

#endif
