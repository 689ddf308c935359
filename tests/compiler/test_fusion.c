/* Fusions keep a program's results. Most programs run twice: as they are, and with the middle
 * of the pattern among its results, which forbids the fusion. Whole numbers make the two equal. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/trial.h"

/* Whole numbers from -3 to 3 that depend on the argument `n`, so that nothing is folded. */
#define NUMBERS(count, shape)                                                                      \
    "reshape(cast(remainder(arange(" #count ") * (arange(" #count                                  \
    ") + n), 7), float32) - 3, " shape ")"

typedef struct outcome {
    sheaf_value *result;
    size_t pooled_tasks, log_softmaxes, concatenations, scratch_size;
} outcome;

static outcome run(const char *bindings, const char *result, const char *extra) {
    char text[2048];
    snprintf(text, sizeof text, "(n: int32 -> let %s in <%s, %s>)", bindings, result, extra);
    trial *t = trial_of(text);
    const sheaf_plan *plan = trial_segment(t, 0)->plans[0];
    outcome found = {.scratch_size = plan->scratch_size};
    for (size_t i = 0; i < plan->task_count; i++) {
        found.pooled_tasks += plan->tasks[i].run == sheaf_run_pooled;
        found.concatenations += plan->tasks[i].run == sheaf_run_kernel &&
                                !strcmp(plan->tasks[i].kernel.call.op->name, "concatenate");
        found.log_softmaxes += plan->tasks[i].run == sheaf_run_kernel &&
                               !strcmp(plan->tasks[i].kernel.call.op->name, "log_softmax");
    }
    assert_ok(trial_call(t, SHEAF_SLICE_FUEL, "3", &found.result));
    sheaf_release(t);
    return found;
}

static outcome compare(const char *bindings, const char *result, const char *middle) {
    outcome fused = run(bindings, result, "n"), apart = run(bindings, result, middle);
    assert_int_equal(apart.pooled_tasks, 0);
    assert_that(
        sheaf_value_equal(sheaf_value_item(fused.result, 0), sheaf_value_item(apart.result, 0)));
    sheaf_release(fused.result);
    sheaf_release(apart.result);
    return fused;
}

#define HALVED "[2, 2], [2, 2], [0, 0, 0, 0]"

/* `output` makes the output from `c`, and `pooled` what is squared from that, `y`. */
static size_t pooled_tasks(const char *output, const char *pooled) {
    char bindings[1024];
    snprintf(bindings, sizeof bindings,
             "type P = <x=float32[3,7,6,2], k=float32[3,2,2,5], b=float32[5]>,"
             "p = <x=%s, k=%s, b=%s>,"
             "output = (p: P -> let c = conv2d(p.x, p.k, [1, 1], [1, 1, 0, 1]), b = p.b in %s),"
             "loss = (p: P -> let y = output(p) in sum(square(%s)))",
             NUMBERS(252, "[3, 7, 6, 2]"), NUMBERS(60, "[3, 2, 2, 5]"), NUMBERS(5, "[5]"), output,
             pooled);
    return compare(bindings, "<loss(p), grad(loss)(p) + 0>", "output(p)").pooled_tasks;
}

static void a_convolution_is_pooled_as_it_goes(void **state) {
    (void)state;
    assert_int_equal(pooled_tasks("relu(c + b)", "max_pool2d(y, " HALVED ")"), 3);
    assert_int_equal(pooled_tasks("relu(c)", "max_pool2d(y, " HALVED ") - 1"), 3);
    assert_int_equal(pooled_tasks("c + b", "relu(max_pool2d(y, " HALVED "))"), 3);
    assert_int_equal(pooled_tasks("c", "max_pool2d(y, " HALVED ")"), 3);
}

static void other_poolings_and_readers_keep_the_output(void **state) {
    (void)state;
    assert_int_equal(pooled_tasks("c + b", "max_pool2d(y, [2, 2], [1, 1], [0, 0, 0, 0])"), 0);
    assert_int_equal(pooled_tasks("c + b", "max_pool2d(y, [2, 2], [2, 2], [0, 1, 0, 0])"), 0);
    assert_int_equal(pooled_tasks("c + b", "max_pool2d(y, " HALVED ") - max(y)"), 0);
    assert_int_equal(pooled_tasks("c + b", "average_pool2d(y, " HALVED ")"), 0);
}

#define TABLE                                                                                      \
    "w = " NUMBERS(40000, "[1000, 40]") ", rate = cast(n, float32),"                               \
                                        "g = grad((w: float32[1000,40] -> sum(square(gather(w, "   \
                                        "[7, 999, 7, 0])))))(w)"

static void a_gathers_gradient_is_added_where_it_is_not_zero(void **state) {
    (void)state;
    static const char *const sums[] = {"w - rate * g", "w + g * rate", "g + w",
                                       "w - g",        "g - w",        "w - w * g"};
    for (size_t i = 0; i < SHEAF_COUNT(sums); i++)
        compare(TABLE, sums[i], "g");
    compare(TABLE, "isnan(gather(w - g * exp(99 * rate), [1, 500]))", "g");
}

static void a_table_is_updated_in_place(void **state) {
    (void)state;
    trial *t = trial_of("(w: float32[?,8], i: int32[3] -> w - 0.5 * "
                        "grad((w: float32[?,8] -> sum(square(gather(w, i)))))(w))");
    assert_that(trial_segment(t, 100000)->plans[0]->scratch_size < 4096);
    sheaf_frame *frame = trial_frame(t, 100000);
    sheaf_value *table = sheaf_frame_arguments(frame)[0], *result;
    t->machine.fuel = INT64_MAX;
    assert_ok(sheaf_frame_run(frame, &t->machine, &result));
    assert_ptr_equal(result, table);
    sheaf_release(result);
    sheaf_release(frame);
    assert_error(trial_error(t, "[[[1, 2, 3, 4, 5, 6, 7, 8]], [0, 1, 0]]"), SHEAF_FAILED,
                 "outside");
    sheaf_release(t);
}

#define KERNEL_GRADIENT "conv2d_kernel_gradient(x, x, w, [1, 1], [1, 1, 1, 1])"
#define WIDE_KERNEL                                                                                \
    "w = " NUMBERS(3600, "[3, 3, 20, 20]") ", x = " NUMBERS(                                       \
        120, "[3, 1, 2, 20]") ", rate = cast(n, float32), g = " KERNEL_GRADIENT

static void a_wide_kernel_is_updated_in_place(void **state) {
    (void)state;
    static const char *const sums[] = {"w - rate * g",
                                       "g * rate + w",
                                       "rate * g - w",
                                       "w - w * g",
                                       "<w - rate * g, w>",
                                       "rate - rate * g",
                                       "w - rate * reshape(reshape(g, [-1]), [3, 3, 20, 20])"};
    for (size_t i = 0; i < SHEAF_COUNT(sums); i++)
        compare(WIDE_KERNEL, sums[i], "g");
    trial *t =
        trial_of("(w: float32[3,3,?,?], x: float32[1,1,1,?] -> w - 0.5 * " KERNEL_GRADIENT ")");
    assert_that(trial_segment(t, 128)->plans[0]->scratch_size < sizeof(float[3][3][128][128]) / 4);
    sheaf_frame *frame = trial_frame(t, 128);
    sheaf_value *kernel = sheaf_frame_arguments(frame)[0], *result;
    t->machine.fuel = INT64_MAX;
    assert_ok(sheaf_frame_run(frame, &t->machine, &result));
    assert_ptr_equal(result, kernel);
    sheaf_release(result);
    sheaf_release(frame);
    sheaf_release(t);
}

static void the_gradients_of_slices_share_one_tensor(void **state) {
    (void)state;
    trial *t =
        trial_of("(x: float32[?,6] -> sum(grad((x: float32[?,6] -> sum(slice(x, [0, 0], [-1, 1]) *"
                 " slice(x, [0, 1], [-1, 1]) * slice(x, [0, 5], [-1, 1]))))(x), 0))");
    assert_trial(t, "[[1, 2, 3, 4, 5, 6], [7, 8, 9, 9, 9, 2]]",
                 "[28.0, 20.0, 0.0, 0.0, 0.0, 58.0]");
    sheaf_release(t);
    t = trial_of("(x: float32[2,3] -> grad((x: float32[2,3] -> sum(slice(x, [1, 1], [1, 2])) +"
                 " sum(square(slice(x, [1, 0], [1, 3]))) + sum(slice(x, [0, 1], [2, 2]))))(x))");
    assert_trial(t, "[[1, 2, 3], [4, 5, 6]]", "[[0.0, 1.0, 1.0], [8.0, 12.0, 14.0]]");
    sheaf_release(t);
}

static void finiteness_is_seen_in_any_chunk(void **state) {
    (void)state;
    trial *t = trial_of("(at: int32, x: float32 -> all(isfinite(where(equal(arange(2100), at), x, "
                        "-3e38))))");
    assert_trial(t, "[5, 3e38]", "true");
    assert_trial(t, "[0, \"NaN\"]", "false");
    assert_trial(t, "[1055, \"Infinity\"]", "false");
    assert_trial(t, "[2099, \"-Infinity\"]", "false");
    sheaf_release(t);
}

#define WIDE                                                                                       \
    "x = " NUMBERS(2500, "[5, 500]") ", y = flip(x), a = cast(x, float64), b = cast(y, float64)"

static void float64_sums_read_float32(void **state) {
    (void)state;
    compare(WIDE ", d = square(a)", "sum(d)", "d");
    compare(WIDE ", d = square(a)", "<sum(d), max(a)>", "d");
    compare(WIDE ", d = square(cast(x - y, float64))", "sum(d)", "d");
    compare(WIDE ", d = square(cast(broadcast_like(max(x), x), float64))", "sum(d)", "d");
    static const char *const products[] = {
        "matmul_transpose_b(a, a)", "<matmul_transpose_b(a, b), max(b)>",
        "matmul_transpose_b(reshape(a, [25, 100]), reshape(a, [25, 100])) * sum(b) + 1",
        "matmul(reshape(a, [50, 50]), transpose(reshape(b, [50, 50])))",
        "matmul_transpose_a(a, b)"};
    for (size_t i = 0; i < SHEAF_COUNT(products); i++) {
        /* Adding zero hides the casts. */
        outcome fused = run(WIDE, products[i], "n");
        outcome apart = run(WIDE ", a = a + 0, b = b + 0", products[i], "n");
        assert_that(sheaf_value_equal(fused.result, apart.result));
        sheaf_release(fused.result);
        sheaf_release(apart.result);
    }
}

static void a_closed_gate_stops_nan(void **state) {
    (void)state;
    trial *t =
        trial_of("(a: float32[?], b: float32[?], s: float32, t: bool -> a + where(t, s * b, 0))");
    assert_trial(t, "[[1, 2], [3, \"NaN\"], 2, true]", "[7.0, \"NaN\"]");
    assert_trial(t, "[[1, 2], [3, \"NaN\"], 2, false]", "[1.0, 2.0]");
    assert_trial(t, "[[1, 2], [3], 2, true]", "[7.0, 8.0]");
    sheaf_release(t);
}

#define UPDATE                                                                                     \
    "w = " NUMBERS(2500, "[50, 50]") ", v = transpose(w), s = cast(n, float32), d = w * w - v"

static void a_difference_is_taken_by_its_readers(void **state) {
    (void)state;
    static const char *const results[] = {"v + d * s", "v + where(greater(n, 0), s * d, 0)",
                                          "v + where(less(n, 0), s * d, 0)",
                                          "where(greater(n, 0), d * s, 0)", "all(isfinite(d))"};
    for (size_t i = 0; i < SHEAF_COUNT(results); i++)
        compare(UPDATE, results[i], "d");
}

static void an_update_is_checked_and_added_without_being_stored(void **state) {
    (void)state;
    trial *t = trial_of("(sum: float32[?], new: float32[?], old: float32[?] -> let d = new - old in"
                        " sum + where(all(isfinite(d)), d * 2, 0))");
    assert_that(trial_segment(t, 5000)->plans[0]->scratch_size < 1024);
    assert_trial(t, "[[1, 2], [5, 7], [1, 2]]", "[9.0, 12.0]");
    assert_trial(t, "[[1, 2], [5, 3e38], [1, -3e38]]", "[1.0, 2.0]");
    assert_trial(t, "[[1, 2], [5, 7], [1]]", "[9.0, 14.0]");
    sheaf_release(t);
}

/* `loss` is of `logs` and `y`. Among the results, the logits' log_softmax has to be stored. */
static void check_cross_entropy(const char *loss, bool fuses) {
    char bindings[1024];
    snprintf(bindings, sizeof bindings,
             "x = %s * 7, y = reshape(remainder(arange(40) * 97 + n, 1301), [8, 5]),"
             "f = (x: float32[8,5,1301] -> let logs = log_softmax(x) in %s), g = grad(f)(x)",
             NUMBERS(52040, "[8, 5, 1301]"), loss);
    const char *results = "concatenate(reshape(g, [-1]), reshape(f(x), [1]), 0)";
    outcome fused = run(bindings, results, "n"), apart = run(bindings, results, "log_softmax(x)");
    const float *found = (const float *)sheaf_value_item(fused.result, 0)->tensor.elements;
    const float *wanted = (const float *)sheaf_value_item(apart.result, 0)->tensor.elements;
    for (size_t i = 0; i <= 52040; i++)
        assert_that(fabsf(found[i] - wanted[i]) <= 1e-9F + 1e-5F * fabsf(wanted[i]));
    assert_int_equal(fused.log_softmaxes, !fuses);
    sheaf_release(fused.result);
    sheaf_release(apart.result);
}

static void a_cross_entropy_stores_only_its_logits(void **state) {
    (void)state;
    check_cross_entropy("-mean(pick(logs, y))", true);
    check_cross_entropy("sum(where(less(y, 900), pick(logs, y) * cast(y, float32), 0))", true);
    check_cross_entropy("-mean(0.9 * pick(logs, y) + 0.1 * mean(logs, -1))", true);
    check_cross_entropy("sum(pick(reshape(logs, [40, -1]), reshape(y, [-1])))", true);
    check_cross_entropy("sum(pick(logs, y)) + sum(square(logs)) * 1e-4", false);

    trial *t = trial_of("(y: int32[2] -> grad((x: float32[2,300] -> sum(pick(log_softmax(x), y))))"
                        "(broadcast_to(cast(sum(y), float32), [2, 300])))");
    assert_error(trial_error(t, "[1, 300]"), SHEAF_FAILED, "label 300 is outside [0, 300)");
    sheaf_release(t);
}

static void a_stack_times_a_matrix_takes_in_its_bias(void **state) {
    (void)state;
    const char *bindings = "p = matmul(" NUMBERS(6000, "[5, 40, 30]") ", " NUMBERS(
        600, "[30, 20]") "), b = " NUMBERS(20, "[20]");
    compare(bindings, "relu(p + b)", "p");
}

static void a_product_of_stacks_reads_a_transpose_in_place(void **state) {
    (void)state;
    trial *t = trial_of("(a: float32[?,2,3] -> <matmul(a, transpose(a, [0, -1, 1])),"
                        " matmul(transpose(a, [0, 2, 1]), a)>)");
    assert_int_equal(trial_segment(t, 100)->plans[0]->task_count, 2);
    assert_trial(t, "[[[1, 2, 3], [0, 1, 0]]]",
                 "[[[[14.0, 2.0], [2.0, 1.0]]], "
                 "[[[1.0, 2.0, 3.0], [2.0, 5.0, 6.0], [3.0, 6.0, 9.0]]]]");
    sheaf_release(t);
}

static void windows_that_fill_a_tensor_are_concatenated(void **state) {
    (void)state;
    static const char *const sums[] = {"last + first + middle", "first + last",
                                       "last + first + last", "last + middle + first + first"};
    for (size_t i = 0; i < SHEAF_COUNT(sums); i++) {
        outcome fused =
            compare("x = " NUMBERS(6, "[3, 2]") ", like = zeros(float32[3,6]),"
                                                "first = pad_like(x, [0, 0], like), middle = "
                                                "pad_like(x * x, [0, 2], like),"
                                                "last = pad_like(x + 4, [0, 4], like)",
                    sums[i], "<first, middle, last>");
        assert_int_equal(fused.concatenations, i == 0);
    }
}

static void slopes_and_products_keep_their_bits(void **state) {
    (void)state;
    const char *bindings = "g = " NUMBERS(40, "[2, 20]") " / 7, y = sin(g), z = sum(y, 0)";
    compare(bindings, "g * (y * (1 - y))", "1 - y");
    compare(bindings, "g * (y * (1 - g))", "1 - g");
    compare(bindings, "z * (y * (1 - y))", "1 - y");
    compare(bindings, "g * (1 - square(y))", "square(y)");
    compare(bindings, "g * (2 - square(y))", "square(y)");
    compare(bindings, "<g * y + y, g + y * z>", "<g * y, y * z>");
}

#define ADAM                                                                                       \
    "old = 0.9 * y, squares = square(g), m = old + 0.1 * g, v = 0.9 * abs(y) + 0.1 * squares,"     \
    "root = sqrt(v), d = divide_or_zero(m, root + epsilon)"

/* At the smaller scale the squares are subnormal. */
static void moments_keep_their_bits(void **state) {
    (void)state;
    static const char *const choices[][2] = {
        {"1", "1e-7"}, {"1e-20", "1e-11"}, {"1e-20", "1e-15"}, {"1e-20", "0.0"}, {"1", "abs(g)"}};
    for (size_t i = 0; i < SHEAF_COUNT(choices); i++) {
        char bindings[1024];
        snprintf(bindings, sizeof bindings, "g = %s / 7 * %s, y = g * flip(g), epsilon = %s, " ADAM,
                 NUMBERS(40, "[2, 20]"), choices[i][0], choices[i][1]);
        compare(bindings, "<m, v, y - 0.01 * (d * 3)>", "<old, squares, root, d>");
        compare(bindings, "<d, m * squares, old>", "root");
    }
}

/* A reduction in the loop keeps it from going in pieces. */
static void a_long_loop_in_pieces_keeps_its_bits(void **state) {
    (void)state;
    const char *bindings = "x = flip(sin(cast(arange(134400) + n, float32))), y = flip(x),"
                           "row = sin(cast(arange(96) + n, float32)), wide = cast(y, float64),"
                           "z = where(greater(x, y), x * y, cast(wide / 3, float32)),"
                           "tiled = tanh(reshape(y, [-1, 96]) * row)";
    compare(bindings, "<z, greater(x, y), wide, tiled>", "<max(z), max(tiled)>");
}

static void a_scatter_writes_its_own_zeros(void **state) {
    (void)state;
    trial *t = trial_of(
        "(w: float32[?], i: int32[2] -> square(scatter_add(zeros_like(w), i, [2.0, 2.0])))");
    assert_int_equal(trial_segment(t, 3)->plans[0]->task_count, 2);
    assert_trial(t, "[[7, 7, 7], [1, 1]]", "[0.0, 16.0, 0.0]");
    sheaf_release(t);
}

static void tiles_and_row_reductions_keep_their_bits(void **state) {
    (void)state;
    const char *bindings = "x = " NUMBERS(38400, "[100, 4, 96]") " / 7, b = " NUMBERS(
        96, "[96]") ","
                    "rows = reshape(x, [-1, 2, 32]), y = sin(rows)";
    const char *const pairs[][2] = {
        {"x * b", "x * reshape(broadcast_like(b, x), [100, 4, 96])"},
        {"y + max(y, 0)", "y + reshape(broadcast_like(max(y, 0), y), [-1, 2, 32])"},
        {"-sum(y, 2)", "-sum(flip(flip(y)), 2)"},
        {"-sum_like(y, expand_dims(max(y, 2), 2))", "-expand_dims(sum(flip(flip(y)), 2), 2)"},
        {"-min(y, [1, 2])", "-min(flip(flip(y)), [1, 2])"}};
    for (size_t i = 0; i < SHEAF_COUNT(pairs); i++) {
        SHEAF_SCOPED sheaf_value *both = run(bindings, pairs[i][0], pairs[i][1]).result;
        assert_that(sheaf_value_equal(sheaf_value_item(both, 0), sheaf_value_item(both, 1)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_convolution_is_pooled_as_it_goes),
        cmocka_unit_test(other_poolings_and_readers_keep_the_output),
        cmocka_unit_test(a_gathers_gradient_is_added_where_it_is_not_zero),
        cmocka_unit_test(a_table_is_updated_in_place),
        cmocka_unit_test(a_wide_kernel_is_updated_in_place),
        cmocka_unit_test(the_gradients_of_slices_share_one_tensor),
        cmocka_unit_test(windows_that_fill_a_tensor_are_concatenated),
        cmocka_unit_test(slopes_and_products_keep_their_bits),
        cmocka_unit_test(moments_keep_their_bits),
        cmocka_unit_test(a_long_loop_in_pieces_keeps_its_bits),
        cmocka_unit_test(a_scatter_writes_its_own_zeros),
        cmocka_unit_test(float64_sums_read_float32),
        cmocka_unit_test(a_cross_entropy_stores_only_its_logits),
        cmocka_unit_test(a_stack_times_a_matrix_takes_in_its_bias),
        cmocka_unit_test(tiles_and_row_reductions_keep_their_bits),
        cmocka_unit_test(a_product_of_stacks_reads_a_transpose_in_place),
        cmocka_unit_test(a_closed_gate_stops_nan),
        cmocka_unit_test(finiteness_is_seen_in_any_chunk),
        cmocka_unit_test(a_difference_is_taken_by_its_readers),
        cmocka_unit_test(an_update_is_checked_and_added_without_being_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
