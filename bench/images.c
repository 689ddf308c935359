/* Prints the rate of float32 convolution, and the time of pooling, on one core.
 *
 *     images [ISA [FIRST_ROW [ROWS]]]
 *
 * A rate counts every multiply-add of the plain method, with those of padding and of zeros. Each
 * figure is the best of many short runs, so a busy machine disturbs it little. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/object.h"
#include "base/random.h"
#include "kernels/windows.h"

#define SECONDS_A_FIGURE 0.02

typedef struct layer {
    size_t images, side, channels, taps, filters, padding, stride, groups;
} layer;

static const layer layers[] = {
    /* Small CNNs. */
    {10, 28, 1, 5, 32, 2, 1, 1},
    {10, 14, 32, 5, 64, 2, 1, 1},
    {1, 14, 32, 5, 64, 2, 1, 1},
    {64, 32, 3, 5, 6, 0, 1, 1},
    {64, 14, 6, 5, 16, 0, 1, 1},
    {32, 32, 3, 3, 32, 1, 1, 1},
    {32, 26, 32, 3, 64, 0, 1, 1},
    {32, 16, 64, 3, 64, 1, 1, 1},
    {8, 8, 256, 3, 256, 1, 1, 1},
    /* ResNet-20. */
    {20, 32, 3, 3, 16, 1, 1, 1},
    {20, 32, 16, 3, 16, 1, 1, 1},
    {20, 32, 16, 3, 32, 1, 2, 1},
    {20, 32, 16, 1, 32, 0, 2, 1},
    {20, 16, 32, 3, 32, 1, 1, 1},
    {20, 8, 64, 3, 64, 1, 1, 1},
    /* ResNet-18, on small images and on large ones. */
    {20, 24, 3, 7, 64, 3, 2, 1},
    {20, 6, 64, 3, 64, 1, 1, 1},
    {20, 3, 128, 3, 128, 1, 1, 1},
    {20, 2, 256, 3, 256, 1, 1, 1},
    {20, 1, 512, 3, 512, 1, 1, 1},
    {2, 56, 64, 3, 64, 1, 1, 1},
    {4, 28, 128, 3, 256, 1, 2, 1},
    {8, 7, 512, 3, 512, 1, 1, 1},
    /* MobileNet and ResNeXt. */
    {20, 32, 32, 3, 32, 1, 1, 32},
    {20, 32, 64, 3, 64, 1, 2, 64},
    {20, 8, 256, 3, 256, 1, 1, 256},
    {20, 16, 32, 3, 64, 1, 1, 32},
    {20, 32, 32, 1, 64, 0, 1, 1},
    {20, 8, 256, 1, 256, 0, 1, 1},
    {8, 16, 128, 3, 128, 1, 1, 4},
    {8, 16, 128, 3, 128, 1, 1, 32},
};

/* One in `sparseness` is not zero. Everything lives until the program ends. */
static float *random_floats(size_t count, uint64_t sparseness) {
    size_t unit = SHEAF_SCRATCH_ALIGNMENT;
    float *numbers = aligned_alloc(unit, (count * sizeof(float) / unit + 1) * unit);
    if (!numbers)
        abort();
    for (size_t i = 0; i < count; i++)
        numbers[i] = sheaf_random_below(1, i, sparseness)
                         ? 0
                         : (float)sheaf_random_below(count, i, 2000) / 1000 - 0.9995F;
    return numbers;
}

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef struct stopwatch {
    double start, last, best;
} stopwatch;

/* Ends a lap, and says whether there is time for another. */
static bool lap(stopwatch *watch) {
    double now = thread_seconds();
    if (watch->start == 0)
        *watch = (stopwatch){now, now, 1e9};
    else if (now - watch->last < watch->best)
        watch->best = now - watch->last;
    watch->last = now;
    return now - watch->start < SECONDS_A_FIGURE;
}

static size_t depth_of(const sheaf_windows *shape) {
    return shape->down.taps * shape->across.taps * group_channels(shape);
}

static double rate_of(const sheaf_convolution *convolution,
                      const sheaf_convolution_operands *given) {
    const sheaf_windows *shape = &convolution->shape;
    sheaf_convolution_operands operands = *given;
    operands.scratch = random_floats(convolution->scratch_size / sizeof(float), 1);
    stopwatch watch = {0};
    while (lap(&watch))
        convolution->run(convolution, &operands, 0, convolution->parts);
    return 2e-9 * (double)(shape->images * output_size(shape) * depth_of(shape)) / watch.best;
}

static sheaf_convolution_operands random_operands(const sheaf_windows *shape, uint64_t sparseness) {
    return (sheaf_convolution_operands){
        {random_floats(shape->images * input_size(shape), 1),
         random_floats(depth_of(shape) * shape->filters, 1),
         random_floats(shape->images * output_size(shape), sparseness)},
        .bias = random_floats(shape->filters, 1),
        .relu = true};
}

static double convolution_rate(const sheaf_kernels *kernels, const sheaf_windows *shape,
                               sheaf_convolution_tensor result, uint64_t sparseness) {
    sheaf_convolution convolution = sheaf_convolution_choose(kernels, shape, result);
    sheaf_convolution_operands operands = random_operands(shape, sparseness);
    return rate_of(&convolution, &operands);
}

/* The output comes first, and leaves the winners. Half of the pooled gradient is zero. */
static void print_pooled_rates(const sheaf_kernels *kernels, const sheaf_windows *shape) {
    static const sheaf_convolution_tensor results[] = {
        SHEAF_CONVOLUTION_OUTPUT, SHEAF_CONVOLUTION_INPUT, SHEAF_CONVOLUTION_KERNEL};
    float *winners = random_floats(shape->images * output_size(shape), 1);
    for (size_t i = 0; i < SHEAF_COUNT(results); i++) {
        sheaf_convolution pooled = sheaf_pooled_convolution_choose(kernels, shape, results[i]);
        sheaf_convolution_operands operands = random_operands(shape, 2);
        operands.winners = winners;
        printf("%s %.0f", i ? "," : "", pooled.run ? rate_of(&pooled, &operands) : 0);
    }
}

/* Of the layer's output, two by two, in microseconds. */
static double pooling_time(const sheaf_kernels *kernels, sheaf_windows shape,
                           sheaf_pooling pooling) {
    size_t count = shape.images * output_size(&shape), side = shape.down.windows;
    if (side < 2)
        return 0;
    shape.down = shape.across = (sheaf_window_axis){side, side / 2, 2, 2, 1, 0};
    shape.channels = shape.filters;
    float *x = random_floats(count, 2), *out = random_floats(count, 1);
    const float *in = pooling == SHEAF_POOL_WINNERS ? x : random_floats(count, 1);
    stopwatch watch = {0};
    while (lap(&watch))
        sheaf_pooling_find(kernels, &shape, pooling)(&shape, out, in, x);
    return watch.best * 1e6;
}

static void print_layer(const sheaf_kernels *kernels, layer sizes) {
    size_t windows = (sizes.side + 2 * sizes.padding - sizes.taps) / sizes.stride + 1;
    sheaf_window_axis axis = {sizes.side, windows, sizes.taps, sizes.stride, 1, sizes.padding};
    sheaf_windows shape = {SHEAF_FLOAT32,  sizes.images,  axis,        axis,
                           sizes.channels, sizes.filters, sizes.groups};
    printf("| %zu×%zu×%zu×%zu | %zu×%zu×%zu%s", sizes.images, sizes.side, sizes.side,
           sizes.channels, sizes.taps, sizes.taps, sizes.filters, sizes.padding ? ", padded" : "");
    if (sizes.stride > 1)
        printf(", stride %zu", sizes.stride);
    if (sizes.groups > 1)
        printf(", %zu groups", sizes.groups);
    printf(" | %.0f |", convolution_rate(kernels, &shape, SHEAF_CONVOLUTION_OUTPUT, 1));
    for (sheaf_convolution_tensor result = 0; result < SHEAF_CONVOLUTION_OUTPUT; result++)
        printf(" %.0f, %.0f, %.0f |", convolution_rate(kernels, &shape, result, 1),
               convolution_rate(kernels, &shape, result, 2),
               convolution_rate(kernels, &shape, result, 5));
    print_pooled_rates(kernels, &shape);
    printf(" | %.0f, %.0f |\n", pooling_time(kernels, shape, SHEAF_POOL_WINNERS),
           pooling_time(kernels, shape, SHEAF_UNPOOL_WINNERS));
}

int main(int count, char **arguments) {
    sheaf_kernels *kernels;
    sheaf_status status = sheaf_kernels_create(count > 1 ? arguments[1] : NULL, false, &kernels);
    if (status) {
        fprintf(stderr, "images: %s\n", sheaf_status_message(status));
        return 2;
    }
    puts("| images | kernel | output | input's gradient | kernel's gradient | the three, pooled | "
         "max pooling, µs |\n"
         "| --- | --- | --- | --- | --- | --- | --- |");
    size_t first = count > 2 ? strtoul(arguments[2], NULL, 10) : 0;
    size_t rows = count > 3 ? strtoul(arguments[3], NULL, 10) : SHEAF_COUNT(layers);
    for (size_t i = first; i < SHEAF_COUNT(layers) && i - first < rows; i++)
        print_layer(kernels, layers[i]);
    return 0;
}
