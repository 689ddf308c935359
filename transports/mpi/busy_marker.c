#include "transports/mpi/busy_marker.h"

#include "executors/executor.h"

/* An object, which lasts as long as a call does. */
typedef struct shift {
    sheaf_post *post;
} shift;

static void destroy_shift(void *object) {
    shift *self = object;
    sheaf_post_clock_out(self->post);
    sheaf_release(self->post);
}

static sheaf_future *pass_on(void *unused, void *content) {
    (void)unused;
    return sheaf_future_ready(content);
}

static sheaf_future *call(sheaf_request *request) {
    shift *self = sheaf_object_create(sizeof *self, destroy_shift);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    self->post = sheaf_retain(request->executor->state);
    sheaf_post_clock_in(self->post);
    sheaf_future *content = sheaf_future_then(
        sheaf_call(request->executor->below, request->context, request->value, request->argument),
        NULL, pass_on, self);
    sheaf_release(self);
    return content;
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_blueprint *unused) {
    (void)unused;
    executor->state = sheaf_retain(executor->methods.definition.user_data);
    return SHEAF_OK;
}

sheaf_status sheaf_add_shift_executor(sheaf_runtime *runtime, sheaf_post *post) {
    sheaf_executor_class methods = {.name = SHEAF_SHIFT_EXECUTOR,
                                    .configure = configure,
                                    .call = call,
                                    .definition.user_data = post};
    return sheaf_runtime_add_class(runtime, &methods);
}
