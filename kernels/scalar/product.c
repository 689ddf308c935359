/* Products in tiles of two rows by four columns, which read any layout through strides. */
#include "base/object.h"
#include "kernels/parallel_product.h"
#include "kernels/scalar/elements.h"

#define TILE_ROWS 2
#define TILE_COLUMNS 4

typedef struct tile {
    size_t top, left;
    size_t a_starts[TILE_ROWS], a_step;
    size_t b_starts[TILE_COLUMNS], b_step;
} tile;

typedef void (*tile_kernel)(const sheaf_product_shape *shape,
                            const sheaf_product_operands *operands, const tile *at);

typedef struct tiling {
    sheaf_parallel_product parallel;
    tile_kernel kernel;
} tiling;

/* A tile that hangs over an edge repeats its first row or column there, and drops the results. */
static void multiply_window(const sheaf_parallel_product *parallel, sheaf_window window,
                            void *scratch) {
    (void)scratch;
    const sheaf_product_shape *shape = parallel->shape;
    size_t row_stride = shape->transpose_a ? 1 : shape->depth;
    size_t column_stride = shape->transpose_b ? shape->depth : 1;
    size_t tiles = 0;
    tile at = {.a_step = shape->transpose_a ? shape->rows : 1,
               .b_step = shape->transpose_b ? 1 : shape->columns};
    for (at.left = window.left; shape->rows && at.left < window.right; at.left += TILE_COLUMNS) {
        for (size_t j = 0; j < TILE_COLUMNS; j++)
            at.b_starts[j] = (at.left + (at.left + j < shape->columns ? j : 0)) * column_stride;
        for (at.top = window.top; at.top < window.bottom; at.top += TILE_ROWS) {
            for (size_t i = 0; i < TILE_ROWS; i++)
                at.a_starts[i] = (at.top + (at.top + i < shape->rows ? i : 0)) * row_stride;
            ((const tiling *)parallel)->kernel(shape, parallel->operands, &at);
            sheaf_pace(tiles++, shape->depth);
        }
    }
}

static void multiply(const sheaf_product_shape *shape, const sheaf_product_operands *operands,
                     tile_kernel kernel) {
    tiling whole = {{.shape = shape,
                     .operands = operands,
                     .height = shape->rows > shape->columns ? TILE_ROWS : 0,
                     .width = TILE_COLUMNS,
                     .multiply = multiply_window,
                     .multiply_adds_per_cost = 4},
                    kernel};
    sheaf_parallel_product_run(&whole.parallel);
}

#define DEFINE(DTYPE, sum_type, scale)                                                             \
    static void finish_##DTYPE(const sheaf_product_operands *operands, size_t index,               \
                               size_t column, sum_type sum) {                                      \
        const element_##DTYPE *addend = operands->addend, *bias = operands->bias;                  \
        sum *= (sum_type)(scale);                                                                  \
        if (addend)                                                                                \
            sum += WRAPPING(addend[index]);                                                        \
        if (bias)                                                                                  \
            sum += WRAPPING(bias[column]);                                                         \
        element_##DTYPE result = (element_##DTYPE)sum;                                             \
        ((element_##DTYPE *)operands->out)[index] = operands->relu && result <= 0 ? 0 : result;    \
    }                                                                                              \
    static void tile_##DTYPE(const sheaf_product_shape *shape,                                     \
                             const sheaf_product_operands *operands, const tile *at) {             \
        const element_##DTYPE *a = operands->a, *b = operands->b;                                  \
        sum_type sums[TILE_ROWS * TILE_COLUMNS] = {0};                                             \
        SHEAF_EACH_RUN (front, length, shape->depth)                                               \
            for (size_t k = front; k < front + length; k++) {                                      \
                _Pragma("GCC unroll 8") for (size_t n = 0; n < SHEAF_COUNT(sums); n++) {           \
                    sums[n] += WRAPPING(a[at->a_starts[n / TILE_COLUMNS] + k * at->a_step]) *      \
                               WRAPPING(b[at->b_starts[n % TILE_COLUMNS] + k * at->b_step]);       \
                }                                                                                  \
            }                                                                                      \
        _Pragma("GCC unroll 8") for (size_t n = 0; n < SHEAF_COUNT(sums); n++) {                   \
            size_t i = at->top + n / TILE_COLUMNS, j = at->left + n % TILE_COLUMNS;                \
            if (i < shape->rows && j < shape->columns)                                             \
                finish_##DTYPE(operands, i * shape->columns + j, j, sums[n]);                      \
        }                                                                                          \
    }                                                                                              \
    static void multiply_##DTYPE(const sheaf_product *product,                                     \
                                 const sheaf_product_operands *operands) {                         \
        multiply(&product->shape, operands, tile_##DTYPE);                                         \
    }

EACH_INTEGER(DEFINE, uint64_t, 1)
DEFINE(FLOAT32, float, operands->alpha)
DEFINE(FLOAT64, double, operands->alpha)

#define ENTRY(DTYPE, ...) [SHEAF_##DTYPE] = multiply_##DTYPE,

void (*const sheaf_scalar_products[SHEAF_DTYPE_COUNT])(const sheaf_product *,
                                                       const sheaf_product_operands *) = {
    EACH_NUMBER(ENTRY, )};
