/* The float64 kernels and the random ones, against plain C. */
#include "kernels/doubles.h"

#include <math.h>
#include <string.h>

#include "base/random.h"
#include "kernels/random.h"
#include "tests/kernels/compare/compare.h"

static double *fenced_doubles(size_t slot, size_t count) {
    const float *floats = fenced_floats(FENCED_SLOTS - 1, count, AWKWARD);
    double *doubles = fenced(slot, count * sizeof *doubles);
    for (size_t i = 0; i < count; i++)
        doubles[i] = floats[i] * (draw(8) ? 1.1 : 1e38);
    return doubles;
}

static bool same_double(double a, double b) {
    return (a == b && !signbit(a) == !signbit(b)) || (isnan(a) && isnan(b));
}

static bool maps_agree(const sheaf_kernels *kernels, size_t count, unsigned mask) {
    const void *inputs[] = {fenced_doubles(0, mask & 1 ? 1 : count),
                            fenced_doubles(1, mask & 2 ? 1 : count)};
    double *found = fenced(2, count * sizeof *found), *expected = fenced(3, count * sizeof *found);
    for (sheaf_elementwise operation = SHEAF_ADD; operation <= SHEAF_DIVIDE; operation++) {
        sheaf_elementwise_find(kernels, operation, SHEAF_FLOAT64)(count, found, inputs, mask);
        sheaf_elementwise_find(&scalar_kernels, operation, SHEAF_FLOAT64)(count, expected, inputs,
                                                                          mask);
        for (size_t i = 0; i < count; i++)
            if (!same_double(found[i], expected[i]))
                return differs(kernels, "float64 operation %d of %zu: [%zu]", operation, count, i);
    }
    float *narrow = fenced(4, count * sizeof *narrow);
    sheaf_cast_find(kernels, SHEAF_FLOAT64, SHEAF_FLOAT32)(count, narrow, inputs, mask & 1);
    sheaf_cast_find(kernels, SHEAF_FLOAT32, SHEAF_FLOAT64)(count, found, (const void *[]){narrow},
                                                           mask & 1);
    for (size_t i = 0; i < count; i++) {
        float rounded = (float)((const double *)inputs[0])[mask & 1 ? 0 : i];
        if (!same_double(narrow[i], rounded) || !same_double(found[i], rounded))
            return differs(kernels, "casts of %zu: [%zu] is %g, not %g", count, i, found[i],
                           rounded);
    }
    return true;
}

static bool product_agrees(const sheaf_kernels *kernels, size_t depth) {
    bool symmetric = draw(2);
    size_t rows = 1 + draw(10), columns = symmetric ? rows : 1 + draw(10);
    const float *a = fenced_floats(0, rows * depth, FRACTIONS);
    const float *b = symmetric ? a : fenced_floats(1, columns * depth, FRACTIONS);
    double *out = fenced(2, rows * columns * sizeof *out);
    sheaf_widened_product_find(kernels)(rows, columns, depth, out, a, b);
    for (size_t i = 0; i < rows * columns; i++) {
        double sum = 0, size = 0;
        for (size_t k = 0; k < depth; k++) {
            double term = (double)a[i / columns * depth + k] * b[i % columns * depth + k];
            sum += term;
            size += fabs(term);
        }
        if (!(fabs(out[i] - sum) <= 0x1p-52 * (double)depth * size))
            return differs(kernels, "widened product of %zu, %zu, %zu: [%zu] is %g, not %g", rows,
                           columns, depth, i, out[i], sum);
    }
    return true;
}

bool double_kernels_agree(const sheaf_kernels *kernels) {
    for (size_t count = 1; count < 100; count++)
        if (!maps_agree(kernels, count, (unsigned)draw(4)) || !product_agrees(kernels, count))
            return false;
    return product_agrees(kernels, 0) && product_agrees(kernels, 16391);
}

static bool uniforms_agree(const sheaf_kernels *kernels, size_t count) {
    uint64_t seed = draw(UINT64_MAX), first = draw(1000);
    float *out = fenced(0, count * sizeof *out);
    sheaf_random_kernels(kernels)->uniforms(seed, first, count, out);
    for (size_t i = 0; i < count; i++)
        if (out[i] != (float)(sheaf_random(seed, first + i) >> 40) * 0x1p-24F)
            return differs(kernels, "uniforms of %zu: [%zu] is %g", count, i, out[i]);
    return true;
}

static void draw_polar_pair(sheaf_secret_stream *stream, double *pair) {
    double square;
    do {
        for (size_t i = 0; i < 2; i++)
            pair[i] = (double)(int64_t)sheaf_secret_draw(stream) * 0x1p-63;
        square = pair[0] * pair[0] + pair[1] * pair[1];
    } while (square >= 1 || square == 0);
    for (size_t i = 0; i < 2; i++)
        pair[i] *= sqrt(-2 * log(square) / square);
}

/* The counter carries into its upper word on the way. */
static bool normals_agree(const sheaf_kernels *kernels) {
    sheaf_secret_stream stream, plain;
    sheaf_secret_open(&stream, (uint8_t[SHEAF_KEY_SIZE]){7, [31] = 9}, 0x100000001, 0xffffff9b);
    plain = stream;
    double *found = fenced(0, SHEAF_MOST_NORMALS * sizeof *found), pair[2];
    for (size_t seen = 0, count; seen < 100000; seen += count) {
        count = sheaf_random_kernels(kernels)->secret_normals(&stream, found);
        for (size_t i = 0; i < count; i++) {
            if (i % 2 == 0)
                draw_polar_pair(&plain, pair);
            if (!(fabs(found[i] - pair[i % 2]) <= 1e-15 * fabs(found[i])))
                return differs(kernels, "normal %zu is %a, not %a", seen + i, found[i],
                               pair[i % 2]);
        }
    }
    return true;
}

bool random_kernels_agree(const sheaf_kernels *kernels) {
    for (size_t count = 1; count < 70; count++)
        if (!uniforms_agree(kernels, count))
            return false;
    return normals_agree(kernels);
}
