/* Hands large products to OpenBLAS, where that is safe and faster. */
#include "kernels/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>

#include "base/least.h"
#include "base/status.h"
#include "kernels/pace.h"
#include "kernels/parallel_product.h"
#include "kernels/scalar/scalar.h"

/* OpenBLAS has a fixed table of buffers. Callers beyond this wait, rather than take another kernel
 * whose bits would differ. */
#define MOST_CALLERS 64

/* Where OpenBLAS starts to win; docs/kernels.md has the measurements. */
#define FLOAT32_LEAST_SIDE 768
#define FLOAT64_LEAST_WORK 512

/* A call cannot be paused, so it has a bounded tile of the result, and a bounded part of the depth.
 * It packs both operands, which a tile of this size repays. */
#define MOST_TILE_SIDE 512
#define MOST_CALL_WORK ((size_t)MOST_TILE_SIDE * MOST_TILE_SIDE * 256)
#define MOST_CALL_READS ((size_t)1 << 20) /* elements; a thin product is bound by these */

#define LIBRARY_NAME "libopenblas.so.0"
#define MOST_CPUS 8192

typedef struct blas_functions {
    __typeof__(cblas_sgemm) *cblas_sgemm;
    __typeof__(cblas_dgemm) *cblas_dgemm;
    __typeof__(openblas_get_parallel) *openblas_get_parallel;
    __typeof__(openblas_get_num_threads) *openblas_get_num_threads;
    __typeof__(openblas_get_corename) *openblas_get_corename;
} blas_functions;

typedef struct blas {
    sheaf_product_library library;
    blas_functions functions;
    sem_t gate;
    size_t lanes; /* in the vectors of the kernels that OpenBLAS chose */
} blas;

/* OpenBLAS falls back to SSE3 on a CPU that is newer than itself. */
static size_t lanes_of_core(const char *name) {
    static const struct {
        const char *name;
        size_t lanes;
    } cores[] = {
        {"Haswell", 8}, {"Zen", 8}, {"SkylakeX", 16}, {"Cooperlake", 16}, {"SapphireRapids", 16},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cores); i++)
        if (strcasecmp(name, cores[i].name) == 0)
            return cores[i].lanes;
    return 4;
}

static size_t size_of(const sheaf_product_shape *shape) {
    return sheaf_dtypes[shape->dtype].size;
}

/* The part of a product's depth from `first` up to `end`. Tiles are numbered row by row. */
typedef struct slab {
    const sheaf_product *product;
    const sheaf_product_operands *operands;
    size_t tiles_down, tiles_across, first, end;
} slab;

static size_t out_offset(const sheaf_product_shape *shape, size_t row, sheaf_window tile) {
    return (row * shape->columns + tile.left) * size_of(shape);
}

static void call_gemm(const blas_functions *functions, const slab *self, sheaf_window tile) {
    const sheaf_product_shape *shape = &self->product->shape;
    const sheaf_product_operands *operands = self->operands;
    int m = (int)(tile.bottom - tile.top), n = (int)(tile.right - tile.left);
    int k = (int)(self->end - self->first), stride = (int)shape->columns;
    size_t a_stride = shape->transpose_a ? shape->rows : shape->depth;
    size_t b_stride = shape->transpose_b ? shape->depth : shape->columns;
    size_t a_at =
        shape->transpose_a ? self->first * a_stride + tile.top : tile.top * a_stride + self->first;
    size_t b_at = shape->transpose_b ? tile.left * b_stride + self->first
                                     : self->first * b_stride + tile.left;
    const void *a = (const char *)operands->a + a_at * size_of(shape);
    const void *b = (const char *)operands->b + b_at * size_of(shape);
    void *out = (char *)operands->out + out_offset(shape, tile.top, tile);
    CBLAS_TRANSPOSE a_order = shape->transpose_a ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE b_order = shape->transpose_b ? CblasTrans : CblasNoTrans;
    float beta = operands->addend || self->first ? 1 : 0;
    if (shape->dtype == SHEAF_FLOAT32)
        functions->cblas_sgemm(CblasRowMajor, a_order, b_order, m, n, k, (float)operands->alpha, a,
                               (int)a_stride, b, (int)b_stride, beta, out, stride);
    else
        functions->cblas_dgemm(CblasRowMajor, a_order, b_order, m, n, k, operands->alpha, a,
                               (int)a_stride, b, (int)b_stride, beta, out, stride);
}

static void finish_tile(const slab *self, sheaf_window tile) {
    const sheaf_product_shape *shape = &self->product->shape;
    const sheaf_kernels *kernels = self->product->kernels;
    const char *bias = self->operands->bias;
    sheaf_elementwise_kernel add = sheaf_elementwise_find(kernels, SHEAF_ADD, shape->dtype);
    sheaf_elementwise_kernel relu = sheaf_elementwise_find(kernels, SHEAF_RELU, shape->dtype);
    for (size_t i = tile.top; i < tile.bottom; i++) {
        char *row = (char *)self->operands->out + out_offset(shape, i, tile);
        const void *inputs[] = {row, bias ? bias + out_offset(shape, 0, tile) : NULL};
        if (bias)
            add(tile.right - tile.left, row, inputs, 0);
        if (self->operands->relu)
            relu(tile.right - tile.left, row, inputs, 0);
    }
}

static void multiply_tile(const slab *self, sheaf_window tile) {
    const sheaf_product_shape *shape = &self->product->shape;
    const char *addend = self->first ? NULL : self->operands->addend;
    char *out = self->operands->out;
    for (size_t i = tile.top; addend && addend != out && i < tile.bottom; i++)
        memcpy(out + out_offset(shape, i, tile), addend + out_offset(shape, i, tile),
               (tile.right - tile.left) * size_of(shape));
    blas *library = (blas *)self->product->kernels->library;
    while (sem_wait(&library->gate) != 0 && errno == EINTR)
        continue;
    call_gemm(&library->functions, self, tile);
    sem_post(&library->gate);
    if (self->end == shape->depth)
        finish_tile(self, tile);
}

/* OpenBLAS's rounding depends on the sizes of a call, so each tile is a call, shared or not. */
static void multiply_tiles(const void *state, size_t first, size_t end, void *scratch) {
    (void)scratch;
    const slab *self = state;
    size_t rows = self->product->shape.rows, columns = self->product->shape.columns;
    for (size_t i = first; i < end; i++) {
        size_t down = i / self->tiles_across, across = i % self->tiles_across;
        multiply_tile(self, (sheaf_window){down * rows / self->tiles_down,
                                           (down + 1) * rows / self->tiles_down,
                                           across * columns / self->tiles_across,
                                           (across + 1) * columns / self->tiles_across});
    }
}

static void run(const sheaf_product *product, const sheaf_product_operands *operands) {
    const sheaf_product_shape *shape = &product->shape;
    /* Given a zero, OpenBLAS would skip the product, and lose the NaNs in it. */
    if ((float)operands->alpha == 0) {
        sheaf_scalar_products[shape->dtype](product, operands);
        return;
    }
    slab part = {product, operands, (shape->rows - 1) / MOST_TILE_SIDE + 1,
                 .tiles_across = (shape->columns - 1) / MOST_TILE_SIDE + 1};
    size_t tiles = part.tiles_down * part.tiles_across, cells = shape->rows * shape->columns;
    size_t sides = shape->rows / part.tiles_down + shape->columns / part.tiles_across;
    size_t deepest = least(MOST_CALL_WORK / (cells / tiles), MOST_CALL_READS / sides);
    size_t slabs = (shape->depth - 1) / deepest + 1;
    for (size_t i = 1; i <= slabs; i++) {
        part.first = part.end;
        part.end = i * shape->depth / slabs;
        size_t cost = (cells / SHEAF_MULTIPLY_ADDS_PER_COST + tiles * sides / 4 + 1) *
                      (part.end - part.first + 2);
        sheaf_parallel_for all = {multiply_tiles, &part, tiles, .cost = cost,
                                  .pacing = SHEAF_NEVER_PACED};
        sheaf_parallel_for_run(operands->pool, &all, operands->scratch);
        sheaf_spend(cost);
    }
}

static bool sides_within(const sheaf_product_shape *shape, size_t least, size_t most) {
    const size_t sides[] = {shape->rows, shape->columns, shape->depth};
    for (size_t i = 0; i < SHEAF_COUNT(sides); i++)
        if (sides[i] < least || sides[i] > most)
            return false;
    return true;
}

static bool wins(const sheaf_product_shape *shape, const sheaf_kernels *kernels) {
    if (shape->dtype == SHEAF_FLOAT32)
        return ((const blas *)kernels->library)->lanes >= kernels->isa->lanes &&
               sides_within(shape, FLOAT32_LEAST_SIDE, INT_MAX);
    double work = (double)shape->rows * (double)shape->columns * (double)shape->depth;
    return shape->dtype == SHEAF_FLOAT64 && work >= FLOAT64_LEAST_WORK &&
           sides_within(shape, 1, INT_MAX);
}

static bool take(sheaf_product *product) {
    if (!wins(&product->shape, product->kernels))
        return false;
    product->run = run;
    return true;
}

static bool is_unlimited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

static void destroy_blas(void *object) {
    sem_destroy(&((blas *)object)->gate);
}

/* As it loads, OpenBLAS starts a thread for each other CPU that the loading thread may use. So this
 * thread has one CPU meanwhile, which unlike a variable in the environment concerns no other. */
static void *load_without_threads(void) {
    cpu_set_t usual[MOST_CPUS / CPU_SETSIZE], one[MOST_CPUS / CPU_SETSIZE] = {0};
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof usual, usual) != 0)
        return NULL;
    CPU_SET_S((size_t)cpu, sizeof one, one);
    if (sched_setaffinity(0, sizeof one, one) != 0)
        return NULL;
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_NODELETE);
    sched_setaffinity(0, sizeof usual, usual);
    return library;
}

#define FIND(name) (out->name = (__typeof__(out->name))dlsym(library, #name))

static bool find_functions(blas_functions *out) {
    void *library = dlopen(LIBRARY_NAME, RTLD_LAZY | RTLD_NODELETE | RTLD_NOLOAD);
    if (!library && !(library = load_without_threads()))
        return false;
    bool found = FIND(cblas_sgemm) && FIND(cblas_dgemm) && FIND(openblas_get_parallel) &&
                 FIND(openblas_get_num_threads) && FIND(openblas_get_corename);
    dlclose(library); /* it stays loaded */
    return found;
}

sheaf_status sheaf_blas_open(sheaf_product_library **out) {
    /* Any build hangs if it cannot map a buffer, and a serial one has no locks. With threads of the
     * host's, calls would queue behind one lock, and their bits depend on how many there are. */
    blas_functions functions;
    if (!is_unlimited(RLIMIT_AS) || !is_unlimited(RLIMIT_DATA) || !find_functions(&functions) ||
        functions.openblas_get_parallel() != OPENBLAS_THREAD ||
        functions.openblas_get_num_threads() != 1) {
        *out = NULL;
        return SHEAF_OK;
    }
    blas *opened = sheaf_object_create(sizeof *opened, destroy_blas);
    if (!opened)
        return sheaf_no_memory();
    sem_init(&opened->gate, 0, MOST_CALLERS);
    opened->library.take = take;
    opened->lanes = lanes_of_core(functions.openblas_get_corename());
    opened->functions = functions;
    *out = &opened->library;
    return SHEAF_OK;
}
