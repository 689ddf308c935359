/* What plans are made of, and where they put their results. */
#include <string.h>

#include "tests/support/trial.h"

#define LAYER "x: float32[?,30], w: float32[30,20], "
#define MLP                                                                                        \
    "let type Model = <w1=float32[30,20], b1=float32[20], w2=float32[20,20], b2=float32[20]>,"     \
    "loss = (w: Model, x: uint8[?,30], y: int32[?] -> let"                                         \
    "  h = relu(matmul(cast(x, float32) / 255, w.w1) + w.b1)"                                      \
    "  in -mean(pick(log_softmax(matmul(h, w.w2) + w.b2), y)))"                                    \
    "in (w: Model, x: uint8[?,30], y: int32[?] -> w - 0.1 * grad(loss)(w, x, y).w)"

/* The plan's tasks in order: P is a product, K another kernel, and a digit a loop's stages. */
static void check_tasks(const char *text, int64_t rows, const char *expected, int line) {
    trial *t = trial_of(text);
    const sheaf_plan *plan = trial_segment(t, rows)->plans[0];
    char found[64] = {0};
    for (size_t i = 0; i < plan->task_count && i + 1 < sizeof found; i++) {
        const sheaf_plan_task *task = &plan->tasks[i];
        found[i] = (char)(task->run == sheaf_run_product  ? 'P'
                          : task->run == sheaf_run_kernel ? 'K'
                                                          : '0' + (int)task->loop.stage_count);
    }
    if (strcmp(found, expected) != 0)
        fail_at(__FILE__, line, "expected the tasks %s, found %s", expected, found);
    sheaf_release(t);
}
#define assert_tasks(text, rows, expected) check_tasks(text, rows, expected, __LINE__)

static void products_absorb_their_surroundings(void **state) {
    (void)state;
    assert_tasks("(" LAYER "b: float32[20] -> relu(matmul(x, w) + b))", 8, "P");
    assert_tasks("(" LAYER "b: float32[20] -> maximum(b + matmul(x, w), 0))", 8, "P");
    assert_tasks("(" LAYER "d: float32[?,20] -> w - 0.1 * matmul(transpose(x), d))", 8, "P");
    assert_tasks("(" LAYER
                 "d: float32[?,20], r: float32 -> -matmul(transpose(x, [1, 0]), d) * r + w)",
                 8, "P");
    assert_tasks("(" LAYER "b: float32[20] -> let p = matmul(x, w) in <p + b, size(p)>)", 8, "P");
}

static void products_leave_what_does_not_fit(void **state) {
    (void)state;
    assert_tasks("(" LAYER "b: float32[20] -> let p = matmul(x, w) in <p + b, p>)", 8, "P2");
    assert_tasks("(" LAYER "b: float32[20,1] -> matmul(x, w) + b)", 20, "P2");
    assert_tasks("(" LAYER "b: float32[20] -> 2 * (matmul(x, w) + b))", 8, "P1");
    assert_tasks("(" LAYER "b: float32[20] -> maximum(matmul(x, w) + b, 1))", 8, "P1");
}

static void adam_is_one_loop_of_four_stages(void **state) {
    (void)state;
    assert_tasks("(w: float32[?], m: float32[?], v: float32[?], g: float32[?], c: float32 -> let"
                 " m = 0.9 * m + 0.1 * g, v = 0.99 * v + 0.01 * square(g)"
                 " in <w - 0.1 * (divide_or_zero(m, sqrt(v) + 1e-7) * c), m, v>)",
                 5000, "4");
}

#define IMAGES "(x: float32[?,4,4,1], k: float32[1,1,1,4], b: float32[4] -> let "
#define CONVOLVED "conv2d(x, k, [1, 1], [0, 0, 0, 0])"
#define HALVED "[2, 2], [2, 2], [0, 0, 0, 0]"

static void convolutions_and_poolings_absorb_bias_and_relu(void **state) {
    (void)state;
    assert_tasks(IMAGES "y = " CONVOLVED " in relu(b + y))", 2, "K");
    assert_tasks(IMAGES "y = " CONVOLVED " in relu(y) + b)", 2, "K2");
    assert_tasks(IMAGES "y = " CONVOLVED " in y + reshape(b, [4, 1]))", 2, "K2");
    assert_tasks(IMAGES "y = " CONVOLVED " in <relu(y), y>)", 2, "K1");
    assert_tasks(IMAGES "f = (y: float32[?,4,4,1] -> sum(square(max_pool2d(relu(y), " HALVED
                        ")))) in grad(f)(x))",
                 2, "1K2K");
    trial *t = trial_of("(x: float32[1,2,2,1], k: float32[1,1,1,2], b: float32[2] -> let"
                        " y = relu(" CONVOLVED " + b), g = max_pool2d(y, " HALVED ") + 1,"
                        " dy = relu_gradient(max_pool2d_gradient(g, y, " HALVED "), y)"
                        " in <reshape(y, [8]), reshape(dy, [8])>)");
    assert_trial(
        t, "[[[[[1], [4]], [[3], [2]]]], [[[[2, -1]]]], [-3, 1]]",
        "[[0.0, 0.0, 5.0, 0.0, 3.0, 0.0, 1.0, 0.0], [0.0, 0.0, 6.0, 0.0, 0.0, 0.0, 0.0, 0.0]]");
    sheaf_release(t);
}

static void a_factor_of_zero_keeps_nan(void **state) {
    (void)state;
    trial *t =
        trial_of("(w: float32[1,2], a: float32[1,1], b: float32[1,2] -> w - 0 * matmul(a, b))");
    assert_trial(t, "[[[1, 2]], [[3]], [[\"NaN\", 4]]]", "[[\"NaN\", 2.0]]");
    sheaf_release(t);
}

static void elementwise_ops_share_loops(void **state) {
    (void)state;
    assert_tasks("(x: uint8[?] -> exp(cast(x, float32) / 255))", 9000, "3");
    assert_tasks("(x: float32[?] -> sum(square(x)))", 9000, "2");
    assert_tasks(
        "(w: float32[?], v: float32[?], g: float32[?] -> let u = 0.9 * v + g in <w - 0.1 * u, u>)",
        9000, "2");
    assert_tasks("(x: uint8[?] -> cast(x, float32) * 0.5)", 9000, "1");
    assert_tasks("(x: float32[?,6] -> reshape(x * x, [-1]) + 1)", 9000, "2");
    assert_tasks("(x: float32[?] -> x + zeros_like(x))", 9000, "1");
}

static void rows_are_repeated_once_and_reduced_as_they_are_made(void **state) {
    (void)state;
    assert_tasks("(x: float32[?,96], b: float32[96] -> exp(x + b))", 9000, "12");
    assert_tasks("(x: float32[?,96], b: float32[96] -> exp(x + b))", 9, "3");
    assert_tasks("(x: float32[?,64] -> sqrt(sum(square(x), 1)))", 9000, "21");
    assert_tasks("(x: float32[?,60] -> sqrt(sum(square(x), 1)))", 9000, "1K1");
}

#define NORMALIZED(y, more)                                                                        \
    "let type P = <x=float32[?,?,?,8], z=float32[?,?,?,8], gamma=float32[8], beta=float32[8]>,"    \
    " y = (p: P -> let x = p.x, gamma = p.gamma, beta = p.beta in " y ") in (p: P -> " more ")"

static void normalizations_absorb_their_surroundings(void **state) {
    (void)state;
    assert_tasks(NORMALIZED("relu(p.z + group_norm(x, 2, gamma, beta))", "y(p)"), 5, "K");
    assert_tasks(
        NORMALIZED("relu(layer_norm(x, gamma, beta))",
                   "let g = grad((p: P -> sum(y(p) * p.z)))(p) in <-g.x, g.gamma, g.beta>"),
        5, "1KKKK1");
    assert_tasks(NORMALIZED("layer_norm(x, gamma, beta, 0.1, [0, 1, 2])",
                            "<-y(p), sum(square(p.x - mean(p.x, [0, 1, 2])), [0, 1, 2])>"),
                 5, "K1K");
}

static void a_large_cheap_term_is_computed_twice(void **state) {
    (void)state;
    const char *text =
        "(total: float32[?], w: float32[?], w0: float32[?], n: float32 -> let u = w + w0"
        " in total + where(all(isfinite(u)), u * n, 0))";
    assert_tasks(text, 90000, "22");
    assert_tasks(text, 9000, "21");
    trial *t = trial_of(text);
    assert_that(trial_segment(t, 1000000)->plans[0]->scratch_size < 20000);
    sheaf_release(t);
}

static void constants_and_views_take_no_tasks(void **state) {
    (void)state;
    assert_tasks("(x: float32[?,6] -> 1 / cast(size(exp(x)), float32))", 4, "");
    assert_tasks("(x: float32[?,6] -> stop_gradient(reshape(reshape(x, [-1]), [-1, 6])))", 4, "");
    assert_tasks("(x: float32[?,6] -> exp(x) + 1)", 0, "");
    assert_tasks("(x: float32[?,6] -> where(false, exp(x), x))", 4, "");
}

static void each_weight_is_updated_in_one_pass(void **state) {
    (void)state;
    /* Two products forward; then one back through w2, and only after it the two updates. */
    assert_tasks(MLP, 10, "2PKPKKPPK11PK1");
}

/* Runs a program whose results have the types of its first `count` arguments. Gives a bit for each
 * result that is in its argument's tensor. Arguments with a bit in `shared` have another holder. */
static unsigned updated_in_place(const char *text, size_t count, unsigned shared) {
    trial *t = trial_of(text);
    sheaf_frame *frame = trial_frame(t, 5000);
    sheaf_value **arguments = sheaf_frame_arguments(frame), *held[4], *results[4];
    uintptr_t addresses[4];
    for (size_t i = 0; i < count; i++) {
        addresses[i] = (uintptr_t)arguments[i];
        held[i] = shared >> i & 1 ? sheaf_retain(arguments[i]) : NULL;
    }
    t->machine.fuel = INT64_MAX;
    assert_ok(sheaf_frame_run(frame, &t->machine, results));
    unsigned same = 0;
    for (size_t i = 0; i < count; i++)
        same |= (unsigned)((uintptr_t)results[i] == addresses[i]) << i;
    sheaf_values_clear(held, count);
    sheaf_values_clear(results, count);
    sheaf_release(frame);
    sheaf_release(t);
    return same;
}

static void inputs_that_end_hold_the_results(void **state) {
    (void)state;
    const char *adam =
        "(w: float32[?], m: float32[?], v: float32[?], x: int32[?] -> let"
        " g = cast(x, float32), m = 0.9 * m + 0.1 * g, v = 0.99 * v + 0.01 * square(g)"
        " in <w - 0.1 * m / (sqrt(v) + 1e-7), m, v>)";
    assert_int_equal(updated_in_place(adam, 3, 0), 07);
    assert_int_equal(updated_in_place(MLP, 4, 0), 017);
    assert_int_equal(updated_in_place(MLP, 4, 017), 0);
    assert_int_equal(
        updated_in_place("(a: float32[?], b: float32[?] -> <a + 1, sum(a) + b>)", 2, 0), 03);
    assert_int_equal(updated_in_place("(a: float32[9,9] -> matmul(a, a) + a)", 1, 0), 0);
    assert_int_equal(updated_in_place("(a: float32[?] -> stop_gradient(a))", 1, 1), 1);
}

static void a_product_and_a_scatter_share_their_result(void **state) {
    (void)state;
    const char *text =
        "(w: float32[2,2], x: float32[1,2], i: int32[1] -> w + matmul_transpose_a(x, x)"
        " + scatter_add(zeros_like(w), i * 0, x))";
    assert_int_equal(updated_in_place(text, 1, 0), 1);
    trial *t = trial_of(text);
    assert_trial(t, "[[[1, 2], [3, 4]], [[5, 6]], [1]]", "[[31.0, 38.0], [33.0, 40.0]]");
    sheaf_release(t);
    t = trial_of("(w: float32[2,2], i: int32[1] -> matmul(w, w) + scatter_add(zeros_like(w), i, "
                 "gather(w, 1 - i)))");
    assert_trial(t, "[[[1, 2], [3, 4]], [1]]", "[[7.0, 10.0], [16.0, 24.0]]");
    sheaf_release(t);
}

static void a_shared_operand_gives_way_to_the_other(void **state) {
    (void)state;
    trial *t = trial_of("(a: float32[?], b: float32[?] -> a + b)");
    for (size_t shared = 0; shared < 2; shared++) {
        sheaf_frame *frame = trial_frame(t, 100);
        sheaf_value **arguments = sheaf_frame_arguments(frame), *result;
        sheaf_value *held = sheaf_retain(arguments[shared]), *other = arguments[1 - shared];
        t->machine.fuel = INT64_MAX;
        assert_ok(sheaf_frame_run(frame, &t->machine, &result));
        assert_ptr_equal(result, other);
        sheaf_release(result);
        sheaf_release(held);
        sheaf_release(frame);
    }
    sheaf_release(t);
}

static void loops_keep_their_state_in_place(void **state) {
    (void)state;
    const char *text =
        "(a: float32[?] -> let type S = float32[?] in while_loop(9,"
        " iterate(3, a, (s: S, i: int32 -> s + 1)), (s: S -> less(max(s), 6)), (s: S -> s + 1)))";
    assert_int_equal(updated_in_place(text, 1, 0), 1);
    assert_int_equal(updated_in_place(text, 1, 1), 0);
}

static void strings_outlive_their_inputs(void **state) {
    (void)state;
    trial *t = trial_of("(c: bool[?], s: str[?] -> <where(c, s, \"no\"), reshape(s, [1, -1]), "
                        "flip([\"a\", \"b\"])>)");
    assert_trial(t, "[[true, false], [\"x\", \"y\"]]",
                 "[[\"x\", \"no\"], [[\"x\", \"y\"]], [\"b\", \"a\"]]");
    sheaf_release(t);
}

static void a_segment_keeps_its_recent_plans(void **state) {
    (void)state;
    trial *t = trial_of("(x: float32[?] -> x + 1)");
    sheaf_plan *usual = sheaf_retain(trial_segment(t, 1000)->plans[0]);
    for (int64_t rows = 0; rows < 100; rows++) {
        assert_ptr_not_equal(trial_segment(t, rows)->plans[0], usual);
        assert_ptr_equal(trial_segment(t, 1000)->plans[0], usual);
    }
    assert_int_equal(trial_segment(t, 1000)->plan_count, SHEAF_MAX_PLANS);
    sheaf_release(usual);
    sheaf_release(t);
}

static void sizes_are_checked_while_running(void **state) {
    (void)state;
    trial *t = trial_of("(a: int32[?], b: int32[?] -> gather(a + b, a))");
    assert_error(trial_error(t, "[[1, 0], [1, 2, 3]]"), SHEAF_FAILED, "add: int32[2] and int32[3]");
    assert_error(trial_error(t, "[[1, 7], [1, 2]]"), SHEAF_FAILED, "gather");
    assert_trial(t, "[[1, 0], [5]]", "[5, 6]");
    sheaf_release(t);
}

static void a_training_step_survives_exhaustion(void **state) {
    (void)state;
    trial *t = trial_of("let loss = (w: float32[2,2], x: float32[?,2] -> sum(square(relu(matmul(x, "
                        "w)) - [1.0, 2.0])))"
                        " in (w: float32[2,2], x: float32[?,2] -> w - 0.5 * grad(loss)(w, x).w)");
    assert_trial(t, "[[[1, 0], [0, 1]], [[2, 1], [1, 3]]]", "[[-1.0, 1.0], [-1.0, -1.0]]");
    sheaf_release(t);
}

static void a_long_program_reuses_its_scratch(void **state) {
    (void)state;
    sheaf_text text = {0};
    sheaf_text_put(&text, "(x: float32[?] -> let ");
    for (int i = 0; i < 33333; i++)
        sheaf_text_put(&text, "x = flip(x) * x + 1, ");
    sheaf_text_put(&text, "x = x in x)");
    char *program;
    assert_ok(sheaf_text_finish(&text, &program));
    trial *t = trial_of(program);
    const sheaf_plan *plan = trial_segment(t, 100)->plans[0];
    assert_int_equal(plan->task_count, 2 * 33333);
    assert_that(plan->scratch_size < 4096);
    sheaf_release(t);
    sheaf_release(program);
}

static void a_large_scratch_lasts_while_it_is_used(void **state) {
    (void)state;
    trial *t = trial_of("(x: float32 -> max(cumsum(broadcast_to(x, [2000000]))))");
    sheaf_engine *engine = t->machine.engine;
    assert_ok(trial_error(t, "1"));
    sheaf_engine_free_unused_scratch(engine);
    assert_that(sheaf_engine_has_large_scratch(engine));
    sheaf_engine_free_unused_scratch(engine);
    assert_null(engine->scratch);
    assert_ok(trial_error(t, "1"));
    sheaf_release(t);
}

static void a_paused_plan_gives_back_the_whole_scratch(void **state) {
    (void)state;
    trial *t = trial_of("(x: float32 -> max(cumsum(broadcast_to(x, [1000000]))))");
    assert_ok(sheaf_engine_grow_scratch(t->machine.engine, 30000000));
    sheaf_value *result;
    assert_ok(trial_call(t, 1, "1", &result));
    assert_int_equal(t->machine.engine->scratch_size, 30000000);
    sheaf_release(result);
    sheaf_release(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_absorb_their_surroundings),
        cmocka_unit_test(adam_is_one_loop_of_four_stages),
        cmocka_unit_test(products_leave_what_does_not_fit),
        cmocka_unit_test(convolutions_and_poolings_absorb_bias_and_relu),
        cmocka_unit_test(a_factor_of_zero_keeps_nan),
        cmocka_unit_test(elementwise_ops_share_loops),
        cmocka_unit_test(rows_are_repeated_once_and_reduced_as_they_are_made),
        cmocka_unit_test(normalizations_absorb_their_surroundings),
        cmocka_unit_test(a_large_cheap_term_is_computed_twice),
        cmocka_unit_test(constants_and_views_take_no_tasks),
        cmocka_unit_test(each_weight_is_updated_in_one_pass),
        cmocka_unit_test(inputs_that_end_hold_the_results),
        cmocka_unit_test(a_product_and_a_scatter_share_their_result),
        cmocka_unit_test(a_shared_operand_gives_way_to_the_other),
        cmocka_unit_test(loops_keep_their_state_in_place),
        cmocka_unit_test(strings_outlive_their_inputs),
        cmocka_unit_test(a_segment_keeps_its_recent_plans),
        cmocka_unit_test(sizes_are_checked_while_running),
        cmocka_unit_test(a_training_step_survives_exhaustion),
        cmocka_unit_test(a_large_scratch_lasts_while_it_is_used),
        cmocka_unit_test(a_paused_plan_gives_back_the_whole_scratch),
        cmocka_unit_test(a_long_program_reuses_its_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
