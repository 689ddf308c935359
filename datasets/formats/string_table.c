#include "datasets/formats/string_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/index.h"
#include "serialization/utf8.h"

typedef struct entry {
    size_t number, size;
    char bytes[];
} entry;

struct sheaf_lexicon {
    SHEAF_VECTOR(entry *) entries;
    sheaf_index index;
    sheaf_arena memory;
};

sheaf_string sheaf_string_of(const char *terminated) {
    return (sheaf_string){terminated, strlen(terminated)};
}

static void destroy_lexicon(void *object) {
    sheaf_lexicon *lexicon = object;
    sheaf_free(lexicon->entries.items);
    sheaf_index_clear(&lexicon->index);
    sheaf_arena_clear(&lexicon->memory);
}

sheaf_status sheaf_lexicon_create(sheaf_lexicon **out) {
    *out = sheaf_object_create(sizeof **out, destroy_lexicon);
    return *out ? SHEAF_OK : sheaf_no_memory();
}

static bool spells(const void *item, const void *key) {
    const entry *known = item;
    const sheaf_string *word = key;
    return known->size == word->size &&
           (!word->size || !memcmp(known->bytes, word->bytes, word->size));
}

static uint64_t hash_of(sheaf_string word) {
    return sheaf_hash_bytes(0, word.bytes, word.size);
}

bool sheaf_lexicon_find(const sheaf_lexicon *lexicon, sheaf_string word, size_t *out) {
    const entry *known = sheaf_index_find(&lexicon->index, hash_of(word), spells, &word);
    if (known)
        *out = known->number;
    return known;
}

sheaf_status sheaf_lexicon_add(sheaf_lexicon *lexicon, sheaf_string word, size_t *out) {
    if (sheaf_lexicon_find(lexicon, word, out))
        return SHEAF_OK;
    entry *fresh = sheaf_arena_allocate(&lexicon->memory, 1, sizeof *fresh + word.size + 1);
    if (!fresh)
        return sheaf_no_memory();
    *out = fresh->number = lexicon->entries.count;
    fresh->size = word.size;
    if (word.size)
        memcpy(fresh->bytes, word.bytes, word.size);
    SHEAF_TRY(SHEAF_PUSH(&lexicon->entries, fresh));
    return sheaf_index_add(&lexicon->index, hash_of(word), fresh);
}

size_t sheaf_lexicon_count(const sheaf_lexicon *lexicon) {
    return lexicon ? lexicon->entries.count : 0;
}

sheaf_string sheaf_lexicon_word(const sheaf_lexicon *lexicon, size_t number) {
    const entry *known = lexicon->entries.items[number];
    return (sheaf_string){known->bytes, known->size};
}

static int compare_entries(const void *a, const void *b) {
    return strverscmp((*(entry *const *)a)->bytes, (*(entry *const *)b)->bytes);
}

sheaf_status sheaf_lexicon_sorted(const sheaf_lexicon *lexicon, sheaf_lexicon **out) {
    size_t count = lexicon->entries.count, number;
    entry **order = sheaf_allocate(count, sizeof *order);
    if (!order)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        order[i] = lexicon->entries.items[i];
    qsort(order, count, sizeof *order, compare_entries);
    sheaf_lexicon *sorted = NULL;
    sheaf_status status = sheaf_lexicon_create(&sorted);
    for (size_t i = 0; i < count && !status; i++)
        status =
            sheaf_lexicon_add(sorted, (sheaf_string){order[i]->bytes, order[i]->size}, &number);
    sheaf_free(order);
    if (status)
        sheaf_release(sorted);
    else
        *out = sorted;
    return status;
}

sheaf_word_list sheaf_lexicon_list(const sheaf_lexicon *lexicon) {
    sheaf_word_list list = {0};
    size_t count = sheaf_lexicon_count(lexicon), length = 0, listed = 0;
    for (; listed < count && length < sizeof list.text - 2 * sizeof(sheaf_excerpt); listed++) {
        sheaf_string word = sheaf_lexicon_word(lexicon, listed);
        length +=
            (size_t)snprintf(list.text + length, sizeof list.text - length, "%s\"%s\"",
                             listed ? ", " : "", sheaf_excerpt_of(word.bytes, word.size).text);
    }
    if (listed < count)
        snprintf(list.text + length, sizeof list.text - length, " and %zu more", count - listed);
    return list;
}
