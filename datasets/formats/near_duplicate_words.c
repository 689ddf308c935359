/* Finds two words that differ, but that people may have meant as one. */
#include "datasets/formats/string_table.h"

#include <stdio.h>
#include <string.h>

#include "base/index.h"
#include "datasets/formats/cell.h"
#include "serialization/utf8.h"

/* The word itself, or the one spelling of its number, which is then in `room`. */
static sheaf_string normalized(const char *word, sheaf_decimal *room) {
    sheaf_number number;
    if (!sheaf_cell_number(sheaf_string_of(word), (sheaf_numerals){'.', 0}, &number))
        return sheaf_string_of(word);
    *room = sheaf_number_word(number);
    return sheaf_string_of(room->text);
}

static bool is_near_duplicate(const void *word, const void *other) {
    sheaf_decimal rooms[2];
    return sheaf_same_name(normalized(word, &rooms[0]), normalized(other, &rooms[1]));
}

sheaf_status sheaf_describe_near_duplicates(const sheaf_string_table *words, sheaf_word_list *out) {
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index seen = {0};
    *out->text = 0;
    for (size_t i = 0; i < sheaf_string_table_count(words) && !*out->text; i++) {
        sheaf_string word = sheaf_string_table_word(words, i);
        sheaf_decimal room;
        uint64_t hash = sheaf_name_hash(normalized(word.bytes, &room));
        const char *earlier = sheaf_index_find(&seen, hash, is_near_duplicate, word.bytes);
        if (earlier)
            snprintf(out->text, sizeof out->text,
                     "\"%s\" and \"%s\" count as two; if they are one, spell them alike",
                     sheaf_excerpt_of(earlier, strlen(earlier)).text,
                     sheaf_excerpt_of(word.bytes, word.size).text);
        else
            SHEAF_TRY(sheaf_index_add(&seen, hash, word.bytes));
    }
    return SHEAF_OK;
}
