/* Building text, and suggesting the word that a user meant. */
#ifndef SHEAF_BASE_TEXT_H
#define SHEAF_BASE_TEXT_H

#include "base/vector.h"

/* Starts as {0}. If memory runs out, writing does nothing more, and finishing reports it. */
typedef struct sheaf_text {
    SHEAF_VECTOR(char) bytes;
    bool exhausted;
} sheaf_text;

void sheaf_text_write(sheaf_text *text, const char *bytes, size_t size);
void sheaf_text_put(sheaf_text *text, const char *string);
void sheaf_text_printf(sheaf_text *text, const char *format, ...) SHEAF_PRINTF(2, 3);

/* Each of these empties `text`. The first gives it as a terminated string, which is an object. */
SHEAF_MUST_USE sheaf_status sheaf_text_finish(sheaf_text *text, char **out);
SHEAF_MUST_USE sheaf_status sheaf_text_fail(sheaf_text *text, sheaf_code code);
void sheaf_text_discard(sheaf_text *text);

/* A terminated copy as an object, or NULL if there is no memory. */
char *sheaf_text_copy(const char *bytes, size_t size);

/* Keeps the candidate that is fewest edits from `word`, whatever their case, and prefers one that
 * is likely to have been meant. Starts as {.word = ...}. */
typedef struct sheaf_suggestion {
    const char *word;
    const char *nearest;
    size_t edits;
    bool
        is_likely; /* the two are mostly alike, or one is a part of the other between underscores */
} sheaf_suggestion;

void sheaf_suggestion_consider(sheaf_suggestion *suggestion, const char *candidate);

#endif
