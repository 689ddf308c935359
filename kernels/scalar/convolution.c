/* Convolution a window and a tap at a time. */
#include <string.h>

#include "kernels/scalar/elements.h"
#include "kernels/scalar/images.h"
#include "kernels/windows.h"

/* Works on the channels of one pixel, the weights of one tap, and the filters of one window. */
typedef void (*tap_kernel)(const sheaf_windows *shape, void *pixel, void *weights, void *sums);

typedef struct plain_kernels {
    tap_kernel taps[SHEAF_CONVOLUTION_TENSORS];
    void (*finish)(size_t filters, void *sums, const sheaf_convolution_operands *operands);
} plain_kernels;

/* Runs `statement` for each channel `c` and each filter `f` of its group. `w` is the channel's row
 * of the tap's `weights`. */
#define FOR_WEIGHTS(type, shape, weights, statement)                                               \
    size_t rows = group_channels(shape), width = group_filters(shape);                             \
    for (size_t c = 0, left = 0; left < (shape)->filters; left += width)                           \
        for (__typeof__(type) *w = (weights), *end = w + rows * (shape)->filters; w < end;         \
             w += (shape)->filters, c++)                                                           \
            for (size_t f = left; f < left + width; f++)                                           \
    (statement)

#define DEFINE_TAP(DTYPE, TENSOR, statement)                                                       \
    static void tap_##TENSOR##_##DTYPE(const sheaf_windows *shape, void *pixel, void *weights,     \
                                       void *sums) {                                               \
        element_##DTYPE *x = pixel, *y = sums;                                                     \
        FOR_WEIGHTS(element_##DTYPE, shape, weights, statement);                                   \
    }

#define DEFINE(DTYPE, ...)                                                                         \
    DEFINE_TAP(DTYPE, INPUT, x[c] += w[f] * y[f])                                                  \
    DEFINE_TAP(DTYPE, KERNEL, w[f] += x[c] * y[f])                                                 \
    DEFINE_TAP(DTYPE, OUTPUT, y[f] += x[c] * w[f])                                                 \
    static void finish_##DTYPE(size_t filters, void *sums,                                         \
                               const sheaf_convolution_operands *operands) {                       \
        const element_##DTYPE *bias = operands->bias;                                              \
        element_##DTYPE *y = sums;                                                                 \
        for (size_t f = 0; f < filters; f++) {                                                     \
            y[f] += bias ? bias[f] : 0;                                                            \
            y[f] = operands->relu && y[f] <= 0 ? 0 : y[f];                                         \
        }                                                                                          \
    }
#define ENTRY(DTYPE, ...)                                                                          \
    [SHEAF_##DTYPE] = {{tap_INPUT_##DTYPE, tap_KERNEL_##DTYPE, tap_OUTPUT_##DTYPE}, finish_##DTYPE},

EACH_FLOAT(DEFINE, )

static const plain_kernels kernels_by_dtype[SHEAF_DTYPE_COUNT] = {EACH_FLOAT(ENTRY, )};

static void convolve(const sheaf_convolution *convolution,
                     const sheaf_convolution_operands *operands, size_t first, size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    const plain_kernels *kernels = &kernels_by_dtype[shape->dtype];
    sheaf_convolution_tensor result = convolution->result;
    size_t unit = sheaf_dtypes[shape->dtype].size, weights = tap_size(shape);
    size_t part_sizes[] = {input_size(shape), kernel_size(shape), output_size(shape)};
    sheaf_paced_clear((char *)operands->tensors[result] + first * part_sizes[result] * unit,
                      (end - first) * part_sizes[result] * unit);
    if (result == SHEAF_CONVOLUTION_KERNEL && first < end)
        end = shape->images;

    char *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    char *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    char *output = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    EACH_WINDOW (at, shape, first, end) {
        EACH_TAP (at, i, j) {
            size_t tap = (at.down.first + i) * shape->across.taps + at.across.first + j;
            kernels->taps[result](shape, input + (at.input + tap_offset(shape, i, j)) * unit,
                                  kernel + tap * weights * unit, output + at.output * unit);
        }
        sheaf_spend(at.down.count * at.across.count * weights);
        if (result == SHEAF_CONVOLUTION_OUTPUT)
            kernels->finish(shape->filters, output + at.output * unit, operands);
    }
}

sheaf_convolution sheaf_scalar_convolution(const sheaf_windows *shape,
                                           sheaf_convolution_tensor result) {
    size_t parts = result == SHEAF_CONVOLUTION_KERNEL ? 1 : shape->images;
    return (sheaf_convolution){convolve, parts, .shape = *shape, .result = result};
}

static void add_tap(const sheaf_convolution *convolution, const float *x, const float *weights,
                    const float *y, double *sums) {
    bool is_output = convolution->result == SHEAF_CONVOLUTION_OUTPUT;
    FOR_WEIGHTS(const float, &convolution->shape, weights,
                sums[is_output ? f : c] += (double)(is_output ? x[c] : y[f]) * w[f]);
}

/* One image of the result is added up in the scratch. */
static void convolve_in_float64(const sheaf_convolution *convolution,
                                const sheaf_convolution_operands *operands, size_t first,
                                size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    bool is_output = convolution->result == SHEAF_CONVOLUTION_OUTPUT;
    size_t count = convolution->scratch_size / sizeof(double);
    const float *x = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *w = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    const float *y = operands->tensors[SHEAF_CONVOLUTION_OUTPUT];
    double *sums = operands->scratch;
    for (size_t image = first; image < end; image++) {
        memset(sums, 0, convolution->scratch_size);
        EACH_WINDOW (at, shape, image, image + 1) {
            EACH_TAP (at, i, j) {
                size_t tap = (at.down.first + i) * shape->across.taps + at.across.first + j;
                size_t pixel = at.input + tap_offset(shape, i, j);
                add_tap(convolution, x + pixel, w + tap * tap_size(shape), y + at.output,
                        sums + ((is_output ? at.output : pixel) - image * count));
            }
        }
        float *out = (float *)operands->tensors[convolution->result] + image * count;
        for (size_t i = 0; i < count; i++)
            out[i] = (float)sums[i];
        for (size_t i = 0; is_output && i < count; i += shape->filters)
            finish_FLOAT32(shape->filters, out + i, operands);
    }
}

sheaf_convolution sheaf_convolution_in_float64(const sheaf_windows *shape,
                                               sheaf_convolution_tensor result) {
    size_t count = result == SHEAF_CONVOLUTION_OUTPUT ? output_size(shape) : input_size(shape);
    return (sheaf_convolution){convolve_in_float64, shape->images, count * sizeof(double), *shape,
                               .result = result};
}
