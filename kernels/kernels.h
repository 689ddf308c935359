/* Tensor arithmetic on plain buffers.
 *
 * A kernel is chosen once, by dtype and shape alone, and then run any number of times on any
 * thread. It allocates nothing and cannot fail. Its operands are dense and row-major, need only
 * the alignment of one element, and are never touched past their ends. Any size may be zero.
 * Operands that start on a cache line are faster. Integers wrap, and a bool is a byte that holds 0
 * or 1.
 *
 * Each lookup gives NULL where the operation does not take the dtype. */
#ifndef SHEAF_KERNELS_KERNELS_H
#define SHEAF_KERNELS_KERNELS_H

#include "kernels/parallel.h"
#include "values/dtype.h"

/* The kernels for one instruction set. */
typedef struct sheaf_kernels sheaf_kernels;

/* `isa` is one of the names below, or NULL for the first. `may_use_blas` lets large products go
 * to OpenBLAS, and loads it. */
SHEAF_MUST_USE sheaf_status sheaf_kernels_create(const char *isa, bool may_use_blas,
                                                 sheaf_kernels **out);
const char *sheaf_kernels_isa(const sheaf_kernels *kernels);

/* The instruction sets that this CPU runs, best first and "portable" last; then NULL. */
const char *sheaf_runnable_isa(size_t index);

/* Products: out = relu(addend + alpha * a·b + bias), on integers and floats. */

#define SHEAF_SCRATCH_ALIGNMENT 64

typedef struct sheaf_product_shape {
    sheaf_dtype dtype;
    size_t rows, columns, depth;
    bool transpose_a; /* `a` is stored as [depth, rows], not [rows, depth] */
    bool transpose_b; /* `b` is stored as [columns, depth], not [depth, columns] */
} sheaf_product_shape;

typedef struct sheaf_product_operands {
    void *out; /* [rows, columns]; overlaps nothing, except that it may be `addend` */
    const void *a, *b;
    const void *addend; /* [rows, columns] or NULL; in place or not, the bits are the same */
    const void *bias;   /* [columns] or NULL */
    double alpha;       /* rounded to the dtype; integer products ignore it */
    bool relu;          /* NaN passes through */
    void *scratch;      /* `scratch_size` bytes at SHEAF_SCRATCH_ALIGNMENT, for this call alone */
    sheaf_parallel_pool *pool; /* or NULL; the bits are the same */
} sheaf_product_operands;

/* Plain data, which may be copied. It is good for as long as its kernels live. */
typedef struct sheaf_product sheaf_product;
struct sheaf_product {
    void (*run)(const sheaf_product *product, const sheaf_product_operands *operands);
    size_t scratch_size;
    sheaf_product_shape shape;
    const sheaf_kernels *kernels;
};

/* `run` is NULL if the dtype has no products. */
sheaf_product sheaf_product_choose(const sheaf_kernels *kernels, sheaf_product_shape shape);

/* Elementwise operations. An element's result does not depend on its place in the buffer, nor on
 * whether its inputs were repeated. */

typedef enum sheaf_elementwise {
    /* Two numbers give a number. */
    SHEAF_ADD,
    SHEAF_SUBTRACT,
    SHEAF_MULTIPLY,
    SHEAF_DIVIDE,         /* floats */
    SHEAF_DIVIDE_OR_ZERO, /* floats; zero where the divisor is zero */
    SHEAF_FLOOR_DIVIDE,   /* as in NumPy: an integer divided by zero gives zero */
    SHEAF_REMAINDER,      /* likewise, and with the divisor's sign */
    SHEAF_POWER,          /* an integer's negative power is truncated toward zero */
    SHEAF_MAXIMUM,        /* NaN spreads; also on bools */
    SHEAF_MINIMUM,
    SHEAF_ATAN2,       /* floats */
    SHEAF_BITWISE_AND, /* these five take integers */
    SHEAF_BITWISE_OR,
    SHEAF_BITWISE_XOR,
    SHEAF_LEFT_SHIFT, /* a count that is negative or too large shifts every bit out */
    SHEAF_RIGHT_SHIFT,
    SHEAF_RELU_GRADIENT, /* (g, y): g where y > 0, else zero */
    SHEAF_GELU_GRADIENT, /* floats; (g, x): g times the slope at x */
    SHEAF_GELU_TANH_GRADIENT,

    /* A number gives a number. */
    SHEAF_NEGATIVE,
    SHEAF_ABS,
    SHEAF_SIGN,
    SHEAF_SQUARE,
    SHEAF_RELU, /* NaN passes through */
    SHEAF_FLOOR,
    SHEAF_CEIL,
    SHEAF_ROUND, /* ties to even */

    /* A float gives a float. */
    SHEAF_SQRT,
    SHEAF_EXP,
    SHEAF_EXPM1,
    SHEAF_LOG,
    SHEAF_LOG1P,
    SHEAF_TANH,
    SHEAF_SIGMOID,
    SHEAF_ERF,
    SHEAF_GELU,
    SHEAF_GELU_TANH,
    SHEAF_SIN,
    SHEAF_COS,

    /* Two numbers or bools give a bool. */
    SHEAF_LESS,
    SHEAF_LESS_EQUAL,
    SHEAF_GREATER,
    SHEAF_GREATER_EQUAL,
    SHEAF_EQUAL, /* these two take every dtype */
    SHEAF_NOT_EQUAL,

    /* A number gives a bool. */
    SHEAF_IS_FINITE,
    SHEAF_IS_NAN,

    /* Bools give a bool. */
    SHEAF_LOGICAL_AND,
    SHEAF_LOGICAL_OR,
    SHEAF_LOGICAL_NOT,

    /* (condition, a, b), looked up by the dtype of `a`, which may be any. Strings are not copied:
     * the result points at the inputs' bytes. */
    SHEAF_WHERE,

    SHEAF_ELEMENTWISE_COUNT
} sheaf_elementwise;

/* The normal density at zero. GELU by tanh is x times the sigmoid of LINEAR * x + CUBIC * x^3. */
#define SHEAF_NORMAL_PEAK 0.3989422804014327
#define SHEAF_GELU_LINEAR (4 * SHEAF_NORMAL_PEAK)
#define SHEAF_GELU_CUBIC (0.044715 * SHEAF_GELU_LINEAR)

/* Bit i of `scalar_mask` says that input i is one element, to be repeated. `out` overlaps no input,
 * except that it may be exactly one that has its element size and its count. */
typedef void (*sheaf_elementwise_kernel)(size_t count, void *out, const void *const inputs[],
                                         unsigned scalar_mask);

/* `dtype` is that of the inputs. */
sheaf_elementwise_kernel sheaf_elementwise_find(const sheaf_kernels *kernels,
                                                sheaf_elementwise operation, sheaf_dtype dtype);

/* NumPy's astype, between any two dtypes but `str`. A float becomes an integer by truncating, and
 * then wrapping; NaN, and whatever no 64-bit integer holds, becomes zero. */
sheaf_elementwise_kernel sheaf_cast_find(const sheaf_kernels *kernels, sheaf_dtype from,
                                         sheaf_dtype to);

/* Reductions of [outer, reduced, inner] to [outer, inner], in an order that the shape fixes. */

typedef enum sheaf_reduction {
    SHEAF_REDUCE_SUM, /* numbers */
    SHEAF_REDUCE_PRODUCT,
    SHEAF_REDUCE_MAX, /* numbers and bools; NaN spreads; of nothing, the lowest value */
    SHEAF_REDUCE_MIN,
    SHEAF_REDUCE_ALL, /* bools */
    SHEAF_REDUCE_ANY,
    SHEAF_REDUCE_ARGMAX, /* numbers and bools give int32: the first NaN, or else the first best */
    SHEAF_REDUCE_ARGMIN,
    SHEAF_REDUCTION_COUNT
} sheaf_reduction;

/* `out` does not overlap `in`. */
typedef void (*sheaf_reduction_kernel)(size_t outer, size_t reduced, size_t inner, void *out,
                                       const void *in);

sheaf_reduction_kernel sheaf_reduction_find(const sheaf_kernels *kernels, sheaf_reduction reduction,
                                            sheaf_dtype dtype);

/* Functions of a whole [rows, columns] matrix. */

typedef enum sheaf_matrix_function {
    SHEAF_SOFTMAX, /* of each row, on floats; `out` may be `in` */
    SHEAF_LOG_SOFTMAX,
    SHEAF_TRANSPOSE, /* to [columns, rows], on every dtype; `out` does not overlap `in` */
    SHEAF_MATRIX_FUNCTION_COUNT
} sheaf_matrix_function;

typedef void (*sheaf_matrix_kernel)(size_t rows, size_t columns, void *out, const void *in);

sheaf_matrix_kernel sheaf_matrix_find(const sheaf_kernels *kernels, sheaf_matrix_function function,
                                      sheaf_dtype dtype);

#endif
