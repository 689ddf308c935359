/* The runtime: the threads that stacks run on, and the names that they can use. */
#ifndef SHEAF_RUNTIME_H
#define SHEAF_RUNTIME_H

#include "sheaf/value.h"

typedef struct sheaf_runtime sheaf_runtime;

/* Zero is the default for every field but `size`, which lets later versions add more. */
typedef struct sheaf_runtime_options {
    size_t size;    /* sizeof(sheaf_runtime_options) */
    size_t threads; /* lanes; by default one for each usable core */
    bool use_blas;  /* allows OpenBLAS, which sets its thread count to 1 for the whole process */
    const char *instruction_set; /* avx512, avx2, neon or portable; by default the CPU's best */
} sheaf_runtime_options;

/* `options` may be NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_create(const sheaf_runtime_options *options,
                                                           sheaf_runtime **out);

/* Cancels all work, settles every future and joins every thread, so never call it on one of them.
 * Stacks and values may outlive their runtime; what a stack is asked then is cancelled. */
SHEAF_API void sheaf_runtime_destroy(sheaf_runtime *runtime);

/* Makes `value` the data at `memory:NAME`, or with NULL withdraws it. A path goes further in, by
 * index or by field name: `memory:NAME/17/x`. Any thread. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_publish(sheaf_runtime *runtime,
                                                            const char *name,
                                                            const sheaf_value *value);

#endif
