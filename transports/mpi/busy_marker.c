#include "transports/mpi/busy_marker.h"

#include "executors/executor.h"

/* An object, which lasts as long as a call does. */
typedef struct marker {
    sheaf_progress_thread *progress;
} marker;

static void destroy_busy_marker(void *object) {
    marker *self = object;
    sheaf_progress_thread_end_work(self->progress);
    sheaf_release(self->progress);
}

static sheaf_future *pass_on(void *unused, void *content) {
    (void)unused;
    return sheaf_future_ready(content);
}

static sheaf_future *call(sheaf_request *request) {
    marker *self = sheaf_object_create(sizeof *self, destroy_busy_marker);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    self->progress = sheaf_retain(request->executor->state);
    sheaf_progress_thread_begin_work(self->progress);
    sheaf_future *content = sheaf_future_then(
        sheaf_call(request->executor->below, request->context, request->value, request->argument),
        NULL, pass_on, self);
    sheaf_release(self);
    return content;
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *unused) {
    (void)unused;
    executor->state = sheaf_retain(executor->methods.definition.user_data);
    return SHEAF_OK;
}

sheaf_status sheaf_add_busy_marker_executor(sheaf_runtime *runtime,
                                            sheaf_progress_thread *progress) {
    sheaf_executor_class methods = {.name = SHEAF_BUSY_MARKER_EXECUTOR,
                                    .configure = configure,
                                    .call = call,
                                    .definition.user_data = progress};
    return sheaf_runtime_add_class(runtime, &methods);
}
