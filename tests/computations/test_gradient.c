/* Gradients against finite differences, and what the backward pass builds and refuses. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "computations/op.h"
#include "tests/support/evaluate.h"
#include "tests/support/programs.h"
#include "tests/support/values.h"

#define STEP 1e-6
#define TOLERANCE 2e-6

/* An expression of `a` and `b`, float64 tensors of these sizes with elements in [0.25, 1.25). */
typedef struct example {
    const char *expression;
    char a[12], b[12];
} example;

static const example examples[] = {
    {"add(a, b)", "[2,1]", "[3]"},
    {"subtract(a, b)", "[1,3]", "[2,3]"},
    {"multiply(a, b) * a", "[2,3]", ""},
    {"multiply(a, a)", "[3]", ""},
    {"divide(a, b)", "[3]", "[2,1]"},
    {"divide_or_zero(a, relu(b - 0.75))", "[6]", "[6]"},
    {"remainder(3 * a, b)", "[4]", "[4]"},
    {"power(a, b) + power(a - 2, 3) + power(0 * a, 0) + power(0, b)", "[3]", "[2,3]"},
    {"maximum(a, b)", "[2,3]", "[3]"},
    {"minimum(a, b) + clip(a, 0.5, 1.0)", "[2,3]", "[2,1]"},
    {"relu_gradient(a, b - 0.75)", "[6]", "[2,6]"},
    {"relu(a - b)", "[6]", "[6]"},
    {"abs(a - b)", "[6]", "[6]"},
    {"negative(a) + square(b)", "[2]", "[2]"},
    {"sqrt(a) + exp(b)", "[2]", "[2]"},
    {"log(a) + log1p(b)", "[2]", "[2]"},
    {"tanh(a) + sigmoid(b)", "[2]", "[2]"},
    {"erf(a - b) + gelu(3 * (a - b)) * gelu_tanh(4 * b - 3)", "[4]", "[4]"},
    {"gelu_gradient(a, 4 * b - 3) + gelu_tanh_gradient(b, 4 * a - 3)", "[4]", "[2,1]"},
    {"where(isnan(bitcast(a, a)), a, expm1(a) * atan2(a, b))", "[2]", "[2]"},
    {"sin(a) + cos(b)", "[2]", "[2]"},
    {"a * (floor(a) + ceil(a) + round(b) + sign(b) + floor_divide(a, b))", "[3]", "[3]"},
    {"where(less(a, b), a, b * b)", "[2,1]", "[4]"},
    {"where([[true], [false]], a, b)", "[3]", "[3]"},

    {"broadcast_to(a, [2, 3, 2])", "[3,1]", ""},
    {"broadcast_like(a, b) * b", "[1,2]", "[3,2]"},
    {"reshape(a, [3, -1]) * reshape_like(b, zeros(int8[3,2]))", "[2,3]", "[6]"},
    {"expand_dims(a, [0, 2]) * squeeze(b, 0)", "[2]", "[1,3]"},
    {"same_shape(a, b) * b", "[2]", "[2]"},
    {"ensure_shape(a, [2, -1]) * b", "[2,3]", "[3]"},
    {"prevent_gradient(cast(greater(a, 9), float64), \"x\") * a * b", "[2]", "[2]"},
    {"require_shape(a, b, \"x\") * b", "[2]", "[2]"},
    {"require(a, less(a, 2), \"small\")", "[2]", ""},

    {"sum(a, [0, -1]) * sum(b)", "[2,3,2]", "[2,2]"},
    {"sum_like(a, b) * b", "[2,3,2]", "[3,1]"},
    {"mean(a, 0) * mean(b)", "[2,3]", "[3]"},
    {"prod(a, 1) + prod(b)", "[2,3]", "[3]"},
    {"max(a, 1) * max(b)", "[2,3]", "[3]"},
    {"min(a, [0, 2]) * min(b, 0)", "[2,3,2]", "[3]"},
    {"cumsum(a, 1) * reshape(cumsum(b), [2, 3])", "[2,3]", "[3,2]"},

    {"matmul(a, b)", "[2,3]", "[3,4]"},
    {"matmul(a, b)", "[3]", "[3]"},
    {"matmul(a, b)", "[3]", "[2,3,2]"},
    {"matmul(a, b)", "[2,2,3]", "[3]"},
    {"matmul(a, b)", "[2,2,3]", "[3,2]"},
    {"matmul(a, b)", "[2,1,2,3]", "[3,3,2]"},
    {"matmul_transpose_a(a, b)", "[2,3,2]", "[3,4]"},
    {"matmul_transpose_b(a, b)", "[2,3]", "[2,4,3]"},
    {"matmul_transpose_b(a, b)", "[2,2,3]", "[4,3]"},
    {"softmax(a) * softmax(b)", "[2,3]", "[3]"},
    {"pick(log_softmax(matmul(a, b)), [2, 0])", "[2,2]", "[2,3]"},
    {"normalize(a, [0, 2], b, true) + normalize(a, 1, b, false)", "[2,3,2]", ""},
    {"normalize_gradient(a, b, -1, mean(a), true) * normalize_gradient(b, a, 0, mean(b), false)",
     "[2,3]", "[2,3]"},
    {"group_norm(a, 2, b, b * b, 0.1) + layer_norm(a, b, 0, 0.1) * rms_norm(a, b)", "[2,2,4]",
     "[4]"},
    {"broadcast_from(a, b, const(int64[6], [1, 1, 1, 2, 1, 2])) * sum(b)", "[2]", "[3,4]"},
    {"log_softmax_gradient(a, b)", "[2,3]", "[2,3]"},
    {"attention(a, b, concatenate(sin(b), b, -1))", "[2,2,2,2]", "[2,3,2,2]"},
    {"attention(a, sin(3 * a), a * a, b, true)", "[3,2,2]", "[2,1,3]"},
    {"attention(a, sin(3 * a), a * a, [false, true, true], true, b)", "[3,2,2]", ""},
    {"attention(a, sin(3 * a), a * a, [false, true, true], true, 2, b)", "[3,1,2]", ""},
    {"attention_gradient(a, sin(3 * a), b, b * b)", "[2,1,2]", "[3,1,2]"},

    {"conv2d(a, b, [2, 1], [1, 0, 2, 1])", "[2,4,2,2]", "[2,3,2,2]"},
    {"conv2d(a, b, [1, 2], [0, 1, 0, 0], [2, 1])", "[1,3,5,1]", "[2,2,1,2]"},
    {"conv2d(a, b, [1, 2], [1, 0, 0, 1])", "[1,2,3,4]", "[2,2,2,6]"},
    {"conv2d(a, b, [1, 1], [0, 1, 1, 0])", "[2,2,2,2]", "[2,2,1,4]"},
    {"conv1d(a, b, 2, [2, 1], 2)", "[2,5,2]", "[2,1,2]"},
    {"conv2d_transpose(a, b, [2, 3], [1, 0, 0, -2])", "[1,2,2,2]", "[3,2,1,2]"},
    {"conv2d_transpose(a, b, [1, 2], [0, 1, 1, 1], [2, 1], 2)", "[1,2,2,4]", "[2,2,1,4]"},
    {"conv2d_input_gradient(a, b, zeros(float64[1,3,3,1]), [1, 1], [0, 0, 0, 0])", "[1,2,2,2]",
     "[2,2,1,2]"},
    {"conv2d_kernel_gradient(a, b, zeros(float64[2,2,1,2]), [1, 1], [0, 0, 0, 1], [1, 2])",
     "[1,3,3,1]", "[1,2,2,2]"},
    {"max_pool2d(a, [2, 3], [1, 2], [1, 0, 1, 1]) * b", "[2,2,3,2]", "[2]"},
    {"max_pool2d_select(a, b, [2, 2], [1, 1], [0, 0, 0, 0])", "[1,3,3,1]", "[1,3,3,1]"},
    {"max_pool2d_gradient(a, b, [2, 2], [1, 1], [0, 0, 0, 0])", "[1,2,2,1]", "[1,3,3,1]"},
    {"average_pool2d(a, [2, 3], [1, 2], [1, 0, 1, 1]) * b", "[2,2,3,2]", "[2]"},
    {"average_pool2d_gradient(a, b, [2, 2], [2, 2], [0, 1, 0, 1])", "[1,2,2,1]", "[1,3,3,1]"},

    {"transpose(a, [2, 0, 1]) * transpose(b)", "[2,3,4]", "[3,2]"},
    {"flip(a, 1) * flip(b)", "[2,3]", "[2,3]"},
    {"concatenate(a, b, a * a, -1)", "[2,3]", "[2,1]"},
    {"concatenate(zeros(float64[1,2]), a, b, 0)", "[0,2]", "[2,2]"},
    {"stack(a, b, a, -2)", "[2,3]", "[2,3]"},
    {"slice(a, [1, 1], [-1, 2]) * slice_like(a, shape([[1]]), b)", "[3,4]", "[2,2]"},
    {"pad(a, [[1, 0], [0, 2]]) + pad_like(a, [0, 1], b) * b", "[2,2]", "[3,4]"},
    {"slice(a, [2, 0], [2, -1], [-2, 3]) * b", "[3,4]", "[2,2]"},
    {"pad_like(a, [0, 3], b, [2, -1]) + b", "[2,2]", "[3,4]"},
    {"top_k(a, 2).values * top_k(b, 3, 0).values", "[3,4]", "[4,2]"},
    {"sort(a) * sort(b, 0)", "[3,4]", "[3,4]"},
    {"lookup([5, 6, 7], a, [[7, 1], [7, 5]], b)", "[3]", ""},
    {"sort_by(a, b, 0)", "[4,2]", "[4,2]"},
    {"gather(a, [[2, 0], [2, 2]], 1) * gather(b, 1)", "[2,3]", "[2,2]"},
    {"scatter_add(a, [1, 1], b)", "[3,2]", "[2,2]"},
    {"unpick(a, [1, 0], b) * b", "[2]", "[2,3]"},

    {"cond(less(sum(a), 9), ( -> a * b), ( -> exp(a)))", "[2]", "[2]"},
    {"cond(less(sum(a), 0), ( -> a * b), ( -> exp(a)))", "[2]", "[2]"},
    {"a * cond(less(b, 9), ( -> p), ( -> <a=a * a, b=b>)).a", "[2]", ""},
    {"let s = <a * a, 1>, r = cond(less(b, 9), ( -> <s, p.b * b>), ( -> <<a, 2>, b>)) in r[0][0] * "
     "r[1] * cond(less(b, 0), ( -> b), ( -> r[1]))",
     "[2]", ""},
    {"let c = a * b, f = ( -> sin(c) * p.b) in cond(less(b, 0), ( -> a), ( -> c * cond(less(b, 9), "
     "f, ( -> a))))",
     "[2]", ""},
    {"b * cond(less(b, 9), ( -> cast(2, float64)), ( -> cast(3, float64)))", "", ""},
    {"cond(less(b, 9), ( -> (x: float64[?] -> x)(concatenate(a, a, 0))), ( -> a)) * b", "[2]", ""},
};

/* `f` and `h` weigh each element of the expression, and of its gradient, by a random number. */
static const char differentiated[] =
    "let type P = <a=float64%s, b=float64%s>,"
    " f = (p: P -> let a = p.a, b = p.b, y = (%s) in sum(sin(y) * random_normal_like(1, y))),"
    " h = (p: P -> let g = grad(f)(p) in"
    "   sum(g.a * random_normal_like(2, g.a)) + sum(g.b * random_normal_like(3, g.b)))"
    " in (p: P -> <<f(p), grad(f)(p)>, <h(p), grad(h)(p)>>)";

static sheaf_computation *parse_resolved(const char *text) {
    sheaf_computation *program = parsed(text), *resolved;
    assert_ok(sheaf_annotate(sheaf_resolve(program, &resolved), "%s", text));
    sheaf_release(program);
    return resolved;
}

static void forget_sizes(char *sizes) {
    for (; *sizes; sizes++)
        if (isdigit(*sizes))
            *sizes = '?';
}

static sheaf_computation *differentiate(const example *sample, bool sizes_known) {
    example sizes = *sample;
    char text[1024];
    if (!sizes_known) {
        forget_sizes(sizes.a);
        forget_sizes(sizes.b);
    }
    snprintf(text, sizeof text, differentiated, sizes.a, sizes.b, sample->expression);
    return parse_resolved(text);
}

static double *reals_of(const sheaf_value *tensor) {
    return tensor->tensor.elements;
}

static sheaf_value *random_point(const sheaf_type *type) {
    sheaf_value *leaves[2];
    for (size_t leaf = 0; leaf < 2; leaf++) {
        const sheaf_type *field = type->fields.types[leaf];
        assert_ok(sheaf_tensor_create(SHEAF_FLOAT64, field->tensor.rank, field->tensor.sizes,
                                      &leaves[leaf]));
        for (size_t i = 0; i < leaves[leaf]->tensor.count; i++)
            reals_of(leaves[leaf])[i] =
                0.25 + (double)sheaf_random_below(leaf, i, 1 << 20) / (1 << 20);
    }
    return struct_of(2, "a", leaves[0], "b", leaves[1]);
}

static sheaf_value *run_at(const sheaf_computation *function, const sheaf_value *point) {
    sheaf_value *result;
    assert_ok(evaluate(function, point, &result));
    return result;
}

/* Part 0 is the function's value, and part 1 its gradient. */
static const sheaf_value *part_of(const sheaf_value *result, size_t order, size_t part) {
    return sheaf_value_item(sheaf_value_item(result, order), part);
}

/* The slopes of `f` and `h` along one element of `point`. */
static void measure_slopes(const sheaf_computation *function, const sheaf_value *point,
                           double *element, double slopes[2]) {
    double middle = *element;
    *element = middle + STEP;
    sheaf_value *above = run_at(function, point);
    *element = middle - STEP;
    sheaf_value *below = run_at(function, point);
    *element = middle;
    for (size_t order = 0; order < 2; order++)
        slopes[order] =
            (*reals_of(part_of(above, order, 0)) - *reals_of(part_of(below, order, 0))) /
            (2 * STEP);
    sheaf_release(above);
    sheaf_release(below);
}

static void check_at(const char *expression, const sheaf_computation *function,
                     const sheaf_value *point) {
    sheaf_value *exact = run_at(function, point);
    for (size_t leaf = 0; leaf < 2; leaf++) {
        const sheaf_value *input = sheaf_value_item(point, leaf);
        for (size_t i = 0; i < input->tensor.count; i++) {
            double slopes[2];
            measure_slopes(function, point, reals_of(input) + i, slopes);
            for (size_t order = 0; order < 2; order++) {
                const sheaf_value *gradient = sheaf_value_item(part_of(exact, order, 1), leaf);
                assert_int_equal(gradient->tensor.count, input->tensor.count);
                check_near(reals_of(gradient)[i], slopes[order], TOLERANCE, expression,
                           (int)order + 1);
            }
        }
    }
    sheaf_release(exact);
}

static void test_against_finite_differences(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(examples); i++) {
        sheaf_computation *known = differentiate(&examples[i], true);
        sheaf_computation *unknown = differentiate(&examples[i], false);
        sheaf_value *point = random_point(sheaf_type_parameter(known->type));
        check_at(examples[i].expression, known, point);
        check_at(examples[i].expression, unknown, point);
        sheaf_release(point);
        sheaf_release(unknown);
        sheaf_release(known);
    }
}

static void test_product_with_zeros(void **state) {
    (void)state;
    sheaf_computation *function = differentiate(&(example){"prod(a, 1) + b", "[3,4]", ""}, true);
    sheaf_value *point = value_of(sheaf_retain(sheaf_type_parameter(function->type)),
                                  "[[[2, 0, 3, 1], [0, 2, 0, 3], [0, 0, 2, 0]], 0.5]");
    check_at("prod", function, point);
    sheaf_release(point);
    sheaf_release(function);
}

/* Where finite differences say nothing. */
static const struct {
    const char *program, *json;
} conventions[] = {
    {"grad((x: float32[3] -> max(x)))([2.0, 1.0, 2.0])", "[0.5, 0, 0.5]"},
    {"grad((x: float32[2] -> sum(minimum(x, 1.0))))([1.0, 0.0])", "[0.5, 1]"},
    {"grad((x: float32 -> relu(x) + abs(x)))(0.0)", "0"},
    {"grad((x: float32 -> x * stop_gradient(x)))(3.0)", "3"},
    {"grad((x: float32 -> cast(cast(x, int32), float32)))(3.0)", "0"},
    {"grad((x: float32 -> square(cast(x, float64))))(3.0)", "6"},
    {"grad((x: float16 -> cast(x, float64) * cast(cast(x, float32), float64)))(cast(3, float16))",
     "6"},
    {"grad(grad(grad((x: float32 -> cond(less(x, 0), ( -> x), ( -> x * x * x * x))))))(2.0)", "48"},
    {"grad((x: float32 -> x))(3.0)", "1"},
    {"let k = 2.0 in grad((x: float32[?], s: str, n: int8[?] -> k))([1.0], \"s\", zeros(int8[2]))",
     "[[0], \"\", [0, 0]]"},
    {"grad((x: float32 -> x * iterate(3, 1.0, (s: float32, i: int32 -> s * 2))))(1.0)", "8"},
};

static void test_conventions(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(conventions); i++) {
        sheaf_computation *program = parsed(conventions[i].program);
        sheaf_value *found = run_at(program, NULL);
        sheaf_value *expected = value_of(sheaf_retain(program->type), conventions[i].json);
        if (!sheaf_value_equal(found, expected))
            fail_at(__FILE__, __LINE__, "%s is not %s", conventions[i].program,
                    conventions[i].json);
        sheaf_release(expected);
        sheaf_release(found);
        sheaf_release(program);
    }
}

static bool calls(const char *text, const char *name) {
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || strchr(" (", at[-1])) && at[strlen(name)] == '(')
            return true;
    return false;
}

static void test_every_gradient_has_an_example(void **state) {
    (void)state;
    const sheaf_op *op;
    for (size_t i = 0; (op = sheaf_op_at(i)); i++) {
        bool covered = !op->gradient || op == sheaf_op_named("orthonormalize"); /* it refuses */
        for (size_t j = 0; j < SHEAF_COUNT(examples); j++)
            covered |= calls(examples[j].expression, op->name);
        /* A cast between floats leaves float64, so its examples are among the conventions. */
        if (!covered && op->kind != SHEAF_OP_CAST)
            fail_at(__FILE__, __LINE__, "the gradient of %s has no example", op->name);
    }
}

static size_t count_uses(const sheaf_computation *computation, const char *name) {
    size_t uses = 0;
    for (size_t i = 0; i < computation->count; i++) {
        const sheaf_instruction *instruction = &computation->instructions[i];
        uses +=
            instruction->form == SHEAF_FORM_OP && instruction->detail.op == sheaf_op_named(name);
    }
    return uses;
}

static void test_a_dense_network_gets_what_the_compiler_fuses(void **state) {
    (void)state;
    sheaf_computation *gradient = parse_resolved(
        "let type W = <a=float32[5,4], b=float32[4], c=float32[4,3], d=float32[3]>,"
        " loss = (w: W, x: float32[?,5], y: int32[?] ->"
        "   mean(-pick(log_softmax(matmul(relu(matmul(x, w.a) + w.b), w.c) + w.d), y)))"
        " in (w: W, x: float32[?,5], y: int32[?] -> grad(loss)(w, x, y).w)");
    assert_int_equal(count_uses(gradient, "matmul_transpose_a"), 2);
    assert_int_equal(count_uses(gradient, "matmul_transpose_b"), 1); /* none for `x` */
    assert_int_equal(count_uses(gradient, "transpose"), 0);
    assert_int_equal(count_uses(gradient, "relu_gradient"), 1);
    assert_int_equal(count_uses(gradient, "log_softmax_gradient"), 1);
    assert_int_equal(count_uses(gradient, "sum_like"), 2); /* the biases */
    sheaf_release(gradient);
}

static sheaf_status resolve_text(void *text) {
    sheaf_computation *program, *resolved = NULL;
    SHEAF_TRY(sheaf_computation_from_text(text, &program));
    sheaf_status status = sheaf_resolve(program, &resolved);
    sheaf_release(resolved);
    sheaf_release(program);
    return status;
}

static void test_intrinsics_stop_only_the_gradients_that_meet_them(void **state) {
    (void)state;
    assert_error(resolve_text("grad((x: float32 -> while_loop(9, x, (s: float32 -> less(s, 5)), "
                              "(s: float32 -> s * x))))"),
                 SHEAF_INVALID, "cannot differentiate through while_loop");
    assert_error(resolve_text("grad((x: float32[2] -> cond(less(sum(x), 0), ( -> 0.0), ( -> "
                              "sequence_next(sequence_rows(x)).element))))"),
                 SHEAF_INVALID, "cannot differentiate through sequence_next");
    assert_ok(resolve_text("grad((x: float32, s: float32* -> x * sequence_sum(s)))"));
    assert_ok(
        resolve_text("grad((x: float32[2] -> stop_gradient(sequence_sum(sequence_rows(x)))))"));
}

/* Neither the depth of a chain nor the width of a concatenation may cost more than linearly. */
static void test_large_functions(void **state) {
    (void)state;
    enum {
        PARTS = 5000
    };
    sheaf_builder *builder;
    assert_ok(sheaf_builder_create(&builder));
    sheaf_type *type = tensor_type(SHEAF_FLOAT64, 1, 1);
    sheaf_node *parts[PARTS + 1] = {sheaf_build_parameter(builder, type)};
    for (size_t i = 1; i < PARTS; i++)
        parts[i] = SHEAF_APPLY(builder, "add", parts[i - 1], parts[0]);
    parts[PARTS] = sheaf_build_integer(builder, 0);
    sheaf_node *total =
        SHEAF_APPLY(builder, "sum", sheaf_build_apply(builder, "concatenate", PARTS + 1, parts));
    sheaf_node *gradient = sheaf_build_gradient(builder, total, parts[0]);
    sheaf_computation *function;
    assert_ok(sheaf_builder_finish(builder, sheaf_build_lambda(builder, gradient), &function));
    assert_that(function->count < (size_t)12 * PARTS);
    sheaf_value *point = value_of(type, "[1]"), *found = run_at(function, point);
    assert_near(*reals_of(found), PARTS * (PARTS + 1) / 2.0, 0);
    sheaf_release(found);
    sheaf_release(point);
    sheaf_release(function);
    sheaf_release(builder);
}

static void test_running_out_of_memory(void **state) {
    (void)state;
    assert_survives_exhaustion(
        resolve_text,
        "grad((p: <a=float32[?,2], b=float32[2], n=str> -> mean(cond(less(sum(p.b), 0),"
        " ( -> matmul(concatenate(p.a, transpose(p.a, [0, 1]), 0), p.b)),"
        " ( -> cond(less(sum(p.a), 0), ( -> pad(sum(p.a, 1), 1)), ( -> max(p.a, 1))))))))");
    assert_survives_exhaustion(
        resolve_text,
        "let cell = (w: float32[2,2] -> (s: float32[?,2], r: float32[?,2] ->"
        " <tanh(matmul(s, w) + matmul(r, w) + sum(w)), s>))"
        " in grad((x: float32[?,?,2], w: float32[2,2] -> let y = scan(x, sum(x, 0), cell(w)),"
        " rows = sequence_rows(y.outputs) in sum(sequence_sum(sequence_zip(rows,"
        " sequence_take(sequence_scan(rows, y.state, cell(w)), 2)))[1])))");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_against_finite_differences),
        cmocka_unit_test(test_product_with_zeros),
        cmocka_unit_test(test_conventions),
        cmocka_unit_test(test_every_gradient_has_an_example),
        cmocka_unit_test(test_a_dense_network_gets_what_the_compiler_fuses),
        cmocka_unit_test(test_intrinsics_stop_only_the_gradients_that_meet_them),
        cmocka_unit_test(test_large_functions),
        cmocka_unit_test(test_running_out_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
