/* Memory that a lane will soon read. Fetched all at once, it would stall the core almost as long as
 * reading it does, so it is fetched a little at a time between other work. */
#ifndef SHEAF_VALUES_PREFETCH_H
#define SHEAF_VALUES_PREFETCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/least.h"

enum {
    SHEAF_FORECAST_RANGES = 32,
    SHEAF_FORECAST_BYTES = 32 << 10, /* of a range; by then the CPU has seen the pattern */
    SHEAF_CACHE_LINE = 64
};

/* These are only ever hints, so the memory may have been freed. */
typedef struct sheaf_forecast {
    size_t count;
    struct sheaf_forecast_range {
        uintptr_t next, end;
    } ranges[SHEAF_FORECAST_RANGES];
} sheaf_forecast;

static inline bool sheaf_forecast_is_full(const sheaf_forecast *forecast) {
    return forecast->count == SHEAF_FORECAST_RANGES;
}

static inline void sheaf_forecast_add(sheaf_forecast *forecast, const void *start, size_t bytes) {
    if (!sheaf_forecast_is_full(forecast))
        forecast->ranges[forecast->count++] = (struct sheaf_forecast_range){
            (uintptr_t)start, (uintptr_t)start + least(bytes, SHEAF_FORECAST_BYTES)};
}

/* Starts a few lines of the last range on their way to the cache. */
static inline void sheaf_forecast_advance(sheaf_forecast *forecast) {
    if (!forecast->count)
        return;
    struct sheaf_forecast_range *range = &forecast->ranges[forecast->count - 1];
    uintptr_t next = range->next;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++, next += SHEAF_CACHE_LINE)
        __builtin_prefetch((const void *)next, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
    range->next = next;
    forecast->count -= next >= range->end;
}

#endif
