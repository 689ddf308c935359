#include <poll.h>

#include "sheaf/inbox.h"
#include "tests/support/futures.h"

enum {
    WATCHERS = 3,
    WATCHES = 1000
};

typedef struct tally {
    sheaf_inbox *inbox;
    pthread_t home;
    long closing_at; /* closes the inbox once this many have completed; 0 for never */
    long completed, sum, cancelled, astray;
    atomic_long accepted;
} tally;

static void count(void *host, sheaf_status status, void *result) {
    tally *self = host;
    self->astray += !pthread_equal(self->home, pthread_self());
    self->cancelled += sheaf_status_code(status) == SHEAF_CANCELLED;
    self->sum += result ? *(long *)result : 0;
    if (++self->completed >= self->closing_at && self->closing_at)
        sheaf_inbox_close(self->inbox);
}

/* `loop` may be NULL. */
static void open_tally(tally *self, uv_loop_t *loop, long closing_at) {
    *self = (tally){.home = pthread_self(), .closing_at = closing_at};
    if (loop)
        assert_int_equal(uv_loop_init(loop), 0);
    assert_ok(loop ? sheaf_inbox_attach(loop, &self->inbox) : sheaf_inbox_create(&self->inbox));
}

static bool is_readable(const sheaf_inbox *inbox, int milliseconds) {
    struct pollfd descriptor = {.fd = sheaf_inbox_descriptor(inbox), .events = POLLIN};
    return poll(&descriptor, 1, milliseconds) == 1;
}

static void run_until_closed(tally *self, uv_loop_t *loop) {
    if (loop) {
        uv_run(loop, UV_RUN_DEFAULT);
        assert_int_equal(uv_loop_close(loop), 0);
    }
    while (self->completed < self->closing_at && is_readable(self->inbox, -1))
        sheaf_inbox_drain(self->inbox);
}

/* Takes a reference to the inbox. */
static void watch_and_settle(void *argument) {
    tally *self = argument;
    for (long i = 0; i < WATCHES; i++) {
        sheaf_promise *promise = new_promise();
        sheaf_status status =
            sheaf_inbox_watch(self->inbox, sheaf_promise_future(promise), count, self);
        self->accepted += !status;
        sheaf_release(status);
        keep_promise(promise, 1);
    }
    sheaf_release(self->inbox);
}

static void check_watching_from_afar(uv_loop_t *loop, long closing_at) {
    tally seen;
    open_tally(&seen, loop, closing_at);
    uv_thread_t threads[WATCHERS];
    for (size_t i = 0; i < WATCHERS; i++) {
        sheaf_retain(seen.inbox);
        assert_ok(sheaf_thread_start(&threads[i], watch_and_settle, &seen));
    }
    run_until_closed(&seen, loop);
    for (size_t i = 0; i < WATCHERS; i++)
        uv_thread_join(&threads[i]);
    assert_true(seen.sum >= closing_at);
    assert_int_equal(seen.completed, seen.accepted);
    assert_int_equal(seen.sum + seen.cancelled, seen.completed);
    assert_int_equal(seen.astray, 0);
}

static void each_watch_completes_once_at_home_whenever_the_inbox_closes(void **state) {
    (void)state;
    for (long closing_at = (long)WATCHERS * WATCHES; closing_at; closing_at /= 2) {
        uv_loop_t loop;
        check_watching_from_afar(&loop, closing_at);
        check_watching_from_afar(NULL, closing_at);
    }
}

static void a_drain_is_bounded_and_asks_for_another(void **state) {
    (void)state;
    tally seen;
    open_tally(&seen, NULL, 0);
    assert_false(is_readable(seen.inbox, 0));
    for (long i = 0; i < WATCHES; i++)
        assert_ok(sheaf_inbox_watch(seen.inbox, sheaf_future_ready(NULL), count, &seen));
    assert_int_equal(seen.completed, 0);
    sheaf_inbox_drain(seen.inbox);
    assert_in_range(seen.completed, 1, WATCHES / 10);
    while (is_readable(seen.inbox, 0))
        sheaf_inbox_drain(seen.inbox);
    assert_int_equal(seen.completed, WATCHES);
    sheaf_inbox_close(seen.inbox);
}

static void check_closing(uv_loop_t *loop) {
    tally seen;
    open_tally(&seen, loop, 0);
    sheaf_promise *promise = new_promise();
    assert_ok(sheaf_inbox_watch(seen.inbox, sheaf_promise_future(promise), count, &seen));
    assert_ok(sheaf_inbox_watch(seen.inbox, sheaf_future_of(SHEAF_OK, number(5)), count, &seen));
    sheaf_inbox_close(sheaf_retain(seen.inbox));
    assert_int_equal(seen.sum, 5);
    assert_int_equal(seen.cancelled, 1);
    assert_error(sheaf_inbox_watch(seen.inbox, sheaf_future_ready(NULL), count, &seen),
                 SHEAF_CANCELLED, "closed");
    sheaf_release(seen.inbox);
    run_until_closed(&seen, loop);
    keep_promise(promise, 1);
    assert_int_equal(seen.completed, 2);
}

static void closing_completes_what_is_watched(void **state) {
    (void)state;
    uv_loop_t loop;
    check_closing(&loop);
    check_closing(NULL);
}

static sheaf_status watch_one(void *unused) {
    (void)unused;
    tally seen = {0};
    SHEAF_TRY(sheaf_inbox_create(&seen.inbox));
    sheaf_status status = sheaf_inbox_watch(seen.inbox, sheaf_future_ready(NULL), count, &seen);
    sheaf_inbox_close(seen.inbox);
    assert_int_equal(seen.completed, !status);
    return status;
}

static void an_inbox_survives_exhaustion(void **state) {
    assert_survives_exhaustion(watch_one, state);
}

static void a_watch_needs_a_completion(void **state) {
    (void)state;
    sheaf_inbox *inbox;
    assert_ok(sheaf_inbox_create(&inbox));
    assert_error(sheaf_inbox_watch(inbox, sheaf_future_of(SHEAF_OK, NULL), NULL, NULL),
                 SHEAF_INVALID, "completion");
    sheaf_inbox_close(inbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_watch_completes_once_at_home_whenever_the_inbox_closes),
        cmocka_unit_test(a_drain_is_bounded_and_asks_for_another),
        cmocka_unit_test(closing_completes_what_is_watched),
        cmocka_unit_test(an_inbox_survives_exhaustion),
        cmocka_unit_test(a_watch_needs_a_completion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
