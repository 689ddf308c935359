#include "datasets/stable_random_draws.h"

#include <string.h>

#include "base/random.h"
#include "values/value.h"

static uint64_t hash_bytes(uint64_t hash, sheaf_string text) {
    uint64_t word;
    for (; text.size >= sizeof word; text.bytes += sizeof word, text.size -= sizeof word) {
        memcpy(&word, text.bytes, sizeof word);
        hash = sheaf_scramble(hash + word) + 1;
    }
    word = 0;
    memcpy(&word, text.bytes, text.size);
    return sheaf_random(hash + word, text.size);
}

uint64_t sheaf_hash_client(const sheaf_string_table *names, size_t index) {
    return names ? hash_bytes(0, sheaf_string_table_word(names, index)) : sheaf_random(0, index);
}

static sheaf_string cell_of(const sheaf_table *table, size_t index, size_t field) {
    const sheaf_value *column = table->columns->fields.values[field];
    size_t size = sheaf_tensor_bytes(column) / (size_t)column->tensor.sizes[0];
    size_t row = table->order ? table->order->numbers[table->first + index] : table->first + index;
    return (sheaf_string){(const char *)column->tensor.elements + row * size, size};
}

static bool are_equal(const sheaf_table *table, size_t first, size_t second) {
    for (size_t field = 0; field < table->columns->fields.count; field++) {
        sheaf_string cell = cell_of(table, first, field);
        if (memcmp(cell.bytes, cell_of(table, second, field).bytes, cell.size) != 0)
            return false;
    }
    return true;
}

/* A slot of a hash table of the distinct rows. */
typedef struct distinct {
    uint64_t hash;
    size_t index, copies;
} distinct;

static uint64_t next_draw(const sheaf_table *table, size_t index, uint64_t seed, distinct *slots,
                          size_t slot_count) {
    uint64_t hash = seed;
    for (size_t field = 0; field < table->columns->fields.count; field++)
        hash = hash_bytes(hash, cell_of(table, index, field));
    distinct *slot = slots + sheaf_scale_draw(hash, slot_count);
    while (slot->copies && !(slot->hash == hash && are_equal(table, slot->index, index)))
        slot = slot + 1 < slots + slot_count ? slot + 1 : slots;
    *slot = (distinct){hash, index, slot->copies + 1};
    return sheaf_random(hash, slot->copies);
}

sheaf_status sheaf_hash_rows(const sheaf_table *table, uint64_t seed, uint64_t **out) {
    size_t slot_count = table->count + table->count / 2 + 1;
    distinct *slots = sheaf_allocate(slot_count, sizeof *slots);
    uint64_t *draws = *out = slots ? sheaf_allocate(table->count, sizeof *draws) : NULL;
    for (size_t i = 0; draws && i < table->count; i++)
        draws[i] = next_draw(table, i, seed, slots, slot_count);
    sheaf_free(slots);
    return draws ? SHEAF_OK : sheaf_no_memory();
}
