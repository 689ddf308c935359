/* Changes a word or a number in text, or grafts a stretch whose brackets are balanced. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/mutate.h"

static bool is_in_word(char byte) {
    return isalnum((unsigned char)byte) || byte == '_';
}

/* A word or a number, or nothing if there is none past the place that was drawn. */
static sheaf_string any_token(fuzz_mutation *mutation, sheaf_string text) {
    size_t start = fuzz_below(mutation, text.size), end;
    while (start < text.size && !is_in_word(text.bytes[start]))
        start++;
    while (start && start < text.size && is_in_word(text.bytes[start - 1]))
        start--;
    for (end = start; end < text.size && is_in_word(text.bytes[end]);)
        end++;
    return (sheaf_string){text.bytes + start, end - start};
}

static bool is_one_of(char byte, const char *marks) {
    return byte && strchr(marks, byte);
}

/* From a token, and the brackets that open just before it, to the end of its operand or field. */
static sheaf_string any_phrase(fuzz_mutation *mutation, sheaf_string text) {
    const char *start = any_token(mutation, text).bytes, *end;
    while (start > text.bytes && is_one_of(start[-1], "([<{") && fuzz_below(mutation, 2))
        start--;
    size_t depth = 0;
    for (end = start; end < text.bytes + text.size; end++) {
        bool is_arrow = *end == '>' && end > start && end[-1] == '-';
        bool closes = is_one_of(*end, ")]>}") && !is_arrow;
        if (!depth && (closes || is_one_of(*end, ", \n")))
            break;
        depth = depth + is_one_of(*end, "([<{") - closes;
    }
    return (sheaf_string){start, (size_t)(end - start)};
}

static bool replace(fuzz_mutation *mutation, sheaf_string old, sheaf_string with) {
    char copy[512]; /* for it may be a part of what moves */
    size_t start = (size_t)(old.bytes - (char *)mutation->bytes), end = start + old.size;
    if (with.size > sizeof copy || mutation->size - old.size + with.size > mutation->room)
        return false;
    memcpy(copy, with.bytes, with.size);
    memmove(mutation->bytes + start + with.size, mutation->bytes + end, mutation->size - end);
    memcpy(mutation->bytes + start, copy, with.size);
    mutation->size = mutation->size - old.size + with.size;
    return true;
}

bool fuzz_mutate_tokens(fuzz_mutation *mutation) {
    sheaf_string text = {(char *)mutation->bytes, mutation->size};
    size_t roll = fuzz_below(mutation, 8);
    if (!text.size || !mutation->word_count || roll < 2)
        return false;
    if (roll < 5)
        return replace(mutation, any_phrase(mutation, text), any_phrase(mutation, mutation->donor));
    sheaf_string old = any_token(mutation, text);
    char number[24];
    snprintf(number, sizeof number, "%" PRId64, fuzz_edge(mutation));
    const char *word = old.size && isdigit((unsigned char)*old.bytes)
                           ? number
                           : mutation->words[fuzz_below(mutation, mutation->word_count)];
    return replace(mutation, old, (sheaf_string){word, strlen(word)});
}
