/* A hash table of pointers that it does not own. The caller hashes and compares. */
#ifndef SHEAF_BASE_INDEX_H
#define SHEAF_BASE_INDEX_H

#include "base/status.h"

/* Starts as {0}, and ends with sheaf_index_clear. */
typedef struct sheaf_index {
    struct sheaf_index_slot *slots;
    size_t count, capacity;
} sheaf_index;

typedef bool (*sheaf_index_match)(const void *item, const void *key);

/* An item that was added under `hash` and matches `key`, or NULL. */
void *sheaf_index_find(const sheaf_index *index, uint64_t hash, sheaf_index_match match,
                       const void *key);
SHEAF_MUST_USE sheaf_status sheaf_index_add(sheaf_index *index, uint64_t hash, const void *item);
void sheaf_index_clear(sheaf_index *index);

/* Folds more into a hash, which starts as 0. Hashes differ from one process to the next, so that no
 * input can be made of names that collide: never store one, or let it decide a result. */
uint64_t sheaf_hash_word(uint64_t hash, uint64_t word);
uint64_t sheaf_hash_bytes(uint64_t hash, const void *bytes, size_t size);

/* The same in every process and every release. */
uint64_t sheaf_seed_of_name(const char *name);

#endif
