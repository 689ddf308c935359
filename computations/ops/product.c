/* Matrix products under NumPy's rules, and the two transposed forms that their gradients use. */
#include "computations/ops/ops.h"
#include "kernels/parallel_product.h"

#define CALL_COST 30 /* of a product's kernel, in nanoseconds */

/* An operand as a stack of matrices, each with a side that the result keeps and one that is summed
 * over. A vector's kept side is 1. */
typedef struct factor {
    sheaf_operand stack;
    int64_t kept, depth;
} factor;

static factor factor_of(const sheaf_op_call *call, size_t index) {
    const sheaf_operand *x = &call->operands[index];
    factor found = {*x, 1, x->sizes[x->rank - 1]};
    found.stack.rank = x->rank < 2 ? 0 : x->rank - 2;
    if (x->rank >= 2) {
        size_t depth_is_first = index ^ (call->op->transposes >> index & 1);
        found.kept = x->sizes[x->rank - 2 + depth_is_first];
        found.depth = x->sizes[x->rank - 1 - depth_is_first];
    }
    return found;
}

static sheaf_status infer_product(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *a = call->operands, *b = a + 1;
    for (const sheaf_operand *x = a; x <= b; x++) {
        SHEAF_TRY(sheaf_check_has_axis(x));
        if (call->op->transposes && x->rank < 2)
            return sheaf_unexpected("a matrix", x);
    }
    SHEAF_TRY(sheaf_check_same_dtype(a, b));
    factor left = factor_of(call, 0), right = factor_of(call, 1);
    if (!merge_size(&left.depth, right.depth))
        return sheaf_mismatched(a, b, "differ in the size that is summed over");
    take_shape(result, &left.stack);
    if (!sheaf_broadcast_shape(result, &right.stack))
        return sheaf_mismatched(a, b, "are stacks that do not broadcast");
    if (a->rank > 1)
        result->sizes[result->rank++] = left.kept;
    if (b->rank > 1)
        result->sizes[result->rank++] = right.kept;
    return SHEAF_OK;
}

typedef struct batch {
    sheaf_product product;
    sheaf_operand a, b, out; /* the shapes of the stacks */
} batch;

static batch plan_batch(const sheaf_op_call *call) {
    factor left = factor_of(call, 0), right = factor_of(call, 1);
    sheaf_product_shape shape = {.dtype = call->result->dtype,
                                 .rows = (size_t)left.kept,
                                 .columns = (size_t)right.kept,
                                 .depth = (size_t)left.depth,
                                 .transpose_a = call->op->transposes & OPERAND(0),
                                 .transpose_b = call->op->transposes & OPERAND(1)};
    if (right.stack.rank == 0 && !shape.transpose_a) {
        /* A stack times one matrix is a single, taller product. */
        shape.rows *= element_count(&left.stack);
        left.stack.rank = 0;
    }
    batch plan = {sheaf_product_choose(call->kernels, shape), left.stack, right.stack, left.stack};
    sheaf_broadcast_shape(&plan.out, &plan.b);
    return plan;
}

static size_t product_scratch(const sheaf_op_call *call) {
    return plan_batch(call).product.scratch_size;
}

/* Which matrix of `stack` is broadcast to matrix `index` of `out`. */
static size_t source_of(const sheaf_operand *stack, const sheaf_operand *out, size_t index) {
    size_t source = 0, stride = 1;
    for (size_t back = 1; index && back <= stack->rank; back++) {
        size_t size = (size_t)stack->sizes[stack->rank - back];
        source += index % size * stride;
        stride *= size;
        index /= (size_t)out->sizes[out->rank - back];
    }
    return source;
}

typedef struct running_batch {
    const sheaf_op_call *call;
    batch plan;
    sheaf_parallel_pool *pool; /* for each product, or NULL */
} running_batch;

static void multiply_matrices(const void *state, size_t first, size_t end, void *scratch) {
    const running_batch *self = state;
    const batch *plan = &self->plan;
    const sheaf_product_shape *shape = &plan->product.shape;
    const char *a = self->call->operands[0].elements, *b = self->call->operands[1].elements;
    size_t size = element_size(self->call->result);
    for (size_t i = first; i < end; sheaf_pace(i++, shape->rows * shape->columns * shape->depth)) {
        sheaf_product_operands operands = {
            .out = (char *)self->call->result->elements + i * shape->rows * shape->columns * size,
            .a = a + source_of(&plan->a, &plan->out, i) * shape->rows * shape->depth * size,
            .b = b + source_of(&plan->b, &plan->out, i) * shape->depth * shape->columns * size,
            .alpha = 1,
            .scratch = scratch,
            .pool = self->pool,
        };
        plan->product.run(&plan->product, &operands);
    }
}

/* A parallel pool shares each large product, or else the stack. */
static sheaf_status run_product(const sheaf_op_call *call) {
    running_batch self = {call, plan_batch(call), NULL};
    size_t count = element_count(call->result) ? element_count(&self.plan.out) : 0;
    size_t cost = sheaf_product_work(&self.plan.product.shape) / SHEAF_MULTIPLY_ADDS_PER_COST;
    if (count < 2 || cost >= (size_t)4 * SHEAF_LEAST_SHARED_COST ||
        call->result->dtype != SHEAF_FLOAT32) {
        self.pool = call->pool;
        multiply_matrices(&self, 0, count, call->scratch);
        return SHEAF_OK;
    }
    sheaf_parallel_for stack = {multiply_matrices,
                                &self,
                                count,
                                self.plan.product.scratch_size,
                                count * (cost + CALL_COST),
                                .slowness = 3,
                                .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(call->pool, &stack, call->scratch);
    return SHEAF_OK;
}

/* Sums a gradient over the stacking that `operand` was broadcast to. */
static sheaf_node *unstacked(const sheaf_backward *step, sheaf_node *gradient,
                             sheaf_node *operand) {
    return gradient && rank_of(gradient) > 2 ? APPLY(step, "sum_like", gradient, operand)
                                             : gradient;
}

/* Whether a stack can be seen as one tall matrix without knowing its other sizes. */
static bool has_known_columns(const sheaf_node *stack) {
    return stack->type->tensor.sizes[rank_of(stack) - 1] > 0;
}

static sheaf_node *as_tall_matrix(const sheaf_backward *step, sheaf_node *stack) {
    int64_t sizes[] = {-1, stack->type->tensor.sizes[rank_of(stack) - 1]};
    return APPLY(step, "reshape", stack, sheaf_build_sizes(step->builder, 2, sizes));
}

/* aᵀ·b as the gradient of `operand`. If that is one matrix, the sum over the stack is part of one
 * deeper product. */
static sheaf_node *outer_gradient(const sheaf_backward *step, sheaf_node *a, sheaf_node *b,
                                  sheaf_node *operand) {
    if (rank_of(a) > 2 && rank_of(operand) == 2 && has_known_columns(a) && has_known_columns(b)) {
        a = as_tall_matrix(step, a);
        b = as_tall_matrix(step, b);
    }
    return unstacked(step, APPLY(step, "matmul_transpose_a", a, b), operand);
}

static sheaf_node *matrices_gradient(const sheaf_backward *step, sheaf_node *a, sheaf_node *b,
                                     sheaf_node *gradient) {
    if (!a || !b || !gradient)
        return NULL;
    if (step->index == 0)
        return unstacked(step, APPLY(step, "matmul_transpose_b", gradient, b), a);
    return outer_gradient(step, a, gradient, b);
}

static sheaf_node *matmul_gradient(sheaf_backward *step) {
    sheaf_node *a = step->operands[0], *b = step->operands[1], *gradient = step->gradient;
    if (rank_of(b) == 1) {
        b = APPLY(step, "expand_dims", b, integer_constant(step, -1));
        gradient = APPLY(step, "expand_dims", gradient, integer_constant(step, -1));
    }
    if (rank_of(a) == 1) {
        a = APPLY(step, "expand_dims", a, integer_constant(step, -2));
        gradient = APPLY(step, "expand_dims", gradient, integer_constant(step, -2));
    }
    sheaf_node *operand = step->operands[step->index];
    gradient = matrices_gradient(step, a, b, gradient);
    return rank_of(operand) == 1 ? APPLY(step, "reshape_like", gradient, operand) : gradient;
}

static sheaf_node *transpose_a_gradient(sheaf_backward *step) {
    sheaf_node *a = step->operands[0], *b = step->operands[1];
    if (step->index == 0)
        return unstacked(step, APPLY(step, "matmul_transpose_b", b, step->gradient), a);
    return unstacked(step, APPLY(step, "matmul", a, step->gradient), b);
}

static sheaf_node *transpose_b_gradient(sheaf_backward *step) {
    sheaf_node *a = step->operands[0], *b = step->operands[1];
    if (step->index == 0)
        return unstacked(step, APPLY(step, "matmul", step->gradient, b), a);
    return outer_gradient(step, step->gradient, a, b);
}

#define PRODUCT(name, transposed, gradient_rule)                                                   \
    {                                                                                              \
        name, SHEAF_OP_PRODUCT, 2, 2, SHEAF_NUMBERS,                                               \
            .transposes = (transposed), .infer = infer_product, .scratch = product_scratch,        \
            .kernel = run_product, .gradient = (gradient_rule)                                     \
    }

const sheaf_op sheaf_product_ops[] = {
    PRODUCT("matmul", 0, matmul_gradient),
    PRODUCT("matmul_transpose_a", OPERAND(0), transpose_a_gradient),
    PRODUCT("matmul_transpose_b", OPERAND(1), transpose_b_gradient),
    {0},
};
