/* Prints, for every op, how long it can keep a lane from a cancellation or from another call.
 *
 *     slices [WORD]     the cases whose text has the word
 *     slices --lanes    short calls, while long ones fill the lanes
 *
 * A cancellation lands at the end of a slice, so the longest slice of a whole run bounds it. The
 * call's memory is then freed, which is timed halfway through another run. Times are of the CPU.
 * It fails if an op has no case, or if a case takes more than 20 ms. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "compiler/machine.h"
#include "computations/op.h"
#include "sheaf/sheaf.h"

#define TARGET_MILLISECONDS 20
#define SHORT_CALLS 2000
#define LANES 2

/* 2^24 elements each. */
#define PARAMETERS "x: float32[16777216], i: int32[16777216], b: bool[16777216], key: uint8[32]"
#define ARGUMENTS                                                                                  \
    "(s: int32 -> let x = random_uniform(s, [16777216]) in <x=x, i=random_integers(s, "            \
    "[16777216], 4096), b=less(x, 2.0), key=cast(random_integers(s, [32], 256), uint8)>)"
#define SQUARE(v) "reshape(" #v ", [4096, 4096])"
#define PART(v, count, sizes) "reshape(slice(" #v ", [0], [" #count "]), " sizes ")"
#define DOUBLE(text) "cast(" text ", float64)"
#define LONG_HEAD "reshape(slice(x, [0], [262144]), [-1, 1, 64])"
#define HEADS "reshape(x, [-1, 4, 2, 8])"
#define IMAGES "reshape(x, [64, 64, 64, 64])"
#define IMAGE "reshape(x, [1, 512, 512, 64])"
#define TAPS3 PART(x, 36864, "[3, 3, 64, 64]")
#define TAPS7 PART(x, 200704, "[7, 7, 64, 64]")
#define SAME3 ", [1, 1], [1, 1, 1, 1])"
#define SAME7 ", [1, 1], [3, 3, 3, 3])"
#define POOL ", [7, 7]" SAME7
#define I1024 PART(i, 1048576, "[1024, 1024]")

static const char *const cases[] = {
    "matmul(" I1024 ", " I1024 ")",
    "matmul(i, i)",
    "matmul(x, x)",
    "matmul(reshape(x, [64, 512, 512]), reshape(x, [64, 512, 512]))",
    "matmul(reshape(x, [32768, 512]), " PART(x, 262144, "[512, 512]") ")",
    "matmul(" SQUARE(x) ", " SQUARE(x) ")",
    "matmul(" DOUBLE("reshape(x, [65536, 256])") ", " DOUBLE(PART(x, 65536, "[256, 256]")) ")",
    "matmul(" DOUBLE(PART(x, 4194304, "[2048, 2048]")) ", " DOUBLE(
        PART(x, 4194304, "[2048, 2048]")) ")",
    "matmul_transpose_a(reshape(x, [32768, 512]), reshape(x, [32768, 512]))",
    "matmul_transpose_b(reshape(x, [512, 32768]), reshape(x, [512, 32768]))",
    "conv2d(" IMAGES ", " TAPS3 SAME3,
    "conv2d(" IMAGE ", " TAPS3 SAME3,
    "conv2d(" IMAGE ", " TAPS7 SAME7,
    "conv2d(" DOUBLE(PART(x, 1048576, "[1, 128, 128, 64]")) ", " DOUBLE(TAPS3) SAME3,
    "max_pool2d(conv2d(" IMAGE ", " TAPS3 SAME3 ", [2, 2], [2, 2], [0, 0, 0, 0])",
    "max_pool2d(conv2d(reshape(x, [1, 4096, 4096, 1]), " PART(x, 144, "[3, 3, 1, 16]") SAME3
    ", [2, 2], [2, 2], [0, 0, 0, 0])",
    "conv2d(" IMAGE ", " PART(x, 576, "[3, 3, 1, 64]") SAME3,
    "conv2d(" IMAGE ", " PART(x, 1152, "[3, 3, 1, 128]") SAME3,
    "conv2d(" IMAGE ", " PART(x, 9216, "[3, 3, 16, 64]") SAME3,
    "conv2d_transpose(" IMAGE ", " TAPS3 ", [2, 2], [1, 0, 1, 0])",
    "conv1d(reshape(x, [1, -1, 16]), " PART(x, 1280, "[5, 16, 16]") ", 1, [4, 0])",
    "conv2d_kernel_gradient(" IMAGE ", " IMAGE ", " PART(x, 576, "[3, 3, 1, 64]") SAME3,
    "conv2d_input_gradient(" IMAGE ", " TAPS3 ", " IMAGE SAME3,
    "conv2d_input_gradient(" IMAGE ", " TAPS7 ", " IMAGE SAME7,
    "conv2d_kernel_gradient(" IMAGE ", " IMAGE ", " TAPS3 SAME3,
    "conv2d_kernel_gradient(" IMAGES ", " IMAGES ", " TAPS3 SAME3,
    "max_pool2d(" IMAGE POOL,
    "max_pool2d_select(" IMAGE ", " IMAGE POOL,
    "max_pool2d_gradient(" IMAGE ", " IMAGE POOL,
    "average_pool2d(" IMAGE POOL,
    "average_pool2d_gradient(" IMAGE ", " IMAGE POOL,
    "sort(x)",
    "argsort(" SQUARE(x) ")",
    "sort_by(x, i)",
    "argtop_k(x, 100)",
    "argtop_k(" SQUARE(i) ")",
    "slice(x, [16777215], [-1], [-2])",
    "arange_like(x)",
    "sum_by_key(i, x)",
    "scan(" SQUARE(
        x) ", slice(x, [0], [4096]), (s: float32[4096], r: float32[4096] -> <s + r, s>))",
    "scan(reshape(slice(x, [0], [4096]), [8, 512]), reshape(slice(x, [0], [131072]), [32, 4096]), "
    "(s: float32[32,4096], r: float32[512] -> <matmul(s, " SQUARE(x) "), <>>))",
    "sum(x)",
    "sum(" SQUARE(x) ", 0)",
    "prod(" SQUARE(x) ", 1)",
    "max(" SQUARE(i) ", 0)",
    "min(reshape(x, [-1, 2]), 1)",
    "all(" SQUARE(b) ", 0)",
    "any(b)",
    "argmax(x)",
    "argmin(" SQUARE(i) ", 0)",
    "cumsum(x)",
    "sum_like(" SQUARE(x) ", slice(x, [0], [4096]))",
    "softmax(x)",
    "softmax(" DOUBLE("x") ")",
    "log_softmax(reshape(x, [-1, 8]))",
    "log_softmax_gradient(x, x)",
    "gelu_gradient(erf(gelu(x)), gelu_tanh_gradient(x, gelu_tanh(x)))",
    "atan2(expm1(x), x)",
    "bitwise_xor(bitwise_and(left_shift(i, 3), i), bitwise_or(right_shift(i, 3), i))",
    "bitcast(x, i)",
    "normalize(x, 0, 0.1, true)",
    "normalize(" DOUBLE("x") ", 0, const(float64, 0.1), true)",
    "normalize(reshape(x, [-1, 2]), 1, 0.1, false)",
    "normalize(reshape(x, [2, -1]), 0, 0.1, true)",
    "normalize_gradient(" SQUARE(x) ", " SQUARE(x) ", 0, 0.1, true)",
    "broadcast_from(1.0, x, const(int64[3], [1, 1, 1]))",
    "attention(" LONG_HEAD ", " LONG_HEAD ", " LONG_HEAD ")",
    "attention_gradient(" HEADS ", " HEADS ", " HEADS ", " HEADS ", true, true)",
    "transpose(" SQUARE(x) ")",
    "transpose(" SQUARE(i) ")",
    "transpose(" IMAGES ")",
    "flip(x)",
    "concatenate(x, x, 0)",
    "stack(x, x, 1)",
    "slice(x, [1], [-1])",
    "slice_like(" SQUARE(x) ", [0, 0], " I1024 ")",
    "pad(x, 1)",
    "pad_like(" I1024 ", [0, 0], " SQUARE(i) ")",
    "gather(x, i)",
    "scatter_add(x, i, x)",
    "pick(reshape(x, [-1, 1]), i * 0)",
    "unpick(x, i * 0, reshape(x, [-1, 1]))",
    "one_hot(i, 2)",
    "bincount(i, 4096)",
    "lookup(i, i, i, 0)",
    "arange(16777216)",
    "random_uniform(1, [16777216])",
    "random_normal(1, [16777216])",
    "random_uniform_like(1, x)",
    "random_normal_like(1, x)",
    "random_integers(1, [16777216], 7)",
    "random_split(1, i)",
    "philox(const(uint64, 1), cast(slice(i, [0], [2]), uint64), i)",
    "orthonormalize(reshape(slice(x, [0], [262144]), [1024, 256]))",
    "split_count(broadcast_like(\"a b\", x), \" \", true, -1)",
    "split_like(broadcast_like(\" a\", x), \" \", true, -1, x)",
    "secret_uniform_like(key, x)",
    "secret_normal_like(key, x)",
    "secret_split(key, 1)",
    "sum(square(cast(x, float64)))",
    "let a = cast(reshape(x, [64, -1]), float64) in matmul_transpose_b(a, a)",
    "require(x, b, \"no\")",
    "require_between(i, 0, 4096, \"i\")",
    "require_bits(i, 12, \"i\")",
    "to_limbs(i)",
    "from_limbs(cast(reshape(i, [-1, 2]) * 0, int64), i)",
    "let a = cast(reshape(x, [512, -1]), float64) in matmul(a, gather(a, 0))",
    "add_weights(const(float64, 1))",
    "add_weighted(x, const(float64, 3), x, const(float64, 2))",
    "size(x)",
    "shape(x)",
    "nbytes(x)",
    "cast(x, int64)",
    "where(b, x, x * x)",
    "broadcast_to(x, [2, 16777216])",
    "broadcast_like(sum(x), x)",
    "zeros_like(x)",
    "ones_like(x)",
};

static void must(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "slices: %s\n", sheaf_status_message(status));
    exit(2);
}

static double milliseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

typedef struct timing {
    size_t slices;
    double total, longest, freeing;
} timing;

/* Stops after `most` slices. Results, if there are any, stay in `results`. */
static timing run(sheaf_machine *machine, const char *text, size_t count, sheaf_value **arguments,
                  size_t most, sheaf_value **results) {
    sheaf_computation *program;
    sheaf_value *function;
    sheaf_frame *frame;
    must(sheaf_annotate(sheaf_computation_from_text(text, &program), "%s", text));
    must(sheaf_value_function(program, &function));
    must(sheaf_frame_create(machine, function, &frame));
    for (size_t i = 0; i < count; i++)
        sheaf_frame_arguments(frame)[i] = sheaf_retain(arguments[i]);
    timing found = {0};
    for (sheaf_status status = sheaf_suspended(); status && found.slices < most; found.slices++) {
        double began = milliseconds(CLOCK_THREAD_CPUTIME_ID);
        machine->fuel = SHEAF_SLICE_FUEL;
        status = sheaf_frame_run(frame, machine, results);
        double took = milliseconds(CLOCK_THREAD_CPUTIME_ID) - began;
        must(status == sheaf_suspended() ? SHEAF_OK : status);
        found.total += took;
        found.longest = fmax(found.longest, took);
    }
    double began = milliseconds(CLOCK_THREAD_CPUTIME_ID);
    sheaf_release(frame);
    found.freeing = milliseconds(CLOCK_THREAD_CPUTIME_ID) - began;
    sheaf_release(function);
    sheaf_release(program);
    return found;
}

static bool misses(sheaf_machine *machine, sheaf_value **arguments, const char *body,
                   const char *word) {
    if (!strstr(body, word))
        return false;
    char text[1024];
    snprintf(text, sizeof text, "(" PARAMETERS " -> %s)", body);
    sheaf_value *results[2] = {0};
    timing whole = run(machine, text, 4, arguments, SIZE_MAX, results);
    sheaf_values_clear(results, SHEAF_COUNT(results));
    timing half = run(machine, text, 4, arguments, whole.slices / 2, results);
    sheaf_values_clear(results, SHEAF_COUNT(results));
    bool has_missed = whole.longest + half.freeing > TARGET_MILLISECONDS;
    printf("%8.1f %8.1f %8.1f %s %.100s\n", whole.total, whole.longest, half.freeing,
           has_missed ? "MISS" : "    ", body);
    fflush(stdout);
    return has_missed;
}

static bool has_case(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        if (!strncmp(cases[i], name, strlen(name)) && cases[i][strlen(name)] == '(')
            return true;
    return false;
}

static int time_ops(const char *word) {
    sheaf_kernels *kernels;
    sheaf_machine machine = {0};
    sheaf_value *seed, *arguments[4] = {0};
    must(sheaf_kernels_create(NULL, true, &kernels));
    must(sheaf_engine_create(kernels, &machine.engine));
    must(sheaf_value_tensor(SHEAF_INT32, 0, NULL, NULL, &seed));
    run(&machine, ARGUMENTS, 1, &seed, SIZE_MAX, arguments);
    puts("whole ms  longest  freeing");
    size_t missed = 0;
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        missed += misses(&machine, arguments, cases[i], word);
    const sheaf_op *op;
    for (size_t i = 0; (op = sheaf_op_at(i)); i++) {
        if (op->kind == SHEAF_OP_VIEW || has_case(op->name)) /* a view does no work */
            continue;
        char body[64];
        const char *operand = op->families == SHEAF_BOOLEANS ? "b"
                              : op->families & SHEAF_FLOATS  ? "x"
                                                             : "i";
        snprintf(body, sizeof body, op->least == 1 ? "%s(%s)" : "%s(%s, %s)", op->name, operand,
                 operand);
        missed += misses(&machine, arguments, body, word);
    }
    printf("%zu missed\n", missed);
    return missed > 0;
}

static sheaf_future *start(sheaf_executor *stack, sheaf_context *context, const char *text) {
    sheaf_computation *program;
    sheaf_value *seed;
    must(sheaf_computation_from_text(text, &program));
    must(sheaf_value_tensor(SHEAF_INT32, 0, NULL, NULL, &seed));
    sheaf_future *future = sheaf_executor_run(stack, context, program, seed);
    sheaf_release(seed);
    sheaf_release(program);
    return future;
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_times(const char *measure, double *times) {
    qsort(times, SHORT_CALLS, sizeof *times, compare_times);
    printf("short calls %s: median %.2f ms, 99%% within %.2f ms\n", measure, times[SHORT_CALLS / 2],
           times[SHORT_CALLS * 99 / 100]);
}

/* The long calls take minutes. The short ones are timed by the wall clock, and also by the CPU time
 * that passes on each lane, which other processes disturb less. */
static int time_short_calls(void) {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    sheaf_context *busy;
    must(sheaf_runtime_create(
        &(sheaf_runtime_options){.size = sizeof(sheaf_runtime_options), .threads = LANES},
        &runtime));
    must(sheaf_stack_create(runtime, NULL, &stack));
    must(sheaf_context_create(&(sheaf_context_options){.size = sizeof(sheaf_context_options)},
                              &busy));
    sheaf_future *long_calls[4];
    for (size_t i = 0; i < SHEAF_COUNT(long_calls); i++)
        long_calls[i] =
            start(stack, busy,
                  "(s: int32 -> let a = random_integers(s, [3000, 3000], 9) in matmul(a, a))");
    static double times[SHORT_CALLS], lane_times[SHORT_CALLS];
    for (size_t i = 0; i < SHORT_CALLS; i++) {
        double began = milliseconds(CLOCK_MONOTONIC), used = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
        must(sheaf_future_wait(start(stack, NULL, "(x: int32 -> x + 1)"), NULL));
        times[i] = milliseconds(CLOCK_MONOTONIC) - began;
        lane_times[i] = (milliseconds(CLOCK_PROCESS_CPUTIME_ID) - used) / LANES;
    }
    double began = milliseconds(CLOCK_PROCESS_CPUTIME_ID);
    sheaf_context_cancel(busy);
    for (size_t i = 0; i < SHEAF_COUNT(long_calls); i++)
        sheaf_release(sheaf_future_wait(long_calls[i], NULL));
    double cancelling = milliseconds(CLOCK_PROCESS_CPUTIME_ID) - began;
    print_times("by the clock", times);
    print_times("in a lane's CPU time", lane_times);
    printf("cancelling all the long calls: %.1f ms of CPU time\n", cancelling);
    sheaf_release(busy);
    sheaf_release(stack);
    sheaf_runtime_destroy(runtime);
    return 0;
}

int main(int argc, char **argv) {
    const char *word = argc > 1 ? argv[1] : "";
    return strcmp(word, "--lanes") ? time_ops(word) : time_short_calls();
}
