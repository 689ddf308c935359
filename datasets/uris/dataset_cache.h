/* Keeps the few data sets that were opened last, so that a cohort's fetches read each file once. */
#ifndef SHEAF_DATASETS_URIS_DATASET_CACHE_H
#define SHEAF_DATASETS_URIS_DATASET_CACHE_H

#include "base/status.h"
#include "sheaf/type.h"

/* An object that any thread may use. */
typedef struct sheaf_cache sheaf_cache;

SHEAF_MUST_USE sheaf_status sheaf_cache_create(sheaf_cache **out);

typedef struct sheaf_cache_key {
    const char *root;
    sheaf_string name;
} sheaf_cache_key;

/* Gives an object. */
typedef sheaf_status (*sheaf_cache_loader)(sheaf_cache_key key, const void *state, void **out);

/* What `load` gave for this key, even if that was an error. Other callers wait while it runs. */
SHEAF_MUST_USE sheaf_status sheaf_cache_get(sheaf_cache *cache, sheaf_cache_key key,
                                            sheaf_cache_loader load, const void *state, void **out);

/* Makes room for `count` more, until the object `out` is released. */
SHEAF_MUST_USE sheaf_status sheaf_cache_widen(sheaf_cache *cache, size_t count, void **out);

/* sheaf_cache_get without waiting or loading: a new reference, or NULL. */
void *sheaf_cache_peek(sheaf_cache *cache, sheaf_cache_key key);

#endif
