/* Fused kernels, against the same operations in plain C. */
#include "kernels/fused.h"

#include <math.h>

#include "tests/kernels/compare/compare.h"

enum {
    OUT = SHEAF_MOST_FUSED_INPUTS
};

/* A letter for each input: w is whole, s single, t a gate, and u whole bytes. */
static const char *const inputs_of[SHEAF_ALL_FINITE] = {
    [SHEAF_SCALE_BYTES] = "us",
    [SHEAF_SCALE_IF] = "wst",
    [SHEAF_SCALE_DIFFERENCE_IF] = "wwst",
    [SHEAF_SUBTRACT_SCALED] = "wws",
    [SHEAF_ADD_SCALED] = "wws",
    [SHEAF_ADD_SCALED_IF] = "wwst",
    [SHEAF_ADD_SCALED_DIFFERENCE] = "wwws",
    [SHEAF_ADD_SCALED_DIFFERENCE_IF] = "wwwst",
    [SHEAF_SIGMOID_SLOPE] = "ww",
    [SHEAF_TANH_SLOPE] = "ww",
    [SHEAF_ADD_PRODUCT] = "www",
    [SHEAF_BLEND] = "wwss",
    [SHEAF_BLEND_SQUARE] = "wwss",
    [SHEAF_DIVIDE_BY_ROOT] = "wws",
    [SHEAF_SCALE_BY_ROOT] = "wwss",
};

static const void *draw_input(char letter, size_t slot, size_t count) {
    if (letter == 'w' || letter == 's')
        return letter == 'w' ? fenced_floats(slot, count, AWKWARD)
                             : fenced_floats(slot, 1, FRACTIONS);
    count = letter == 't' ? 1 : count;
    uint8_t *bytes = fenced(slot, count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)draw(letter == 't' ? 2 : 256);
    return bytes;
}

static float apart(sheaf_fused_map map, const void *const inputs[], size_t i) {
    float x[SHEAF_MOST_FUSED_INPUTS] = {0};
    for (size_t j = 0; inputs_of[map][j]; j++) {
        char letter = inputs_of[map][j];
        size_t at = letter == 'w' || letter == 'u' ? i : 0;
        x[j] = letter == 'w' || letter == 's' ? ((const float *)inputs[j])[at]
                                              : (float)((const uint8_t *)inputs[j])[at];
    }
    float root = sqrtf(x[1]) + x[2], quotient = root != 0 ? x[0] / root : 0;
    const float results[] = {
        [SHEAF_SCALE_BYTES] = x[0] * x[1],
        [SHEAF_SCALE_IF] = x[2] != 0 ? x[0] * x[1] : 0,
        [SHEAF_SCALE_DIFFERENCE_IF] = x[3] != 0 ? (x[0] - x[1]) * x[2] : 0,
        [SHEAF_SUBTRACT_SCALED] = x[0] - x[1] * x[2],
        [SHEAF_ADD_SCALED] = x[0] + x[1] * x[2],
        [SHEAF_ADD_SCALED_IF] = x[0] + (x[3] != 0 ? x[1] * x[2] : 0),
        [SHEAF_ADD_SCALED_DIFFERENCE] = x[0] + (x[1] - x[2]) * x[3],
        [SHEAF_ADD_SCALED_DIFFERENCE_IF] = x[0] + (x[4] != 0 ? (x[1] - x[2]) * x[3] : 0),
        [SHEAF_SIGMOID_SLOPE] = x[0] * (x[1] * (1 - x[1])),
        [SHEAF_TANH_SLOPE] = x[0] * (1 - x[1] * x[1]),
        [SHEAF_ADD_PRODUCT] = x[0] + x[1] * x[2],
        [SHEAF_BLEND] = x[0] * x[2] + x[1] * x[3],
        [SHEAF_BLEND_SQUARE] = x[0] * x[2] + (x[1] * x[1]) * x[3],
        [SHEAF_DIVIDE_BY_ROOT] = quotient,
        [SHEAF_SCALE_BY_ROOT] = quotient * x[3],
    };
    return results[map];
}

static bool map_agrees(const sheaf_kernels *kernels, sheaf_fused_map map, size_t count) {
    const void *inputs[SHEAF_MOST_FUSED_INPUTS];
    for (size_t i = 0; inputs_of[map][i]; i++)
        inputs[i] = draw_input(inputs_of[map][i], i, count);
    float *out = fenced(OUT, count * sizeof *out);
    sheaf_fused_map_find(kernels, map, SHEAF_FLOAT32)(count, out, inputs, 0);
    for (size_t i = 0; i < count; i++)
        if (floats_apart(out[i], apart(map, inputs, i)))
            return differs(kernels, "fused map %d of %zu: [%zu] is %g, not %g", map, count, i,
                           out[i], apart(map, inputs, i));
    return true;
}

static bool finiteness_is_seen(const sheaf_kernels *kernels, sheaf_fused_map map, size_t count) {
    static const float odd[] = {3e38F, -3e38F, -1e-45F, 1, NAN, INFINITY, -INFINITY};
    float *a = fenced_floats(0, count, FRACTIONS), *b = fenced_floats(1, count, FRACTIONS);
    size_t at = draw(2) ? count - 1 : draw(count);
    a[at] = odd[draw(SHEAF_COUNT(odd))];
    b[at] = odd[draw(SHEAF_COUNT(odd))];
    float tested = map == SHEAF_ALL_FINITE ? a[at] : a[at] - b[at];
    uint8_t found;
    sheaf_fused_map_find(kernels, map, SHEAF_FLOAT32)(count, &found, (const void *[]){a, b}, 0);
    return found == (isfinite(tested) != 0) ||
           differs(kernels, "all of %zu with %g are finite: %d", count, tested, found);
}

static bool squares_add_up(const sheaf_kernels *kernels, sheaf_fused_map map, size_t count) {
    float *a = fenced_floats(0, count, FRACTIONS), *b = fenced_floats(1, count, FRACTIONS);
    a[draw(count)] *= draw(2) ? 1 : 1e30F;
    double found, expected = 0;
    for (size_t i = 0; i < count; i++) {
        double x = map == SHEAF_SUM_OF_SQUARES ? a[i] : a[i] - b[i];
        expected += x * x;
    }
    sheaf_fused_map_find(kernels, map, SHEAF_FLOAT32)(count, &found, (const void *[]){a, b}, 0);
    return fabs(found - expected) <= 1e-14 * expected ||
           differs(kernels, "%zu squares add up to %g, not %g", count, found, expected);
}

bool fused_kernels_agree(const sheaf_kernels *kernels) {
    for (size_t count = 1; count < 150; count++)
        for (sheaf_fused_map map = 0; map < SHEAF_FUSED_MAP_COUNT; map++)
            if (!(map < SHEAF_ALL_FINITE       ? map_agrees
                  : map < SHEAF_SUM_OF_SQUARES ? finiteness_is_seen
                                               : squares_add_up)(kernels, map, count))
                return false;
    return true;
}
