/* Splits a product into strips for the threads of a parallel pool. */
#include "kernels/parallel_product.h"

static size_t strip_count(const sheaf_parallel_product *parallel) {
    size_t count = parallel->height ? parallel->shape->rows / parallel->height
                                    : parallel->shape->columns / parallel->width;
    return count ? count : 1;
}

static void run_strips(const void *state, size_t first, size_t end, void *scratch) {
    const sheaf_parallel_product *parallel = state;
    sheaf_window window = {0, parallel->shape->rows, 0, parallel->shape->columns};
    bool is_last = end == strip_count(parallel);
    if (parallel->height) {
        window.top = first * parallel->height;
        window.bottom = is_last ? window.bottom : end * parallel->height;
    } else {
        window.left = first * parallel->width;
        window.right = is_last ? window.right : end * parallel->width;
    }
    parallel->multiply(parallel, window, scratch);
}

void sheaf_parallel_product_run(const sheaf_parallel_product *parallel) {
    sheaf_parallel_for strips = {
        run_strips,
        parallel,
        strip_count(parallel),
        parallel->scratch_size,
        sheaf_product_work(parallel->shape) / parallel->multiply_adds_per_cost,
        .slowness = parallel->multiply_adds_per_cost < SHEAF_MULTIPLY_ADDS_PER_COST ? 3 : 0,
        .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(parallel->operands->pool, &strips, parallel->operands->scratch);
}
