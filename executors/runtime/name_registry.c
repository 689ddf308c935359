/* A table of objects by name, for a runtime's executors, backends and published values. */
#include "executors/runtime/runtime.h"

#include <string.h>

typedef struct sheaf_registry_entry {
    char *name;
    size_t length;
    void *object;
} entry;

void sheaf_registry_init(sheaf_registry *registry) {
    *registry = (sheaf_registry){.lock = PTHREAD_RWLOCK_INITIALIZER};
}

static void release_entry(entry doomed) {
    sheaf_release(doomed.name);
    sheaf_release(doomed.object);
}

void sheaf_registry_clear(sheaf_registry *registry) {
    pthread_rwlock_wrlock(&registry->lock);
    entry *entries = registry->entries.items;
    size_t count = registry->entries.count;
    memset(&registry->entries, 0, sizeof registry->entries);
    pthread_rwlock_unlock(&registry->lock);
    for (size_t i = 0; i < count; i++)
        release_entry(entries[i]);
    sheaf_free(entries);
}

static entry *look_up(const sheaf_registry *registry, sheaf_string name) {
    for (size_t i = 0; i < registry->entries.count; i++) {
        entry *candidate = &registry->entries.items[i];
        if (candidate->length == name.size && !memcmp(candidate->name, name.bytes, name.size))
            return candidate;
    }
    return NULL;
}

static sheaf_status append(sheaf_registry *registry, sheaf_string name, const void *object) {
    SHEAF_TRY(SHEAF_RESERVE(&registry->entries, 1));
    char *copy = sheaf_text_copy(name.bytes, name.size);
    if (!copy)
        return sheaf_no_memory();
    registry->entries.items[registry->entries.count++] =
        (entry){copy, name.size, sheaf_retain(object)};
    return SHEAF_OK;
}

sheaf_status sheaf_registry_put(sheaf_registry *registry, const char *name, const void *object) {
    sheaf_string key = {name, strlen(name)};
    entry old = {0};
    pthread_rwlock_wrlock(&registry->lock);
    sheaf_status status = object ? append(registry, key, object) : SHEAF_OK;
    entry *first = status ? NULL : look_up(registry, key);
    entry *last = first ? &registry->entries.items[registry->entries.count - 1] : NULL;
    if (first && (first != last || !object)) {
        old = *first;
        *first = *last;
        registry->entries.count--;
    }
    pthread_rwlock_unlock(&registry->lock);
    release_entry(old);
    return status;
}

static sheaf_status unknown_name(const sheaf_registry *registry, const char *what,
                                 sheaf_string name) {
    sheaf_text text = {0};
    sheaf_text_printf(&text, "unknown %s \"%.*s\"", what, (int)name.size, name.bytes);
    for (size_t i = 0; i < registry->entries.count; i++)
        sheaf_text_printf(&text, "%s%s", i ? ", " : "; the known ones are ",
                          registry->entries.items[i].name);
    return sheaf_mark_safe(sheaf_text_fail(&text, SHEAF_INVALID));
}

sheaf_status sheaf_registry_find(sheaf_registry *registry, const char *what, sheaf_string name,
                                 void *out) {
    pthread_rwlock_rdlock(&registry->lock);
    const entry *found = look_up(registry, name);
    void *object = found ? sheaf_retain(found->object) : NULL;
    sheaf_status status = found ? SHEAF_OK : unknown_name(registry, what, name);
    pthread_rwlock_unlock(&registry->lock);
    if (object)
        memcpy(out, &object, sizeof object);
    return status;
}

void *sheaf_registry_at(sheaf_registry *registry, size_t index) {
    pthread_rwlock_rdlock(&registry->lock);
    void *object = index < registry->entries.count
                       ? sheaf_retain(registry->entries.items[index].object)
                       : NULL;
    pthread_rwlock_unlock(&registry->lock);
    return object;
}
