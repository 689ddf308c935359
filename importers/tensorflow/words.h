/* Reading names and table entries that have separators in them. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_WORDS_H
#define SHEAF_IMPORTERS_TENSORFLOW_WORDS_H

#include <string.h>

#include "values/type.h"

/* NULL is empty. */
static inline sheaf_string text_of(const char *string) {
    return (sheaf_string){string ? string : "", string ? strlen(string) : 0};
}

static inline bool same_text(sheaf_string a, sheaf_string b) {
    return a.size == b.size && (!a.size || !memcmp(a.bytes, b.bytes, a.size));
}

/* What comes before the first `separator`, or all. Both leave `text`. */
static inline sheaf_string take_word(sheaf_string *text, char separator) {
    const char *end = memchr(text->bytes, separator, text->size);
    sheaf_string word = {text->bytes, end ? (size_t)(end - text->bytes) : text->size};
    size_t taken = word.size + (end != NULL);
    *text = (sheaf_string){text->bytes + taken, text->size - taken};
    return word;
}

static inline bool find_word(sheaf_string list, char separator, sheaf_string word, size_t *index) {
    for (*index = 0; list.size; ++*index)
        if (same_text(take_word(&list, separator), word))
            return true;
    return false;
}

#endif
