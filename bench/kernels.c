/* Prints the rate of our float32 products beside OpenBLAS's, on one core.
 *
 *     kernels [ISA]
 *
 * Each figure is the best of many short runs, so a busy machine disturbs it little. */
#include <cblas.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/object.h"
#include "base/random.h"
#include "kernels/kernels.h"

#define MOST_LAYERS 3
#define SECONDS_A_FIGURE 0.1
#define FLOPS_A_RUN 2e7

/* The three products of a dense layer of `inputs` by `units`. */
typedef enum role {
    FORWARD,
    BACKWARD,
    UPDATE,
    ROLE_COUNT
} role;

typedef struct call {
    sheaf_product product;
    sheaf_product_operands operands;
} call;

typedef struct layer {
    call calls[ROLE_COUNT];
} layer;

/* Everything lives until the program ends. */
static float *random_floats(size_t count) {
    size_t unit = SHEAF_SCRATCH_ALIGNMENT;
    float *numbers = aligned_alloc(unit, (count * sizeof(float) / unit + 1) * unit);
    if (!numbers)
        abort();
    for (size_t i = 0; i < count; i++)
        numbers[i] = (float)sheaf_random_below(count, i, 2001) / 1000 - 1;
    return numbers;
}

static layer make_layer(const sheaf_kernels *kernels, size_t batch, size_t inputs, size_t units) {
    float *x = random_floats(batch * inputs), *dx = random_floats(batch * inputs);
    float *y = random_floats(batch * units), *dy = random_floats(batch * units);
    float *w = random_floats(inputs * units), *bias = random_floats(units);
    const sheaf_product_shape shapes[] = {
        [FORWARD] = {SHEAF_FLOAT32, batch, units, inputs, false, false},
        [BACKWARD] = {SHEAF_FLOAT32, batch, inputs, units, false, true},
        [UPDATE] = {SHEAF_FLOAT32, inputs, units, batch, true, false},
    };
    layer made = {{
        [FORWARD].operands = {.out = y, .a = x, .b = w, .bias = bias, .alpha = 1, .relu = true},
        [BACKWARD].operands = {.out = dx, .a = dy, .b = w, .alpha = 1},
        [UPDATE].operands = {.out = w, .a = x, .b = dy, .addend = w, .alpha = -1e-6},
    }};
    for (role i = 0; i < ROLE_COUNT; i++) {
        made.calls[i].product = sheaf_product_choose(kernels, shapes[i]);
        made.calls[i].operands.scratch = random_floats(made.calls[i].product.scratch_size / 4);
    }
    return made;
}

static void run_ours(const call *next) {
    next->product.run(&next->product, &next->operands);
}

/* Without the bias and the relu, which would cost OpenBLAS another pass. */
static void run_openblas(const call *next) {
    sheaf_product_shape shape = next->product.shape;
    int m = (int)shape.rows, n = (int)shape.columns, k = (int)shape.depth;
    cblas_sgemm(CblasRowMajor, shape.transpose_a ? CblasTrans : CblasNoTrans,
                shape.transpose_b ? CblasTrans : CblasNoTrans, m, n, k, (float)next->operands.alpha,
                next->operands.a, shape.transpose_a ? m : k, next->operands.b,
                shape.transpose_b ? k : n, next->operands.addend ? 1 : 0, next->operands.out, n);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double gigaflops(void (*run)(const call *), const call *calls, size_t count) {
    double flops = 0, best = 1e9;
    for (size_t i = 0; i < count; i++) {
        sheaf_product_shape shape = calls[i].product.shape;
        flops += 2 * (double)(shape.rows * shape.columns * shape.depth);
    }
    size_t repeats = 1 + (size_t)(FLOPS_A_RUN / (flops + 1e5));
    for (double end = now() + SECONDS_A_FIGURE, start; (start = now()) < end;) {
        for (size_t i = 0; i < repeats * count; i++)
            run(&calls[i % count]);
        double seconds = now() - start;
        best = seconds < best ? seconds : best;
    }
    return 1e-9 * flops * (double)repeats / best;
}

static void print_rates(const call *calls, size_t count) {
    printf("  %5.1f (%5.1f)", gigaflops(run_ours, calls, count),
           gigaflops(run_openblas, calls, count));
}

/* `sizes` is the batch, and then the widths up to a zero. */
static void time_step(const sheaf_kernels *kernels, const size_t *sizes) {
    layer layers[MOST_LAYERS];
    call calls[MOST_LAYERS * ROLE_COUNT];
    size_t depth = 0, count = 0;
    for (; depth < MOST_LAYERS && sizes[depth + 2]; depth++) {
        layers[depth] = make_layer(kernels, sizes[0], sizes[depth + 1], sizes[depth + 2]);
        calls[count++] = layers[depth].calls[FORWARD];
    }
    for (size_t i = depth; i-- > 0;) {
        if (i > 0)
            calls[count++] = layers[i].calls[BACKWARD];
        calls[count++] = layers[i].calls[UPDATE];
    }
    printf("%5zu", sizes[0]);
    print_rates(calls, count);
    for (size_t i = 0; i <= depth; i++)
        printf("%s%zu", i ? "-" : "  ", sizes[i + 1]);
    printf("\n");
}

static void time_layer(const sheaf_kernels *kernels, const size_t *sizes) {
    layer timed = make_layer(kernels, sizes[0], sizes[1], sizes[2]);
    printf("%5zu %6zu %5zu", sizes[0], sizes[1], sizes[2]);
    for (role i = 0; i < ROLE_COUNT; i++)
        print_rates(&timed.calls[i], 1);
    printf("\n");
}

int main(int count, char **arguments) {
    static const size_t layers[][3] = {
        {10, 784, 200},  {10, 200, 200},     {10, 200, 10},    {10, 784, 10},    {1, 784, 200},
        {32, 784, 200},  {128, 784, 200},    {256, 784, 200},  {32, 512, 512},   {10, 1024, 1024},
        {17, 333, 77},   {64, 120, 84},      {32, 784, 1},     {10, 3136, 512},  {256, 512, 512},
        {512, 512, 512}, {1024, 1024, 1024}, {1024, 128, 128}, {1024, 128, 512}, {1024, 128, 8},
        {320, 96, 1536}, {320, 10004, 96},
    };
    static const size_t steps[][MOST_LAYERS + 2] = {
        {10, 784, 200, 200, 10},  {10, 784, 10},
        {1, 784, 200, 200, 10},   {32, 784, 200, 200, 10},
        {128, 784, 200, 200, 10}, {20, 784, 512, 256, 10},
    };
    if (getenv("OPENBLAS_CORETYPE")) {
        fputs("unset OPENBLAS_CORETYPE, which could hold OpenBLAS to older kernels\n", stderr);
        return 2;
    }
    sheaf_kernels *kernels;
    sheaf_status status = sheaf_kernels_create(count > 1 ? arguments[1] : NULL, false, &kernels);
    if (status) {
        fprintf(stderr, "%s\n", sheaf_status_message(status));
        return 2;
    }
    openblas_set_num_threads(1);
    printf("GFLOP/s of %s (and of OpenBLAS, as %s)\n\n", sheaf_kernels_isa(kernels),
           openblas_get_corename());
    printf("batch inputs units  %13s  %13s  %13s\n", "forward", "backward", "update");
    for (size_t i = 0; i < SHEAF_COUNT(layers); i++)
        time_layer(kernels, layers[i]);
    printf("\nbatch  %13s  widths\n", "whole step");
    for (size_t i = 0; i < SHEAF_COUNT(steps); i++)
        time_step(kernels, steps[i]);
    sheaf_release(kernels);
    return 0;
}
