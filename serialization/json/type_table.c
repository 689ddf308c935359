/* Numbers the distinct types that a writer meets. */
#include "serialization/json/type_table.h"

#include <string.h>

typedef struct address {
    const sheaf_type *type;
    sheaf_type_entry *entry;
} address;

static bool is_at(const void *item, const void *type) {
    return ((const address *)item)->type == type;
}

sheaf_type_entry *sheaf_type_table_find(const sheaf_type_table *table, const sheaf_type *type) {
    const address *known =
        sheaf_index_find(&table->by_address, sheaf_hash_word(0, (uintptr_t)type), is_at, type);
    return known ? known->entry : NULL;
}

static size_t count_parts(const sheaf_type *type) {
    if (type->kind == SHEAF_STRUCT)
        return type->fields.count;
    if (type->kind == SHEAF_FUNCTION)
        return type->function.parameter ? 2 : 1;
    return type->kind != SHEAF_TENSOR;
}

static const sheaf_type *part_at(const sheaf_type *type, size_t index) {
    if (type->kind == SHEAF_STRUCT)
        return type->fields.types[index];
    if (type->kind == SHEAF_FUNCTION)
        return index || !type->function.parameter ? type->function.result
                                                  : type->function.parameter;
    return type->kind == SHEAF_SEQUENCE ? type->element : type->federated.member;
}

static uint64_t hash_content(const sheaf_type_entry *entry) {
    const sheaf_type *type = entry->type;
    uint64_t hash = sheaf_hash_word(0, type->kind);
    if (type->kind == SHEAF_TENSOR)
        return sheaf_hash_bytes(sheaf_hash_word(hash, type->tensor.dtype), type->tensor.sizes,
                                type->tensor.rank * sizeof *type->tensor.sizes);
    for (size_t i = 0; i < entry->part_count; i++) {
        const char *name =
            type->kind == SHEAF_STRUCT ? sheaf_names_at(type->fields.names, i) : NULL;
        hash = sheaf_hash_word(hash, entry->parts[i]->number);
        hash = name ? sheaf_hash_bytes(hash, name, strlen(name)) : hash;
    }
    return hash;
}

static bool has_content(const void *item, const void *key) {
    const sheaf_type_entry *a = item, *b = key;
    if (a->type->kind != b->type->kind || a->part_count != b->part_count ||
        memcmp(a->parts, b->parts, a->part_count * sizeof *a->parts) != 0)
        return false;
    if (a->type->kind == SHEAF_STRUCT)
        return sheaf_names_equal(a->type->fields.names, b->type->fields.names, a->part_count);
    if (a->type->kind == SHEAF_FEDERATED)
        return a->type->federated.placement == b->type->federated.placement;
    return a->type->kind != SHEAF_TENSOR || sheaf_type_equal(a->type, b->type);
}

/* Gives the entry that equals `fresh`, which is `fresh` itself if there was none. */
static sheaf_status number_entry(sheaf_type_table *table, sheaf_type_entry *fresh,
                                 sheaf_type_entry **out) {
    uint64_t hash = hash_content(fresh);
    sheaf_type_entry *equal = sheaf_index_find(&table->by_content, hash, has_content, fresh);
    *out = equal ? equal : fresh;
    if (equal)
        return SHEAF_OK;
    for (size_t i = 0; i < fresh->part_count; i++)
        fresh->parts[i]->uses++;
    fresh->number = table->entries.count;
    SHEAF_TRY(SHEAF_PUSH(&table->entries, fresh));
    return sheaf_index_add(&table->by_content, hash, fresh);
}

static sheaf_status enter(sheaf_type_table *table, const sheaf_type *type, sheaf_type_entry **out) {
    *out = sheaf_type_table_find(table, type);
    if (*out)
        return SHEAF_OK;
    size_t count = count_parts(type);
    address *known = sheaf_arena_allocate(&table->arena, 1, sizeof *known);
    sheaf_type_entry *fresh = sheaf_arena_allocate(&table->arena, 1, sizeof *fresh);
    sheaf_type_entry **parts = sheaf_arena_allocate(&table->arena, count, sizeof *parts);
    if (!known || !fresh || !parts)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(enter(table, part_at(type, i), &parts[i]));
    *fresh = (sheaf_type_entry){.type = type, .part_count = count, .parts = parts};
    SHEAF_TRY(number_entry(table, fresh, out));
    *known = (address){type, *out};
    return sheaf_index_add(&table->by_address, sheaf_hash_word(0, (uintptr_t)type), known);
}

sheaf_status sheaf_type_table_add(sheaf_type_table *table, const sheaf_type *type,
                                  sheaf_type_entry **out) {
    sheaf_type_entry *entry;
    SHEAF_TRY(enter(table, type, &entry));
    entry->uses++;
    *out = entry;
    return SHEAF_OK;
}

void sheaf_type_table_clear(sheaf_type_table *table) {
    sheaf_free(table->entries.items);
    sheaf_index_clear(&table->by_address);
    sheaf_index_clear(&table->by_content);
    sheaf_arena_clear(&table->arena);
}
