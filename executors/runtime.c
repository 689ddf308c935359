#include "executors/runtime.h"

#include <string.h>

#include "base/limits.h"
#include "base/options.h"
#include "executors/builtin.h"
#include "executors/data/backend.h"

enum {
    IO_THREADS = 16
};

static void destroy_runtime(void *object) {
    sheaf_runtime *runtime = object;
    sheaf_registry_clear(&runtime->executors);
    sheaf_registry_clear(&runtime->backends);
    sheaf_registry_clear(&runtime->published);
    sheaf_release(runtime->lanes);
    sheaf_release(runtime->engines);
    sheaf_release(runtime->io);
}

static void for_each_lane(sheaf_runtime *runtime, void (*visit)(sheaf_lane *lane)) {
    for (size_t i = 0; runtime->lanes && i < runtime->lanes->count; i++)
        if (runtime->lanes->items[i])
            visit(runtime->lanes->items[i]);
    if (runtime->io)
        visit(runtime->io);
}

void sheaf_runtime_destroy(sheaf_runtime *runtime) {
    if (!runtime)
        return;
    for_each_lane(runtime, sheaf_lane_close);
    for_each_lane(runtime, sheaf_lane_join);
    /* A lazy sequence can hold a stack, and so the runtime that it was published on. */
    sheaf_registry_clear(&runtime->published);
    sheaf_release(runtime);
}

static sheaf_status start_lanes(sheaf_runtime *runtime, size_t count,
                                const sheaf_kernels *kernels) {
    runtime->lanes = sheaf_list_create(count);
    runtime->engines = sheaf_list_create(count);
    if (!runtime->lanes || !runtime->engines)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        sheaf_engine *engine;
        SHEAF_TRY(sheaf_engine_create(kernels, &engine));
        runtime->engines->items[i] = engine;
        sheaf_lane *lane;
        SHEAF_TRY(sheaf_loop_lane_create(&lane));
        runtime->lanes->items[i] = lane;
    }
    return sheaf_pool_lane_create(IO_THREADS, &runtime->io);
}

static sheaf_status add_builtins(sheaf_runtime *runtime) {
    static const sheaf_executor_class *const executors[] = {
        &sheaf_resolving_executor, &sheaf_federating_executor, &sheaf_composing_executor,
        &sheaf_sizing_executor,    &sheaf_sequence_executor,   &sheaf_data_executor,
        &sheaf_eager_executor,
    };
    for (size_t i = 0; i < SHEAF_COUNT(executors); i++)
        SHEAF_TRY(sheaf_runtime_add_executor(runtime, executors[i]));
    SHEAF_TRY(sheaf_add_file_backend(runtime));
    return sheaf_add_memory_backend(runtime);
}

static sheaf_status start(sheaf_runtime *runtime, const sheaf_runtime_options *options) {
    if (options->threads > SHEAF_MAX_THREADS)
        return sheaf_fail(SHEAF_INVALID, "%zu threads are more than the limit of %d",
                          options->threads, SHEAF_MAX_THREADS);
    SHEAF_TRY(add_builtins(runtime));
    sheaf_kernels *kernels;
    SHEAF_TRY(sheaf_kernels_create(options->instruction_set, options->use_blas, &kernels));
    size_t threads = options->threads ? options->threads : uv_available_parallelism();
    sheaf_status status = start_lanes(runtime, threads, kernels);
    sheaf_release(kernels);
    return status;
}

sheaf_status sheaf_runtime_create(const sheaf_runtime_options *options, sheaf_runtime **out) {
    sheaf_runtime_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    sheaf_runtime *runtime = sheaf_object_create(sizeof *runtime, destroy_runtime);
    if (!runtime)
        return sheaf_no_memory();
    sheaf_registry_init(&runtime->executors);
    sheaf_registry_init(&runtime->backends);
    sheaf_registry_init(&runtime->published);
    sheaf_status status = start(runtime, &chosen);
    if (status)
        sheaf_runtime_destroy(runtime);
    else
        *out = runtime;
    return status;
}

static sheaf_status register_copy(sheaf_registry *registry, const char *name, const void *row,
                                  size_t size) {
    void *copy = sheaf_object_create_raw(size, NULL);
    if (!copy)
        return sheaf_no_memory();
    sheaf_status status = sheaf_registry_put(registry, name, memcpy(copy, row, size));
    sheaf_release(copy);
    return status;
}

sheaf_status sheaf_runtime_add_executor(sheaf_runtime *runtime,
                                        const sheaf_executor_class *methods) {
    return register_copy(&runtime->executors, methods->name, methods, sizeof *methods);
}

sheaf_status sheaf_runtime_add_backend(sheaf_runtime *runtime, const sheaf_backend *backend) {
    return register_copy(&runtime->backends, backend->scheme, backend, sizeof *backend);
}
