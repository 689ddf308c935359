#include "base/redaction.h"

#include <ctype.h>
#include <string.h>

#include "base/vector.h"

enum {
    /* Fewer bytes than this may be part of another word by chance. */
    DISTINCTIVE_LENGTH = 8
};

#define BEFORE_NUMBER "found "

typedef struct sheaf_redaction {
    struct sheaf_redaction *next;
    bool is_number;
    const char *name; /* follows the value */
    char value[];
} redaction;

sheaf_status sheaf_redactions_add(sheaf_redactions *set, const char *name, const char *value,
                                  bool is_number) {
    for (const redaction *known = set->first; known; known = known->next)
        if (known->is_number == is_number && !strcmp(known->value, value))
            return SHEAF_OK;
    size_t value_size = strlen(value) + 1, name_size = strlen(name) + 1;
    redaction *added = sheaf_allocate(1, sizeof *added + value_size + name_size);
    if (!added)
        return sheaf_no_memory();
    memcpy(added->value, value, value_size);
    added->name = memcpy(added->value + value_size, name, name_size);
    added->is_number = is_number;
    added->next = set->first;
    while (!atomic_compare_exchange_weak(&set->first, &added->next, added))
        continue;
    return SHEAF_OK;
}

sheaf_status sheaf_redactions_add_all(sheaf_redactions *set, const sheaf_redactions *more) {
    for (const redaction *each = more->first; each; each = each->next)
        SHEAF_TRY(sheaf_redactions_add(set, each->name, each->value, each->is_number));
    return SHEAF_OK;
}

void sheaf_redactions_clear(sheaf_redactions *set) {
    for (redaction *each = atomic_exchange(&set->first, NULL), *next; each; each = next) {
        next = each->next;
        sheaf_free(each);
    }
}

static bool joins(char left, char right) {
    return (isalnum((unsigned char)left) || left == '_') &&
           (isalnum((unsigned char)right) || right == '_');
}

/* An excerpt has '?' for a control character. */
static bool shows(char shown, char byte) {
    return byte && (shown == byte || (shown == '?' && (unsigned char)byte < ' '));
}

/* How many bytes at `text + at` quote the value, or its start if the quotation was cut short. */
static size_t quoted_length(const redaction *secret, sheaf_redaction_reach reach, const char *text,
                            size_t at) {
    const char *here = text + at;
    size_t length = 0, lead = strlen(BEFORE_NUMBER);
    if (secret->is_number && (at < lead || memcmp(here - lead, BEFORE_NUMBER, lead) != 0))
        return 0;
    while (shows(here[length], secret->value[length]))
        length++;
    bool is_whole = !secret->value[length];
    if (!is_whole && reach == SHEAF_WHOLE_VALUES)
        return 0;
    if (length >= DISTINCTIVE_LENGTH) {
        /* The dots after an excerpt may match dots of the value. */
        size_t end = length;
        while (length - end < 2 && here[end - 1] == '.')
            end--;
        return is_whole || !here[length] || !strncmp(here + end, "...", 3) ? length : 0;
    }
    if (!length || !is_whole || (at && joins(here[-1], here[0])))
        return 0;
    return joins(here[length - 1], here[length]) ? 0 : length;
}

static size_t append(char *out, size_t size, size_t used, const char *bytes, size_t count) {
    for (size_t i = 0; i < count && used + i + 1 < size; i++)
        out[used + i] = bytes[i];
    return used + count;
}

size_t sheaf_redact_text(const sheaf_redactions *set, sheaf_redaction_reach reach, const char *text,
                         char *out, size_t size) {
    size_t used = 0;
    for (size_t at = 0; text[at];) {
        const char *name = NULL;
        size_t longest = 0;
        for (const redaction *each = set->first; each; each = each->next) {
            size_t length = quoted_length(each, reach, text, at);
            if (length > longest) {
                longest = length;
                name = each->name;
            }
        }
        used = append(out, size, used, name ? "$" : text + at, 1);
        if (name)
            used = append(out, size, used, name, strlen(name));
        at += name ? longest : 1;
    }
    if (size)
        out[used < size ? used : size - 1] = '\0';
    return used;
}

static char *redacted_copy(const sheaf_redactions *set, sheaf_redaction_reach reach,
                           const char *text) {
    size_t size = sheaf_redact_text(set, reach, text, NULL, 0) + 1;
    char *copy = sheaf_allocate(size, 1);
    if (copy)
        sheaf_redact_text(set, reach, text, copy, size);
    return copy;
}

sheaf_status sheaf_redact(const sheaf_redactions *set, sheaf_redaction_reach reach,
                          sheaf_status status) {
    if (!status || !set->first)
        return status;
    SHEAF_SCOPED sheaf_status taken = status;
    SHEAF_SCOPED_MEMORY char *message = redacted_copy(set, reach, status->message);
    SHEAF_SCOPED_MEMORY char *safe = status->safe ? redacted_copy(set, reach, status->safe) : NULL;
    if (!message || (status->safe && !safe))
        return sheaf_no_memory();
    if (!strcmp(message, status->message) && (!safe || !strcmp(safe, status->safe)))
        return SHEAF_TAKE(taken);
    return sheaf_set_stale(sheaf_error_create(status->code, message, safe), status->is_stale);
}
