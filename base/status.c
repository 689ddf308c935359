#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const sheaf_constant_error sheaf_no_memory_error = {.error = {SHEAF_NO_MEMORY, "out of memory"}};

static sheaf_status create_error(sheaf_code code, const char *cause, const char *format,
                                 va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t head = length < 0 ? 0 : (size_t)length;
    size_t tail = cause ? strlen(": ") + strlen(cause) : 0;
    struct sheaf_error *error = sheaf_object_create(sizeof *error + head + tail + 1, NULL);
    if (!error)
        return sheaf_no_memory();
    char *message = (char *)(error + 1);
    vsnprintf(message, head + 1, format, arguments);
    if (cause)
        snprintf(message + head, tail + 1, ": %s", cause);
    *error = (struct sheaf_error){code, message};
    return error;
}

sheaf_status sheaf_fail(sheaf_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sheaf_status status = create_error(code, NULL, format, arguments);
    va_end(arguments);
    return status;
}

sheaf_status sheaf_annotate(sheaf_status status, const char *format, ...) {
    if (!status)
        return SHEAF_OK;
    va_list arguments;
    va_start(arguments, format);
    sheaf_status annotated = create_error(status->code, status->message, format, arguments);
    va_end(arguments);
    sheaf_release(status);
    return annotated;
}

sheaf_status sheaf_recode(sheaf_status status, sheaf_code code) {
    if (!status || status->code == code || status->code == SHEAF_NO_MEMORY ||
        status->code == SHEAF_OVER_BUDGET)
        return status;
    sheaf_status recoded = sheaf_fail(code, "%s", status->message);
    sheaf_release(status);
    return recoded;
}

sheaf_code sheaf_status_code(sheaf_status status) {
    return status ? status->code : SHEAF_SUCCESS;
}

const char *sheaf_status_message(sheaf_status status) {
    return status ? status->message : "no error";
}
