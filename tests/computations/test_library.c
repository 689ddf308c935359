/* A host's ops, through the public API and on real stacks. */
#include <stdatomic.h>
#include <string.h>

#include "actors/future.h"
#include "serialization/notation/words.h"
#include "tests/support/stacks.h"

typedef struct host {
    float factor;
    atomic_int released;
} host;

static host three = {.factor = 3};

static size_t count_of(const sheaf_operand *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->sizes[i];
    return count;
}

static sheaf_status scale(void *state, const sheaf_operand *operands, const sheaf_operand *result) {
    const float *in = operands[0].elements;
    float *out = result->elements;
    for (size_t i = 0; i < count_of(result); i++) {
        if (in[i] == 13)
            return sheaf_fail(SHEAF_FAILED, "element %zu is unlucky", i);
        out[i] = ((host *)state)->factor * in[i];
    }
    return SHEAF_OK;
}

static sheaf_node *scale_gradient(void *state, const sheaf_op_backward *step) {
    (void)state;
    return sheaf_build_apply_with(step->builder, step->library, "scale",
                                  SHEAF_NODES(step->gradient));
}

static sheaf_node *misshapen_gradient(void *state, const sheaf_op_backward *step) {
    (void)state;
    return SHEAF_APPLY(step->builder, "sum", step->gradient);
}

static sheaf_status infer_join(void *state, const sheaf_operand *operands, sheaf_operand *result) {
    (void)state;
    for (size_t i = 0; i < 2; i++)
        if (operands[i].dtype != SHEAF_FLOAT32 || operands[i].rank != 1)
            return sheaf_fail(SHEAF_INVALID, "operand %zu is no vector of float32", i + 1);
    int64_t left = operands[0].sizes[0], right = operands[1].sizes[0];
    result->sizes[0] =
        left == SHEAF_ANY_SIZE || right == SHEAF_ANY_SIZE ? SHEAF_ANY_SIZE : left + right;
    return SHEAF_OK;
}

static sheaf_status join(void *state, const sheaf_operand *operands, const sheaf_operand *result) {
    (void)state;
    size_t left = count_of(&operands[0]);
    float *out = result->elements;
    memcpy(out, operands[0].elements, left * sizeof *out);
    memcpy(out + left, operands[1].elements, count_of(&operands[1]) * sizeof *out);
    return SHEAF_OK;
}

static sheaf_status infer_nonsense(void *state, const sheaf_operand *operands,
                                   sheaf_operand *result) {
    (void)state;
    result->rank = operands[0].rank + SHEAF_MAX_RANK + 1;
    return SHEAF_OK;
}

static void count_release(void *state) {
    ((host *)state)->released++;
}

#define OP(word, count, ...)                                                                       \
    {                                                                                              \
        .size = sizeof(sheaf_op_definition), .name = (word), .user_data = &three,                  \
        .operand_count = (count), __VA_ARGS__                                                      \
    }

static const sheaf_op_definition ops[] = {
    OP("scale", 1, .kernel = scale, .gradient = scale_gradient, .release = count_release),
    OP("join", 2, .infer = infer_join, .kernel = join),
    OP("misshapen", 1, .kernel = scale, .gradient = misshapen_gradient),
    OP("nonsense", 1, .infer = infer_nonsense, .kernel = scale),
    OP("add", 2, .infer = infer_join, .kernel = join),
    OP("sum", 1, .kernel = scale),
    OP("federated_sum", 1, .kernel = scale),
};

static sheaf_library *create_library(void) {
    sheaf_library *library = NULL;
    assert_ok(sheaf_library_create(SHEAF_COUNT(ops), ops, &library));
    return library;
}

/* The library is gone before the program runs, but for the program's own hold on it. */
static sheaf_status parse(const char *text, sheaf_computation **out) {
    sheaf_library *library;
    SHEAF_TRY(sheaf_library_create(SHEAF_COUNT(ops), ops, &library));
    sheaf_status status = sheaf_computation_from_text_with(library, text, out);
    sheaf_release(library);
    return status;
}

static sheaf_future *start(sheaf_executor *stack, const char *text, const char *json) {
    sheaf_computation *program = NULL;
    sheaf_value *argument = NULL;
    sheaf_status status = parse(text, &program);
    if (!status)
        status = sheaf_value_from_json(
            json, strlen(json), sheaf_type_parameter(sheaf_computation_type(program)), &argument);
    sheaf_future *result =
        status ? sheaf_future_failed(status) : sheaf_executor_run(stack, NULL, program, argument);
    sheaf_release(argument);
    sheaf_release(program);
    return result;
}

static int start_runtime(void **state) {
    *state = runtime_with(2);
    return 0;
}

static int stop_runtime(void **state) {
    sheaf_runtime_destroy(*state);
    return 0;
}

static const char federated[] = "(x: {float32[?]}@CLIENTS -> federated_mean(federated_map("
                                "(v: float32[?] -> builtin.sum(join(scale(v), v))), x)))";

static void runs_at_clients_and_is_released_once(void **state) {
    (void)state;
    three.released = 0;
    sheaf_runtime *runtime = runtime_with(2);
    const char *const configs[] = {DEFAULT_STACK, COMPOSING_STACK};
    for (size_t i = 0; i < SHEAF_COUNT(configs); i++) {
        sheaf_executor *stack = stack_of(runtime, configs[i]);
        assert_gives(start(stack, federated, "[[1], [2, 3], [], [4, 5, 6]]"), "21.0");
        assert_gives(start(stack, federated, "[[0.5]]"), "2.0");
        sheaf_release(stack);
    }
    sheaf_runtime_destroy(runtime);
    assert_int_equal(three.released, 4);
}

static void gives_results_and_gradients(void **state) {
    static const char *const cases[][3] = {
        {"(x: float32[?] -> join(x, scale([1.0])))", "[5, 6]", "[5.0, 6.0, 3.0]"},
        {"grad((x: float32 -> scale(x) * x))", "2", "12.0"},
        {"grad(grad((x: float32 -> scale(x * x))))", "2", "6.0"},
        {"(x: float32* -> sequence_reduce(x, 0.0, (a: float32, b: float32 -> scale(a) + b)))",
         "[1, 2]", "5.0"},
        {"(x: float32[1] -> <add(x, x), x + x, builtin.add(x, x)>)", "[2]",
         "[[2.0, 2.0], [4.0], [4.0]]"},
        {"(x: float32[2] -> <sum(x), mean(x), federated_sum(x)>)", "[2, 4]",
         "[[6.0, 12.0], 3.0, [6.0, 12.0]]"},
        {"let scale = (y: float32 -> y) in (x: float32 -> scale(x))", "2", "2.0"},
    };
    sheaf_executor *stack = stack_of(*state, DEFAULT_STACK);
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_gives(start(stack, cases[i][0], cases[i][1]), cases[i][2]);
    sheaf_release(stack);
}

static void errors_name_the_op(void **state) {
    static const char *const cases[][2] = {
        {"(x: int32[1] -> join(x, x))", "join: operand 1 is no vector of float32"},
        {"(x: float32[1] -> join(x))", "join takes 2 operands"},
        {"(x: float32[1] -> scale(<x, x>))", "scale: operand 1: expected a tensor"},
        {"(x: float32[1] -> scal(x))", "did you mean scale?"},
        {"(x: float32[1] -> scale)", "scale is an op and can only be called"},
        {"(x: float32[1] -> builtin.scale(x))", "unknown name scale"},
        {"(x: float32[1] -> builtin.(x))", "the name of a built-in"},
        {"(x: float32[1] -> nonsense(x))", "nonsense: its type rule"},
        {"grad((x: float32[1] -> mean(join(x, x))))", "join has no gradient"},
        {"grad((x: float32[1] -> mean(misshapen(x))))", "expected float32[1], found float32"},
    };
    sheaf_executor *stack = stack_of(*state, DEFAULT_STACK);
    sheaf_value *result;
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_error(sheaf_future_wait(start(stack, cases[i][0], "[1]"), &result), SHEAF_INVALID,
                     cases[i][1]);
    assert_error(sheaf_future_wait(start(stack, federated, "[[1], [2, 13]]"), &result),
                 SHEAF_FAILED, "scale: element 1 is unlucky");
    sheaf_release(stack);
}

static void assert_stored(const sheaf_library *library, const sheaf_computation *program,
                          sheaf_status (*write)(const sheaf_computation *, char **),
                          const char *absent) {
    char *text, *folder = temporary_folder();
    sheaf_computation *again = NULL;
    assert_ok(write(program, &text));
    char *path = put_text(folder, "program", text);
    assert_ok(sheaf_computation_load_with(library, path, &again));
    assert_true(sheaf_computation_equal(program, again));
    sheaf_release(again);
    assert_error(sheaf_computation_load(path, &again), SHEAF_INVALID, absent);
    sheaf_release(path);
    sheaf_release(folder);
    sheaf_release(text);
}

static void is_stored_by_name(void **state) {
    (void)state;
    static const char *const programs[] = {
        federated,
        "(x: float32[?] -> let y = scale(x) in <add(y, y), y + y, sum(y), mean(y)>)",
        "let f = (x: float32 -> scale(x)) in (scale: {float32}@CLIENTS, builtin: float32 -> "
        "<f(builtin), federated_mean(scale)>)",
        "(x: {float32}@CLIENTS -> <scale(1.0), builtin.federated_sum(x)>)",
    };
    sheaf_library *library = create_library();
    for (size_t i = 0; i < SHEAF_COUNT(programs); i++) {
        sheaf_computation *program = NULL;
        assert_ok(sheaf_computation_from_text_with(library, programs[i], &program));
        assert_stored(library, program, sheaf_computation_to_text, "unknown name");
        assert_stored(library, program, sheaf_computation_to_json,
                      "needs a library with the op \"scale\"");
        sheaf_release(program);
    }
    sheaf_release(library);
}

static void assert_refused(sheaf_op_definition second, const char *part) {
    sheaf_library *library;
    three.released = 0;
    assert_error(sheaf_library_create(2, (sheaf_op_definition[]){ops[0], second}, &library),
                 SHEAF_INVALID, part);
    assert_int_equal(three.released, 0);
}

static void refuses_bad_definitions(void **state) {
    (void)state;
    const char *const names[] = {NULL, "", "2x", "a-b", "a_name_that_is_longer_than_any_may_be"};
    sheaf_op_definition op = ops[1];
    for (size_t i = 0; i < SHEAF_COUNT(names); i++) {
        op.name = names[i];
        assert_refused(op, "ops[1]: expected a name");
    }
    for (size_t i = 0; (op.name = sheaf_keyword_at(i)); i++)
        assert_refused(op, "is a word of the notation");
    assert_refused(ops[0], "scale is defined twice");
    assert_refused((sheaf_op_definition)OP("idle", 1, .kernel = NULL), "idle has no kernel");
    assert_refused((sheaf_op_definition)OP("none", 0, .kernel = scale), "cannot take 0 operands");
    assert_refused((sheaf_op_definition){.name = "sizeless"}, "`size`");
}

static void reads_definitions_of_another_size(void **state) {
    (void)state;
    struct {
        sheaf_op_definition known;
        void *later;
    } newer[] = {{ops[0], NULL}, {ops[1], NULL}};
    newer[0].known.size = newer[1].known.size = sizeof *newer;
    sheaf_library *library = NULL;
    sheaf_computation *program = NULL;
    assert_ok(sheaf_library_create(2, (const void *)newer, &library));
    assert_ok(sheaf_computation_from_text_with(library, "join([1.0], [2.0, 3.0])", &program));
    assert_type(sheaf_computation_type(program), "float32[3]");
    sheaf_release(program);
    sheaf_release(library);
}

static sheaf_status print_and_run(void *stack) {
    static const char text[] = "grad((x: float32[?] -> mean(scale(x))))";
    sheaf_computation *program;
    char *printed = NULL;
    SHEAF_TRY(parse(text, &program));
    sheaf_status status = sheaf_computation_to_text(program, &printed);
    sheaf_release(printed);
    sheaf_release(program);
    SHEAF_TRY(status);
    sheaf_value *result;
    SHEAF_TRY(sheaf_future_wait(start(stack, text, "[1, 2]"), &result));
    sheaf_release(result);
    return SHEAF_OK;
}

static void survives_exhaustion(void **state) {
    sheaf_executor *stack = stack_of(*state, DEFAULT_STACK);
    assert_survives_exhaustion(print_and_run, stack);
    sheaf_release(stack);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_at_clients_and_is_released_once),
        cmocka_unit_test(refuses_bad_definitions),
        cmocka_unit_test(reads_definitions_of_another_size),
        cmocka_unit_test(is_stored_by_name),
        cmocka_unit_test(gives_results_and_gradients),
        cmocka_unit_test(errors_name_the_op),
        cmocka_unit_test(survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, start_runtime, stop_runtime);
}
