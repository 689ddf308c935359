/* The actors that a host spawns. */
#include <stdio.h>

#include "base/random.h"
#include "tests/support/futures.h"
#include "tests/support/stacks.h"

/* A message is a number to add to the total, which is the reply, or one of these. */
enum {
    HOLD = -1, /* meets the test at the barrier, twice */
    BREAK = -2,
    DECLINE = -3,
    DEFER = -4 /* replies with the future of `later` */
};

typedef struct adder {
    long total;
    pthread_barrier_t barrier;
    sheaf_promise *later;
} adder;

static sheaf_status add(void *state, void *message, void **reply) {
    adder *self = state;
    long amount = *(long *)message;
    if (amount == BREAK)
        return sheaf_fail(SHEAF_FAILED, "broken");
    for (int i = 0; amount == HOLD && i < 2; i++)
        pthread_barrier_wait(&self->barrier);
    if (amount == DECLINE)
        *reply = sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "declined"));
    else if (amount == DEFER)
        *reply = sheaf_promise_future(self->later);
    else
        *reply = number(self->total += amount == HOLD ? 0 : amount);
    return SHEAF_OK;
}

typedef struct fixture {
    sheaf_runtime *runtime;
    adder *adder;
    sheaf_actor *actor;
    char log[64];
} fixture;

enum {
    CAPACITY = 3
};

static void keep_line(void *host, sheaf_log_level level, const char *message) {
    fixture *f = host;
    if (level == SHEAF_LOG_ERROR)
        snprintf(f->log, sizeof f->log, "%s", message);
}

static int set_up(void **state) {
    fixture *f = *state = sheaf_allocate(1, sizeof *f);
    sheaf_runtime_options options = {sizeof options, 2, .log = keep_line, .user_data = f};
    assert_ok(sheaf_runtime_create(&options, &f->runtime));
    f->adder = sheaf_object_create(sizeof *f->adder, NULL);
    f->adder->later = new_promise();
    pthread_barrier_init(&f->adder->barrier, NULL, 2);
    sheaf_actor_options small = {sizeof small, .lane = 5, .capacity = CAPACITY};
    assert_ok(sheaf_actor_spawn(f->runtime, add, f->adder, &small, &f->actor));
    return 0;
}

static void shut_down(fixture *f) {
    sheaf_runtime_destroy(f->runtime);
    f->runtime = NULL;
}

static int tear_down(void **state) {
    fixture *f = *state;
    shut_down(f);
    sheaf_release(f->actor);
    sheaf_release(f->adder->later);
    sheaf_release(f->adder);
    sheaf_free(f);
    return 0;
}

static sheaf_status tell(sheaf_actor *actor, long value) {
    long *message = number(value);
    sheaf_status status = message ? sheaf_actor_send(actor, message) : sheaf_no_memory();
    sheaf_release(message);
    return status;
}

static sheaf_future *ask(sheaf_actor *actor, long value) {
    long *message = number(value);
    sheaf_future *reply =
        message ? sheaf_actor_ask(actor, message) : sheaf_future_failed(sheaf_no_memory());
    sheaf_release(message);
    return reply;
}

/* Returns once the actor has this message in hand. It goes on after `let_go`. */
static sheaf_future *hold(fixture *f) {
    sheaf_future *reply = ask(f->actor, HOLD);
    pthread_barrier_wait(&f->adder->barrier);
    return reply;
}

static void let_go(fixture *f) {
    pthread_barrier_wait(&f->adder->barrier);
}

static void a_full_mailbox_refuses_at_once(void **state) {
    fixture *f = *state;
    sheaf_release(hold(f));
    assert_ok(tell(f->actor, 1));
    assert_ok(tell(f->actor, 2));
    sheaf_future *last = ask(f->actor, 4);
    assert_error(tell(f->actor, 8), SHEAF_BUSY, "full, with 3");
    assert_fails_with(ask(f->actor, 16), SHEAF_BUSY, "full");
    let_go(f);
    assert_number(last, 7);
    assert_number(ask(f->actor, 32), 39);
}

static void stopping_spares_only_the_message_in_hand(void **state) {
    fixture *f = *state;
    sheaf_future *in_hand = hold(f), *waiting = ask(f->actor, 1);
    sheaf_actor_stop(f->actor);
    sheaf_actor_stop(f->actor);
    assert_error(tell(f->actor, 1), SHEAF_CANCELLED, "stopped");
    let_go(f);
    assert_number(in_hand, 0);
    assert_fails_with(waiting, SHEAF_CANCELLED, "stopped");
    shut_down(f);
    assert_true(sheaf_object_is_unique(f->adder));
}

static sheaf_future *echo(void *unused, void *result) {
    (void)unused;
    return sheaf_future_ready(result);
}

static void a_failure_answers_all_that_waits(void **state) {
    fixture *f = *state;
    sheaf_release(hold(f));
    sheaf_future *fatal = ask(f->actor, BREAK), *waiting = ask(f->actor, 1);
    let_go(f);
    assert_fails_with(fatal, SHEAF_FAILED, "broken");
    assert_fails_with(waiting, SHEAF_FAILED, "broken");
    assert_error(tell(f->actor, 1), SHEAF_FAILED, "broken");
    assert_fails_with(sheaf_future_then(sheaf_future_ready(NULL), f->actor, echo, NULL),
                      SHEAF_FAILED, "broken");
    assert_string_equal(f->log, "an actor failed: broken");
    assert_true(sheaf_object_is_unique(f->adder));
}

static void a_reply_may_be_a_future(void **state) {
    fixture *f = *state;
    sheaf_future *deferred = ask(f->actor, DEFER);
    assert_fails_with(ask(f->actor, DECLINE), SHEAF_INVALID, "declined");
    assert_number(ask(f->actor, 1), 1);
    assert_false(sheaf_future_is_settled(deferred));
    sheaf_promise_settle(f->adder->later, SHEAF_OK, number(9));
    assert_number(deferred, 9);
}

static void a_failure_answers_a_reply_that_is_still_to_come(void **state) {
    fixture *f = *state;
    sheaf_future *deferred = ask(f->actor, DEFER);
    assert_fails_with(ask(f->actor, BREAK), SHEAF_FAILED, "broken");
    assert_fails_with(deferred, SHEAF_FAILED, "broken");
}

static void shutdown_settles_a_reply_that_is_still_to_come(void **state) {
    fixture *f = *state;
    sheaf_future *deferred = ask(f->actor, DEFER);
    assert_number(ask(f->actor, 1), 1);
    shut_down(f);
    assert_true(sheaf_future_is_settled(deferred));
    assert_fails_with(deferred, SHEAF_CANCELLED, "shut down");
    assert_fails_with(ask(f->actor, 1), SHEAF_CANCELLED, "shut down");
    sheaf_actor_stop(f->actor);
    assert_true(sheaf_object_is_unique(f->adder));
}

static void counters_show_the_turns_that_wait(void **state) {
    fixture *f = *state;
    sheaf_actor *neighbor;
    sheaf_actor_options same_lane = {sizeof same_lane, .lane = 1};
    assert_ok(sheaf_actor_spawn(f->runtime, add, f->adder, &same_lane, &neighbor));
    sheaf_release(hold(f));
    sheaf_future *waiting = ask(neighbor, 1);
    sheaf_counters counters = {.size = sizeof counters};
    sheaf_runtime_counters(f->runtime, &counters);
    let_go(f);
    assert_int_equal(counters.queue_depth, 1);
    assert_number(waiting, 1);
    sheaf_runtime_counters(f->runtime, &counters);
    assert_int_equal(counters.queue_depth, 0);
    sheaf_release(neighbor);
}

static sheaf_status talk_to_oneself(void *unused, void *oneself, void **reply) {
    (void)unused, (void)reply;
    return sheaf_actor_send(oneself, oneself);
}

static void an_endless_talker_leaves_room_for_others(void **state) {
    fixture *f = *state;
    sheaf_actor *talker;
    sheaf_actor_options same_lane = {sizeof same_lane, .lane = 1};
    assert_ok(sheaf_actor_spawn(f->runtime, talk_to_oneself, NULL, &same_lane, &talker));
    assert_ok(sheaf_actor_send(talker, talker));
    for (long i = 1; i <= 20; i++)
        assert_number(ask(f->actor, 1), i);
    sheaf_release(talker);
}

static void misuse_is_refused(void **state) {
    fixture *f = *state;
    sheaf_actor *actor;
    assert_error(sheaf_actor_spawn(f->runtime, NULL, NULL, NULL, &actor), SHEAF_INVALID,
                 "function");
    assert_ok(sheaf_actor_create(f->actor->lane, &actor));
    assert_error(tell(actor, 1), SHEAF_INVALID, "only continuations");
    sheaf_actor_stop(actor);
    assert_ok(sheaf_actor_refusal(actor));
    sheaf_release(actor);
}

enum {
    SENDERS = 3,
    LETTERS = 200
};

/* A letter's number is its serial times SENDERS, plus its sender. */
typedef struct post_office {
    long latest[SENDERS], out_of_order;
} post_office;

typedef struct sender {
    sheaf_actor *actor;
    long index;
    uint64_t seed;
    sheaf_future *replies[LETTERS];
} sender;

static sheaf_status file_letter(void *state, void *message, void **reply) {
    post_office *office = state;
    long letter = *(long *)message;
    office->out_of_order += letter <= office->latest[letter % SENDERS];
    office->latest[letter % SENDERS] = letter;
    *reply = sheaf_retain(message);
    return SHEAF_OK;
}

static void send_letters(void *argument) {
    sender *self = argument;
    for (long i = 0; i < LETTERS; i++) {
        uint64_t dice = sheaf_scramble(self->seed * LETTERS + (uint64_t)i);
        long letter = (i + 1) * SENDERS + self->index;
        if (dice % 2)
            self->replies[i] = ask(self->actor, letter);
        else
            self->replies[i] = sheaf_future_of(tell(self->actor, letter), number(letter));
        if (dice % 2000 == 0)
            sheaf_actor_stop(self->actor);
    }
}

static void check_replies(const sender *from) {
    for (long i = 0; i < LETTERS; i++) {
        sheaf_future *reply = from->replies[i];
        assert_true(sheaf_future_is_settled(reply));
        sheaf_code code = sheaf_status_code(reply->error);
        assert_true(code == SHEAF_BUSY || code == SHEAF_CANCELLED ||
                    *(long *)reply->result == (i + 1) * SENDERS + from->index);
        sheaf_release(reply);
    }
}

static void shut_down_under_mail(uint64_t seed) {
    sheaf_runtime *runtime = runtime_with(1);
    post_office *office = sheaf_object_create(sizeof *office, NULL);
    sheaf_actor_options options = {sizeof options, .capacity = seed % 4 * 5};
    sheaf_actor *actor;
    assert_ok(sheaf_actor_spawn(runtime, file_letter, office, &options, &actor));
    sender senders[SENDERS];
    uv_thread_t threads[SENDERS];
    for (long i = 0; i < SENDERS; i++) {
        senders[i] = (sender){actor, i, .seed = seed * SENDERS + (uint64_t)i};
        assert_ok(sheaf_thread_start(&threads[i], send_letters, &senders[i]));
    }
    size_t joined = 0;
    while (joined < seed % SENDERS)
        uv_thread_join(&threads[joined++]);
    sheaf_runtime_destroy(runtime);
    while (joined < SENDERS)
        uv_thread_join(&threads[joined++]);
    for (size_t i = 0; i < SENDERS; i++)
        check_replies(&senders[i]);
    assert_int_equal(office->out_of_order, 0);
    sheaf_release(actor);
    sheaf_release(office);
}

static void mail_in_flight_keeps_its_order_and_is_answered(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 120; seed++)
        shut_down_under_mail(seed);
}

static sheaf_status converse(void *state) {
    fixture *f = state;
    sheaf_actor *actor;
    sheaf_actor_options same_lane = {sizeof same_lane, .lane = 1};
    SHEAF_TRY(sheaf_actor_spawn(f->runtime, add, f->adder, &same_lane, &actor));
    sheaf_status status = SHEAF_OK;
    for (int i = 0; i < 3 && !status; i++)
        status = tell(actor, 1);
    if (!status)
        status = sheaf_future_wait(ask(actor, 1), NULL);
    sheaf_release(actor);
    return status;
}

static void actors_survive_exhaustion(void **state) {
    assert_survives_exhaustion(converse, *state);
}

#define WITH_ADDER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_ADDER(a_full_mailbox_refuses_at_once),
        WITH_ADDER(stopping_spares_only_the_message_in_hand),
        WITH_ADDER(a_failure_answers_all_that_waits),
        WITH_ADDER(a_reply_may_be_a_future),
        WITH_ADDER(a_failure_answers_a_reply_that_is_still_to_come),
        WITH_ADDER(shutdown_settles_a_reply_that_is_still_to_come),
        WITH_ADDER(counters_show_the_turns_that_wait),
        WITH_ADDER(an_endless_talker_leaves_room_for_others),
        WITH_ADDER(misuse_is_refused),
        cmocka_unit_test(mail_in_flight_keeps_its_order_and_is_answered),
        WITH_ADDER(actors_survive_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
