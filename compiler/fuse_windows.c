/* The gradient of a tensor that is cut into slices, as a recurrent cell's gates are, is a sum of
 * windows among zeros. If they fill it exactly, that sum becomes their concatenation. */
#include "compiler/graph.h"
#include "computations/ops/ops.h"

enum {
    MOST_WINDOWS = 16
};

/* The terms of ((a + b) + c) + ..., and the sums within it. */
typedef struct window_sum {
    size_t count;
    sheaf_term *pads[MOST_WINDOWS], *sums[MOST_WINDOWS];
} window_sum;

/* The source of operand `index`, if it has the sum's shape and no other reader. */
static sheaf_term *own_term(const sheaf_term *sum, size_t index) {
    sheaf_term *source = sheaf_term_source(sum, index);
    return source->readers == 1 && sheaf_same_shape(&source->tensor, &sum->tensor) ? source : NULL;
}

static bool add_pad(window_sum *found, sheaf_term *term) {
    if (!term || term->role != SHEAF_ROLE_KERNEL || term->op != sheaf_op_named("pad_like") ||
        term->operand_count > 3 || !term->operands[1]->tensor.elements ||
        !term->operands[0]->count || found->count == MOST_WINDOWS)
        return false;
    found->pads[found->count++] = term;
    return true;
}

static bool find_windows(sheaf_term *sum, window_sum *found) {
    for (; sum && sheaf_is_map_of(sum, SHEAF_ADD); sum = own_term(sum, 0)) {
        if (!add_pad(found, own_term(sum, 1)))
            return false;
        found->sums[found->count - 1] = sum;
    }
    return add_pad(found, sum);
}

/* The window that starts at `start` on `axis`, and is whole on the others; or NULL. */
static sheaf_term *window_at(const window_sum *found, size_t axis, int64_t start) {
    for (size_t i = 0; i < found->count; i++) {
        const sheaf_term *pad = found->pads[i];
        sheaf_operand widened = pad->operands[0]->tensor;
        widened.sizes[axis] = pad->tensor.sizes[axis];
        if (integer_at(&pad->operands[1]->tensor, axis) == start &&
            sheaf_same_shape(&widened, &pad->tensor))
            return pad->operands[0];
    }
    return NULL;
}

/* Puts the windows in order, if they fill the sum along `axis`. */
static bool fill(const window_sum *found, size_t axis, sheaf_term **windows) {
    int64_t end = 0;
    for (size_t i = 0; i < found->count; i++) {
        if (!(windows[i] = window_at(found, axis, end)))
            return false;
        end += windows[i]->tensor.sizes[axis];
    }
    return end == found->pads[0]->tensor.sizes[axis];
}

/* The first pad's term is free, and becomes the axis. */
static sheaf_status concatenate(sheaf_graph *graph, const window_sum *found, size_t axis,
                                sheaf_term *const *windows) {
    sheaf_term *sum = found->sums[0], *last = found->pads[0];
    sheaf_term **operands = sheaf_arena_allocate(&graph->arena, found->count + 1, sizeof *operands);
    sheaf_value *number;
    if (!operands)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){(int32_t)axis}, &number));
    SHEAF_TRY(sheaf_arena_hold(&graph->arena, number));
    for (size_t i = 0; i < found->count; i++) {
        operands[i] = windows[i];
        sheaf_term_source(found->pads[i], 1)->readers--;
        found->pads[i]->readers = 0;
        if (i && i + 1 < found->count)
            found->sums[i]->readers = 0;
    }
    *last = (sheaf_term){
        SHEAF_ROLE_CONSTANT, .tensor = {SHEAF_INT32, .elements = number->tensor.elements},
        .count = 1,          .storage = last,
        .constant = number,  .readers = 1};
    operands[found->count] = last;
    sum->role = SHEAF_ROLE_KERNEL;
    sum->op = sheaf_op_named("concatenate");
    sum->operands = operands;
    sum->operand_count = found->count + 1;
    return SHEAF_OK;
}

sheaf_status sheaf_graph_fuse_windows(sheaf_graph *graph) {
    for (size_t i = graph->term_count; i-- > 0;) {
        sheaf_term *sum = &graph->terms[i], *windows[MOST_WINDOWS];
        if (!sum->readers || !sheaf_is_map_of(sum, SHEAF_ADD))
            continue;
        window_sum found = {0};
        size_t axis = find_windows(sum, &found) ? 0 : sum->tensor.rank;
        while (axis < sum->tensor.rank && !fill(&found, axis, windows))
            axis++;
        if (axis < sum->tensor.rank)
            SHEAF_TRY(concatenate(graph, &found, axis, windows));
    }
    return SHEAF_OK;
}
