/* A long op is paused, lets other calls run, and can be dropped. Each op here takes many slices on
 * any machine, and no test asks how many. */
#include "tests/support/trial.h"
#include "values/account.h"

#define FLOATS(sizes) "random_uniform(s, " sizes ")"
#define INTEGERS(sizes) "random_integers(s, " sizes ", 999)"

static const char *const programs[] = {
    "(s: int32 -> let a = " INTEGERS("[250, 250]") " in matmul(a, a))",
    "(s: int32 -> let a = " FLOATS("[600, 600]") " in matmul(a, a))",
    "(s: int32 -> conv2d(" FLOATS("[1, 96, 96, 16]") ", " FLOATS(
        "[7, 7, 16, 32]") ", [1, 1], [0, 0, 0, 0]))",
    "(s: int32 -> max_pool2d(" FLOATS("[1, 128, 128, 8]") ", [20, 20], [1, 1], [0, 0, 0, 0]))",
    "(s: int32 -> sort(" FLOATS("[100000]") "))",
    "(s: int32 -> let k = " INTEGERS("[100000]") " in sum_by_key(k, k).values)",
    "(s: int32 -> sum(sin(cumsum(" FLOATS("[500000]") "))))",
};

static sheaf_frame *frame_for(trial *t, int32_t seed) {
    sheaf_frame *frame = trial_frame(t, 0);
    *(int32_t *)sheaf_frame_arguments(frame)[0]->tensor.elements = seed;
    return frame;
}

/* Whether the frame has ended. */
static bool advance(trial *t, sheaf_frame *frame, int64_t fuel, sheaf_value **out) {
    t->machine.fuel = fuel;
    sheaf_status status = sheaf_frame_run(frame, &t->machine, out);
    if (status == sheaf_suspended())
        return false;
    assert_ok(status);
    return true;
}

static sheaf_value *unpaused_result(trial *t, int32_t seed) {
    SHEAF_SCOPED sheaf_frame *frame = frame_for(t, seed);
    sheaf_value *result;
    assert_that(advance(t, frame, INT64_MAX, &result));
    return result;
}

static void calls_of_one_function_take_turns_with_the_same_bits(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(programs); i++) {
        SHEAF_SCOPED trial *t = trial_of(programs[i]);
        sheaf_frame *frames[] = {frame_for(t, 0), frame_for(t, 1), frame_for(t, 2)};
        sheaf_value *results[SHEAF_COUNT(frames)] = {0};
        size_t pauses = 0;
        for (size_t turn = 0; !results[0] || !results[1] || !results[2]; turn = (turn + 1) % 3)
            pauses += !results[turn] && !advance(t, frames[turn], 1, &results[turn]);
        assert_that(pauses > SHEAF_COUNT(frames));
        for (int32_t seed = 0; seed < 3; seed++) {
            SHEAF_SCOPED sheaf_value *expected = unpaused_result(t, seed);
            assert_that(sheaf_value_equal(results[seed], expected));
            sheaf_release(results[seed]);
            sheaf_release(frames[seed]);
        }
    }
}

static void a_dropped_call_frees_its_memory_and_spoils_no_other(void **state) {
    (void)state;
    for (size_t i = 0; i < SHEAF_COUNT(programs); i++) {
        SHEAF_SCOPED trial *t = trial_of(programs[i]);
        SHEAF_SCOPED sheaf_value *expected = unpaused_result(t, 1);
        SHEAF_SCOPED sheaf_account *account = NULL;
        assert_ok(sheaf_account_create(0, NULL, &account));
        sheaf_value *result = NULL;
        for (size_t slices = 1; !result; slices *= 2) {
            SHEAF_SCOPED sheaf_frame *frame = frame_for(t, 1);
            assert_that(account->bytes == 0);
            sheaf_account_enter(account);
            for (size_t done = 0; done < slices && !advance(t, frame, 1, &result);)
                done++;
            sheaf_account_enter(NULL);
        }
        assert_that(sheaf_value_equal(result, expected));
        sheaf_release(result);
        assert_that(account->bytes == 0);
    }
}

static void an_op_can_fail_after_a_pause(void **state) {
    (void)state;
    SHEAF_SCOPED trial *t =
        trial_of("(s: int32 -> bincount(sort(random_integers(1, [100000], 999)) + s, 999))");
    sheaf_value *result;
    assert_error(trial_call(t, 1, "1", &result), SHEAF_FAILED, "value 999 is outside");
    assert_ok(trial_call(t, 1, "0", &result));
    sheaf_release(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_of_one_function_take_turns_with_the_same_bits),
        cmocka_unit_test(a_dropped_call_frees_its_memory_and_spoils_no_other),
        cmocka_unit_test(an_op_can_fail_after_a_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
