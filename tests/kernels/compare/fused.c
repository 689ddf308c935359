/* Fused kernels, against the same operations in plain C. */
#include "kernels/fused.h"

#include <math.h>

#include "tests/kernels/compare/compare.h"

enum {
    A,
    B,
    FACTOR,
    OUT
};

static float apart(sheaf_fused_map map, const void *const inputs[], size_t i) {
    const float *a = inputs[0], *b = inputs[1];
    if (map == SHEAF_SCALE_BYTES)
        return (float)((const uint8_t *)inputs[0])[i] * *b;
    float scaled = b[i] * *(const float *)inputs[2];
    if (map == SHEAF_ADD_SCALED_IF && !*(const uint8_t *)inputs[3])
        scaled = 0;
    return map == SHEAF_SUBTRACT_SCALED ? a[i] - scaled : a[i] + scaled;
}

static bool map_agrees(const sheaf_kernels *kernels, sheaf_fused_map map, size_t count) {
    const float *factor = fenced_floats(FACTOR, 1, FRACTIONS);
    const void *inputs[] = {fenced_floats(A, count, AWKWARD), fenced_floats(B, count, AWKWARD),
                            factor, &(uint8_t){(uint8_t)draw(2)}};
    if (map == SHEAF_SCALE_BYTES) {
        uint8_t *bytes = fenced(A, count);
        for (size_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)draw(256);
        inputs[0] = bytes;
        inputs[1] = factor;
    }
    float *out = fenced(OUT, count * sizeof *out);
    sheaf_fused_map_find(kernels, map, SHEAF_FLOAT32)(count, out, inputs, 0);
    for (size_t i = 0; i < count; i++)
        if (floats_apart(out[i], apart(map, inputs, i)))
            return differs(kernels, "fused map %d of %zu: [%zu] is %g, not %g", map, count, i,
                           out[i], apart(map, inputs, i));
    return true;
}

static bool finiteness_is_seen(const sheaf_kernels *kernels, size_t count) {
    static const float odd[] = {3e38F, -1e-45F, NAN, INFINITY, -INFINITY};
    float *x = fenced_floats(A, count, FRACTIONS), put = odd[draw(SHEAF_COUNT(odd))];
    x[draw(2) ? count - 1 : draw(count)] = put;
    uint8_t found;
    sheaf_all_finite_find(kernels, SHEAF_FLOAT32)(1, count, 1, &found, x);
    return found == (isfinite(put) != 0) ||
           differs(kernels, "all of %zu with %g are finite: %d", count, put, found);
}

bool fused_kernels_agree(const sheaf_kernels *kernels) {
    for (size_t count = 1; count < 150; count++) {
        for (sheaf_fused_map map = 0; map < SHEAF_FUSED_MAP_COUNT; map++)
            if (!map_agrees(kernels, map, count))
                return false;
        if (!finiteness_is_seen(kernels, count))
            return false;
    }
    return true;
}
