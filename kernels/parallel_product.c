#include "kernels/parallel_product.h"

static size_t strip_count(const sheaf_product_chore *chore) {
    size_t count =
        chore->height ? chore->shape->rows / chore->height : chore->shape->columns / chore->width;
    return count ? count : 1;
}

static void run_strips(const void *state, size_t first, size_t end, void *scratch) {
    const sheaf_product_chore *chore = state;
    sheaf_window window = {0, chore->shape->rows, 0, chore->shape->columns};
    bool is_last = end == strip_count(chore);
    if (chore->height) {
        window.top = first * chore->height;
        window.bottom = is_last ? window.bottom : end * chore->height;
    } else {
        window.left = first * chore->width;
        window.right = is_last ? window.right : end * chore->width;
    }
    chore->multiply(chore, window, scratch);
}

void sheaf_product_chore_run(const sheaf_product_chore *chore) {
    sheaf_chore strips = {run_strips, chore, strip_count(chore), chore->scratch_size,
                          sheaf_product_work(chore->shape) / chore->multiply_adds_per_cost};
    sheaf_crew_run(chore->operands->crew, &strips, chore->operands->scratch);
}
