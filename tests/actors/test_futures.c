/* Promises, the combinators, cancellations and deadlines. */
#include "actors/cancellation.h"
#include "actors/event_lane.h"
#include "base/random.h"
#include "tests/support/futures.h"
#include "tests/support/stacks.h"

enum {
    HOUR = 3600 * 1000
};

static void a_promise_keeps_its_first_outcome(void **state) {
    (void)state;
    sheaf_promise *promise = new_promise();
    sheaf_future *future = sheaf_promise_future(promise);
    assert_false(sheaf_future_is_settled(future));
    sheaf_promise_settle(promise, SHEAF_OK, number(1));
    sheaf_promise_settle(promise, sheaf_fail(SHEAF_FAILED, "late"), number(2));
    sheaf_release(promise);
    assert_number(future, 1);
}

static void a_dropped_promise_cancels_its_future(void **state) {
    (void)state;
    sheaf_promise *promise = new_promise();
    sheaf_future *future = sheaf_promise_future(promise);
    sheaf_release(promise);
    assert_fails_with(future, SHEAF_CANCELLED, "without an outcome");
}

static void gather_waits_for_all(void **state) {
    (void)state;
    sheaf_promise *slow = new_promise();
    sheaf_future *futures[] = {sheaf_promise_future(slow), sheaf_future_of(SHEAF_OK, number(1))};
    sheaf_future *all = sheaf_future_gather(2, futures);
    assert_false(sheaf_future_is_settled(all));
    keep_promise(slow, 0);
    sheaf_list *results = NULL;
    assert_ok(sheaf_future_wait(all, &results));
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(*(long *)sheaf_list_item(results, i), i);
    sheaf_release(results);
    assert_ok(sheaf_future_wait(sheaf_future_gather(0, NULL), &results));
    assert_int_equal(sheaf_list_count(results), 0);
    sheaf_release(results);
}

static void a_race_goes_to_the_first_outcome(void **state) {
    (void)state;
    sheaf_promise *slow = new_promise(), *quick = new_promise();
    sheaf_future *futures[] = {sheaf_promise_future(slow), sheaf_promise_future(quick)};
    sheaf_future *first = sheaf_future_race(2, futures);
    assert_false(sheaf_future_is_settled(first));
    keep_promise(quick, 2);
    assert_number(first, 2);

    futures[0] = sheaf_promise_future(slow);
    futures[1] = sheaf_future_failed(sheaf_fail(SHEAF_FAILED, "false start"));
    assert_fails_with(sheaf_future_race(2, futures), SHEAF_FAILED, "false start");
    keep_promise(slow, 1);
    assert_fails_with(sheaf_future_race(0, NULL), SHEAF_INVALID, "at least one");
}

static void a_cancellation_ends_only_what_is_pending(void **state) {
    (void)state;
    sheaf_cancellation *cancellation;
    assert_ok(sheaf_cancellation_create(&cancellation));
    sheaf_promise *early = new_promise(), *late = new_promise();
    sheaf_future *finished = sheaf_cancellation_guard(cancellation, sheaf_promise_future(early));
    sheaf_future *pending = sheaf_cancellation_guard(cancellation, sheaf_promise_future(late));
    keep_promise(early, 1);
    assert_true(sheaf_object_is_unique(finished));
    sheaf_cancellation_fire(cancellation, sheaf_fail(SHEAF_CANCELLED, "enough"));
    sheaf_cancellation_fire(cancellation, sheaf_fail(SHEAF_FAILED, "again"));
    assert_fails_with(pending, SHEAF_CANCELLED, "enough");
    assert_fails_with(sheaf_cancellation_guard(cancellation, sheaf_promise_future(late)),
                      SHEAF_CANCELLED, "enough");
    assert_number(sheaf_cancellation_guard(cancellation, finished), 1);
    sheaf_release(cancellation);
    keep_promise(late, 2);
}

static void a_deadline_passes_or_is_met(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_promise *promise = new_promise();
    sheaf_future *patient =
        sheaf_future_deadline(runtime, sheaf_promise_future(promise), UINT64_MAX);
    assert_fails_with(sheaf_future_deadline(runtime, sheaf_promise_future(promise), 2),
                      SHEAF_DEADLINE_EXCEEDED, "2 ms");
    keep_promise(promise, 7);
    assert_number(sheaf_future_deadline(runtime, patient, 0), 7);
    sheaf_runtime_destroy(runtime);
}

static void stopping_a_clock_cancels_its_deadlines(void **state) {
    (void)state;
    sheaf_event_lane *clock;
    assert_ok(sheaf_event_lane_create(&clock));
    sheaf_promise *promise = new_promise();
    sheaf_future *waiting = sheaf_event_lane_deadline(clock, sheaf_promise_future(promise), HOUR);
    sheaf_event_lane_stop(clock);
    assert_true(sheaf_future_is_settled(waiting));
    assert_fails_with(waiting, SHEAF_CANCELLED, "shut down");
    assert_fails_with(sheaf_event_lane_deadline(clock, sheaf_promise_future(promise), HOUR),
                      SHEAF_CANCELLED, "shut down");
    sheaf_release(clock);
    keep_promise(promise, 0);
}

enum {
    CONTENDERS = 64
};

static void keep_promises(void *promises) {
    for (long i = 0; i < CONTENDERS; i++)
        keep_promise(((sheaf_promise **)promises)[i], i);
}

static void contend(uint64_t seed) {
    sheaf_event_lane *clock;
    sheaf_cancellation *cancellation;
    assert_ok(sheaf_event_lane_create(&clock));
    assert_ok(sheaf_cancellation_create(&cancellation));
    sheaf_promise *promises[CONTENDERS];
    sheaf_future *futures[CONTENDERS];
    for (size_t i = 0; i < CONTENDERS; i++)
        futures[i] = sheaf_promise_future(promises[i] = new_promise());
    uv_thread_t keeper;
    assert_ok(sheaf_thread_start(&keeper, keep_promises, promises));
    for (size_t i = 0; i < CONTENDERS; i++) {
        uint64_t dice = sheaf_scramble(seed * CONTENDERS + i);
        futures[i] = sheaf_event_lane_deadline(
            clock, sheaf_cancellation_guard(cancellation, futures[i]), dice % 2 * HOUR);
        if (dice / 2 % CONTENDERS == 0)
            sheaf_cancellation_fire(cancellation, sheaf_shut_down());
    }
    sheaf_event_lane_stop(clock);
    uv_thread_join(&keeper);
    for (long i = 0; i < CONTENDERS; i++) {
        assert_true(sheaf_future_is_settled(futures[i]));
        sheaf_code code = sheaf_status_code(futures[i]->error);
        assert_true(code == SHEAF_CANCELLED || code == SHEAF_DEADLINE_EXCEEDED ||
                    *(long *)futures[i]->result == i);
        sheaf_release(futures[i]);
    }
    sheaf_release(cancellation);
    sheaf_release(clock);
}

static void results_cancellations_and_deadlines_may_coincide(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++)
        contend(seed);
}

static sheaf_status combine(void *unused) {
    (void)unused;
    sheaf_event_lane *clock;
    SHEAF_TRY(sheaf_event_lane_create(&clock));
    sheaf_promise *promise = NULL;
    sheaf_status status = sheaf_promise_create(&promise);
    if (!status) {
        sheaf_future *runners[] = {sheaf_promise_future(promise), sheaf_promise_future(promise)};
        sheaf_future *parts[] = {
            sheaf_future_race(2, runners),
            sheaf_event_lane_deadline(clock, sheaf_promise_future(promise), HOUR)};
        sheaf_future *all = sheaf_future_gather(2, parts);
        sheaf_promise_settle(promise, SHEAF_OK, NULL);
        status = sheaf_future_wait(all, NULL);
    }
    sheaf_release(promise);
    sheaf_event_lane_stop(clock);
    sheaf_release(clock);
    return status;
}

static void combinators_survive_exhaustion(void **state) {
    assert_survives_exhaustion(combine, state);
}

static sheaf_future *give_seven(void *state, void *result) {
    (void)state, (void)result;
    return sheaf_future_of(SHEAF_OK, number(7));
}

static sheaf_future *wait_for_seven(void *state, void *result) {
    sheaf_status status = sheaf_future_wait(
        sheaf_future_then(sheaf_future_ready(NULL), NULL, give_seven, state), &result);
    return sheaf_future_of(status, result);
}

static void a_continuation_on_the_hosts_thread_may_wait(void **state) {
    (void)state;
    assert_number(sheaf_future_then(sheaf_future_ready(NULL), NULL, wait_for_seven, NULL), 7);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_promise_keeps_its_first_outcome),
        cmocka_unit_test(a_dropped_promise_cancels_its_future),
        cmocka_unit_test(gather_waits_for_all),
        cmocka_unit_test(a_race_goes_to_the_first_outcome),
        cmocka_unit_test(a_cancellation_ends_only_what_is_pending),
        cmocka_unit_test(a_deadline_passes_or_is_met),
        cmocka_unit_test(stopping_a_clock_cancels_its_deadlines),
        cmocka_unit_test(results_cancellations_and_deadlines_may_coincide),
        cmocka_unit_test(combinators_survive_exhaustion),
        cmocka_unit_test(a_continuation_on_the_hosts_thread_may_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
