/* Records spans of time, from any thread. A NULL trace is off, and costs one branch. Categories and
 * names are not copied, so they must last as long as the trace. */
#ifndef SHEAF_ACTORS_TRACE_H
#define SHEAF_ACTORS_TRACE_H

#include "actors/future.h"

/* About 10 MB of spans, and 25 MB of JSON. */
#define SHEAF_TRACE_CAPACITY (1 << 18)

typedef struct sheaf_trace sheaf_trace;

/* Spans beyond `capacity` are only counted. */
SHEAF_MUST_USE sheaf_status sheaf_trace_create(size_t capacity, sheaf_trace **out);

/* The spans so far in Chrome's trace format, as a string object. */
SHEAF_MUST_USE sheaf_status sheaf_trace_render(sheaf_trace *trace, char **out);

/* What the functions below call when the trace is on. `until` may be NULL. */
void sheaf_trace_record(sheaf_trace *trace, const char *category, const char *name, uint64_t began,
                        sheaf_future *until);

/* The `began` of a span that starts now. */
static inline uint64_t sheaf_trace_now(const sheaf_trace *trace) {
    return trace ? uv_hrtime() : 0;
}

/* A span on this thread that ends now. */
static inline void sheaf_trace_span(sheaf_trace *trace, const char *category, const char *name,
                                    uint64_t began) {
    if (trace)
        sheaf_trace_record(trace, category, name, began, NULL);
}

/* A span that ends when `future` settles. Returns that same future. */
static inline sheaf_future *sheaf_trace_follow(sheaf_trace *trace, const char *category,
                                               const char *name, uint64_t began,
                                               sheaf_future *future) {
    if (trace)
        sheaf_trace_record(trace, category, name, began, future);
    return future;
}

#endif
