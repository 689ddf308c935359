/* Creating errors, and rewriting their messages and safe messages. */
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const sheaf_constant_error sheaf_no_memory_error = {
    .error = {.code = SHEAF_NO_MEMORY, .message = "out of memory"}};

#define SEE_THE_LOG                                                                                \
    " (the details may quote the worker's data, so its operator has them in its log)"

/* One of an error's messages: the formatted text if there is a `joint`, that, and then `rest`. */
typedef struct message_parts {
    const char *joint, *rest; /* without `rest` there is no message */
} message_parts;

static size_t size_of(message_parts text, size_t head) {
    return text.rest ? (text.joint ? head + strlen(text.joint) : 0) + strlen(text.rest) + 1 : 0;
}

static const char *write_message(char *out, message_parts text, size_t head, const char *format,
                                 va_list arguments) {
    if (!text.rest)
        return NULL;
    char *end = out;
    if (text.joint) {
        va_list again;
        va_copy(again, arguments);
        vsnprintf(out, head + 1, format, again);
        va_end(again);
        end = stpcpy(out + head, text.joint);
    }
    memcpy(end, text.rest, strlen(text.rest) + 1);
    return out;
}

static sheaf_status create_error(sheaf_code code, message_parts message, message_parts safe,
                                 const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    size_t head = length < 0 ? 0 : (size_t)length, size = size_of(message, head);
    struct sheaf_error *error =
        sheaf_object_create(sizeof *error + size + size_of(safe, head), NULL);
    if (!error)
        return sheaf_no_memory();
    char *text = (char *)(error + 1);
    *error =
        (struct sheaf_error){.code = code,
                             .message = write_message(text, message, head, format, arguments),
                             .safe = write_message(text + size, safe, head, format, arguments)};
    return error;
}

sheaf_status sheaf_set_stale(sheaf_status fresh, bool is_stale) {
    if (is_stale && sheaf_status_code(fresh) == SHEAF_UNAVAILABLE)
        ((struct sheaf_error *)fresh)->is_stale = true;
    return fresh;
}

/* Takes `status`, which the parts may point into. */
static sheaf_status rewrite(sheaf_status status, message_parts message, message_parts safe,
                            const char *format, va_list arguments) {
    sheaf_status reworded = create_error(status->code, message, safe, format, arguments);
    reworded = sheaf_set_stale(reworded, status->is_stale);
    sheaf_release(status);
    return reworded;
}

static const char *own_safe_message(sheaf_status error) {
    bool is_constant =
        !atomic_load_explicit(&sheaf_header_of(error)->references, memory_order_relaxed);
    return is_constant ? error->message : error->safe;
}

const char *sheaf_safe_message(sheaf_status error) {
    const char *safe = own_safe_message(error);
    return safe ? safe : "the call failed" SEE_THE_LOG;
}

sheaf_status sheaf_fail(sheaf_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    sheaf_status status =
        create_error(code, (message_parts){"", ""}, (message_parts){0}, format, arguments);
    va_end(arguments);
    return status;
}

sheaf_status sheaf_error_create(sheaf_code code, const char *message, const char *safe) {
    size_t size = strlen(message) + 1, safe_size = safe ? strlen(safe) + 1 : 0;
    struct sheaf_error *error = sheaf_object_create(sizeof *error + size + safe_size, NULL);
    if (!error)
        return sheaf_no_memory();
    char *text = (char *)(error + 1);
    *error = (struct sheaf_error){.code = code,
                                  .message = memcpy(text, message, size),
                                  .safe = safe ? memcpy(text + size, safe, safe_size) : NULL};
    return error;
}

sheaf_status sheaf_annotate(sheaf_status status, const char *format, ...) {
    if (!status)
        return SHEAF_OK;
    va_list arguments;
    va_start(arguments, format);
    status = rewrite(status, (message_parts){": ", status->message},
                     (message_parts){.rest = own_safe_message(status)}, format, arguments);
    va_end(arguments);
    return status;
}

sheaf_status sheaf_annotate_safe(sheaf_status status, const char *format, ...) {
    if (!status)
        return SHEAF_OK;
    va_list arguments;
    va_start(arguments, format);
    status = rewrite(status, (message_parts){": ", status->message},
                     (message_parts){": ", sheaf_safe_message(status)}, format, arguments);
    va_end(arguments);
    return status;
}

sheaf_status sheaf_with_safe_message(sheaf_status status, const char *format, ...) {
    if (!status)
        return SHEAF_OK;
    va_list arguments;
    va_start(arguments, format);
    status = rewrite(status, (message_parts){.rest = status->message},
                     (message_parts){"", SEE_THE_LOG}, format, arguments);
    va_end(arguments);
    return status;
}

sheaf_status sheaf_mark_safe(sheaf_status status) {
    if (!status || status == sheaf_no_memory())
        return status;
    sheaf_status marked = sheaf_error_create(status->code, status->message, status->message);
    sheaf_release(status);
    return marked;
}

sheaf_status sheaf_recode(sheaf_status status, sheaf_code code) {
    if (!status || status->code == code || status->code == SHEAF_NO_MEMORY ||
        status->code == SHEAF_OVER_BUDGET)
        return status;
    sheaf_status recoded = sheaf_error_create(code, status->message, own_safe_message(status));
    sheaf_release(status);
    return recoded;
}

sheaf_status sheaf_advise(sheaf_status status, const char *advice) {
    if (!status || status->code != SHEAF_INVALID || !advice)
        return status;
    const char *safe = own_safe_message(status);
    SHEAF_SCOPED sheaf_status taken = status;
    SHEAF_SCOPED sheaf_status whole = sheaf_fail(SHEAF_INVALID, "%s; %s", status->message, advice);
    SHEAF_SCOPED sheaf_status part =
        safe ? sheaf_fail(SHEAF_INVALID, "%s; %s", safe, advice) : SHEAF_OK;
    if (whole == sheaf_no_memory() || part == sheaf_no_memory())
        return sheaf_no_memory();
    return sheaf_error_create(SHEAF_INVALID, whole->message, part ? part->message : NULL);
}

sheaf_code sheaf_status_code(sheaf_status status) {
    return status ? status->code : SHEAF_SUCCESS;
}

const char *sheaf_status_message(sheaf_status status) {
    return status ? status->message : "no error";
}
