/* Elementwise operations on 32-bit integers, which travel as the bits of floats. A counter-based
 * generator that a program spells out, such as Threefry, is made of these. */
#ifndef SHEAF_KERNELS_SIMD_WORDS_H
#define SHEAF_KERNELS_SIMD_WORDS_H

#include "kernels/simd/elementwise.h"

#define WITHIN_WORD(shift, a, b) (((words)(a)shift((words)(b)&31)) & (words)((words)(b) < 32))

/* All but the last are the same for signed and unsigned words. */
#define WORD_OPERATIONS(X)                                                                         \
    X(ADD, (words)a + (words)b)                                                                    \
    X(SUBTRACT, (words)a - (words)b)                                                               \
    X(MULTIPLY, (words)a *(words)b)                                                                \
    X(BITWISE_AND, (words)a &(words)b)                                                             \
    X(BITWISE_OR, (words)a | (words)b)                                                             \
    X(BITWISE_XOR, (words)a ^ (words)b)                                                            \
    X(LEFT_SHIFT, WITHIN_WORD(<<, a, b))                                                           \
    X(RIGHT_SHIFT, WITHIN_WORD(>>, a, b))

#define DEFINE_WORD_MAP(OPERATION, result) DEFINE_MAP(WORD_##OPERATION, BINARY, result)
#define WORD_ENTRY(OPERATION, ...) [SHEAF_##OPERATION] = map_WORD_##OPERATION,

WORD_OPERATIONS(DEFINE_WORD_MAP)

#endif
