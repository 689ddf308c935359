/* Tracks what a worker has been sent. A tensor or a table is recognized by its address, which
 * cannot be reused while the cache retains it. A program is recognized by its contents. */
#include "computations/closure.h"
#include "transports/service/peer.h"

enum {
    MAX_ENTRIES = 4096,
    MAX_TABLE_BYTES = 64 << 20,
    LEAST_BYTES = 1024, /* less is as cheap to send as to keep track of */

    /* How many requests each may go unused. A broadcast serves the next block or pass, a program
     * the next round, and a client's rows the next cohort that it is in. */
    MEMBER_LIFE = 0,
    BROADCAST_LIFE = 2,
    PROGRAM_LIFE = 256,
    TABLE_LIFE = 4096
};

/* An object. */
typedef struct entry {
    sheaf_value *value;
    uint64_t number, last_use, life;
    size_t table_bytes;
} entry;

static void destroy_entry(void *object) {
    sheaf_release(((entry *)object)->value);
}

static const sheaf_computation *program_of(const sheaf_value *value) {
    const sheaf_closure *closure = sheaf_closure_of(value);
    return closure && !closure->body->capture_count ? closure->body : NULL;
}

static uint64_t key_of(const sheaf_value *value) {
    return program_of(value) ? program_of(value)->hash : (uintptr_t)value;
}

static bool is_same(const sheaf_value *a, const sheaf_value *b) {
    return a == b || (program_of(a) && program_of(b) &&
                      sheaf_computation_equal(program_of(a), program_of(b)));
}

uint64_t sheaf_sent_cache_find(sheaf_sent_cache *sent, const sheaf_value *value) {
    entry *found = sheaf_id_map_find(&sent->entries, key_of(value));
    if (!found || !is_same(found->value, value))
        return 0;
    found->last_use = sent->requests;
    return found->number;
}

/* When tables fill their room, a new one is not cached. Evicting would gain nothing on random
 * cohorts, and lose everything on cohorts that come in rotation. */
static bool has_room(const sheaf_sent_cache *sent, size_t table_bytes) {
    size_t room = sent->room && sent->room < MAX_TABLE_BYTES ? sent->room : MAX_TABLE_BYTES;
    if (!table_bytes)
        return sent->entries.count < MAX_ENTRIES;
    return sent->entries.count < MAX_ENTRIES / 2 && sent->table_bytes + table_bytes <= room;
}

bool sheaf_sent_cache_add(sheaf_sent_cache *sent, const sheaf_value *value, size_t bytes,
                          bool is_one_of_many, uint64_t number) {
    entry fresh = {.number = number, .last_use = sent->requests, .life = PROGRAM_LIFE};
    if (sheaf_table_of(value)) {
        fresh.life = TABLE_LIFE;
        fresh.table_bytes = bytes;
    } else if (value->kind == SHEAF_TENSOR) {
        fresh.life = is_one_of_many ? MEMBER_LIFE : BROADCAST_LIFE;
    }
    bool is_worthwhile = program_of(value) || (fresh.life != PROGRAM_LIFE && bytes >= LEAST_BYTES);
    if (!is_worthwhile || (!program_of(value) && !has_room(sent, fresh.table_bytes)) ||
        sheaf_id_map_find(&sent->entries, key_of(value)))
        return false;
    entry *kept = sheaf_object_create(sizeof *kept, destroy_entry);
    if (!kept)
        return false;
    *kept = fresh;
    kept->value = sheaf_retain(value);
    sheaf_status status = sheaf_id_map_put(&sent->entries, key_of(value), kept);
    sent->table_bytes += status ? 0 : fresh.table_bytes;
    sheaf_release(kept);
    sheaf_release(status);
    return !status;
}

static bool is_stale(const sheaf_sent_cache *sent, const entry *kept) {
    return sent->requests - kept->last_use >= kept->life ||
           (!program_of(kept->value) && sheaf_object_is_unique(kept->value));
}

sheaf_status sheaf_sent_cache_evict(sheaf_sent_cache *sent, bool everything,
                                    sheaf_numbers *dropped) {
    sheaf_id_map *entries = &sent->entries;
    SHEAF_TRY(SHEAF_RESERVE(dropped, entries->count));
    size_t left = 0;
    for (size_t i = 0; i < entries->count; i++) {
        entry *kept = entries->items[i].object;
        if (!everything && !is_stale(sent, kept)) {
            entries->items[left++] = entries->items[i];
            continue;
        }
        dropped->items[dropped->count++] = kept->number;
        sent->table_bytes -= kept->table_bytes;
        sheaf_release(kept);
    }
    entries->count = left;
    sent->requests++;
    return SHEAF_OK;
}
