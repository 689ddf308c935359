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

struct sheaf_string_table {
    SHEAF_VECTOR(entry *) entries;
    sheaf_index index;
    sheaf_arena memory;
};

static void destroy_string_table(void *object) {
    sheaf_string_table *strings = object;
    sheaf_free(strings->entries.items);
    sheaf_index_clear(&strings->index);
    sheaf_arena_clear(&strings->memory);
}

sheaf_status sheaf_string_table_create(sheaf_string_table **out) {
    *out = sheaf_object_create(sizeof **out, destroy_string_table);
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

bool sheaf_string_table_find(const sheaf_string_table *strings, sheaf_string word, size_t *out) {
    const entry *known = sheaf_index_find(&strings->index, hash_of(word), spells, &word);
    if (known)
        *out = known->number;
    return known;
}

sheaf_status sheaf_string_table_add(sheaf_string_table *strings, sheaf_string word, size_t *out) {
    if (sheaf_string_table_find(strings, word, out))
        return SHEAF_OK;
    entry *fresh = sheaf_arena_allocate(&strings->memory, 1, sizeof *fresh + word.size + 1);
    if (!fresh)
        return sheaf_no_memory();
    *out = fresh->number = strings->entries.count;
    fresh->size = word.size;
    if (word.size)
        memcpy(fresh->bytes, word.bytes, word.size);
    SHEAF_TRY(SHEAF_PUSH(&strings->entries, fresh));
    return sheaf_index_add(&strings->index, hash_of(word), fresh);
}

size_t sheaf_string_table_count(const sheaf_string_table *strings) {
    return strings ? strings->entries.count : 0;
}

sheaf_string sheaf_string_table_word(const sheaf_string_table *strings, size_t number) {
    const entry *known = strings->entries.items[number];
    return (sheaf_string){known->bytes, known->size};
}

const char *sheaf_string_table_at(const sheaf_string_table *strings, size_t number) {
    return number < sheaf_string_table_count(strings) ? strings->entries.items[number]->bytes
                                                      : NULL;
}

static int compare_entries(const void *a, const void *b) {
    return strverscmp((*(entry *const *)a)->bytes, (*(entry *const *)b)->bytes);
}

sheaf_status sheaf_string_table_sorted(const sheaf_string_table *strings,
                                       sheaf_string_table **out) {
    size_t count = strings->entries.count, number;
    SHEAF_SCOPED_MEMORY entry **order = sheaf_allocate(count, sizeof *order);
    if (!order)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        order[i] = strings->entries.items[i];
    qsort(order, count, sizeof *order, compare_entries);
    SHEAF_SCOPED sheaf_string_table *sorted = NULL;
    SHEAF_TRY(sheaf_string_table_create(&sorted));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_string_table_add(sorted, (sheaf_string){order[i]->bytes, order[i]->size},
                                         &number));
    *out = SHEAF_TAKE(sorted);
    return SHEAF_OK;
}

sheaf_word_list sheaf_string_table_list(const sheaf_string_table *strings) {
    sheaf_word_list list = {0};
    size_t count = sheaf_string_table_count(strings), length = 0, listed = 0;
    for (; listed < count && length < sizeof list.text - 2 * sizeof(sheaf_excerpt); listed++) {
        sheaf_string word = sheaf_string_table_word(strings, listed);
        length +=
            (size_t)snprintf(list.text + length, sizeof list.text - length, "%s\"%s\"",
                             listed ? ", " : "", sheaf_excerpt_of(word.bytes, word.size).text);
    }
    if (listed < count)
        snprintf(list.text + length, sizeof list.text - length, " and %zu more", count - listed);
    return list;
}
