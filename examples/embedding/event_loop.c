/* Sheaf on a libuv loop: the work runs on Sheaf's threads, and only its outcome comes here. */
#include <stdio.h>

#include <sheaf/sheaf.h>
#include <uv.h>

static const char program_text[] = "federated_sum(federated_eval_at_clients(( -> 2)))";

typedef struct server {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_computation *program;
    sheaf_context *context;
    sheaf_inbox *inbox;
    sheaf_status error;
} server;

/* On the loop's thread. `status` and `sum` are borrowed. */
static void on_result(void *user_data, sheaf_status status, void *sum) {
    server *self = user_data;
    self->error = sheaf_retain(status);
    if (!status)
        printf("%d\n", *(const int32_t *)sheaf_value_elements(sheaf_value_item(sum, 0)));
    sheaf_inbox_close(self->inbox); /* which lets the loop end; a server would go on */
}

static sheaf_status start(server *self, uv_loop_t *loop) {
    sheaf_context_options options = {.size = sizeof options,
                                     .has_clients = true,
                                     .clients = 1000,
                                     .timeout_milliseconds = 60000};
    SHEAF_TRY(sheaf_runtime_create(NULL, &self->runtime));
    SHEAF_TRY(sheaf_stack_create(self->runtime, NULL, &self->stack));
    SHEAF_TRY(sheaf_computation_from_text(program_text, &self->program));
    SHEAF_TRY(sheaf_context_create(&options, &self->context));
    SHEAF_TRY(sheaf_inbox_attach(loop, &self->inbox));

    sheaf_future *sum = sheaf_executor_run(self->stack, self->context, self->program, NULL);
    sheaf_status status = sheaf_inbox_watch(self->inbox, sum, on_result, self);
    if (status)
        sheaf_inbox_close(self->inbox);
    return status;
}

int main(void) {
    server self = {0};
    self.error = start(&self, uv_default_loop());
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    if (self.error)
        fprintf(stderr, "%s\n", sheaf_status_message(self.error));

    bool failed = uv_loop_close(uv_default_loop()) || self.error;
    sheaf_release(self.error);
    sheaf_release(self.context);
    sheaf_release(self.program);
    sheaf_release(self.stack);
    sheaf_runtime_destroy(self.runtime);
    return failed;
}
