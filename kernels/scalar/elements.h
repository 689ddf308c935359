/* The C types of each dtype, named so that a macro can write a kernel once for a list of dtypes. */
#ifndef SHEAF_KERNELS_SCALAR_ELEMENTS_H
#define SHEAF_KERNELS_SCALAR_ELEMENTS_H

#include "kernels/scalar/scalar.h"

typedef uint8_t element_BOOL;
typedef int8_t element_INT8;
typedef int16_t element_INT16;
typedef int32_t element_INT32;
typedef int64_t element_INT64;
typedef uint8_t element_UINT8;
typedef uint16_t element_UINT16;
typedef uint32_t element_UINT32;
typedef uint64_t element_UINT64;
typedef uint16_t element_FLOAT16;
typedef uint16_t element_BFLOAT16;
typedef float element_FLOAT32;
typedef double element_FLOAT64;
typedef float _Complex element_COMPLEX64;
typedef double _Complex element_COMPLEX128;
typedef sheaf_string element_STR;

/* A number in the type that it is added and multiplied in. For an integer that is uint64_t, which
 * wraps without undefined behaviour, and agrees with every narrower type in the low bits. */
#define WRAPPING(x) _Generic((x), float : (x), double : (x), default : (uint64_t)(x))

#define NOT_A_NUMBER(x) __builtin_isnan((double)(x))

/* Each calls X(DTYPE, ...). */
#define EACH_SIGNED(X, ...)                                                                        \
    X(INT8, __VA_ARGS__) X(INT16, __VA_ARGS__) X(INT32, __VA_ARGS__) X(INT64, __VA_ARGS__)
#define EACH_UNSIGNED(X, ...)                                                                      \
    X(UINT8, __VA_ARGS__) X(UINT16, __VA_ARGS__) X(UINT32, __VA_ARGS__) X(UINT64, __VA_ARGS__)
#define EACH_BOOL(X, ...) X(BOOL, __VA_ARGS__)
#define EACH_HALF(X, ...) X(FLOAT16, __VA_ARGS__) X(BFLOAT16, __VA_ARGS__)
#define EACH_FLOAT(X, ...) X(FLOAT32, __VA_ARGS__) X(FLOAT64, __VA_ARGS__)
#define EACH_COMPLEX(X, ...) X(COMPLEX64, __VA_ARGS__) X(COMPLEX128, __VA_ARGS__)
#define EACH_STRING(X, ...) X(STR, __VA_ARGS__)
#define EACH_INTEGER(X, ...) EACH_SIGNED(X, __VA_ARGS__) EACH_UNSIGNED(X, __VA_ARGS__)
#define EACH_NUMBER(X, ...) EACH_INTEGER(X, __VA_ARGS__) EACH_FLOAT(X, __VA_ARGS__)
#define EACH_ORDERED(X, ...) EACH_BOOL(X, __VA_ARGS__) EACH_NUMBER(X, __VA_ARGS__)
#define EACH_CASTABLE(X, ...)                                                                      \
    EACH_ORDERED(X, __VA_ARGS__) EACH_HALF(X, __VA_ARGS__) EACH_COMPLEX(X, __VA_ARGS__)
#define EACH_DTYPE(X, ...) EACH_CASTABLE(X, __VA_ARGS__) EACH_STRING(X, __VA_ARGS__)

/* How far an elementwise kernel moves along an input for each result. */
static inline size_t step_of(unsigned scalar_mask, unsigned input) {
    return !(scalar_mask >> input & 1);
}

#endif
