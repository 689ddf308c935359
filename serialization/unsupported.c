/* Makes "Sheaf does not support" errors, and collects several into one. */
#include "serialization/unsupported.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define PHRASE "Sheaf does not support "

enum {
    MOST_LISTED = 200
};

sheaf_status sheaf_unsupported(const char *format, ...) {
    char what[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    return sheaf_fail(SHEAF_INVALID, PHRASE "%s", what);
}

bool sheaf_status_is_unsupported(sheaf_status status) {
    return status && status->code == SHEAF_INVALID && strstr(status->message, PHRASE);
}

static const char *subject_of(sheaf_status status) {
    return strstr(status->message, PHRASE) + strlen(PHRASE);
}

sheaf_status sheaf_unsupported_collect(sheaf_unsupported_list *unsupported, sheaf_status status) {
    if (!sheaf_status_is_unsupported(status))
        return status;
    bool is_new = true;
    for (size_t i = 0; is_new && i < unsupported->errors.count; i++)
        is_new = strcmp(subject_of(unsupported->errors.items[i]), subject_of(status)) != 0;
    bool is_kept = is_new && unsupported->errors.count < MOST_LISTED;
    unsupported->overflowed |= is_new && !is_kept;
    sheaf_status outcome = is_kept ? SHEAF_PUSH(&unsupported->errors, status) : SHEAF_OK;
    if (!is_kept || outcome)
        sheaf_release(status);
    return outcome;
}

/* Each gets a line, which ends with the first place that it was met. */
static sheaf_status list_all(const sheaf_unsupported_list *unsupported) {
    sheaf_text text = {0};
    sheaf_text_printf(&text, PHRASE "these parts of the program; %s lists what it does:",
                      unsupported->page ? unsupported->page : "docs/tff.md");
    for (size_t i = 0; i < unsupported->errors.count; i++) {
        const char *message = unsupported->errors.items[i]->message;
        int place = (int)(strstr(message, PHRASE) - message) - (int)strlen(": ");
        sheaf_text_printf(&text, "\n  %s", subject_of(unsupported->errors.items[i]));
        if (place > 0)
            sheaf_text_printf(&text, " (%.*s)", place, message);
    }
    if (unsupported->overflowed)
        sheaf_text_put(&text, "\n  and more");
    return sheaf_text_fail(&text, SHEAF_INVALID);
}

sheaf_status sheaf_unsupported_finish(sheaf_unsupported_list *unsupported, sheaf_status status) {
    if (!status && unsupported->errors.count)
        status = list_all(unsupported);
    for (size_t i = 0; i < unsupported->errors.count; i++)
        sheaf_release(unsupported->errors.items[i]);
    sheaf_free(unsupported->errors.items);
    *unsupported = (sheaf_unsupported_list){0};
    return status;
}
