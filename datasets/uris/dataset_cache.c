#include "datasets/uris/dataset_cache.h"

#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "base/vector.h"
#include "values/account.h"

enum {
    LEAST_CAPACITY = 8
};

/* An object, so that it can be evicted while someone loads it. */
typedef struct entry {
    char *root, *name;
    size_t size; /* of the name */
    pthread_mutex_t loading;
    _Atomic(void *) loaded;
    sheaf_status error;
} entry;

struct sheaf_cache {
    pthread_mutex_t lock;
    SHEAF_VECTOR(entry *) entries; /* the one used last comes first */
    size_t extra;                  /* capacity, which its leases have asked for */
};

static void destroy_entry(void *object) {
    entry *self = object;
    pthread_mutex_destroy(&self->loading);
    sheaf_release(self->root);
    sheaf_release(self->name);
    sheaf_release(self->loaded);
    sheaf_release(self->error);
}

static void destroy_cache(void *object) {
    sheaf_cache *cache = object;
    pthread_mutex_destroy(&cache->lock);
    for (size_t i = 0; i < cache->entries.count; i++)
        sheaf_release(cache->entries.items[i]);
    sheaf_free(cache->entries.items);
}

sheaf_status sheaf_cache_create(sheaf_cache **out) {
    *out = sheaf_object_create(sizeof **out, destroy_cache);
    if (!*out)
        return sheaf_no_memory();
    pthread_mutex_init(&(*out)->lock, NULL);
    return SHEAF_OK;
}

static entry *create_entry(sheaf_cache_key key) {
    entry *self = sheaf_object_create(sizeof *self, destroy_entry);
    if (!self)
        return NULL;
    pthread_mutex_init(&self->loading, NULL);
    self->root = sheaf_text_copy(key.root, strlen(key.root));
    self->name = sheaf_text_copy(key.name.bytes, self->size = key.name.size);
    if (self->root && self->name)
        return self;
    sheaf_release(self);
    return NULL;
}

static bool has_key(const entry *self, sheaf_cache_key key) {
    return self->size == key.name.size && !strcmp(self->root, key.root) &&
           !memcmp(self->name, key.name.bytes, self->size);
}

/* Unlocks the cache, having dropped what it has no room for. Nothing is freed under the lock. */
static void trim_and_unlock(sheaf_cache *cache) {
    while (cache->entries.count > LEAST_CAPACITY + cache->extra) {
        entry *oldest = cache->entries.items[--cache->entries.count];
        pthread_mutex_unlock(&cache->lock);
        sheaf_release(oldest);
        pthread_mutex_lock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* A new reference to the key's entry, which moves to the front; or NULL. */
static entry *find(sheaf_cache *cache, sheaf_cache_key key, bool may_add) {
    pthread_mutex_lock(&cache->lock);
    size_t place = 0;
    while (place < cache->entries.count && !has_key(cache->entries.items[place], key))
        place++;
    entry *found = place < cache->entries.count ? cache->entries.items[place] : NULL;
    if (!found && may_add && SHEAF_HAS_ROOM(&cache->entries, 1) && (found = create_entry(key)))
        cache->entries.count++;
    if (found) {
        memmove(cache->entries.items + 1, cache->entries.items, place * sizeof(entry *));
        cache->entries.items[0] = sheaf_retain(found);
    }
    trim_and_unlock(cache);
    return found;
}

typedef struct lease {
    sheaf_cache *cache;
    size_t count;
} lease;

static void end_lease(void *object) {
    const lease *self = object;
    pthread_mutex_lock(&self->cache->lock);
    self->cache->extra -= self->count;
    trim_and_unlock(self->cache);
    sheaf_release(self->cache);
}

sheaf_status sheaf_cache_widen(sheaf_cache *cache, size_t count, void **out) {
    lease *self = sheaf_object_create(sizeof *self, end_lease);
    if (!self)
        return sheaf_no_memory();
    *self = (lease){sheaf_retain(cache), count};
    pthread_mutex_lock(&cache->lock);
    cache->extra += count;
    pthread_mutex_unlock(&cache->lock);
    *out = self;
    return SHEAF_OK;
}

/* What outlives the call is not charged to it, and a lack of memory is not remembered. */
static sheaf_status load_once(entry *self, sheaf_cache_key key, sheaf_cache_loader load,
                              const void *state) {
    if (self->loaded || self->error)
        return sheaf_retain(self->error);
    void *loaded = NULL;
    sheaf_account *before = sheaf_account_enter(NULL);
    sheaf_status status = load(key, state, &loaded);
    sheaf_account_enter(before);
    self->loaded = loaded;
    if (sheaf_status_code(status) != SHEAF_NO_MEMORY)
        self->error = sheaf_retain(status);
    return status;
}

sheaf_status sheaf_cache_get(sheaf_cache *cache, sheaf_cache_key key, sheaf_cache_loader load,
                             const void *state, void **out) {
    SHEAF_SCOPED entry *self = find(cache, key, true);
    if (!self)
        return sheaf_no_memory();
    pthread_mutex_lock(&self->loading);
    sheaf_status status = load_once(self, key, load, state);
    pthread_mutex_unlock(&self->loading);
    if (!status)
        *out = sheaf_retain(self->loaded);
    return status;
}

void *sheaf_cache_peek(sheaf_cache *cache, sheaf_cache_key key) {
    SHEAF_SCOPED entry *self = find(cache, key, false);
    return self ? sheaf_retain(self->loaded) : NULL;
}
