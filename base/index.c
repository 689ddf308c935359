/* An open-addressing hash table, and the hash functions. */
#include "base/index.h"

#include <string.h>

#include "base/random.h"

struct sheaf_index_slot {
    uint64_t hash;
    const void *item;
};

void *sheaf_index_find(const sheaf_index *index, uint64_t hash, sheaf_index_match match,
                       const void *key) {
    if (!index->count)
        return NULL;
    size_t mask = index->capacity - 1;
    for (size_t i = hash & mask; index->slots[i].item; i = (i + 1) & mask)
        if (index->slots[i].hash == hash && match(index->slots[i].item, key))
            return (void *)index->slots[i].item;
    return NULL;
}

static void place(sheaf_index *index, struct sheaf_index_slot slot) {
    size_t mask = index->capacity - 1, i = slot.hash & mask;
    while (index->slots[i].item)
        i = (i + 1) & mask;
    index->slots[i] = slot;
    index->count++;
}

static sheaf_status grow(sheaf_index *index) {
    sheaf_index grown = {.capacity = index->capacity ? 2 * index->capacity : 8};
    grown.slots = sheaf_allocate(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return sheaf_no_memory();
    for (size_t i = 0; i < index->capacity; i++)
        if (index->slots[i].item)
            place(&grown, index->slots[i]);
    sheaf_free(index->slots);
    *index = grown;
    return SHEAF_OK;
}

sheaf_status sheaf_index_add(sheaf_index *index, uint64_t hash, const void *item) {
    if (2 * index->count >= index->capacity)
        SHEAF_TRY(grow(index));
    place(index, (struct sheaf_index_slot){hash, item});
    return SHEAF_OK;
}

void sheaf_index_clear(sheaf_index *index) {
    sheaf_free(index->slots);
    *index = (sheaf_index){0};
}

/* Address-space randomization gives this function a random address: a key that needs no state. */
static uint64_t process_key(void) {
    return (uintptr_t)process_key;
}

static uint64_t fold_bytes(uint64_t key, uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = sheaf_random(hash ^ key, word);
    }
    return sheaf_random(hash ^ key, size);
}

uint64_t sheaf_hash_word(uint64_t hash, uint64_t word) {
    return sheaf_random(hash ^ process_key(), word);
}

uint64_t sheaf_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    return fold_bytes(process_key(), hash, bytes, size);
}

uint64_t sheaf_seed_of_name(const char *name) {
    return fold_bytes(0, 0, name, strlen(name));
}
