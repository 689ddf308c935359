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

#include "base/status.h"
#include "kernels/parallel_product.h"
#include "kernels/scalar/scalar.h"

/* OpenBLAS has a fixed table of buffers. Callers beyond this wait, rather than take another kernel
 * whose bits would differ. */
#define MOST_CALLERS 64

/* Where OpenBLAS starts to win; docs/kernels.md has the measurements. */
#define FLOAT32_LEAST_SIDE 768
#define FLOAT64_LEAST_WORK 512

/* Each call packs all of `b`, which this many rows repay. */
#define LEAST_STRIP_ROWS 384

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

static void call_gemm(const blas_functions *functions, const sheaf_product_shape *shape,
                      const sheaf_product_operands *operands, size_t top, size_t rows, void *out) {
    int m = (int)rows, n = (int)shape->columns, k = (int)shape->depth;
    int a_stride = shape->transpose_a ? (int)shape->rows : k, b_stride = shape->transpose_b ? k : n;
    const void *a =
        (const char *)operands->a + top * (shape->transpose_a ? 1 : shape->depth) * size_of(shape);
    CBLAS_TRANSPOSE a_order = shape->transpose_a ? CblasTrans : CblasNoTrans;
    CBLAS_TRANSPOSE b_order = shape->transpose_b ? CblasTrans : CblasNoTrans;
    float beta = operands->addend ? 1 : 0;
    if (shape->dtype == SHEAF_FLOAT32)
        functions->cblas_sgemm(CblasRowMajor, a_order, b_order, m, n, k, (float)operands->alpha, a,
                               a_stride, operands->b, b_stride, beta, out, n);
    else
        functions->cblas_dgemm(CblasRowMajor, a_order, b_order, m, n, k, operands->alpha, a,
                               a_stride, operands->b, b_stride, beta, out, n);
}

static void finish_rows(const sheaf_product *product, const sheaf_product_operands *operands,
                        size_t rows, char *out) {
    sheaf_product_shape shape = product->shape;
    sheaf_elementwise_kernel add = sheaf_elementwise_find(product->kernels, SHEAF_ADD, shape.dtype);
    sheaf_elementwise_kernel relu =
        sheaf_elementwise_find(product->kernels, SHEAF_RELU, shape.dtype);
    for (size_t i = 0; i < rows; i++) {
        char *row = out + i * shape.columns * size_of(&shape);
        const void *inputs[] = {row, operands->bias};
        if (operands->bias)
            add(shape.columns, row, inputs, 0);
        if (operands->relu)
            relu(shape.columns, row, inputs, 0);
    }
}

static void multiply_rows(const sheaf_product *product, const sheaf_product_operands *operands,
                          size_t top, size_t rows) {
    size_t row_size = product->shape.columns * size_of(&product->shape);
    char *out = (char *)operands->out + top * row_size;
    if (operands->addend && operands->addend != operands->out)
        memcpy(out, (const char *)operands->addend + top * row_size, rows * row_size);
    blas *self = (blas *)product->kernels->library;
    while (sem_wait(&self->gate) != 0 && errno == EINTR)
        continue;
    call_gemm(&self->functions, &product->shape, operands, top, rows, out);
    sem_post(&self->gate);
    finish_rows(product, operands, rows, out);
}

typedef struct blas_parallel_for {
    sheaf_parallel_product parallel;
    const sheaf_product *product;
} blas_parallel_for;

/* OpenBLAS's rounding depends on the sizes of a call, so each strip is a call, shared or not. */
static void multiply_window(const sheaf_parallel_product *parallel, sheaf_window window,
                            void *scratch) {
    (void)scratch;
    for (size_t top = window.top, rows; top < window.bottom; top += rows) {
        rows = window.bottom - top < 2 * parallel->height ? window.bottom - top : parallel->height;
        multiply_rows(((const blas_parallel_for *)parallel)->product, parallel->operands, top,
                      rows);
    }
}

static void run(const sheaf_product *product, const sheaf_product_operands *operands) {
    const sheaf_product_shape *shape = &product->shape;
    /* Given a zero, OpenBLAS would skip the product, and lose the NaNs in it. */
    if ((float)operands->alpha == 0) {
        sheaf_scalar_products[shape->dtype](product, operands);
        return;
    }
    size_t height = shape->rows;
    while (height / 2 >= LEAST_STRIP_ROWS)
        height /= 2;
    blas_parallel_for whole = {{.shape = shape,
                                .operands = operands,
                                .height = height,
                                .is_opaque = true,
                                .multiply = multiply_window,
                                .multiply_adds_per_cost = SHEAF_MULTIPLY_ADDS_PER_COST},
                               product};
    sheaf_parallel_product_run(&whole.parallel);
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
