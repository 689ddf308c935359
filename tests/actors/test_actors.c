#include "tests/support/futures.h"
#include "tests/support/stacks.h"

static sheaf_lane *loop_lane(void) {
    sheaf_lane *lane;
    assert_ok(sheaf_loop_lane_create(&lane));
    return lane;
}

static void stop(sheaf_lane *lane) {
    sheaf_lane_close(lane);
    sheaf_lane_join(lane);
    sheaf_release(lane);
}

static sheaf_actor *actor_on(sheaf_lane *lane) {
    sheaf_actor *actor;
    assert_ok(sheaf_actor_create(lane, &actor));
    return actor;
}

static sheaf_future *add_one(void *unused, void *result) {
    (void)unused;
    long *sum = number(result ? *(long *)result + 1 : 1);
    return sheaf_future_of(sum ? SHEAF_OK : sheaf_no_memory(), sum);
}

enum {
    SENDERS = 4,
    LETTERS = 20000
};

/* Only the actor's messages touch it, so ThreadSanitizer sees any two that overlap. */
typedef struct ledger {
    long expected[SENDERS], out_of_order;
} ledger;

typedef struct letter {
    sheaf_message message;
    ledger *ledger;
    long sender, serial;
} letter;

typedef struct sender {
    sheaf_actor *actor;
    letter letters[LETTERS];
} sender;

static void file_letter(sheaf_message *message) {
    const letter *self = (letter *)message;
    self->ledger->out_of_order += self->ledger->expected[self->sender]++ != self->serial;
}

static void send_letters(void *argument) {
    sender *self = argument;
    for (size_t i = 0; i < LETTERS; i++)
        sheaf_actor_post(self->actor, &self->letters[i].message);
}

static void check_mail_order(sheaf_lane *lane) {
    static sender senders[SENDERS];
    sheaf_actor *actor = actor_on(lane);
    ledger seen = {0};
    uv_thread_t threads[SENDERS];
    for (long i = 0; i < SENDERS; i++) {
        senders[i].actor = actor;
        for (long j = 0; j < LETTERS; j++)
            senders[i].letters[j] = (letter){{.deliver = file_letter}, &seen, i, j};
        assert_ok(sheaf_thread_start(&threads[i], send_letters, &senders[i]));
    }
    for (size_t i = 0; i < SENDERS; i++)
        uv_thread_join(&threads[i]);
    assert_number(sheaf_actor_run(actor, add_one, NULL), 1);
    assert_int_equal(seen.out_of_order, 0);
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(seen.expected[i], LETTERS);
    sheaf_release(actor);
    stop(lane);
}

static void mail_arrives_in_order_one_at_a_time(void **state) {
    (void)state;
    check_mail_order(loop_lane());
    sheaf_lane *pool;
    assert_ok(sheaf_pool_lane_create(3, &pool));
    check_mail_order(pool);
}

static void long_chains_keep_the_stack_flat(void **state) {
    (void)state;
    sheaf_future *first = sheaf_future_create(sizeof *first), *last = sheaf_retain(first);
    for (long i = 0; i < 300000; i++)
        last = sheaf_future_then(last, NULL, add_one, NULL);
    assert_false(sheaf_future_is_settled(last));
    sheaf_future_settle(first, SHEAF_OK, number(5));
    assert_number(last, 300005);
    sheaf_release(first);
}

static void continuations_hop_between_lanes(void **state) {
    (void)state;
    sheaf_lane *lanes[] = {loop_lane(), loop_lane()};
    sheaf_actor *actors[] = {actor_on(lanes[0]), actor_on(lanes[1])};
    sheaf_future *count = sheaf_future_ready(NULL);
    for (size_t i = 0; i < 2000; i++)
        count = sheaf_future_then(count, actors[i % 2], add_one, NULL);
    assert_number(count, 2000);
    for (size_t i = 0; i < 2; i++) {
        sheaf_release(actors[i]);
        stop(lanes[i]);
    }
}

static sheaf_future *explain(void *unused, sheaf_status error) {
    (void)unused;
    return sheaf_future_failed(sheaf_annotate(sheaf_retain(error), "while counting"));
}

static void an_error_skips_continuations_and_reaches_every_listener(void **state) {
    (void)state;
    sheaf_future *source = sheaf_future_create(sizeof *source);
    sheaf_future *plain = sheaf_future_then(sheaf_retain(source), NULL, add_one, NULL);
    sheaf_future *caught = sheaf_future_catch(sheaf_retain(plain), explain, NULL);
    sheaf_future_settle(source, sheaf_fail(SHEAF_FAILED, "no luck"), NULL);
    assert_error(sheaf_future_wait(plain, NULL), SHEAF_FAILED, "no luck");
    assert_error(sheaf_future_wait(caught, NULL), SHEAF_FAILED, "while counting: no luck");
    assert_number(sheaf_future_catch(sheaf_future_of(SHEAF_OK, number(3)), explain, NULL), 3);
    sheaf_release(source);
}

/* Gathers a plain number and three pending futures, which it gives in `pending`. */
static sheaf_future *gather_four(sheaf_future **pending) {
    sheaf_list *items = sheaf_list_create(4);
    items->items[0] = number(0);
    for (size_t i = 0; i < 3; i++)
        items->items[i + 1] = sheaf_retain(pending[i] = sheaf_future_create(sizeof **pending));
    return sheaf_future_gather_list(items);
}

static void gather_keeps_the_order_of_its_list(void **state) {
    (void)state;
    sheaf_future *pending[3], *all = gather_four(pending);
    for (long i = 3; i--;) {
        assert_false(sheaf_future_is_settled(all));
        sheaf_future_settle(pending[i], SHEAF_OK, number(i + 1));
        sheaf_release(pending[i]);
    }
    sheaf_list *results = NULL;
    assert_ok(sheaf_future_wait(all, &results));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(*(long *)results->items[i], i);
    sheaf_release(results);
}

static void gather_fails_as_the_first_in_its_list(void **state) {
    (void)state;
    sheaf_future *pending[3], *all = gather_four(pending);
    for (int i = 3; i--;) {
        sheaf_future_settle(pending[i], i ? sheaf_fail(SHEAF_FAILED, "item %d", i) : NULL, NULL);
        sheaf_release(pending[i]);
    }
    assert_error(sheaf_future_wait(all, NULL), SHEAF_FAILED, "item 1");
}

static sheaf_future *meet_the_others(void *barrier, void *unused) {
    pthread_barrier_wait(barrier);
    return add_one(NULL, unused);
}

static void a_pool_runs_blocking_work_side_by_side(void **state) {
    (void)state;
    sheaf_lane *pool;
    assert_ok(sheaf_pool_lane_create(5, &pool));
    pthread_barrier_t *barrier = sheaf_object_create(sizeof *barrier, NULL);
    pthread_barrier_init(barrier, NULL, 5);
    sheaf_future *answers[5];
    for (size_t i = 0; i < 5; i++) {
        sheaf_actor *actor = actor_on(pool);
        answers[i] = sheaf_actor_run(actor, meet_the_others, barrier);
        sheaf_release(actor);
    }
    for (size_t i = 0; i < 5; i++)
        assert_number(answers[i], 1);
    stop(pool);
    sheaf_release(barrier);
}

static sheaf_future *ask_again(void *actor, void *unused) {
    (void)unused;
    return sheaf_actor_run(actor, ask_again, actor);
}

static void closing_a_lane_answers_all_requests(void **state) {
    (void)state;
    sheaf_lane *lane = loop_lane();
    sheaf_actor *busy = actor_on(lane), *other = actor_on(lane);
    sheaf_future *endless = sheaf_actor_run(busy, ask_again, busy);
    assert_number(sheaf_actor_run(other, add_one, NULL), 1);
    stop(lane);
    assert_true(sheaf_future_is_settled(endless));
    assert_error(sheaf_future_wait(endless, NULL), SHEAF_CANCELLED, "shut down");
    assert_error(sheaf_future_wait(sheaf_actor_run(other, add_one, NULL), NULL), SHEAF_CANCELLED,
                 "shut down");
    sheaf_release(busy);
    sheaf_release(other);
}

typedef struct alarm_clock {
    uv_timer_t timer;
    sheaf_message start;
    sheaf_lane *lane;
    sheaf_promise *rung;
} alarm_clock;

static void ring(uv_timer_t *timer) {
    uv_close((uv_handle_t *)timer, NULL);
    keep_promise(((alarm_clock *)timer)->rung, 1);
}

static void set_alarm(sheaf_message *message) {
    alarm_clock *self = SHEAF_CONTAINER(message, alarm_clock, start);
    uv_timer_init(sheaf_lane_loop(self->lane), &self->timer);
    uv_timer_start(&self->timer, ring, 1, 0);
}

static void a_busy_lane_still_polls_its_loop(void **state) {
    (void)state;
    alarm_clock alarm = {.start.deliver = set_alarm, .lane = loop_lane(), .rung = new_promise()};
    sheaf_future *rung = sheaf_promise_future(alarm.rung);
    sheaf_actor *busy = actor_on(alarm.lane);
    sheaf_release(sheaf_actor_run(busy, ask_again, busy));
    sheaf_actor_post(busy, &alarm.start);
    assert_number(rung, 1);
    stop(alarm.lane);
    sheaf_release(busy);
}

static sheaf_status ask_and_gather(void *actor) {
    sheaf_list *items = sheaf_list_create(3);
    for (size_t i = 0; items && i < items->count; i++)
        items->items[i] =
            sheaf_future_then(sheaf_actor_run(actor, add_one, NULL), NULL, add_one, NULL);
    return sheaf_future_wait(sheaf_future_gather_list(items), NULL);
}

static void exhaustion_is_an_error_in_the_future(void **state) {
    (void)state;
    sheaf_lane *lane = loop_lane();
    sheaf_actor *actor = actor_on(lane);
    assert_survives_exhaustion(ask_and_gather, actor);
    sheaf_release(actor);
    stop(lane);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mail_arrives_in_order_one_at_a_time),
        cmocka_unit_test(long_chains_keep_the_stack_flat),
        cmocka_unit_test(continuations_hop_between_lanes),
        cmocka_unit_test(an_error_skips_continuations_and_reaches_every_listener),
        cmocka_unit_test(gather_keeps_the_order_of_its_list),
        cmocka_unit_test(gather_fails_as_the_first_in_its_list),
        cmocka_unit_test(a_pool_runs_blocking_work_side_by_side),
        cmocka_unit_test(closing_a_lane_answers_all_requests),
        cmocka_unit_test(a_busy_lane_still_polls_its_loop),
        cmocka_unit_test(exhaustion_is_an_error_in_the_future),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
