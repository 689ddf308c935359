/* Normalization over any axes, and its gradient. */
#include "computations/ops/normalization.h"

#include "computations/ops/ops.h"
#include "kernels/normalization.h"

static const sheaf_operand *options_of(const sheaf_op_call *call) {
    return call->operands + (call->op->operation & SHEAF_NORM_BACKWARD);
}

static sheaf_status infer_normalize(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = options_of(call);
    const sheaf_operand *epsilon = &x[SHEAF_NORM_EPSILON], *centered = &x[SHEAF_NORM_CENTERED];
    SHEAF_TRY(sheaf_check_same_dtype(result, x));
    SHEAF_TRY(sheaf_merge_shape(result, x));
    SHEAF_TRY(sheaf_check_axes(&x[SHEAF_NORM_AXES], x->rank));
    SHEAF_TRY(sheaf_check_same_dtype(x, epsilon));
    if (epsilon->rank)
        return sheaf_unexpected("a scalar epsilon", epsilon);
    if (centered->dtype != SHEAF_BOOL || centered->rank || !centered->elements)
        return sheaf_unexpected("true or false, for whether to subtract the mean", centered);
    return SHEAF_OK;
}

/* NULL if it is left out. */
static const sheaf_operand *fused_operand(const sheaf_op_call *call, size_t index) {
    const sheaf_operand *operand = options_of(call) + index;
    return operand < call->operands + call->count && operand->dtype != SHEAF_BOOL ? operand : NULL;
}

static const float *fused_elements(const sheaf_op_call *call, size_t index) {
    const sheaf_operand *operand = fused_operand(call, index);
    return operand ? operand->elements : NULL;
}

static sheaf_normalization shape_of(const sheaf_op_call *call) {
    const sheaf_operand *x = options_of(call), *row = fused_operand(call, SHEAF_NORM_GAMMA);
    row = row ? row : fused_operand(call, SHEAF_NORM_BETA);
    return (sheaf_normalization){x->dtype, x->rank, x->sizes,
                                 sheaf_axis_bits(&x[SHEAF_NORM_AXES], x->rank),
                                 .channels = row ? element_count(row) : 0};
}

static size_t normalize_scratch(const sheaf_op_call *call) {
    sheaf_normalization all = shape_of(call);
    return element_count(call->result) ? sheaf_normalization_scratch(call->kernels, &all) : 0;
}

static size_t group_count(const sheaf_normalization *all) {
    size_t count = 1;
    for (size_t axis = 0; axis < all->rank; axis++)
        count *= all->axes >> axis & 1 ? 1 : (size_t)all->sizes[axis];
    return count;
}

static sheaf_status run_normalize(const sheaf_op_call *call) {
    const sheaf_operand *x = options_of(call);
    size_t count = element_count(x);
    int operation = call->op->operation;
    sheaf_normalization all = shape_of(call);
    all.is_centered = *(const bool *)x[SHEAF_NORM_CENTERED].elements;
    all.epsilon = sheaf_real_at(x->dtype, x[SHEAF_NORM_EPSILON].elements, 0);
    all.x = x->elements;
    all.out = call->result->elements;
    all.gamma = fused_elements(call, SHEAF_NORM_GAMMA);
    if (operation & SHEAF_NORM_BACKWARD) {
        all.gradient = call->operands->elements;
        all.gate = fused_elements(call, SHEAF_NORM_ADDEND);
        all.sums = operation & SHEAF_NORM_SUMS ? (float *)all.out + count : NULL;
    } else {
        all.beta = fused_elements(call, SHEAF_NORM_BETA);
        all.addend = fused_elements(call, SHEAF_NORM_ADDEND);
        all.relu = operation & SHEAF_NORM_RELU;
        for (size_t i = 0; i < 2 && operation & SHEAF_NORM_SUMS; i++)
            all.moments[i] = (float *)all.out + count + i * group_count(&all);
    }
    if (count)
        sheaf_normalize(call->kernels, &all, call->scratch, call->pool);
    return SHEAF_OK;
}

/* Gradients. `options` are the operands from `x` on. */

static sheaf_node *pull_back(const sheaf_backward *step, sheaf_node *gradient,
                             sheaf_node *const *options) {
    return APPLY(step, "normalize_gradient", gradient, options[0], options[1], options[2],
                 options[3]);
}

static sheaf_node *mean_across(const sheaf_backward *step, sheaf_node *x,
                               sheaf_node *const *options) {
    sheaf_node *axes = options[SHEAF_NORM_AXES];
    return APPLY(step, "expand_dims", APPLY(step, "mean", x, axes), axes);
}

static sheaf_node *mean_product(const sheaf_backward *step, sheaf_node *a, sheaf_node *b,
                                sheaf_node *const *options) {
    return mean_across(step, APPLY(step, "multiply", a, b), options);
}

/* The variance plus epsilon. */
static sheaf_node *spread_of(const sheaf_backward *step, sheaf_node *const *options) {
    sheaf_node *x = options[SHEAF_NORM_X];
    if (*(const bool *)options[SHEAF_NORM_CENTERED]->detail.value->tensor.elements)
        x = APPLY(step, "subtract", x, mean_across(step, x, options));
    return APPLY(step, "add", mean_product(step, x, x, options), options[SHEAF_NORM_EPSILON]);
}

/* For a result that is `weighed` by its gradient, and falls with the root of the spread. */
static sheaf_node *epsilon_gradient(const sheaf_backward *step, sheaf_node *weighed,
                                    sheaf_node *const *options) {
    sheaf_node *total =
        APPLY(step, "sum", APPLY(step, "divide", weighed, spread_of(step, options)));
    return APPLY(step, "multiply", total, constant(step, -0.5));
}

static sheaf_node *normalize_gradient(sheaf_backward *step) {
    if (step->index == SHEAF_NORM_X)
        return pull_back(step, step->gradient, step->operands);
    return epsilon_gradient(step, APPLY(step, "multiply", step->gradient, step->node),
                            step->operands);
}

/* The op is r * (g - mean(g) - y * mean(g * y)), which is symmetric as a map of `g`. */
static sheaf_node *normalize_second_gradient(sheaf_backward *step) {
    sheaf_node *const *options = step->operands + 1, *g = step->operands[0], *h = step->gradient;
    sheaf_node *pulled = pull_back(step, h, options);
    if (step->index == 0)
        return pulled;
    sheaf_node *y = sheaf_build_apply(step->builder, "normalize", SHEAF_NORM_GAMMA, options);
    sheaf_node *root = APPLY(step, "sqrt", spread_of(step, options));
    sheaf_node *gy = mean_product(step, g, y, options), *hy = mean_product(step, h, y, options);
    if (step->index == 1 + SHEAF_NORM_EPSILON) {
        sheaf_node *both = APPLY(step, "divide", APPLY(step, "multiply", gy, hy), root);
        return epsilon_gradient(step,
                                APPLY(step, "subtract", APPLY(step, "multiply", h, step->node),
                                      APPLY(step, "add", both, both)),
                                options);
    }
    sheaf_node *total = APPLY(step, "multiply", y, mean_product(step, h, step->node, options));
    total = APPLY(step, "add", total, APPLY(step, "multiply", gy, pulled));
    total = APPLY(step, "add", total, APPLY(step, "multiply", hy, step->node));
    return APPLY(step, "negative", APPLY(step, "divide", total, root));
}

#define NORMALIZATION(name, which, count, ...)                                                     \
    {                                                                                              \
        name, SHEAF_OP_PLAIN, count, count, SHEAF_FLOATS,                                          \
            .accumulates = true, .operation = (which), .infer = infer_normalize,                   \
            .scratch = normalize_scratch, .kernel = run_normalize, __VA_ARGS__                     \
    }

const sheaf_op sheaf_normalization_ops[] = {
    NORMALIZATION("normalize", 0, 4, .gradient = normalize_gradient),
    NORMALIZATION("normalize_gradient", SHEAF_NORM_BACKWARD, 5,
                  .gradient = normalize_second_gradient),
    {0},
};

/* For the compiler. */

bool sheaf_op_normalizes(const sheaf_op *op) {
    return op && op->kernel == run_normalize;
}

const sheaf_op *sheaf_fused_normalization(int operation) {
#define FORM(name, which, ...) [which] = NORMALIZATION(name, which, 0, __VA_ARGS__)
    static const sheaf_op forms[] = {
        FORM("normalize", SHEAF_NORM_RELU, ),
        FORM("normalize", SHEAF_NORM_SUMS, ),
        FORM("normalize", SHEAF_NORM_SUMS | SHEAF_NORM_RELU, ),
        FORM("normalize_gradient", SHEAF_NORM_SUMS | SHEAF_NORM_BACKWARD,
             .shape_only = OPERAND(1 + SHEAF_NORM_BETA)),
    };
    return operation > SHEAF_NORM_BACKWARD ? &forms[operation]
                                           : &sheaf_normalization_ops[operation];
}

bool sheaf_normalization_can_fuse(const sheaf_op_call *call) {
    sheaf_normalization all = shape_of(call);
    return element_count(call->result) && sheaf_normalization_fuses(call->kernels, &all);
}

static sheaf_status run_sums(const sheaf_op_call *call) {
    size_t count = element_count(call->result);
    const float *sums = (const float *)call->operands->elements + element_count(call->operands);
    copy_bytes(call->result->elements, sums + (size_t)call->op->operation * count,
               count * sizeof *sums);
    return SHEAF_OK;
}

const sheaf_op *sheaf_normalization_sums(bool second) {
    static const sheaf_op sums[] = {{"sum_like", .operation = 0, .kernel = run_sums},
                                    {"sum_like", .operation = 1, .kernel = run_sums}};
    return &sums[second];
}
