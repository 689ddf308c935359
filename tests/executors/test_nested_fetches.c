/* A blocking backend that waits for a call of its own, which reads from another. */
#include "tests/support/stacks.h"

enum {
    CLIENTS = 8,
    IO_THREADS = 4
};

typedef struct host {
    sheaf_executor *stack;
    sheaf_computation *inner;
} host;

static sheaf_future *fetch_one(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    sheaf_value *one = NULL;
    sheaf_status status = sheaf_value_from_json("1", 1, fetch->type, &one);
    return sheaf_future_of(status, one);
}

static sheaf_future *fetch_by_calling(void *state, const sheaf_fetch *fetch) {
    const host *self = state;
    sheaf_value *found = NULL;
    sheaf_status status = sheaf_future_wait(
        sheaf_executor_run(self->stack, fetch->context, self->inner, NULL), &found);
    return sheaf_future_of(status, found);
}

static void add_blocking(sheaf_runtime *runtime, const char *scheme, host *state,
                         sheaf_future *(*fetch)(void *, const sheaf_fetch *)) {
    sheaf_backend_definition backend = {.size = sizeof backend,
                                        .scheme = scheme,
                                        .user_data = state,
                                        .blocks = true,
                                        .fetch = fetch};
    assert_ok(sheaf_runtime_add_backend(runtime, &backend));
}

static void inner_reads_get_a_thread_when_outer_ones_have_all_of_their_tenants(void **state) {
    (void)state;
    static const char shards[] =
        "[{\"$data\": \"outer:1\"}, {\"$data\": \"outer:2\"}, {\"$data\": \"outer:3\"},"
        "{\"$data\": \"outer:4\"}, {\"$data\": \"outer:5\"}, {\"$data\": \"outer:6\"},"
        "{\"$data\": \"outer:7\"}, {\"$data\": \"outer:8\"}]";
    host self;
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {
        .size = sizeof options, .threads = 2, .io_threads = IO_THREADS};
    sheaf_context_options patience = {.size = sizeof patience, .timeout_milliseconds = 60000};
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_SCOPED sheaf_computation *sum = NULL;
    SHEAF_SCOPED sheaf_value *argument = NULL, *total = NULL;
    assert_ok(sheaf_runtime_create(&options, &runtime));
    add_blocking(runtime, "outer", &self, fetch_by_calling);
    add_blocking(runtime, "inner", NULL, fetch_one);
    assert_ok(sheaf_stack_create(runtime, NULL, &self.stack));
    assert_ok(sheaf_context_create(&patience, &context));
    assert_ok(sheaf_computation_from_text("data(\"inner:\", int32)", &self.inner));
    assert_ok(sheaf_computation_from_text("(x: {int32}@CLIENTS -> federated_sum(x))", &sum));
    assert_ok(sheaf_value_from_json(shards, sizeof shards - 1,
                                    sheaf_type_parameter(sheaf_computation_type(sum)), &argument));
    assert_ok(sheaf_future_wait(sheaf_executor_run(self.stack, context, sum, argument), &total));
    assert_int_equal(*(const int32_t *)sheaf_value_elements(sheaf_value_item(total, 0)), CLIENTS);
    sheaf_release(self.inner);
    sheaf_release(self.stack);
    sheaf_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inner_reads_get_a_thread_when_outer_ones_have_all_of_their_tenants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
