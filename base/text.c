/* A growing text buffer, and spelling suggestions by edit distance. */
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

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

static int lowered(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Levenshtein's distance between the first LONGEST_WORD bytes of each, in which two neighbours that
 * change places are one edit. */
static size_t count_edits(const char *a, const char *b) {
    size_t rows[3][LONGEST_WORD + 1] = {0};
    size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t *row = rows[(i + 1) % 3], *above = rows[i % 3], *before = rows[(i + 2) % 3];
        row[0] = i + 1;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = above[j] + (lowered(a[i]) != lowered(b[j]));
            if (i && j && a[i] == b[j - 1] && a[i - 1] == b[j])
                replaced = least(replaced, before[j - 1] + 1);
            row[j + 1] = least(replaced, least(row[j], above[j + 1]) + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

static bool has_part(const char *whole, const char *part) {
    size_t length = strnlen(part, LONGEST_WORD), room = strnlen(whole, LONGEST_WORD);
    for (size_t i = 0; length > 1 && i + length <= room; i++)
        if ((!i || whole[i - 1] == '_') && (!whole[i + length] || whole[i + length] == '_') &&
            !strncasecmp(whole + i, part, length))
            return true;
    return false;
}

void sheaf_suggestion_consider(sheaf_suggestion *suggestion, const char *candidate) {
    const char *word = suggestion->word;
    size_t edits = count_edits(word, candidate);
    size_t longest = strnlen(word, LONGEST_WORD), other = strnlen(candidate, LONGEST_WORD);
    longest = other > longest ? other : longest;
    bool is_likely = 2 * edits < longest || (edits == 1 && longest == 2) ||
                     has_part(word, candidate) || has_part(candidate, word);
    if (!suggestion->nearest ||
        (is_likely == suggestion->is_likely ? edits < suggestion->edits : is_likely)) {
        suggestion->is_likely = is_likely;
        suggestion->nearest = candidate;
        suggestion->edits = edits;
    }
}
