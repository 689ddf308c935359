/* Fuses sparse gradients into the sums that read them.
 *
 * The gradient of a gather or of a slice is mostly zeros. Where one is only added to a tensor,
 * maybe scaled, the sum becomes a kernel that can work in place, and touches only the rest. */
#include <math.h>
#include <string.h>

#include "compiler/graph.h"
#include "computations/ops/ops.h"

/* The `operation` of a fused scatter is a set of these. */
enum {
    SCALED = 1,
    NEGATED = 2
};

static void start_from_base(const sheaf_op_call *call) {
    if (call->result->elements != call->operands->elements)
        copy_bytes(call->result->elements, call->operands->elements,
                   element_count(call->result) * element_size(call->result));
}

/* Only `b` may be a scalar. */
static void apply(const sheaf_op_call *call, sheaf_elementwise operation, size_t count, void *out,
                  const void *a, const void *b, unsigned scalar_mask) {
    sheaf_elementwise_kernel kernel =
        sheaf_elementwise_find(call->kernels, operation, call->result->dtype);
    size_t size = element_size(call->result);
    SHEAF_EACH_RUN (at, length, count) {
        const void *inputs[] = {(const char *)a + at * size,
                                b && !scalar_mask ? (const char *)b + at * size : b};
        kernel(length, (char *)out + at * size, inputs, scalar_mask);
    }
}

/* A factor that is not finite spoils the zeros too. */
static void spread_nan(const sheaf_op_call *call, const void *factor) {
    const sheaf_operand *result = call->result;
    if (isfinite(sheaf_real_at(result->dtype, factor, 0)))
        return;
    double nan[1];
    apply(call, SHEAF_SUBTRACT, 1, nan, factor, factor, 0);
    apply(call, SHEAF_ADD, element_count(result), result->elements, result->elements, nan, 2);
}

/* The scratch has the scaled updates, and after them that of scatter_add. */
static size_t updates_scratch(const sheaf_operand *updates) {
    size_t size = element_count(updates) * element_size(updates);
    return (size + SHEAF_SCRATCH_ALIGNMENT - 1) / SHEAF_SCRATCH_ALIGNMENT * SHEAF_SCRATCH_ALIGNMENT;
}

/* The operands are those of scatter_add, and then the factor if there is one. */
static sheaf_status run_scaled_scatter(const sheaf_op_call *call) {
    sheaf_operand operands[4];
    sheaf_op_call plain = *call;
    plain.op = sheaf_op_named("scatter_add");
    plain.count -= call->op->operation & SCALED;
    plain.operands = memcpy(operands, call->operands, plain.count * sizeof *operands);
    start_from_base(call);
    operands[0] = *call->result;
    sheaf_operand *updates = &operands[2];
    if (call->scratch)
        plain.scratch = (char *)call->scratch + updates_scratch(updates);
    if (call->op->operation & SCALED) {
        const void *factor = call->operands[plain.count].elements;
        apply(call, SHEAF_MULTIPLY, element_count(updates), call->scratch, updates->elements,
              factor, 2);
        spread_nan(call, factor);
        updates->elements = call->scratch;
    }
    if (call->op->operation & NEGATED) {
        apply(call, SHEAF_NEGATIVE, element_count(updates), call->scratch, updates->elements, NULL,
              0);
        updates->elements = call->scratch;
    }
    return plain.op->kernel(&plain);
}

static const sheaf_op scatters[] = {
    {"scatter_add", .operation = 0, .kernel = run_scaled_scatter},
    {"scatter_add", .operation = SCALED, .kernel = run_scaled_scatter},
    {"scatter_add", .operation = NEGATED, .kernel = run_scaled_scatter},
    {"scatter_add", .operation = SCALED | NEGATED, .kernel = run_scaled_scatter},
};

static sheaf_status run_lone_scatter(const sheaf_op_call *call) {
    sheaf_operand operands[4];
    sheaf_op_call plain = *call;
    plain.op = sheaf_op_named("scatter_add");
    plain.operands = memcpy(operands, call->operands, plain.count * sizeof *operands);
    operands[0] = *call->result;
    sheaf_paced_clear(operands->elements, element_count(operands) * element_size(operands));
    return plain.op->kernel(&plain);
}

/* Into zeros, which it writes itself. */
static const sheaf_op lone_scatter = {"scatter_add", .shape_only = OPERAND(0),
                                      .kernel = run_lone_scatter};

/* The first axis along which they differ, or else 0. */
static size_t narrowed_axis(const sheaf_operand *whole, const sheaf_operand *window) {
    for (size_t axis = 0; axis < whole->rank; axis++)
        if (whole->sizes[axis] != window->sizes[axis])
            return axis;
    return 0;
}

/* The operands are the whole, a window that is narrower along one axis, and its starts. */
static sheaf_status run_window_sum(const sheaf_op_call *call) {
    const sheaf_operand *window = &call->operands[1];
    size_t axis = narrowed_axis(call->result, window), size = element_size(window);
    axis_split whole = split_at(call->result, axis);
    size_t run = (size_t)window->sizes[axis] * whole.inner;
    size_t start = (size_t)integer_at(&call->operands[2], axis) * whole.inner;
    start_from_base(call);
    SHEAF_EACH_PACED (i, whole.outer, run) {
        char *out = (char *)call->result->elements + (i * whole.size * whole.inner + start) * size;
        apply(call, SHEAF_ADD, run, out, out, (char *)window->elements + i * run * size, 0);
    }
    return SHEAF_OK;
}

static const sheaf_op window_sum = {"pad_like", .kernel = run_window_sum};

/* Whether `term` is a kernel of that name, which nothing but `reader` needs. */
static bool is_only_for(const sheaf_term *reader, const sheaf_term *term, const char *name) {
    return term->role == SHEAF_ROLE_KERNEL && term->readers == 1 && !term->accumulates &&
           sheaf_same_shape(&term->tensor, &reader->tensor) && !term->op->library &&
           !strcmp(term->op->name, name);
}

static bool is_zeros(const sheaf_term *term) {
    return term->role == SHEAF_ROLE_EXPANSION && sheaf_is_zero(term->operands[0]);
}

/* Ends a term that has lost its last reader. */
static void drop_reader(sheaf_term *term) {
    if (!--term->readers && term->role == SHEAF_ROLE_EXPANSION)
        term->operands[0]->storage->readers--;
}

static bool absorb_scatter(sheaf_term *sum, size_t index) {
    sheaf_term *scaled = sum->operands[index], *scatter = scaled, *factor = NULL;
    if (sheaf_is_map_of(scaled, SHEAF_MULTIPLY) && scaled->readers == 1) {
        factor = scaled->operands[scaled->operands[0]->count != 1];
        scatter = scaled->operands[scaled->operands[0]->count == 1];
    }
    if ((factor && factor->count != 1) || !is_only_for(sum, scatter, "scatter_add") ||
        !is_zeros(scatter->operands[0]))
        return false;
    drop_reader(scatter->operands[0]);
    scatter->operands[0] = sum->operands[1 - index];
    scatter->operands[scatter->operand_count] = factor;
    sum->op = &scatters[(factor ? SCALED : 0) | (sheaf_is_map_of(sum, SHEAF_ADD) ? 0 : NEGATED)];
    sum->operands = scatter->operands;
    sum->operand_count = scatter->operand_count + (factor != NULL);
    sum->workspace = updates_scratch(&scatter->operands[2]->tensor) + scatter->workspace;
    scaled->readers = scatter->readers = 0;
    return true;
}

static bool absorb_window(sheaf_term *sum, size_t index) {
    sheaf_term *padded = sum->operands[index];
    if (!sheaf_is_map_of(sum, SHEAF_ADD) || !is_only_for(sum, padded, "pad_like") ||
        padded->operand_count > 3 || !padded->operands[1]->tensor.elements ||
        !padded->operands[0]->count || !sum->tensor.rank)
        return false;
    sheaf_operand widened = padded->operands[0]->tensor;
    size_t axis = narrowed_axis(&sum->tensor, &widened);
    widened.sizes[axis] = sum->tensor.sizes[axis];
    if (!sheaf_same_shape(&widened, &sum->tensor))
        return false;
    sum->operands[0] = sum->operands[1 - index];
    sum->operands[1] = padded->operands[0];
    sum->operands[2] = padded->operands[1];
    sum->operand_count = 3;
    sum->op = &window_sum;
    padded->readers = 0;
    return true;
}

static void try_to_absorb(sheaf_term *sum) {
    for (size_t index = 2; index-- > (sheaf_is_map_of(sum, SHEAF_ADD) ? 0 : 1);) {
        if (sheaf_same_shape(&sum->operands[1 - index]->tensor, &sum->tensor) &&
            (absorb_scatter(sum, index) || absorb_window(sum, index))) {
            sum->role = SHEAF_ROLE_KERNEL;
            sum->accumulates = true;
            return;
        }
    }
}

static void absorb_zeros(sheaf_term *scatter) {
    if (scatter->role != SHEAF_ROLE_KERNEL || scatter->op != sheaf_op_named("scatter_add") ||
        !is_zeros(scatter->operands[0]))
        return;
    const sheaf_operand *zero = &scatter->operands[0]->operands[0]->tensor;
    if (signbit(sheaf_real_at(zero->dtype, zero->elements, 0)))
        return;
    drop_reader(scatter->operands[0]);
    scatter->op = &lone_scatter;
}

void sheaf_graph_fuse_sparse(sheaf_graph *graph) {
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++)
        if (term->readers && term->count && sheaf_dtype_in(term->tensor.dtype, SHEAF_FLOATS) &&
            (sheaf_is_map_of(term, SHEAF_ADD) || sheaf_is_map_of(term, SHEAF_SUBTRACT)))
            try_to_absorb(term);
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++)
        if (term->readers && term->count && sheaf_dtype_in(term->tensor.dtype, SHEAF_FLOATS))
            absorb_zeros(term);
}
