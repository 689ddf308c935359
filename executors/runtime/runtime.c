/* Starting and stopping a runtime, and adding executors, backends, actors and deadlines to it. */
#include "executors/runtime/runtime.h"

#include <string.h>

#include "actors/event_lane.h"
#include "actors/receiver.h"
#include "actors/resources.h"
#include "base/least.h"
#include "base/limits.h"
#include "base/options.h"
#include "executors/builtin.h"
#include "executors/data/backend.h"
#include "executors/policies/policies.h"
#include "executors/runtime/io_pool.h"

enum {
    DEFAULT_MAX_CALLS = 1 << 16
};

static void destroy_runtime(void *object) {
    sheaf_runtime *runtime = object;
    sheaf_registry_clear(&runtime->executors);
    sheaf_registry_clear(&runtime->backends);
    sheaf_registry_clear(&runtime->describers);
    sheaf_registry_clear(&runtime->published);
    sheaf_release(runtime->lanes);
    sheaf_release(runtime->schedulers);
    sheaf_release(runtime->pools);
    sheaf_release(runtime->io);
    sheaf_release(runtime->waiting);
    sheaf_release(runtime->io_places);
    sheaf_release(runtime->clock);
    sheaf_release(runtime->network);
    sheaf_release(runtime->shutdown);
    sheaf_release(runtime->trace);
    sheaf_release(runtime->account);
    sheaf_redactions_clear(&runtime->redactions);
}

static void for_each_lane(sheaf_runtime *runtime, void (*visit)(sheaf_lane *lane)) {
    for (size_t i = 0; runtime->lanes && i < runtime->lanes->count; i++)
        if (runtime->lanes->items[i])
            visit(runtime->lanes->items[i]);
    if (runtime->io)
        visit(runtime->io);
    if (runtime->waiting) /* it is not made once `io` has closed */
        visit(runtime->waiting);
}

sheaf_status sheaf_runtime_waiting_lane(sheaf_runtime *runtime, sheaf_lane **out) {
    enum {
        MOST_WAITING_THREADS = 16
    };
    pthread_mutex_lock(&runtime->io->lock);
    sheaf_status status = atomic_load(&runtime->io->closed) ? sheaf_shut_down() : SHEAF_OK;
    if (!status && !runtime->waiting)
        status = sheaf_pool_lane_create(MOST_WAITING_THREADS, &runtime->waiting);
    *out = runtime->waiting;
    pthread_mutex_unlock(&runtime->io->lock);
    return status;
}

void sheaf_runtime_destroy(sheaf_runtime *runtime) {
    if (!runtime)
        return;
    for_each_lane(runtime, sheaf_lane_close);
    if (runtime->shutdown)
        sheaf_cancellation_fire(runtime->shutdown, sheaf_shut_down());
    if (runtime->network)
        sheaf_event_lane_stop(runtime->network);
    if (runtime->clock)
        sheaf_event_lane_stop(runtime->clock);
    for_each_lane(runtime, sheaf_lane_join);
    /* A lazy sequence can hold a stack, and so the runtime that it was published on. */
    sheaf_registry_clear(&runtime->published);
    /* A plug-in's thread can hold the runtime, and must end before the host may exit. */
    sheaf_registry_clear(&runtime->plugins);
    sheaf_release(runtime);
}

static sheaf_status start_lane(sheaf_runtime *runtime, size_t index, const sheaf_kernels *kernels,
                               sheaf_shared_timeline *timeline) {
    sheaf_lane *lane;
    SHEAF_TRY(sheaf_loop_lane_create(&lane));
    runtime->lanes->items[index] = lane;
    sheaf_scheduler *scheduler;
    SHEAF_TRY(sheaf_scheduler_create(kernels, lane, timeline, &scheduler));
    runtime->schedulers->items[index] = scheduler;
    return SHEAF_OK;
}

static sheaf_status start_lanes(sheaf_runtime *runtime, size_t cores) {
    const sheaf_runtime_options *options = &runtime->options;
    SHEAF_SCOPED sheaf_kernels *kernels = NULL;
    SHEAF_TRY(sheaf_kernels_create(options->instruction_set, options->use_blas, &kernels));
    SHEAF_SCOPED sheaf_shared_timeline *timeline = sheaf_object_create(sizeof *timeline, NULL);
    runtime->lanes = sheaf_list_create(options->threads);
    runtime->schedulers = sheaf_list_create(options->threads);
    if (!timeline || !runtime->lanes || !runtime->schedulers)
        return sheaf_no_memory();
    for (size_t i = 0; i < options->threads; i++)
        SHEAF_TRY(start_lane(runtime, i, kernels, timeline));
    return sheaf_parallel_pools_create(runtime->schedulers, cores, &runtime->pools);
}

static sheaf_status add_builtins(sheaf_runtime *runtime) {
    static const sheaf_executor_class *const executors[] = {
        &sheaf_resolving_executor, &sheaf_federating_executor, &sheaf_composing_executor,
        &sheaf_sizing_executor,    &sheaf_sequence_executor,   &sheaf_data_executor,
        &sheaf_eager_executor,
    };
    for (size_t i = 0; i < SHEAF_COUNT(executors); i++)
        SHEAF_TRY(sheaf_runtime_add_class(runtime, executors[i]));
    SHEAF_TRY(sheaf_add_policy_executors(runtime));
    return sheaf_add_builtin_backends(runtime);
}

static sheaf_status start(sheaf_runtime *runtime, const sheaf_runtime_options *given) {
    sheaf_runtime_options *options = &runtime->options;
    SHEAF_TRY(SHEAF_READ_OPTIONS(given, options));
    if (options->threads > SHEAF_MAX_THREADS)
        return sheaf_fail(SHEAF_INVALID, "%zu threads are more than the limit of %d",
                          options->threads, SHEAF_MAX_THREADS);
    size_t cores = least(sheaf_usable_cores(), SHEAF_MAX_THREADS);
    options->threads = options->threads ? options->threads : least(cores, sheaf_loop_lane_room());
    options->max_calls = options->max_calls ? options->max_calls : DEFAULT_MAX_CALLS;
    SHEAF_TRY(add_builtins(runtime));
    SHEAF_TRY(sheaf_cancellation_create(&runtime->shutdown));
    SHEAF_TRY(sheaf_event_lane_create(&runtime->clock));
    SHEAF_TRY(sheaf_event_lane_create(&runtime->network));
    SHEAF_TRY(options->trace ? sheaf_trace_create(SHEAF_TRACE_CAPACITY, &runtime->trace)
                             : SHEAF_OK);
    SHEAF_TRY(options->count_memory ? sheaf_account_create(0, NULL, &runtime->account) : SHEAF_OK);
    SHEAF_TRY(start_lanes(runtime, cores));
    return sheaf_io_pool_start(runtime);
}

sheaf_status sheaf_runtime_create(const sheaf_runtime_options *options, sheaf_runtime **out) {
    sheaf_runtime *runtime = sheaf_object_create(sizeof *runtime, destroy_runtime);
    if (!runtime)
        return sheaf_no_memory();
    sheaf_registry_init(&runtime->executors);
    sheaf_registry_init(&runtime->backends);
    sheaf_registry_init(&runtime->describers);
    sheaf_registry_init(&runtime->published);
    sheaf_registry_init(&runtime->plugins);
    pthread_mutex_init(&runtime->loading, NULL);
    sheaf_status status = start(runtime, options);
    if (status)
        sheaf_runtime_destroy(runtime);
    else
        *out = runtime;
    return status;
}

static sheaf_status register_copy(sheaf_registry *registry, const char *name, const void *row,
                                  size_t size) {
    SHEAF_SCOPED void *copy = sheaf_object_create_raw(size, NULL);
    if (!copy)
        return sheaf_no_memory();
    return sheaf_registry_put(registry, name, memcpy(copy, row, size));
}

sheaf_status sheaf_runtime_add_class(sheaf_runtime *runtime, const sheaf_executor_class *methods) {
    return register_copy(&runtime->executors, methods->name, methods, sizeof *methods);
}

/* If a plug-in took a scheme that is in use, URIs would silently read another database. */
static sheaf_status expect_free_scheme(sheaf_runtime *runtime, const char *scheme) {
    SHEAF_SCOPED void *taken = NULL;
    if (pthread_equal(runtime->loader, pthread_self()))
        sheaf_release(sheaf_registry_find(&runtime->backends, "", sheaf_string_of(scheme), &taken));
    if (!taken)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the scheme \"%s\" is in use; give each plug-in its own",
                      scheme);
}

sheaf_status sheaf_runtime_add_backend(sheaf_runtime *runtime,
                                       const sheaf_backend_definition *backend) {
    sheaf_backend_definition own;
    SHEAF_TRY(SHEAF_READ_OPTIONS(backend, &own));
    if (!own.fetch || !own.scheme || !*own.scheme || strchr(own.scheme, ':'))
        return sheaf_fail(SHEAF_INVALID, "a backend needs `fetch`, and a scheme without a colon");
    SHEAF_TRY(expect_free_scheme(runtime, own.scheme));
    return register_copy(&runtime->backends, own.scheme, &own, sizeof own);
}

enum {
    DEFAULT_CAPACITY = 1 << 16
};

static void log_failure(void *runtime, sheaf_status error) {
    sheaf_log(runtime, SHEAF_LOG_ERROR, "an actor failed: %s", sheaf_status_message(error));
}

sheaf_status sheaf_actor_spawn(sheaf_runtime *runtime, sheaf_receive receive, const void *state,
                               const sheaf_actor_options *options, sheaf_actor **out) {
    sheaf_actor_options chosen;
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &chosen));
    if (!receive)
        return sheaf_fail(SHEAF_INVALID, "an actor needs a function to receive its messages");
    sheaf_receiver_options receiver = {
        .receive = receive,
        .state = (void *)state,
        .capacity = chosen.capacity ? chosen.capacity : DEFAULT_CAPACITY,
        .shutdown = runtime->shutdown,
        .report = log_failure,
        .supervisor = runtime,
    };
    sheaf_lane *lane = runtime->lanes->items[chosen.lane % runtime->lanes->count];
    return sheaf_receiver_create(chosen.blocks ? runtime->io : lane, &receiver, out);
}

sheaf_future *sheaf_future_deadline(sheaf_runtime *runtime, sheaf_future *future,
                                    uint64_t milliseconds) {
    return sheaf_event_lane_deadline(runtime->clock, future, milliseconds);
}

/* Releasing the promise afterwards settles the future that the timer watched. */
static sheaf_future *end_delay(void *promise, sheaf_status error) {
    (void)promise;
    return sheaf_future_of(error->code == SHEAF_DEADLINE_EXCEEDED ? SHEAF_OK : sheaf_retain(error),
                           NULL);
}

sheaf_future *sheaf_future_delay(sheaf_runtime *runtime, uint64_t milliseconds) {
    SHEAF_SCOPED sheaf_promise *never = NULL;
    SHEAF_TRY_ASYNC(sheaf_promise_create(&never));
    sheaf_future *timer = sheaf_future_deadline(runtime, sheaf_promise_future(never), milliseconds);
    return sheaf_future_catch(timer, end_delay, never);
}

void sheaf_runtime_log(const sheaf_runtime *runtime, sheaf_log_level level, const char *message) {
    sheaf_log(runtime, level, "%s", message);
}
