/* Callers that were compiled against other versions of the structs that start with `size`. */
#include <string.h>

#include "tests/support/stacks.h"

/* Makes `object` one that ends before `field`, with rubbish after it. */
#define END_BEFORE(type, object, field) end_at(object, offsetof(type, field), sizeof(type))

static void end_at(void *object, size_t size, size_t whole) {
    memset((char *)object + size, 0x5a, whole - size);
    memcpy(object, &size, sizeof size);
}

static sheaf_future *count_call(void *calls, const sheaf_request *request) {
    ++*(int *)calls;
    return sheaf_request_forward(request, sheaf_request_value(request),
                                 sheaf_request_argument(request));
}

static void older_options_and_tables_get_defaults(void **state) {
    (void)state;
    int calls = 0;
    sheaf_runtime_options options = {.threads = 1};
    sheaf_context_options call_options = {.has_clients = true, .clients = 3};
    sheaf_executor_definition counter = {
        .name = "counter", .user_data = &calls, .call = count_call};
    END_BEFORE(sheaf_runtime_options, &options, use_blas);
    END_BEFORE(sheaf_context_options, &call_options, state);
    END_BEFORE(sheaf_executor_definition, &counter, compute);

    sheaf_runtime *runtime;
    sheaf_context *context;
    assert_ok(sheaf_runtime_create(&options, &runtime));
    assert_ok(sheaf_context_create(&call_options, &context));
    assert_ok(sheaf_runtime_add_executor(runtime, &counter));
    sheaf_executor *stack =
        stack_of(runtime, "{'stack': ['counter', 'resolving', 'federating', " LOCAL_ENTRIES "]}");
    assert_gives(
        start_program(stack, context, "federated_sum(federated_value_at_clients(2))", NULL), "6");
    assert_int_equal(calls, 1);

    sheaf_counters counters;
    END_BEFORE(sheaf_counters, &counters, calls_failed);
    sheaf_runtime_counters(runtime, &counters);
    assert_int_equal(counters.calls_finished, 1);
    assert_int_equal(counters.calls_failed, 0x5a5a5a5a5a5a5a5a);
    sheaf_release(stack);
    sheaf_release(context);
    sheaf_runtime_destroy(runtime);
}

static sheaf_status give_constant(void *constant, const sheaf_operand *operands,
                                  const sheaf_operand *result) {
    (void)operands;
    memcpy(result->elements, constant, sizeof(int32_t));
    return SHEAF_OK;
}

static void an_array_of_older_definitions_has_their_stride(void **state) {
    (void)state;
    enum {
        OLD_SIZE = offsetof(sheaf_op_definition, gradient)
    };
    sheaf_op_definition ops[] = {{OLD_SIZE, "one", &(int32_t){1}, 1, .kernel = give_constant},
                                 {OLD_SIZE, "two", &(int32_t){2}, 1, .kernel = give_constant}};
    memmove((char *)ops + OLD_SIZE, &ops[1], OLD_SIZE);
    sheaf_library *library;
    sheaf_computation *program;
    assert_ok(sheaf_library_create(2, ops, &library));
    assert_ok(sheaf_computation_from_text_with(library, "<one(0), two(0)>", &program));
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    assert_gives(sheaf_executor_run(stack, NULL, program, NULL), "[1, 2]");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    sheaf_release(program);
    sheaf_release(library);
}

static void newer_options_pass_unless_they_ask_for_more(void **state) {
    (void)state;
    struct {
        sheaf_context_options known;
        uint64_t later;
    } options = {.known.size = sizeof options};
    sheaf_context *context;
    assert_ok(sheaf_context_create(&options.known, &context));
    sheaf_release(context);
    options.later = 1;
    assert_error(sheaf_context_create(&options.known, &context), SHEAF_INVALID, "a Sheaf newer");
    static const size_t never_set[] = {0, 4, sizeof options.known - 1, (size_t)1 << 40};
    for (size_t i = 0; i < SHEAF_COUNT(never_set); i++) {
        options.known.size = never_set[i];
        assert_error(sheaf_context_create(&options.known, &context), SHEAF_INVALID, "`size`");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(older_options_and_tables_get_defaults),
        cmocka_unit_test(an_array_of_older_definitions_has_their_stride),
        cmocka_unit_test(newer_options_pass_unless_they_ask_for_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
