/* The `cache` executor keeps fetched data and the results of pure calls, up to `bytes` and for
 * `seconds`. When it is full, the entry that was used longest ago goes. */
#include <pthread.h>
#include <search.h>
#include <string.h>
#include <sys/queue.h>

#include "executors/policies/policies.h"

enum {
    ENTRY_BYTES = 384 /* an entry, its node in the tree and its key's header */
};

/* An object. */
typedef struct cached {
    sheaf_value *key, *result;
    void *tenant; /* the key has its address, which must not pass to another */
    size_t size;
    double expires;
    TAILQ_ENTRY(cached) link;
} cached;

typedef TAILQ_HEAD(cached_list, cached) cached_list;

typedef struct cache {
    int64_t bytes;
    double seconds;

    pthread_mutex_t lock; /* for the rest */
    void *tree;           /* by key, for tsearch */
    cached_list by_use;   /* oldest first; it has the references */
    size_t used;
} cache;

/* An object: a request that the cache could not answer. */
typedef struct miss {
    cache *cache;
    sheaf_request *request;
    cached *entry;
} miss;

static size_t key_size(const cached *entry) {
    return (size_t)sheaf_value_sizes(entry->key)[0];
}

static int compare(const void *a, const void *b) {
    const cached *x = a, *y = b;
    if (key_size(x) != key_size(y))
        return key_size(x) < key_size(y) ? -1 : 1;
    return memcmp(sheaf_value_elements(x->key), sheaf_value_elements(y->key), key_size(x));
}

static void destroy_cached(void *object) {
    cached *entry = object;
    sheaf_release(entry->key);
    sheaf_release(entry->result);
    sheaf_release(entry->tenant);
}

/* Not under the lock, since it may run the destructor of a host's tenant. */
static void release_all(cached_list *list) {
    for (cached *entry = TAILQ_FIRST(list), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        sheaf_release(entry);
    }
}

static void evict(cache *self, cached *entry, cached_list *evicted) {
    tdelete(entry, &self->tree, compare);
    TAILQ_REMOVE(&self->by_use, entry, link);
    TAILQ_INSERT_TAIL(evicted, entry, link);
    self->used -= entry->size;
}

/* Evicts until `room` bytes are free and the oldest entry has not expired. */
static void trim(cache *self, size_t room, cached_list *evicted) {
    double now = sheaf_policy_seconds();
    for (cached *oldest; (oldest = TAILQ_FIRST(&self->by_use));) {
        if (oldest->expires > now && self->used + room <= (size_t)self->bytes)
            return;
        evict(self, oldest, evicted);
    }
}

static void destroy_cache(void *object) {
    cache *self = object;
    cached_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
    trim(self, (size_t)self->bytes + 1, &evicted);
    release_all(&evicted);
}

static sheaf_value *look_up(cache *self, const cached *wanted) {
    cached_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
    sheaf_value *result = NULL;
    pthread_mutex_lock(&self->lock);
    trim(self, 0, &evicted);
    cached **node = tfind(wanted, &self->tree, compare), *found = node ? *node : NULL;
    if (found && found->expires <= sheaf_policy_seconds()) {
        evict(self, found, &evicted);
    } else if (found) {
        TAILQ_REMOVE(&self->by_use, found, link);
        TAILQ_INSERT_TAIL(&self->by_use, found, link);
        result = sheaf_retain(found->result);
    }
    pthread_mutex_unlock(&self->lock);
    release_all(&evicted);
    return result;
}

static void insert(cache *self, cached *entry) {
    cached_list evicted = TAILQ_HEAD_INITIALIZER(evicted);
    pthread_mutex_lock(&self->lock);
    cached **node = tsearch(entry, &self->tree, compare);
    if (node && *node == entry) {
        trim(self, entry->size, &evicted);
        TAILQ_INSERT_TAIL(&self->by_use, entry, link);
        sheaf_retain(entry);
        self->used += entry->size;
    }
    pthread_mutex_unlock(&self->lock);
    release_all(&evicted);
}

static void destroy_miss(void *object) {
    miss *self = object;
    sheaf_release(self->cache);
    sheaf_release(self->request);
    sheaf_release(self->entry);
}

static void store(void *state, const sheaf_value *copy, size_t size) {
    const miss *self = state;
    self->entry->result = sheaf_retain(copy);
    self->entry->size += size;
    insert(self->cache, self->entry);
}

/* The result is good even if there is no memory to keep it. */
static sheaf_future *keep(void *state, void *result) {
    const miss *self = state;
    sheaf_value *passed = NULL;
    self->entry->size = ENTRY_BYTES + key_size(self->entry);
    size_t room = (size_t)self->cache->bytes - self->entry->size;
    if (sheaf_request_may_repeat(self->request))
        sheaf_release(sheaf_content_copy(result, room, store, self, &passed));
    return sheaf_future_of(SHEAF_OK, passed ? passed : sheaf_retain(result));
}

static sheaf_future *pass_on(const sheaf_request *request) {
    return sheaf_request_forward(request, sheaf_request_value(request),
                                 sheaf_request_argument(request));
}

/* Age counts from before the work, since the data may change while it is read. */
static sheaf_future *fill(cache *self, const sheaf_request *request, const sheaf_value *key) {
    miss *pending = sheaf_object_create(sizeof *pending, destroy_miss);
    if (!pending || !(pending->entry = sheaf_object_create(sizeof(cached), destroy_cached))) {
        sheaf_release(pending);
        return sheaf_future_of(sheaf_policy_no_memory(), NULL);
    }
    pending->cache = sheaf_retain(self);
    pending->request = sheaf_retain(request);
    *pending->entry =
        (cached){.key = sheaf_retain(key),
                 .tenant = sheaf_retain(sheaf_context_state(sheaf_request_context(request))),
                 .expires = sheaf_policy_seconds() + self->seconds};
    sheaf_future *answer =
        sheaf_future_then(pass_on(request), sheaf_request_actor(request), keep, pending);
    sheaf_release(pending);
    return answer;
}

static sheaf_future *answer(void *state, const sheaf_request *request) {
    cache *self = state;
    sheaf_value *key = NULL;
    sheaf_status status = sheaf_request_may_repeat(request)
                              ? sheaf_request_key(request, (size_t)self->bytes - ENTRY_BYTES, &key)
                              : SHEAF_OK;
    sheaf_release(status); /* a request without a key still runs */
    if (!key)
        return pass_on(request);
    sheaf_value *known = look_up(self, &(cached){.key = key});
    sheaf_future *result = known ? sheaf_future_of(SHEAF_OK, known) : fill(self, request, key);
    sheaf_release(key);
    return result;
}

static sheaf_status configure(void *runtime, const sheaf_entry *entry, void **state) {
    (void)runtime;
    cache *self = *state = sheaf_object_create(sizeof *self, destroy_cache);
    if (!self)
        return sheaf_policy_no_memory();
    *self = (cache){.bytes = 64 << 20, .seconds = 60, .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&self->by_use);
    SHEAF_TRY(sheaf_entry_integer(entry, "bytes", 1024, INT64_C(1) << 40, &self->bytes));
    return sheaf_entry_real(entry, "seconds", 1e-3, SHEAF_MOST_SECONDS, &self->seconds);
}

const sheaf_executor_definition sheaf_cache_executor = {
    .size = sizeof(sheaf_executor_definition),
    .name = "cache",
    .keys = (const char *const[]){"executor", "bytes", "seconds", NULL},
    .configure = configure,
    .fetch = answer,
    .call = answer,
};
