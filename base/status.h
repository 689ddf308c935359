/* The inside of an error. */
#ifndef SHEAF_BASE_STATUS_H
#define SHEAF_BASE_STATUS_H

#include "base/object.h"

struct sheaf_error {
    sheaf_code code;
    const char *message;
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

#endif
