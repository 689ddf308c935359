/* Where clients run, and what a call gives when a child is lost. */
#include <string.h>

#include "executors/builtin.h"
#include "tests/support/stacks.h"

enum {
    CHILDREN = 3
};

/* What stands between `composing` and one child: it counts, and can be cut. */
typedef struct wire {
    atomic_int calls, answers_left; /* none are left at 0, and any number below it */
    atomic_size_t bytes_sent;
    sheaf_code failure;
} wire;

typedef struct fixture {
    sheaf_runtime *runtime;
    wire wires[CHILDREN];
} fixture;

static sheaf_future *count_bytes(void *state, const sheaf_request *request) {
    ((wire *)state)->bytes_sent += sheaf_value_bytes(sheaf_request_value(request));
    return sheaf_request_forward(request, sheaf_request_value(request), NULL);
}

static sheaf_future *count_call(void *state, const sheaf_request *request) {
    ((wire *)state)->calls++;
    return sheaf_request_forward(request, sheaf_request_value(request),
                                 sheaf_request_argument(request));
}

static sheaf_future *answer_or_fail(void *state, const sheaf_request *request) {
    wire *self = state;
    if (!self->answers_left)
        return sheaf_future_failed(sheaf_fail(self->failure, "the wire is cut"));
    self->answers_left--;
    return sheaf_request_forward(request, sheaf_request_value(request), NULL);
}

/* `at:N` is N plus 100 for the child whose root is tests/base, and plus 200 for tests/actors. */
static sheaf_future *fetch_by_root(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    const char *folder = strrchr(fetch->root, '/') + 1;
    int32_t number = *fetch->path - '0';
    number += !strcmp(folder, "base") ? 100 : !strcmp(folder, "actors") ? 200 : 0;
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_INT32, 0, NULL, &number, &value);
    return sheaf_future_of(status, value);
}

static sheaf_status equip(fixture *self) {
    static const char *const names[] = {"wire0", "wire1", "wire2"};
    for (size_t i = 0; i < CHILDREN; i++) {
        self->wires[i] = (wire){.answers_left = -1, .failure = SHEAF_UNAVAILABLE};
        sheaf_executor_definition definition = {.size = sizeof definition,
                                                .name = names[i],
                                                .user_data = &self->wires[i],
                                                .embed = count_bytes,
                                                .call = count_call,
                                                .compute = answer_or_fail};
        SHEAF_TRY(sheaf_runtime_add_executor(self->runtime, &definition));
    }
    sheaf_backend_definition backend = {
        .size = sizeof backend, .scheme = "at", .fetch = fetch_by_root};
    return sheaf_runtime_add_backend(self->runtime, &backend);
}

static int set_up(void **state) {
    fixture *self = *state = test_calloc(1, sizeof *self);
    self->runtime = runtime_with(2);
    assert_ok(equip(self));
    return 0;
}

static int tear_down(void **state) {
    sheaf_runtime_destroy(((fixture *)*state)->runtime);
    test_free(*state);
    return 0;
}

#define CHILD(wire, root)                                                                          \
    "['" wire "', 'resolving', 'federating', 'sequence', {'executor': 'data', 'root': '" root      \
    "'}, 'eager']"
#define A CHILD("wire0", "tests")
#define B CHILD("wire1", "tests/base")
#define C CHILD("wire2", "tests/actors")
#define OVER(options, children)                                                                    \
    "['resolving', {'executor': 'composing', " options " 'children': " children                    \
    "}, " LOCAL_ENTRIES "]"
#define THREE(options) "{'stack': " OVER(options, "{'a': " A ", 'b': " B ", 'c': " C "}") "}"
#define AT(path) "{'$data': '" path "'}"

#define SAME "(x: {int32}@CLIENTS -> federated_map((v: int32 -> v + 0), x))"
#define CENTRED                                                                                    \
    "(x: {float32}@CLIENTS -> let y = federated_map((v: float32 -> 2 * v), x), m = "               \
    "federated_mean(y), d = federated_map((v: float32, m: float32 -> v - m), federated_zip(<y, "   \
    "federated_broadcast(m)>)) in <m, federated_max(d), d, federated_collect(y)>)"
#define SIX "[1, 2, 30, 40, 5, 8]"
#define CENTRED_WITHOUT_B "[8.0, 8.0, [-6.0, -4.0, 0.0, 0.0, 2.0, 8.0], [2.0, 4.0, 10.0, 16.0]]"

static sheaf_context *new_context(void) {
    sheaf_context *context;
    assert_ok(sheaf_context_create(NULL, &context));
    return context;
}

/* Takes `context`. `expected` has the lost children and then their clients, as in "b 2 3". */
static void assert_client_failures(sheaf_context *context, const char *expected) {
    sheaf_text text = {0};
    const char *name;
    size_t client;
    sheaf_status error;
    for (size_t i = 0; sheaf_context_lost(context, i, &name, &error); i++) {
        assert_non_null(strstr(sheaf_status_message(error), "the wire is cut"));
        sheaf_text_printf(&text, "%s%s", i ? " " : "", name);
    }
    for (size_t i = 0; sheaf_context_failure(context, i, &client, &error); i++)
        sheaf_text_printf(&text, " %zu", client);
    char *found;
    assert_ok(sheaf_text_finish(&text, &found));
    assert_string_equal(found, expected);
    sheaf_release(found);
    sheaf_release(context);
}

static void assert_survivors_give(sheaf_executor *stack, const char *program, const char *argument,
                                  const char *result, const char *failures) {
    sheaf_context *context = new_context();
    assert_gives(start_program(stack, context, program, argument), result);
    assert_client_failures(context, failures);
}

static void clients_run_where_their_data_is(void **state) {
    sheaf_executor *stack = stack_of(((fixture *)*state)->runtime, THREE(""));
    assert_runs(stack, SAME, "[" AT("at:1") "," AT("at:2") "," AT("at:3") "]", "[1, 102, 203]");
    assert_runs(stack, SAME,
                "[" AT("child:c/at:1") "," AT("at:2") "," AT("child:a/at:3") "," AT(
                    "child:c/at:4") "," AT("at:5") "," AT("at:6") "]",
                "[201, 102, 3, 204, 5, 106]");
    assert_runs(stack, "(x: {int32}@CLIENTS -> x)", "[" AT("child:b/at:1") ", 7]", "[101, 7]");
    assert_error(run_program(stack, SAME, "[" AT("child:d/at:1") "]", NULL), SHEAF_INVALID,
                 "no child named \"d\"; it has \"a\", \"b\", \"c\"");
    assert_error(run_program(stack, "(x: {<int32,int32>}@CLIENTS -> federated_sum(x))",
                             "[[" AT("child:a/at:1") "," AT("child:b/at:1") "]]", NULL),
                 SHEAF_INVALID, "client 0 has data at two children");
    assert_error(run_program(stack, "(x: int32 -> x)", AT("child:a/at:1"), NULL), SHEAF_INVALID,
                 "child");
    sheaf_release(stack);
}

static void shares_weigh_the_children(void **state) {
    sheaf_executor *stack = stack_of(((fixture *)*state)->runtime, THREE("'shares': [1, 1, 2],"));
    assert_runs(stack, SAME, "[" AT("at:1") "," AT("at:1") "," AT("at:1") "," AT("at:1") "]",
                "[1, 101, 201, 201]");
    sheaf_release(stack);
}

static sheaf_handle *handle_of(sheaf_executor *stack, sheaf_value *value) {
    sheaf_handle *handle;
    assert_ok(sheaf_executor_create_value(stack, NULL, value, NULL, &handle));
    sheaf_release(value);
    return handle;
}

static sheaf_handle *members_of(sheaf_executor *stack, const char *json) {
    sheaf_type *type, *member = scalar_type(SHEAF_INT32);
    assert_ok(sheaf_type_federated(member, SHEAF_AT_CLIENTS, &type));
    sheaf_release(member);
    return handle_of(stack, value_of(type, json));
}

/* Takes `argument`. */
static sheaf_handle *call_text(sheaf_executor *stack, const char *text, sheaf_handle *argument) {
    sheaf_computation *program;
    sheaf_value *function;
    sheaf_handle *result;
    assert_ok(sheaf_computation_from_text(text, &program));
    assert_ok(sheaf_value_function(program, &function));
    sheaf_handle *callee = handle_of(stack, function);
    assert_ok(sheaf_executor_create_call(stack, NULL, callee, argument, &result));
    sheaf_release(callee);
    sheaf_release(argument);
    sheaf_release(program);
    return result;
}

static void clients_stay_with_their_state_unless_their_data_is_elsewhere(void **state) {
    sheaf_executor *stack = stack_of(((fixture *)*state)->runtime, THREE(""));
    sheaf_handle *kept = call_text(
        stack, SAME,
        members_of(stack, "[{\"$data\": \"child:c/at:1\"}, {\"$data\": \"child:b/at:2\"}]"));
    const char *rows[][2] = {
        {"[{\"$data\": \"at:0\"}, {\"$data\": \"at:0\"}]", "[401, 202]"},
        {"[{\"$data\": \"child:a/at:0\"}, {\"$data\": \"at:0\"}]", "[201, 202]"}};
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++) {
        sheaf_handle *pair[] = {kept, members_of(stack, rows[i][0])}, *both;
        assert_ok(sheaf_executor_create_struct(stack, NULL, 2, NULL, pair, &both));
        sheaf_handle *sums = call_text(stack,
                                       "(a: {int32}@CLIENTS, b: {int32}@CLIENTS -> federated_map("
                                       "(a: int32, b: int32 -> a + b), federated_zip(<a, b>)))",
                                       both);
        assert_gives(sheaf_executor_compute(stack, NULL, sums), rows[i][1]);
        sheaf_release(sums);
        sheaf_release(pair[1]);
    }
    sheaf_release(kept);
    sheaf_release(stack);
}

static void a_loss_in_any_pass_leaves_the_survivors_result(void **state) {
    fixture *self = *state;
    sheaf_executor *stack = stack_of(self->runtime, THREE("'quorum': 2,"));
    for (int answers = 0; answers < 2; answers++) {
        self->wires[0].calls = 0;
        self->wires[1].answers_left = answers;
        assert_survivors_give(stack, CENTRED, SIX, CENTRED_WITHOUT_B, "b 2 3");
        assert_int_equal(self->wires[0].calls, 2 + answers); /* the first pass is never repeated */
    }
    self->wires[1].answers_left = 2; /* it is back, and nothing is asked after the last pass */
    assert_survivors_give(stack, CENTRED, "[1, 2, 3]",
                          "[4.0, 2.0, [-2.0, 0.0, 2.0], [2.0, 4.0, 6.0]]", "");
    assert_survivors_give(stack,
                          "(x: {int32}@CLIENTS, y: {int32}@CLIENTS -> "
                          "<federated_collect(x), federated_collect(y), federated_sum(x)>)",
                          "[[1, 2, 3], [" AT("child:b/at:1") ", 5," AT("child:b/at:2") "]]",
                          "[[2], [5], 2]", "b 0 2");
    sheaf_release(stack);
}

static void a_call_fails_without_a_quorum_or_on_an_error(void **state) {
    fixture *self = *state;
    sheaf_executor *all = stack_of(self->runtime, THREE(""));
    sheaf_executor *two = stack_of(self->runtime, THREE("'quorum': 2,"));
    self->wires[1].answers_left = 0;
    assert_error(run_program(all, CENTRED, SIX, NULL), SHEAF_UNAVAILABLE,
                 "lost child b: the wire is cut; that leaves 2 of 3 children, and the quorum is 3");
    self->wires[2].answers_left = 1;
    assert_error(run_program(two, CENTRED, SIX, NULL), SHEAF_UNAVAILABLE, "lost child c");
    self->wires[2].answers_left = -1;
    self->wires[1].failure = SHEAF_FAILED;
    assert_error(run_program(two, CENTRED, SIX, NULL), SHEAF_FAILED, "child b: the wire is cut");
    self->wires[1].failure = SHEAF_DEADLINE_EXCEEDED;
    assert_survivors_give(two, CENTRED, SIX, CENTRED_WITHOUT_B, "b 2 3");
    sheaf_release(two);
    sheaf_release(all);
}

#define NESTED(outer, inner)                                                                       \
    "{'stack': " OVER(outer, "{'ab': " OVER(inner, "{'a': " A ", 'b': " B "}") ", 'c': " C "}") "}"

static void a_loss_deep_in_a_tree_counts_at_the_top(void **state) {
    fixture *self = *state;
    sheaf_executor *inner = stack_of(self->runtime, NESTED("'shares': [2, 1],", "'quorum': 1,"));
    sheaf_executor *outer = stack_of(self->runtime, NESTED("'shares': [2, 1], 'quorum': 1,", ""));
    for (int answers = 0; answers < 2; answers++) {
        self->wires[1].answers_left = answers;
        assert_survivors_give(inner, CENTRED, SIX, CENTRED_WITHOUT_B, "ab/b 2 3");
        self->wires[1].answers_left = answers;
        assert_survivors_give(outer, CENTRED, "[1, 2, 3]", "[6.0, 0.0, [0.0, 0.0, 0.0], [6.0]]",
                              "ab 0 1");
    }
    assert_survivors_give(
        inner, SAME,
        "[" AT("child:c/at:1") "," AT("child:ab/child:b/at:2") "," AT("child:ab/child:a/at:3") "]",
        "[201, 0, 3]", "ab/b 1");
    sheaf_release(outer);
    sheaf_release(inner);
}

static void what_two_passes_read_is_sent_once(void **state) {
    fixture *self = *state;
    sheaf_executor *stack = stack_of(self->runtime, THREE(""));
    assert_runs(
        stack,
        "(w: float64[4]@SERVER, x: {float32}@CLIENTS -> let b = federated_broadcast(w), f = "
        "(w: float64[4], x: float32, k: float32 -> x * k * cast(sum(w), float32)), k = "
        "federated_sum(federated_map(f, federated_zip(<b, x, x>))) in "
        "federated_sum(federated_map(f, federated_zip(<b, x, federated_broadcast(k)>))))",
        "[[1, 0, 0, 0], [1, 1, 1]]", "9.0");
    assert_int_equal(self->wires[0].bytes_sent, 4 * sizeof(double) + 2 * sizeof(float));
    sheaf_release(stack);
}

#define SELECT(select, keys)                                                                       \
    "(k: {int32[?]}@CLIENTS -> let table = federated_eval_at_server(( -> zeros(int32[100000]) + "  \
    "1)), e = " select "(" keys ", federated_value_at_server(9), table, (t: int32[100000], i: "    \
    "int32 -> sum(t) + i)) in <e, federated_sum(federated_map((s: int32* -> sequence_sum(s)), "    \
    "e))>)"

static void a_large_table_stays_at_the_server(void **state) {
    fixture *self = *state;
    sheaf_executor *stack = stack_of(self->runtime, THREE("'quorum': 2,"));
    const char *keys = "[[1, 2], [3], []]", *entries = "[[[100001, 100002], [100003], []], 300006]";
    const char *computed = SELECT("federated_select", "federated_map((k: int32[?] -> k + 0), k)");
    assert_runs(stack, SELECT("federated_select", "k"), keys, entries);
    assert_runs(stack, computed, keys, entries);
    assert_error(run_program(stack, computed, "[[10]]", NULL), SHEAF_FAILED, "a select key");
    assert_in_range(self->wires[0].bytes_sent, 1, 100);
    assert_runs(stack, SELECT("federated_secure_select", "k"), keys, entries);
    assert_in_range(self->wires[0].bytes_sent, 400000, 400200);
    self->wires[0].answers_left = 1;
    assert_survivors_give(stack, computed, keys, "[[[], [100003], []], 100003]", "a 0");
    sheaf_release(stack);
}

typedef struct trial {
    wire *cut;
    sheaf_executor *stack;
    sheaf_computation *program;
    sheaf_value *argument;
} trial;

static sheaf_status lose_a_child(void *state) {
    const trial *self = state;
    self->cut->answers_left = 1;
    return sheaf_future_wait(sheaf_executor_run(self->stack, NULL, self->program, self->argument),
                             NULL);
}

static void exhaustion_while_losing_a_child_is_an_error(void **state) {
    (void)state;
    fixture own = {.runtime = runtime_with(1)};
    assert_ok(equip(&own));
    trial self = {
        &own.wires[1],
        .stack = stack_of(own.runtime, "{'stack': " OVER("'quorum': 1,", "[" A ", " B "]") "}")};
    assert_ok(sheaf_computation_from_text(
        "(x: {int32}@CLIENTS -> federated_map((a: int32, b: int32 -> b), federated_zip(<x, "
        "federated_broadcast(federated_max(x))>)))",
        &self.program));
    self.argument =
        value_of(sheaf_retain(sheaf_type_parameter(sheaf_computation_type(self.program))),
                 "[{\"$data\": \"child:1/at:1\"}, 4]");
    assert_survives_exhaustion(lose_a_child, &self);
    sheaf_release(self.program);
    sheaf_release(self.argument);
    sheaf_release(self.stack);
    sheaf_runtime_destroy(own.runtime);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(clients_run_where_their_data_is),
        TEST(shares_weigh_the_children),
        TEST(clients_stay_with_their_state_unless_their_data_is_elsewhere),
        TEST(a_loss_in_any_pass_leaves_the_survivors_result),
        TEST(a_call_fails_without_a_quorum_or_on_an_error),
        TEST(a_loss_deep_in_a_tree_counts_at_the_top),
        TEST(what_two_passes_read_is_sent_once),
        TEST(a_large_table_stays_at_the_server),
        cmocka_unit_test(exhaustion_while_losing_a_child_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
