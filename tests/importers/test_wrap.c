/* A bare GraphDef as a wrapped function. The numbers are those of a TensorFlow session, which
 * record.py prints. */
#include "serialization/file.h"
#include "sheaf/tff.h"
#include "tests/support/stacks.h"

typedef struct fixture {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_bytes *graph;
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared.runtime = runtime_with(1);
    shared.stack = stack_of(shared.runtime, DEFAULT_STACK);
    assert_ok(sheaf_file_read("tests/importers/ops/training.graphdef", &shared.graph));
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *shared = *state;
    sheaf_release(shared->graph);
    sheaf_release(shared->stack);
    sheaf_runtime_destroy(shared->runtime);
    return 0;
}

#define NAMES(...)                                                                                 \
    sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *), (const char *[]) {                     \
        __VA_ARGS__                                                                                \
    }

static sheaf_graph_options between(size_t input_count, const char *const *inputs,
                                   size_t output_count, const char *const *outputs) {
    return (sheaf_graph_options){sizeof(sheaf_graph_options), input_count, inputs,
                                 .output_count = output_count, .outputs = outputs};
}

static sheaf_status wrap(const fixture *shared, sheaf_graph_options options, sheaf_wrapped **out) {
    return sheaf_wrapped_from_graph(shared->stack, shared->graph->data, shared->graph->size,
                                    &options, out);
}

/* Takes `future`, which gives a float32 or a struct that starts with one. */
static double number_from(sheaf_future *future) {
    sheaf_value *result;
    assert_ok(sheaf_future_wait(future, &result));
    const sheaf_value *first = sheaf_value_count(result) ? sheaf_value_item(result, 0) : result;
    double number = *(const float *)sheaf_value_elements(first);
    sheaf_release(result);
    return number;
}

static sheaf_value *argument_for(const sheaf_wrapped *function, const char *json) {
    return value_of(sheaf_retain(sheaf_type_parameter(sheaf_wrapped_type(function))), json);
}

static void variables_persist_between_calls(void **state) {
    static const double losses[] = {2.6680157, 0.37978533, 0.05502765};
    sheaf_graph_options options = between(NAMES("x", "y:0"), NAMES("loss"));
    options.update = "step";
    sheaf_wrapped *train;
    assert_ok(wrap(*state, options, &train));
    assert_type(sheaf_wrapped_type(train), "(<x=float32[?,2],y:0=float32[?]> -> <loss=float32>)");
    sheaf_value *batch = argument_for(train, "[[[1, 2], [3, 0]], [1, -1]]");
    for (size_t i = 0; i < SHEAF_COUNT(losses); i++)
        assert_near(number_from(sheaf_wrapped_call(train, NULL, batch)), losses[i], 1e-5);
    assert_near(number_from(sheaf_wrapped_read(train, "b")), -0.040956747, 1e-5);
    assert_gives(sheaf_wrapped_read(train, "global_step"), "3");
    sheaf_release(batch);
    sheaf_release(train);
}

static void a_call_sees_what_the_host_wrote(void **state) {
    sheaf_wrapped *read;
    assert_ok(wrap(*state, between(0, NULL, NAMES("w")), &read));
    sheaf_value *weights = tensor_of(SHEAF_FLOAT32, "[1, 2]");
    sheaf_release(sheaf_wrapped_write(read, "w", weights));
    assert_gives(sheaf_wrapped_call(read, NULL, NULL), "{'w': [1.0, 2.0]}");
    sheaf_release(weights);
    sheaf_release(read);
}

static void any_tensor_can_be_fed(void **state) {
    sheaf_graph_options options = between(NAMES("errors"), NAMES("loss"));
    sheaf_wrapped *tail;
    assert_error(wrap(*state, options, &tail), SHEAF_INVALID, "needs its type");
    options.parameter = struct_type(1, NULL, tensor_type(SHEAF_FLOAT32, 1, -1));
    assert_ok(wrap(*state, options, &tail));
    sheaf_value *errors = argument_for(tail, "[[1, 3]]");
    assert_near(number_from(sheaf_wrapped_call(tail, NULL, errors)), 5, 0);
    sheaf_release(errors);
    sheaf_release(tail);
    sheaf_release(options.parameter);
}

static void each_call_draws_anew(void **state) {
    sheaf_wrapped *draw;
    sheaf_value *drawn[2];
    assert_ok(wrap(*state, between(0, NULL, NAMES("random_uniform/RandomUniform")), &draw));
    for (size_t i = 0; i < 2; i++)
        assert_ok(sheaf_future_wait(sheaf_wrapped_call(draw, NULL, NULL), &drawn[i]));
    assert_false(sheaf_value_equal(drawn[0], drawn[1]));
    sheaf_values_clear(drawn, 2);
    sheaf_release(draw);
}

/* Two functions whose nodes have one name, and a second call of the first. */
static void initial_draws_differ_but_are_the_same_in_each_import(void **state) {
    static const char *const names[] = {"drawn0", "drawn1", "drawn2"};
    sheaf_wrapped *reads[2];
    double drawn[3];
    for (size_t i = 0; i < 2; i++)
        assert_ok(wrap(*state, between(0, NULL, NAMES("w")), &reads[i]));
    for (size_t i = 0; i < 3; i++) {
        drawn[i] = number_from(sheaf_wrapped_read(reads[0], names[i]));
        assert_near(number_from(sheaf_wrapped_read(reads[1], names[i])), drawn[i], 0);
    }
    assert_true(drawn[0] != drawn[1] && drawn[0] != drawn[2] && drawn[1] != drawn[2]);
    sheaf_release(reads[0]);
    sheaf_release(reads[1]);
}

static void bad_requests_are_refused(void **state) {
    sheaf_wrapped *unused;
    assert_error(wrap(*state, between(NAMES("x"), NAMES("loss")), &unused), SHEAF_INVALID,
                 "\"y\" (Placeholder): it is needed");
    assert_error(wrap(*state, between(NAMES("x", "x:0"), NAMES("x")), &unused), SHEAF_INVALID,
                 "fed twice");
    assert_error(wrap(*state, between(0, NULL, NAMES("cost")), &unused), SHEAF_INVALID,
                 "no node for \"cost\"");
    assert_error(wrap(*state, between(0, NULL, 1, NULL), &unused), SHEAF_INVALID, "outputs[0]");
    sheaf_graph_options options = between(0, NULL, NAMES("w"));
    options.initializer = "b/Assign";
    assert_error(wrap(*state, options, &unused), SHEAF_INVALID, "\"w\" is read before");
}

static sheaf_status import_once(void *state) {
    const sheaf_bytes *bytes = state;
    sheaf_computation *program = NULL;
    sheaf_status status = sheaf_computation_from_tff(bytes->data, bytes->size, &program);
    sheaf_release(program);
    return status;
}

static void running_out_of_memory_is_an_error(void **state) {
    (void)state;
    static const char *const paths[] = {"tests/importers/tff/dataset_loops_iterator.pb",
                                        "tests/importers/tff/shuffle_order.pb",
                                        "tests/importers/tff/tables_from_argument.pb"};
    for (size_t i = 0; i < SHEAF_COUNT(paths); i++) {
        sheaf_bytes *bytes;
        assert_ok(sheaf_file_read(paths[i], &bytes));
        assert_survives_exhaustion(import_once, bytes);
        sheaf_release(bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_out_of_memory_is_an_error),
        cmocka_unit_test(variables_persist_between_calls),
        cmocka_unit_test(a_call_sees_what_the_host_wrote),
        cmocka_unit_test(any_tensor_can_be_fed),
        cmocka_unit_test(each_call_draws_anew),
        cmocka_unit_test(initial_draws_differ_but_are_the_same_in_each_import),
        cmocka_unit_test(bad_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
