/* The field names of a struct, with a hash index for look-up. */
#include "values/type.h"

#include <string.h>

#include "base/index.h"
#include "sheaf/type.h"

/* The bytes of the names follow the entries, in the same allocation. */
struct sheaf_names {
    size_t count, named;
    sheaf_index index;
    sheaf_string entries[]; /* terminated; `bytes` is NULL for an unnamed field */
};

static void destroy_names(void *object) {
    sheaf_index_clear(&((sheaf_names *)object)->index);
}

static bool same_name(const void *item, const void *key) {
    const sheaf_string *a = item, *b = key;
    return a->size == b->size && !memcmp(a->bytes, b->bytes, a->size);
}

static sheaf_status add_name(sheaf_names *names, size_t index, sheaf_string name) {
    if (!name.size)
        return sheaf_fail(SHEAF_INVALID, "the name of field %zu is empty", index);
    uint64_t hash = sheaf_hash_bytes(0, name.bytes, name.size);
    if (sheaf_index_find(&names->index, hash, same_name, &name))
        return sheaf_fail(SHEAF_INVALID, "two fields are named \"%s\"", name.bytes);
    names->entries[index] = name;
    names->named++;
    return sheaf_index_add(&names->index, hash, &names->entries[index]);
}

static sheaf_status copy_names(sheaf_names *copy, const char *const *names) {
    char *bytes = (char *)&copy->entries[copy->count];
    for (size_t i = 0; i < copy->count; i++) {
        if (!names[i])
            continue;
        size_t length = strlen(names[i]);
        memcpy(bytes, names[i], length + 1);
        SHEAF_TRY(add_name(copy, i, (sheaf_string){bytes, length}));
        bytes += length + 1;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_names_create(size_t count, const char *const *names, sheaf_names **out) {
    size_t bytes = 0;
    for (size_t i = 0; names && i < count; i++)
        bytes += names[i] ? strlen(names[i]) + 1 : 0;
    if (!bytes) {
        *out = NULL;
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_names *copy =
        sheaf_object_create(sizeof *copy + count * sizeof(sheaf_string) + bytes, destroy_names);
    if (!copy)
        return sheaf_no_memory();
    copy->count = count;
    SHEAF_TRY(copy_names(copy, names));
    *out = SHEAF_TAKE(copy);
    return SHEAF_OK;
}

const char *sheaf_names_at(const sheaf_names *names, size_t index) {
    return names && index < names->count ? names->entries[index].bytes : NULL;
}

bool sheaf_names_find(const sheaf_names *names, const char *name, size_t length, size_t *index) {
    if (!names)
        return false;
    const sheaf_string *entry = sheaf_index_find(&names->index, sheaf_hash_bytes(0, name, length),
                                                 same_name, &(sheaf_string){name, length});
    if (entry)
        *index = (size_t)(entry - names->entries);
    return entry;
}

bool sheaf_names_complete(const sheaf_names *names) {
    return names && names->named == names->count;
}

bool sheaf_names_accept(const sheaf_names *target, const sheaf_names *source, size_t count) {
    if (target == source || !source)
        return true;
    if (!target)
        return false;
    for (size_t i = 0; i < count; i++)
        if (source->entries[i].bytes && !same_name(&target->entries[i], &source->entries[i]))
            return false;
    return true;
}

bool sheaf_names_equal(const sheaf_names *a, const sheaf_names *b, size_t count) {
    return a == b || (a && b && a->named == b->named && sheaf_names_accept(a, b, count));
}
