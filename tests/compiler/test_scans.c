/* What the compiler makes of a `scan`. Each program also runs with little fuel and little memory.
 */
#include <string.h>

#include "computations/scan.h"
#include "tests/support/trial.h"

static void expect(const char *text, const char *json, const char *expected, int line) {
    trial *t = trial_of(text);
    check_trial(t, json, expected, __FILE__, line);
    sheaf_release(t);
}
#define assert_program(text, json, expected) expect(text, json, expected, __LINE__)

static void states_may_trade_places_or_stay(void **state) {
    (void)state;
    assert_program("(x: int32[?], k: int32 -> scan(x, <k, k, k, k, k>,"
                   " (s: <int32,int32,int32,int32,int32>, r: int32 ->"
                   " <<s[1], s[0] + s[1], s[2], r, 7>, <s[0], s[0] + s[1], s[3], s[4], k, r>>)))",
                   "[[2, 3, 4, 5], 1]",
                   "{\"state\": [5, 8, 1, 5, 7], \"outputs\": [[1, 1, 2, 3], [2, 3, 5, 8], "
                   "[1, 2, 3, 4], [1, 7, 7, 7], [1, 1, 1, 1], [2, 3, 4, 5]]}");
}

static void one_result_may_fill_several_leaves(void **state) {
    (void)state;
    assert_program("(x: int32[?,?], h: int32[?] -> <h, scan(x, <h, h>, (s: <int32[?],int32[?]>,"
                   " r: int32[?] -> let y = s[0] + s[1] + r in"
                   " <<y, sum_like(y, r)>, <y, same_shape(y, r), expand_dims(y, 0)>>), true)>)",
                   "[[[1], [2], [3]], [1]]",
                   "[[1], {\"state\": [[25], [25]], \"outputs\": [[[25], [12], [5]], "
                   "[[25], [12], [5]], [[[25]], [[12]], [[5]]]]}]");
}

static void a_step_may_hold_other_steps(void **state) {
    (void)state;
    assert_program("(x: int32[?] -> scan(x, 0, (s: int32, r: int32 ->"
                   " <cond(less(r, 2), ( -> s), ( -> scan(x, s, (t: int32, q: int32 ->"
                   " <t + q * r, <>>)).state)), s>)))",
                   "[2, 1, 3]", "{\"state\": 30, \"outputs\": [0, 12, 12]}");
}

static void a_late_step_may_fail(void **state) {
    (void)state;
    trial *t =
        trial_of("(x: int32[?] -> scan(x, 0, (s: int32, r: int32 -> <gather([1, 2], r), s>)))");
    assert_error(trial_error(t, "[0, 1, 0, 2]"), SHEAF_FAILED, "gather: index 2");
    assert_trial(t, "[]", "{\"state\": 0, \"outputs\": []}");
    sheaf_release(t);
}

static size_t count_ops(const sheaf_computation *body, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < body->count; i++)
        count += body->instructions[i].form == SHEAF_FORM_OP &&
                 !strcmp(body->instructions[i].detail.op->name, name);
    return count;
}

static void a_loss_and_its_gradient_take_one_product_a_step_each(void **state) {
    (void)state;
    trial *t =
        trial_of("let type W = <input=float32[2,16], state=float32[16,16]>,"
                 " loss = (w: W, x: float32[?,1,2] -> sum(scan(x, zeros(float32[1,16]),"
                 "  (h: float32[1,16], r: float32[1,2] -> let y = relu(matmul(r, w.input) + "
                 "matmul(h, w.state))"
                 "   in <y, y>)).outputs))"
                 " in (x: float32[?,1,2] -> let w = ones_like(zeros(W)), g = grad(loss)(w, x).w"
                 " in <loss(w, x), max(g.input), max(g.state)>)");
    assert_trial(t, "[[[1, 0]], [[1, 0]], [[1, 0]]]", "[4656.0, 291.0, 34.0]");
    const sheaf_routine *routine = trial_routine(t);
    size_t steps = 0;
    for (size_t i = 0; i < routine->actions.count; i++) {
        if (routine->actions.items[i].kind != SHEAF_ACTION_CLOSURE)
            continue;
        const sheaf_computation *step = routine->actions.items[i].instruction->detail.body;
        assert_int_equal(count_ops(step, "matmul_packed"), 1);
        assert_int_equal(count_ops(step, "matmul") + count_ops(step, "matmul_transpose_a") +
                             count_ops(step, "matmul_transpose_b"),
                         0);
        steps++;
    }
    assert_int_equal(steps, 2);
    sheaf_release(t);
}

static void a_shape_is_kept_without_its_elements(void **state) {
    (void)state;
    trial *t = trial_of(
        "(x: int32[?] -> let y = concatenate(x, x, 0),"
        " n = iterate(size(y), 0, (s: int32, i: int32 -> s + i)) in broadcast_like(n, y))");
    assert_trial(t, "[1, 2]", "[6, 6, 6, 6]");
    assert_int_equal(trial_routine(t)->actions.items[0].segment->plans[0]->task_count, 0);
    sheaf_release(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_may_trade_places_or_stay),
        cmocka_unit_test(one_result_may_fill_several_leaves),
        cmocka_unit_test(a_step_may_hold_other_steps),
        cmocka_unit_test(a_late_step_may_fail),
        cmocka_unit_test(a_loss_and_its_gradient_take_one_product_a_step_each),
        cmocka_unit_test(a_shape_is_kept_without_its_elements),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
