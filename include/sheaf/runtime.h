/* The runtime: the threads that stacks run on, and the names that they can use. Any thread may use
 * one. The child of a fork has none of its threads, and may not use or destroy it. */
#ifndef SHEAF_RUNTIME_H
#define SHEAF_RUNTIME_H

#include "sheaf/future.h"
#include "sheaf/value.h"

typedef enum sheaf_log_level {
    SHEAF_LOG_INFO = 0,
    SHEAF_LOG_WARNING = 1, /* a call was refused, or a client's failure tolerated */
    SHEAF_LOG_ERROR = 2,   /* a call or an actor failed */
} sheaf_log_level;

typedef struct sheaf_runtime_options {
    size_t size;    /* sizeof(sheaf_runtime_options) */
    size_t threads; /* lanes; by default one for each usable core */
    bool use_blas;  /* allows OpenBLAS, unless the host has given it more than one thread */
    const char *instruction_set; /* avx512, avx2, neon or portable; by default the CPU's best */
    size_t max_calls;            /* in progress at once; by default 65,536. More get SHEAF_BUSY. */
    bool count_memory;           /* keeps the counters of live values and bytes */
    bool trace;                  /* records spans for sheaf_runtime_write_trace */

    /* Called on any thread, with one line; it must not block. */
    void (*log)(void *user_data, sheaf_log_level level, const char *message);
    void *user_data;

    /* The most threads for backends that block; by default 160. They start as they are needed. A
     * tenant, which is a context's `state` or else the context, has at most half of them. */
    size_t io_threads;
} sheaf_runtime_options;

/* `options` may be NULL. If a standard stream is closed, its number is given to a descriptor that
 * can neither be read nor written, since libuv aborts on using it. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_create(const sheaf_runtime_options *options,
                                                           sheaf_runtime **out);

/* Cancels all work, settles every future and joins every thread, so never call it on one of them.
 * It takes the place of sheaf_release, and accepts NULL. Stacks and values may outlive their
 * runtime; what a stack is asked then is cancelled. */
SHEAF_API void sheaf_runtime_destroy(sheaf_runtime *runtime);

/* Makes `value` the data at `memory:NAME`, or with NULL withdraws it. A path goes further in, by
 * index or by field name: `memory:NAME/17/x`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_publish(sheaf_runtime *runtime,
                                                            const char *name,
                                                            const sheaf_value *value);

/* Gives one line to the `log` of the runtime's options, if it has one. */
SHEAF_API void sheaf_runtime_log(const sheaf_runtime *runtime, sheaf_log_level level,
                                 const char *message);

typedef struct sheaf_counters {
    size_t size; /* sizeof(sheaf_counters), set by the caller */
    uint64_t calls_in_progress, calls_finished, calls_failed, calls_refused;
    uint64_t queue_depth;             /* turns and slices of work that wait for a thread */
    uint64_t live_values, live_bytes; /* tensors that calls made; only with `count_memory` */
} sheaf_counters;

/* Fills as much of `counters` as its `size` covers. The fields are read one after another. */
SHEAF_API void sheaf_runtime_counters(const sheaf_runtime *runtime, sheaf_counters *counters);

/* Writes the spans so far in Chrome's trace format, which Perfetto opens. Blocks. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_write_trace(sheaf_runtime *runtime,
                                                                const char *path);

#endif
