/* Checks that time grows linearly with clients, and that memory does not grow with a sequence. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "bench/support/workload.h"

#define TRIALS 5

static const char over_clients[] =
    "(x: {int64}@CLIENTS -> federated_sum(federated_map((n: int64 -> 2 * n + 1), x)))";

static const char over_sequence[] =
    "(count: int64 -> sequence_reduce("
    "  sequence_map((n: int64 -> 2 * n + 1), sequence_range(count)),"
    "  zeros(int64), (total: int64, n: int64 -> total + n)))";

static sheaf_value *scalar(int64_t number) {
    sheaf_value *value;
    must(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &number, &value));
    return value;
}

/* Both programs add up the first `count` odd numbers. */
static double time_sum(sheaf_executor *stack, const sheaf_handle *program,
                       const sheaf_value *argument, int64_t count) {
    double start = seconds_on(CLOCK_MONOTONIC);
    sheaf_value *result;
    must(sheaf_future_wait(start_call(stack, program, argument), &result));
    double seconds = seconds_on(CLOCK_MONOTONIC) - start;
    const sheaf_value *sum = sheaf_value_count(result) ? sheaf_value_item(result, 0) : result;
    if (*(const int64_t *)sheaf_value_elements(sum) != count * count)
        must(sheaf_fail(SHEAF_FAILED, "the sum is wrong"));
    sheaf_release(result);
    return seconds;
}

static double peak_megabytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

static bool measure_sequence(sheaf_executor *stack) {
    const sheaf_handle *program = embed_program(stack, over_sequence);
    time_sum(stack, program, scalar(1000000), 1000000);
    double before = peak_megabytes();
    double seconds = time_sum(stack, program, scalar(100000000), 100000000);
    printf("100 million elements: %.2f s, peak memory %.1f MiB\n", seconds, peak_megabytes());
    return report_at_most("MiB more than for 1 million", peak_megabytes() - before, 1);
}

static sheaf_value *numbered_clients(size_t count) {
    sheaf_value **members = calloc(count, sizeof *members), *clients;
    sheaf_type *member;
    if (!members)
        abort();
    for (size_t i = 0; i < count; i++)
        members[i] = scalar((int64_t)i);
    must(sheaf_type_from_text("int64", &member));
    must(sheaf_value_federated(member, SHEAF_AT_CLIENTS, count, members, &clients));
    free(members);
    return clients;
}

static bool measure_clients(sheaf_executor *stack) {
    const sheaf_handle *program = embed_program(stack, over_clients);
    const sheaf_value *few = numbered_clients(100000), *many = numbered_clients(1000000);
    double small = INFINITY, large = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        small = fmin(small, time_sum(stack, program, few, 100000));
        large = fmin(large, time_sum(stack, program, many, 1000000));
    }
    printf("100,000 clients: %.1f ms; 1,000,000 clients: %.1f ms\n", 1e3 * small, 1e3 * large);
    bool linear = report_at_most("time for 1,000,000 over that for 100,000", large / small, 12);
    return report_at_most("microseconds a client", large, 1) && linear;
}

int main(void) {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    must(sheaf_runtime_create(NULL, &runtime));
    must(sheaf_stack_create(runtime, NULL, &stack));
    /* The sequence goes first, while the peak of memory is still its own. */
    bool met = measure_sequence(stack);
    met &= measure_clients(stack);
    return !met;
}
