/* Plain softmax, log-softmax and transpose. */
#include <math.h>

#include "kernels/scalar/elements.h"

/* A row is the dtypes, the function, and its result from an element less the row's largest, and
 * the sum of the exponentials of those. */
#define SOFTMAXES(X)                                                                               \
    EACH_FLOAT(X, SOFTMAX, exp(shifted) / total)                                                   \
    EACH_FLOAT(X, LOG_SOFTMAX, shifted - log(total))

#define DEFINE_SOFTMAX(DTYPE, FUNCTION, result)                                                    \
    static void apply_##FUNCTION##_##DTYPE(size_t rows, size_t columns, void *out,                 \
                                           const void *in) {                                       \
        SHEAF_EACH_PACED (i, columns ? rows : 0, columns) {                                        \
            const element_##DTYPE *row = (const element_##DTYPE *)in + i * columns;                \
            double largest = -INFINITY, total = 0;                                                 \
            SHEAF_EACH_PACED (j, columns, 1)                                                       \
                largest = row[j] > largest ? row[j] : largest;                                     \
            SHEAF_EACH_PACED (j, columns, 1)                                                       \
                total += exp(row[j] - largest);                                                    \
            SHEAF_EACH_PACED (j, columns, 1) {                                                     \
                double shifted = row[j] - largest;                                                 \
                ((element_##DTYPE *)out)[i * columns + j] = (element_##DTYPE)(result);             \
            }                                                                                      \
        }                                                                                          \
    }

/* Rows that are read together, so that each line of `out` is filled while it is in the cache. */
#define BAND 16

#define DEFINE_TRANSPOSE(DTYPE, FUNCTION)                                                          \
    static void apply_##FUNCTION##_##DTYPE(size_t rows, size_t columns, void *out,                 \
                                           const void *in) {                                       \
        for (size_t top = 0; columns && top < rows;                                                \
             sheaf_pace(top / BAND, BAND * columns), top += BAND)                                  \
            SHEAF_EACH_PACED (j, columns, 1)                                                       \
                for (size_t i = top; i < rows && i < top + BAND; i++)                              \
                    ((element_##DTYPE *)out)[j * rows + i] =                                       \
                        ((const element_##DTYPE *)in)[i * columns + j];                            \
    }

SOFTMAXES(DEFINE_SOFTMAX)
EACH_DTYPE(DEFINE_TRANSPOSE, TRANSPOSE)

#define ENTRY(DTYPE, FUNCTION, ...) [SHEAF_##FUNCTION][SHEAF_##DTYPE] = apply_##FUNCTION##_##DTYPE,

const sheaf_matrix_kernel
    sheaf_scalar_matrix_functions[SHEAF_MATRIX_FUNCTION_COUNT][SHEAF_DTYPE_COUNT] = {
        SOFTMAXES(ENTRY) EACH_DTYPE(ENTRY, TRANSPOSE, )};
