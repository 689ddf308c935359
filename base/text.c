/* A growing text buffer, and spelling suggestions by edit distance. */
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/least.h"

static bool make_room(sheaf_text *text, size_t size) {
    text->exhausted = text->exhausted || !SHEAF_HAS_ROOM(&text->bytes, size + 1);
    return !text->exhausted;
}

void sheaf_text_write(sheaf_text *text, const char *bytes, size_t size) {
    if (!size || !make_room(text, size))
        return;
    memcpy(text->bytes.items + text->bytes.count, bytes, size);
    text->bytes.count += size;
}

void sheaf_text_put(sheaf_text *text, const char *string) {
    sheaf_text_write(text, string, strlen(string));
}

void sheaf_text_printf(sheaf_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || !make_room(text, (size_t)length))
        return;
    va_start(arguments, format);
    vsnprintf(text->bytes.items + text->bytes.count, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->bytes.count += (size_t)length;
}

void sheaf_text_discard(sheaf_text *text) {
    sheaf_free(text->bytes.items);
    *text = (sheaf_text){0};
}

char *sheaf_text_copy(const char *bytes, size_t size) {
    char *copy = sheaf_object_create_raw(size + 1, NULL);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, bytes, size);
    copy[size] = '\0';
    return copy;
}

sheaf_status sheaf_text_finish(sheaf_text *text, char **out) {
    char *copy = text->exhausted ? NULL : sheaf_text_copy(text->bytes.items, text->bytes.count);
    sheaf_text_discard(text);
    if (!copy)
        return sheaf_no_memory();
    *out = copy;
    return SHEAF_OK;
}

sheaf_status sheaf_text_fail(sheaf_text *text, sheaf_code code) {
    SHEAF_SCOPED char *message = NULL;
    SHEAF_TRY(sheaf_text_finish(text, &message));
    return sheaf_fail(code, "%s", message);
}

enum {
    LONGEST_WORD = 64
};

/* Levenshtein's distance, between the first LONGEST_WORD bytes of each. */
static size_t count_edits(const char *a, const char *b) {
    size_t row[LONGEST_WORD + 1];
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (a[i] != b[j]);
            diagonal = row[j + 1];
            row[j + 1] = least(replaced, least(row[j], diagonal) + 1);
        }
    }
    return row[b_length];
}

void sheaf_suggestion_consider(sheaf_suggestion *suggestion, const char *candidate) {
    size_t edits = count_edits(suggestion->word, candidate);
    if (!suggestion->nearest || edits < suggestion->edits) {
        suggestion->nearest = candidate;
        suggestion->edits = edits;
    }
}
