/* Idle lanes help with a lane's large kernels, and nothing else shows that they do. */
#include <sched.h>
#include <semaphore.h>
#include <string.h>

#include "compiler/engine.h"
#include "executors/runtime/runtime.h"
#include "tests/support/stacks.h"

enum {
    MOST_PIECES = 97
};

/* Steps of gradient descent, with products, fused loops and reductions that are worth sharing. */
#define DESCENT                                                                                    \
    "let x = random_normal(1, [11, 401]), w = random_normal(2, [401, 203]) * 0.05 in"              \
    " (n: int32 -> iterate(n, w, (w: float32[401, 203], i: int32 ->"                               \
    " let v = w - 0.01 * matmul(transpose(x), tanh(matmul(x, w))) in"                              \
    " v / (1 + sum(square(v - w) * abs(v))))))"
/* The same with attention, a stack of small products and a cross-entropy. */
#define ATTENDING                                                                                  \
    "let f = (w: float32[5, 70, 4, 36] -> let s = reshape(w, [-1, 12, 12]),"                       \
    " y = attention(w, sin(w), reshape_like(matmul(s, s), w), true, true) in"                      \
    " sum(pick(log_softmax(reshape(y, [70, 720])), arange(70)))) in"                               \
    " (n: int32 -> iterate(n, random_normal(1, [5, 70, 4, 36]) / 4,"                               \
    " (w: float32[5, 70, 4, 36], i: int32 -> w + 0.01 * grad(f)(w))))"
#define FOR_EVER "2000000000"

/* A runtime that acts as if it had `cores`, whatever the machine has. */
static sheaf_runtime *runtime_on(size_t threads, size_t cores) {
    sheaf_runtime *runtime = runtime_with(threads);
    sheaf_release(runtime->pools);
    assert_ok(sheaf_parallel_pools_create(runtime->schedulers, cores, &runtime->pools));
    return runtime;
}

/* A parallel loop that counts. Each of its runs waits until `company` runs have begun. */
typedef struct tally {
    size_t pieces, company, scratch_size;
    atomic_size_t runs;
    size_t visits[MOST_PIECES];
} tally;

static void count_pieces(const void *state, size_t first, size_t end, void *scratch) {
    tally *self = (tally *)state;
    atomic_fetch_add(&self->runs, 1);
    while (self->runs < self->company)
        sched_yield();
    if (scratch)
        memset(scratch, 1, self->scratch_size);
    for (size_t i = first; i < end; i++)
        self->visits[i]++;
}

/* The calling thread stands in for `lane`. Gives whether each piece was done once. */
static bool share_as(sheaf_runtime *runtime, size_t lane, tally *counts, size_t cost) {
    const sheaf_scheduler *scheduler = runtime->schedulers->items[lane];
    sheaf_parallel_for parallel = {count_pieces, counts, counts->pieces,
                                   .scratch_size = counts->scratch_size, .cost = cost};
    sheaf_parallel_pools_begin_work(runtime->pools, lane);
    sheaf_parallel_for_run(scheduler->engine->pool, &parallel, NULL);
    sheaf_parallel_pools_end_work(runtime->pools, lane);
    for (size_t i = 0; i < MOST_PIECES; i++)
        if (counts->visits[i] != (i < counts->pieces))
            return false;
    return true;
}

static void each_spare_core_takes_a_part(void **state) {
    (void)state;
    static const struct {
        size_t threads, cores, hands;
    } rows[] = {{4, 4, 4}, {3, 8, 3}, {7, 2, 2}, {1, 2, 1}, {2, 1, 1}};
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++) {
        sheaf_runtime *runtime = runtime_on(rows[i].threads, rows[i].cores);
        tally counts = {.pieces = 13, .company = rows[i].hands, .scratch_size = 5000};
        assert_that(share_as(runtime, rows[i].threads / 2, &counts, SHEAF_SLICE_FUEL));
        assert_int_equal(counts.runs, rows[i].hands);
        assert_int_equal(sheaf_parallel_pools_shared_runs(runtime->pools), rows[i].hands - 1);
        sheaf_runtime_destroy(runtime);
    }
}

static void assert_works_alone(sheaf_runtime *runtime, size_t scratch_size) {
    for (int i = 0; i < 50; i++) {
        tally counts = {.pieces = MOST_PIECES, .scratch_size = scratch_size};
        assert_that(share_as(runtime, 0, &counts, (size_t)100 * SHEAF_SLICE_FUEL));
        sched_yield();
    }
    assert_int_equal(sheaf_parallel_pools_shared_runs(runtime->pools), 0);
}

typedef struct obstacle {
    sheaf_message message;
    sem_t removed;
} obstacle;

static void obstruct(sheaf_message *message) {
    sem_wait(&((obstacle *)message)->removed);
}

static void a_stuck_or_closed_lane_holds_nobody_up(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_on(3, 3);
    obstacle stuck = {.message.deliver = obstruct};
    sem_init(&stuck.removed, 0, 0);
    assert_that(sheaf_lane_offer(runtime->lanes->items[1], &stuck.message));
    sheaf_lane_close(runtime->lanes->items[2]);
    assert_works_alone(runtime, 0);
    sem_post(&stuck.removed);
    sheaf_runtime_destroy(runtime);
    sem_destroy(&stuck.removed);
}

static void a_lane_without_scratch_leaves_the_work(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_on(2, 2);
    assert_works_alone(runtime, SIZE_MAX);
    sheaf_runtime_destroy(runtime);
}

typedef struct owner {
    sheaf_runtime *runtime;
    size_t lane, mistakes;
} owner;

static void share_many(void *argument) {
    owner *self = argument;
    for (size_t i = 0; i < 3000; i++) {
        tally counts = {.pieces = 1 + i % MOST_PIECES, .scratch_size = i};
        size_t cost = (size_t)SHEAF_LEAST_SHARED_COST << i % 14;
        self->mistakes += !share_as(self->runtime, self->lane, &counts, cost);
    }
}

static void owners_compete_for_helpers(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_on(5, 5);
    owner first = {runtime, 0, 0}, second = {runtime, 3, 0};
    uv_thread_t thread;
    assert_ok(sheaf_thread_start(&thread, share_many, &second));
    share_many(&first);
    uv_thread_join(&thread);
    assert_int_equal(first.mistakes + second.mistakes, 0);
    sheaf_runtime_destroy(runtime);
}

/* Runs again until a lane has helped, if there is one to. */
static sheaf_value *descend_on(const char *program, size_t threads) {
    sheaf_runtime *runtime = runtime_on(threads, threads);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_value *weights = NULL;
    do {
        sheaf_release(weights);
        assert_ok(run_program(stack, program, "10", &weights));
    } while (threads > 1 && !sheaf_parallel_pools_shared_runs(runtime->pools));
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return weights;
}

static void check_same_bits(const char *program) {
    sheaf_value *alone = descend_on(program, 1);
    for (size_t threads = 2; threads <= 8; threads += 3) {
        sheaf_value *shared = descend_on(program, threads);
        assert_memory_equal(shared->tensor.elements, alone->tensor.elements,
                            alone->tensor.count * sizeof(float));
        sheaf_release(shared);
    }
    sheaf_release(alone);
}

static void any_number_of_lanes_give_the_same_bits(void **state) {
    (void)state;
    check_same_bits(DESCENT);
    check_same_bits(ATTENDING);
}

static void await_a_favour(const sheaf_runtime *runtime) {
    for (uint64_t before = sheaf_parallel_pools_shared_runs(runtime->pools);
         sheaf_parallel_pools_shared_runs(runtime->pools) == before;)
        uv_sleep(1);
}

static void shared_work_can_be_cancelled_or_shut_down(void **state) {
    (void)state;
    sheaf_runtime *runtime = runtime_on(3, 3);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    sheaf_context *context;
    assert_ok(sheaf_context_create(&(sheaf_context_options){.size = sizeof(sheaf_context_options)},
                                   &context));
    sheaf_value *never;
    sheaf_future *result = start_program(stack, context, DESCENT, FOR_EVER);
    await_a_favour(runtime);
    assert_runs(stack, "1 + 2", NULL, "3");
    sheaf_context_cancel(context);
    assert_error(sheaf_future_wait(result, &never), SHEAF_CANCELLED, "cancelled");

    result = start_program(stack, NULL, DESCENT, FOR_EVER);
    await_a_favour(runtime);
    sheaf_runtime_destroy(runtime);
    assert_error(sheaf_future_wait(result, &never), SHEAF_CANCELLED, "shut down");
    sheaf_release(context);
    sheaf_release(stack);
}

typedef struct scratch_question {
    sheaf_message message;
    sheaf_scheduler *scheduler;
    sem_t answered;
    bool is_large;
} scratch_question;

static void answer(sheaf_message *message) {
    scratch_question *question = (scratch_question *)message;
    question->is_large = sheaf_engine_has_large_scratch(question->scheduler->engine);
    sem_post(&question->answered);
}

static bool has_large_scratch(sheaf_runtime *runtime) {
    scratch_question question = {{.deliver = answer},
                                 .scheduler = sheaf_list_item(runtime->schedulers, 0)};
    sem_init(&question.answered, 0, 0);
    assert_that(sheaf_lane_offer(question.scheduler->lane, &question.message));
    sem_wait(&question.answered);
    return question.is_large;
}

/* The runtime then ends with its alarm set. */
static void an_idle_lane_frees_a_large_scratch(void **state) {
    (void)state;
    const char *program = "(x: float32 -> max(cumsum(broadcast_to(x, [2000000]))))";
    sheaf_runtime *runtime = runtime_with(1);
    sheaf_executor *stack = stack_of(runtime, DEFAULT_STACK);
    assert_runs(stack, program, "1", "2000000.0");
    for (size_t waits = 0; has_large_scratch(runtime); waits++) {
        assert_that(waits < 600);
        uv_sleep(100);
    }
    assert_runs(stack, program, "2", "4000000.0");
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_spare_core_takes_a_part),
        cmocka_unit_test(a_stuck_or_closed_lane_holds_nobody_up),
        cmocka_unit_test(an_idle_lane_frees_a_large_scratch),
        cmocka_unit_test(a_lane_without_scratch_leaves_the_work),
        cmocka_unit_test(owners_compete_for_helpers),
        cmocka_unit_test(any_number_of_lanes_give_the_same_bits),
        cmocka_unit_test(shared_work_can_be_cancelled_or_shut_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
