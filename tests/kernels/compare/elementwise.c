#include <math.h>
#include <string.h>

#include "tests/kernels/compare/compare.h"

#define MOST_INPUTS 3
#define MOST_COUNT 70
enum {
    EXPECTED = MOST_INPUTS,
    FOUND
};

typedef struct subject {
    int operation; /* to name in a report; -1 for the cast */
    sheaf_elementwise_kernel kernel, reference;
    size_t arity;
    unsigned byte_values; /* how many values the first input has if it is bytes, or else zero */
    bool gives_bytes;
    uint64_t tolerance;
} subject;

static bool within(int operation, sheaf_elementwise first, sheaf_elementwise last) {
    return operation >= (int)first && operation <= (int)last;
}

static subject subject_of(const sheaf_kernels *kernels, sheaf_elementwise operation) {
    bool is_binary = within(operation, SHEAF_ADD, SHEAF_GELU_TANH_GRADIENT) ||
                     within(operation, SHEAF_LESS, SHEAF_NOT_EQUAL);
    return (subject){
        .operation = operation,
        .kernel = sheaf_elementwise_find(kernels, operation, SHEAF_FLOAT32),
        .reference = sheaf_elementwise_find(&scalar_kernels, operation, SHEAF_FLOAT32),
        .arity = operation == SHEAF_WHERE ? 3 : 1 + is_binary,
        .byte_values = operation == SHEAF_WHERE ? 2 : 0,
        .gives_bytes = within(operation, SHEAF_LESS, SHEAF_IS_NAN),
        .tolerance = within(operation, SHEAF_EXP, SHEAF_ERF) ? 3 : 0,
    };
}

/* GELU's tail falls so fast, and its slope crosses zero, that its error is measured against the
 * factor that it multiplies by a number of about 1 at most. */
static bool is_accurate(const subject *tested, float found, float expected, float factor) {
    bool is_gelu = within(tested->operation, SHEAF_GELU, SHEAF_GELU_TANH) ||
                   within(tested->operation, SHEAF_GELU_GRADIENT, SHEAF_GELU_TANH_GRADIENT);
    return floats_apart(found, expected) <= tested->tolerance + is_gelu ||
           (is_gelu &&
            (isinf(factor) ? !isfinite(found) : fabsf(found - expected) <= 4e-7F * fabsf(factor)));
}

static void *draw_input(const subject *tested, size_t input, size_t count) {
    if (input > 0 || !tested->byte_values)
        return fenced_floats(input, count, AWKWARD);
    uint8_t *bytes = fenced(input, count);
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)draw(tested->byte_values);
    return bytes;
}

static bool run_agrees(const sheaf_kernels *kernels, const subject *tested, size_t count,
                       unsigned scalar_mask) {
    const void *inputs[MOST_INPUTS] = {0};
    for (size_t i = 0; i < tested->arity; i++)
        inputs[i] = draw_input(tested, i, scalar_mask >> i & 1 ? 1 : count);
    size_t size = count * (tested->gives_bytes ? 1 : sizeof(float)), reused = draw(tested->arity);
    bool in_place = !tested->gives_bytes && !(scalar_mask >> reused & 1) &&
                    (reused || !tested->byte_values) && draw(2);
    void *expected = fenced(EXPECTED, size);
    void *found = in_place ? (void *)inputs[reused] : fenced(FOUND, size);
    float firsts[MOST_COUNT] = {0};
    for (size_t i = 0; !tested->byte_values && i < count; i++)
        firsts[i] = ((const float *)inputs[0])[scalar_mask & 1 ? 0 : i];
    tested->reference(count, expected, inputs, scalar_mask);
    tested->kernel(count, found, inputs, scalar_mask);
    for (size_t i = 0; i < count; i++)
        if (tested->gives_bytes
                ? ((uint8_t *)found)[i] != ((uint8_t *)expected)[i]
                : !is_accurate(tested, ((float *)found)[i], ((float *)expected)[i], firsts[i]))
            return differs(kernels, "elementwise %d with mask %u: element %zu of %zu",
                           tested->operation, scalar_mask, i, count);
    return true;
}

static bool subject_agrees(const sheaf_kernels *kernels, subject tested) {
    for (size_t count = 0; tested.kernel != tested.reference && count <= MOST_COUNT; count++)
        for (unsigned scalar_mask = 0; scalar_mask < 1U << tested.arity; scalar_mask++)
            if (!run_agrees(kernels, &tested, count, scalar_mask))
                return false;
    return true;
}

/* Small numbers are mixed in, as counts to shift by. */
static bool words_agree(const sheaf_kernels *kernels, sheaf_elementwise operation,
                        sheaf_dtype dtype) {
    sheaf_elementwise_kernel kernel = sheaf_elementwise_find(kernels, operation, dtype);
    sheaf_elementwise_kernel reference = sheaf_elementwise_find(&scalar_kernels, operation, dtype);
    for (size_t count = 1; kernel != reference && count <= MOST_COUNT; count++) {
        uint32_t a[MOST_COUNT], b[MOST_COUNT], expected[MOST_COUNT], found[MOST_COUNT];
        for (size_t i = 0; i < count; i++) {
            a[i] = (uint32_t)draw(UINT32_MAX);
            b[i] = (uint32_t)(draw(2) ? draw(40) : draw(UINT32_MAX));
        }
        reference(count, expected, (const void *[]){a, b}, count % 4);
        kernel(count, found, (const void *[]){a, b}, count % 4);
        if (memcmp(expected, found, count * sizeof *found) != 0)
            return differs(kernels, "elementwise %d on %zu words", operation, count);
    }
    return true;
}

bool elementwise_agrees(const sheaf_kernels *kernels) {
    for (sheaf_elementwise operation = SHEAF_ADD; operation <= SHEAF_RIGHT_SHIFT; operation++)
        if (!words_agree(kernels, operation, SHEAF_INT32) ||
            !words_agree(kernels, operation, SHEAF_UINT32))
            return false;
    for (sheaf_elementwise operation = 0; operation < SHEAF_ELEMENTWISE_COUNT; operation++)
        if (!subject_agrees(kernels, subject_of(kernels, operation)))
            return false;
    subject cast = {.operation = -1,
                    .kernel = sheaf_cast_find(kernels, SHEAF_UINT8, SHEAF_FLOAT32),
                    .reference = sheaf_cast_find(&scalar_kernels, SHEAF_UINT8, SHEAF_FLOAT32),
                    .arity = 1,
                    .byte_values = 256};
    return subject_agrees(kernels, cast);
}

/* Against float64, on floats of every sign and exponent. Each is also tried alone, which must give
 * the same bits as it does among others. */
static bool function_is_accurate(const sheaf_kernels *kernels, sheaf_elementwise operation) {
    enum {
        COUNT = 1 << 15
    };
    float *in = fenced_floats(0, COUNT, FRACTIONS), *found = fenced(FOUND, COUNT * sizeof(float));
    for (size_t i = 0; i < COUNT; i += 2)
        memcpy(in + i, &(uint32_t){(uint32_t)(i << 17 | draw(1 << 18))}, sizeof(float));
    subject tested = subject_of(kernels, operation);
    tested.kernel(COUNT, found, (const void *[]){in}, 0);
    for (size_t i = 0; i < COUNT; i++) {
        double exact = in[i];
        float alone;
        sheaf_elementwise_find(kernels, operation, SHEAF_FLOAT64)(1, &exact,
                                                                  (const void *[]){&exact}, 0);
        tested.kernel(1, &alone, (const void *[]){in + i}, 0);
        if (!is_accurate(&tested, found[i], (float)exact, in[i]) ||
            floats_apart(found[i], alone) > 0)
            return differs(kernels, "elementwise %d of %a is %a, or %a alone, not %a", operation,
                           in[i], found[i], alone, exact);
    }
    return true;
}

bool functions_are_accurate(const sheaf_kernels *kernels) {
    return function_is_accurate(kernels, SHEAF_EXP) && function_is_accurate(kernels, SHEAF_LOG) &&
           function_is_accurate(kernels, SHEAF_TANH) &&
           function_is_accurate(kernels, SHEAF_SIGMOID) &&
           function_is_accurate(kernels, SHEAF_ERF) && function_is_accurate(kernels, SHEAF_GELU) &&
           function_is_accurate(kernels, SHEAF_GELU_TANH);
}
