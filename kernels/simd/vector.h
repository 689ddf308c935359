/* What the kernels do with vectors, beyond the operators and each instruction set's primitives. */
#ifndef SHEAF_KERNELS_SIMD_VECTOR_H
#define SHEAF_KERNELS_SIMD_VECTOR_H

#include <math.h>

#include "base/least.h"
#include "kernels/simd/types.h"

typedef floats loose_floats __attribute__((aligned(4)));
typedef quad loose_quad __attribute__((aligned(4)));
typedef floats (*binary_function)(floats a, floats b);

INLINE size_t divide_up(size_t a, size_t b) {
    return (a + b - 1) / b;
}

/* The size of the fewest equal parts of `total` that are no larger than `most`. */
INLINE size_t even_part(size_t total, size_t most) {
    return total <= most ? total : divide_up(total, divide_up(total, most));
}

/* Hides how a pointer was made. GCC otherwise keeps every address of a tile in a variable of its
 * own, and runs out of registers for them. */
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

/* Has a vector made here and held in a register. GCC otherwise loads it for each use, or puts off
 * making it until its operands have filled the registers. */
#if (defined(__AVX2__) && LANES == 8) || (defined(__AVX512F__) && LANES == 16)
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define IN_REGISTER(vector) (void)(vector)
#endif

INLINE floats load(const float *from) {
    return *(const loose_floats *)from;
}

/* load_part, without the mask if the count is known to need none. */
INLINE floats load_some(const float *from, size_t count) {
    return __builtin_constant_p(count) && count == LANES ? load(from) : load_part(from, count);
}

INLINE void store(float *to, floats x) {
    *(loose_floats *)to = x;
}

#define LINE_BYTES ((size_t)64)

/* Asks for a cache line. The address is a number, since it may lie outside any buffer. */
INLINE void fetch(uintptr_t address) {
    __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

/* The same, but only as far as the second-level cache. */
INLINE void fetch_far(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE floats splat(float x) {
    return x - (floats){0};
}

INLINE ints lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ints lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

INLINE ints first_lanes(size_t count) {
    return lane_numbers() < (int32_t)count;
}

INLINE floats choose(ints condition, floats a, floats b) {
    return (floats)(((ints)a & condition) | ((ints)b & ~condition));
}

INLINE floats zero_unless(ints condition, floats x) {
    return (floats)((ints)x & condition);
}

INLINE ints is_nan(floats x) {
    return x != x; /* NOLINT(misc-redundant-expression) */
}

INLINE floats absolute(floats x) {
    return (floats)((ints)x & INT32_MAX);
}

INLINE floats with_sign_of(floats x, floats magnitude) {
    return (floats)(((ints)x & INT32_MIN) | (ints)magnitude);
}

INLINE floats add(floats a, floats b) {
    return a + b;
}

INLINE floats maximum(floats a, floats b) {
    return choose((a > b) | is_nan(a), a, b);
}

INLINE floats minimum(floats a, floats b) {
    return choose((a < b) | is_nan(a), a, b);
}

INLINE floats relu(floats x) {
    return zero_unless(~(x <= 0), x);
}

/* Trades each lane with the one whose number differs by the bit `distance`. */
#define SWAP4(first, distance)                                                                     \
    (first) ^ (distance), ((first) + 1) ^ (distance), ((first) + 2) ^ (distance),                  \
        ((first) + 3) ^ (distance)
#if LANES == 4
#define SWAP(x, distance) __builtin_shufflevector(x, x, SWAP4(0, distance))
#elif LANES == 8
#define SWAP(x, distance) __builtin_shufflevector(x, x, SWAP4(0, distance), SWAP4(4, distance))
#else
#define SWAP(x, distance)                                                                          \
    __builtin_shufflevector(x, x, SWAP4(0, distance), SWAP4(4, distance), SWAP4(8, distance),      \
                            SWAP4(12, distance))
#endif

/* Joins the lanes that are a multiple of four apart. */
INLINE floats join_quads(binary_function join, floats x) {
    if (LANES > 8)
        x = join(x, SWAP(x, 8 % LANES));
    if (LANES > 4)
        x = join(x, SWAP(x, 4 % LANES));
    return x;
}

/* Joins all lanes, and leaves the result in each. */
INLINE floats join_lanes(binary_function join, floats x) {
    x = join_quads(join, x);
    x = join(x, SWAP(x, 2));
    return join(x, SWAP(x, 1));
}

#endif
