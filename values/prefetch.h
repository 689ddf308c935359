/* Memory that a lane will soon read. Fetched all at once, it would stall the core almost as long as
 * reading it does, so it is fetched a little at a time between other work. */
#ifndef SHEAF_VALUES_PREFETCH_H
#define SHEAF_VALUES_PREFETCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/least.h"

enum {
    SHEAF_PREFETCH_RANGES = 32,
    SHEAF_PREFETCH_BYTES = 32 << 10, /* of a range; by then the CPU has seen the pattern */
    SHEAF_CACHE_LINE = 64
};

/* These are only ever hints, so the memory may have been freed. */
typedef struct sheaf_prefetch {
    size_t count;
    struct sheaf_prefetch_range {
        uintptr_t next, end;
    } ranges[SHEAF_PREFETCH_RANGES];
} sheaf_prefetch;

static inline bool sheaf_prefetch_is_full(const sheaf_prefetch *prefetch) {
    return prefetch->count == SHEAF_PREFETCH_RANGES;
}

static inline void sheaf_prefetch_add(sheaf_prefetch *prefetch, const void *start, size_t bytes) {
    if (!sheaf_prefetch_is_full(prefetch))
        prefetch->ranges[prefetch->count++] = (struct sheaf_prefetch_range){
            (uintptr_t)start, (uintptr_t)start + least(bytes, SHEAF_PREFETCH_BYTES)};
}

/* Starts a few lines of the last range on their way to the cache. */
static inline void sheaf_prefetch_advance(sheaf_prefetch *prefetch) {
    if (!prefetch->count)
        return;
    struct sheaf_prefetch_range *range = &prefetch->ranges[prefetch->count - 1];
    uintptr_t next = range->next;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++, next += SHEAF_CACHE_LINE)
        __builtin_prefetch((const void *)next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
    range->next = next;
    prefetch->count -= next >= range->end;
}

#endif
