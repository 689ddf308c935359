/* Prints the nanoseconds that messages and handles cost through the public API. bench/actors.erl
 * does the same work in Erlang, and bench/actors.sh compares the two.
 *
 * Each figure is the best of several runs. */
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "sheaf/sheaf.h"

enum {
    RUNS = 9,
    HOPS = 500000,
    WORKERS = 1000,
    ROUNDS = 100,
    BRANCHES = 10, /* at each of three levels */
    LEAVES = BRANCHES * BRANCHES * BRANCHES
};

static _Noreturn void give_up(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(sheaf_status status) {
    if (status)
        give_up(sheaf_status_message(status));
}

static void *create(size_t size) {
    void *object = sheaf_object_create(size, NULL);
    if (!object)
        give_up("out of memory");
    return object;
}

static sheaf_actor *spawn(sheaf_runtime *runtime, size_t lane, sheaf_receive receive, void *state) {
    sheaf_actor_options options = {.size = sizeof options, .lane = lane};
    sheaf_actor *actor;
    check(sheaf_actor_spawn(runtime, receive, state, &options, &actor));
    return actor;
}

/* Two actors on one lane pass a counter back and forth. */

typedef struct ball {
    long hops_left;
    sheaf_actor *players[2];
    sheaf_promise *done;
} ball;

static sheaf_status hit(void *unused, void *message, void **reply) {
    (void)unused, (void)reply;
    ball *self = message;
    if (--self->hops_left)
        return sheaf_actor_send(self->players[self->hops_left % 2], self);
    sheaf_promise_settle(self->done, SHEAF_OK, NULL);
    return SHEAF_OK;
}

static uint64_t time_messages(sheaf_runtime *runtime) {
    ball *self = create(sizeof *self);
    *self = (ball){HOPS, {spawn(runtime, 0, hit, NULL), spawn(runtime, 0, hit, NULL)}, NULL};
    check(sheaf_promise_create(&self->done));
    uint64_t began = uv_hrtime();
    check(sheaf_actor_send(self->players[0], self));
    check(sheaf_future_wait(sheaf_promise_future(self->done), NULL));
    uint64_t elapsed = uv_hrtime() - began;
    sheaf_release(self->players[0]);
    sheaf_release(self->players[1]);
    sheaf_release(self->done);
    sheaf_release(self);
    return elapsed;
}

/* An actor asks a number of each of the workers, who are spread over the lanes, and gathers their
 * answers before the next round. */

typedef struct team {
    long rounds_left;
    sheaf_actor *leader, *workers[WORKERS];
} team;

static sheaf_status add_one(void *unused, void *message, void **reply) {
    (void)unused;
    long *sum = *reply = create(sizeof *sum);
    *sum = *(long *)message + 1;
    return SHEAF_OK;
}

static sheaf_future *fan_out(void *state, void *unused) {
    (void)unused;
    team *self = state;
    if (!self->rounds_left--)
        return sheaf_future_of(SHEAF_OK, NULL);
    sheaf_future *answers[WORKERS];
    for (long i = 0; i < WORKERS; i++) {
        long *number = create(sizeof *number);
        *number = i;
        answers[i] = sheaf_actor_ask(self->workers[i], number);
        sheaf_release(number);
    }
    return sheaf_future_then(sheaf_future_gather(WORKERS, answers), self->leader, fan_out, self);
}

static uint64_t time_fan_out(sheaf_runtime *runtime) {
    team *self = create(sizeof *self);
    self->rounds_left = ROUNDS;
    self->leader = spawn(runtime, 0, add_one, NULL);
    for (size_t i = 0; i < WORKERS; i++)
        self->workers[i] = spawn(runtime, i, add_one, NULL);
    uint64_t began = uv_hrtime();
    sheaf_future *start = sheaf_future_of(SHEAF_OK, NULL);
    check(sheaf_future_wait(sheaf_future_then(start, self->leader, fan_out, self), NULL));
    uint64_t elapsed = uv_hrtime() - began;
    for (size_t i = 0; i < WORKERS; i++)
        sheaf_release(self->workers[i]);
    sheaf_release(self->leader);
    sheaf_release(self);
    return elapsed;
}

/* The host embeds a nested struct of tensors in the default stack, and computes it. */

static sheaf_value *tree_of(size_t leaves) {
    sheaf_value *tree, *branches[BRANCHES];
    if (leaves == 1) {
        check(sheaf_value_tensor(SHEAF_FLOAT32, 1, (int64_t[]){4}, NULL, &tree));
        return tree;
    }
    for (size_t i = 0; i < BRANCHES; i++)
        branches[i] = tree_of(leaves / BRANCHES);
    check(sheaf_value_struct(BRANCHES, NULL, branches, &tree));
    for (size_t i = 0; i < BRANCHES; i++)
        sheaf_release(branches[i]);
    return tree;
}

static uint64_t time_leaves(sheaf_runtime *runtime) {
    sheaf_executor *stack;
    check(sheaf_stack_create(runtime, NULL, &stack));
    sheaf_value *tree = tree_of(LEAVES);
    uint64_t began = uv_hrtime();
    for (int i = 0; i < ROUNDS; i++) {
        sheaf_handle *handle;
        check(sheaf_executor_create_value(stack, NULL, tree, NULL, &handle));
        check(sheaf_future_wait(sheaf_executor_compute(stack, NULL, handle), NULL));
        sheaf_release(handle);
    }
    uint64_t elapsed = uv_hrtime() - began;
    sheaf_release(tree);
    sheaf_release(stack);
    return elapsed;
}

static void report(const char *name, uint64_t (*run)(sheaf_runtime *runtime), long units) {
    sheaf_runtime *runtime;
    check(sheaf_runtime_create(NULL, &runtime));
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < RUNS; i++) {
        uint64_t elapsed = run(runtime);
        best = elapsed < best ? elapsed : best;
    }
    sheaf_runtime_destroy(runtime);
    printf("%s %.1f\n", name, (double)best / (double)units);
}

int main(void) {
    report("message", time_messages, HOPS);
    report("fan-out", time_fan_out, (long)ROUNDS * WORKERS);
    report("leaf", time_leaves, (long)ROUNDS * LEAVES);
    return 0;
}
