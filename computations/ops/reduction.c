/* Reductions over any set of axes, and running sums. */
#include "computations/ops/ops.h"
#include "kernels/totals.h"

static sheaf_status infer_reduction(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *x = call->operands, *axes = optional_operand(call, 1);
    SHEAF_TRY(sheaf_check_axes(axes, x->rank));
    unsigned reduced = sheaf_axis_bits(axes, x->rank);
    result->rank = 0;
    for (size_t axis = 0; axis < x->rank; axis++)
        if (!(reduced >> axis & 1))
            result->sizes[result->rank++] = x->sizes[axis];
    return SHEAF_OK;
}

static sheaf_status infer_position(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(sheaf_check_axis(optional_operand(call, 1), result->rank));
    result->dtype = SHEAF_INT32;
    return infer_reduction(call, result);
}

static sheaf_status infer_sum_like(const sheaf_op_call *call, sheaf_operand *result) {
    take_shape(result, &call->operands[1]);
    return sheaf_check_broadcasts_to(result, call->operands);
}

unsigned sheaf_reduced_axes(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands, *result = call->result;
    if (call->op->kind != SHEAF_OP_SHRINK)
        return sheaf_axis_bits(optional_operand(call, 1), x->rank);
    size_t leading = x->rank - result->rank;
    unsigned reduced = 0;
    for (size_t axis = 0; axis < x->rank; axis++)
        if (axis < leading || result->sizes[axis - leading] == 1)
            reduced |= 1U << axis;
    return reduced;
}

/* A kernel reduces adjacent axes, so each run of them takes a pass. There is at least one. */
typedef struct passes {
    size_t count;
    axis_split splits[SHEAF_MAX_RANK / 2];
} passes;

static void plan_passes(const sheaf_op_call *call, passes *plan) {
    const sheaf_operand *x = call->operands;
    size_t outer = 1, results = element_count(call->result);
    plan->count = 1;
    plan->splits[0] = (axis_split){1, element_count(x) > 0, results};
    if (!plan->splits[0].size)
        return;
    unsigned reduced = sheaf_reduced_axes(call);
    axis_split *pass = NULL;
    for (size_t axis = 0, made = 0; axis < x->rank; axis++) {
        size_t size = (size_t)x->sizes[axis];
        if (size == 1)
            continue;
        if (!(reduced >> axis & 1)) {
            outer *= size;
            continue;
        }
        if (!pass || pass->outer != outer) {
            pass = &plan->splits[made];
            plan->count = ++made;
            *pass = (axis_split){outer, 1, 1};
        }
        pass->size *= size;
        pass->inner = size_product(x, axis + 1, x->rank);
    }
}

/* Every pass but the last leaves its result in scratch. */
static size_t reduction_scratch(const sheaf_op_call *call) {
    passes plan;
    plan_passes(call, &plan);
    size_t count = 0;
    for (size_t i = 0; i + 1 < plan.count; i++)
        count += plan.splits[i].outer * plan.splits[i].inner;
    return count * element_size(call->operands);
}

static sheaf_status run_reduction(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    sheaf_reduction_kernel reduce =
        sheaf_reduction_find(call->kernels, call->op->operation, x->dtype);
    passes plan;
    plan_passes(call, &plan);
    const axis_split *pass = plan.splits;
    const void *in = x->elements;
    for (char *out = call->scratch; pass + 1 < plan.splits + plan.count; pass++) {
        reduce(pass->outer, pass->size, pass->inner, out, in);
        in = out;
        out += pass->outer * pass->inner * element_size(x);
    }
    reduce(pass->outer, pass->size, pass->inner, call->result->elements, in);
    return SHEAF_OK;
}

static sheaf_status run_extremum(const sheaf_op_call *call) {
    size_t count = element_count(call->operands), results = element_count(call->result);
    if (results && !count)
        return sheaf_fail(SHEAF_FAILED, "%s: %s is empty, so it has no extreme element",
                          call->op->name, sheaf_operand_label(call->operands).text);
    return run_reduction(call);
}

static sheaf_status run_position(const sheaf_op_call *call) {
    if (element_count(call->operands) > element_count(call->result) * (wide_integer)INT32_MAX)
        return sheaf_fail(SHEAF_FAILED, "%s: the positions in %s do not fit in int32",
                          call->op->name, sheaf_operand_label(call->operands).text);
    return run_extremum(call);
}

/* A tensor in the result's shape, made ready to broadcast against the operand. */
static sheaf_node *spread(const sheaf_backward *step, sheaf_node *reduced) {
    if (step->node->operand_count == 1)
        return reduced;
    return APPLY(step, "expand_dims", reduced, step->operands[1]);
}

/* Another reduction over the same axes, spread. */
static sheaf_node *across(const sheaf_backward *step, const char *reduction, sheaf_node *x) {
    size_t count = step->node->operand_count;
    sheaf_node *operands[] = {x, step->operands[count - 1]};
    return spread(step, sheaf_build_apply(step->builder, reduction, count, operands));
}

static sheaf_node *sum_gradient(sheaf_backward *step) {
    return APPLY(step, "broadcast_like", spread(step, step->gradient), step->operands[0]);
}

static sheaf_node *sum_like_gradient(sheaf_backward *step) {
    return APPLY(step, "broadcast_like", step->gradient, step->operands[0]);
}

static sheaf_node *sum_of_others(const sheaf_backward *step, sheaf_node *x) {
    return APPLY(step, "subtract", across(step, "sum", x), x);
}

/* The product of all the other elements. Dividing the whole product would fail at zeros, so they
 * form a factor of their own, in which a lone zero still counts as a variable. */
static sheaf_node *prod_gradient(sheaf_backward *step) {
    sheaf_node *x = step->operands[0], *zero = constant(step, 0), *one = constant(step, 1);
    sheaf_node *is_zero = APPLY(step, "equal", x, zero);
    sheaf_node *nonzero = APPLY(step, "where", is_zero, one, x);
    sheaf_node *nonzero_factor = APPLY(step, "divide", across(step, "prod", nonzero), nonzero);

    sheaf_node *zeros = sum_of_others(step, APPLY(step, "cast", is_zero, one));
    sheaf_node *lone_zero = sum_of_others(step, APPLY(step, "where", is_zero, x, zero));
    sheaf_node *without_any = APPLY(step, "cast", APPLY(step, "equal", zeros, zero), one);
    sheaf_node *zero_factor =
        APPLY(step, "where", APPLY(step, "equal", zeros, one), lone_zero, without_any);

    sheaf_node *others = APPLY(step, "multiply", nonzero_factor, zero_factor);
    return APPLY(step, "multiply", spread(step, step->gradient), others);
}

static sheaf_node *extremum_gradient(sheaf_backward *step) {
    sheaf_node *zero = constant(step, 0);
    sheaf_node *wins = APPLY(step, "equal", step->operands[0], spread(step, step->node));
    sheaf_node *winners = across(step, "sum", APPLY(step, "cast", wins, zero));
    sheaf_node *share = APPLY(step, "divide", spread(step, step->gradient), winners);
    return APPLY(step, "where", wins, share, zero);
}

/* Without an axis, a running sum goes through all the elements and gives a vector. */
static sheaf_status infer_cumsum(const sheaf_op_call *call, sheaf_operand *result) {
    if (call->count == 2)
        return sheaf_check_axis(&call->operands[1], result->rank);
    int64_t all = -1;
    sheaf_operand flatten[] = {*result, {.dtype = SHEAF_INT64, .elements = &all}};
    return sheaf_op_infer(sheaf_op_named("reshape"), SHEAF_COUNT(flatten), flatten, result);
}

static axis_split cumsum_split(const sheaf_op_call *call) {
    return split_at(call->result, sheaf_axis_at(optional_operand(call, 1), 0, call->result->rank));
}

static size_t cumsum_scratch(const sheaf_op_call *call) {
    axis_split split = cumsum_split(call);
    return split.outer ? split.inner * sizeof(sheaf_total) : 0;
}

static sheaf_status run_cumsum(const sheaf_op_call *call) {
    sheaf_dtype dtype = call->result->dtype;
    axis_split split = cumsum_split(call);
    size_t width = split.inner * element_size(call->result);
    const char *in = call->operands->elements;
    char *out = call->result->elements;
    SHEAF_EACH_PACED (outer, split.outer, split.size * split.inner) {
        for (size_t row = 0; row < split.size; row++, in += width, out += width) {
            (row ? sheaf_totals_add : sheaf_totals_start)(dtype, split.inner, call->scratch, in);
            sheaf_totals_read(dtype, split.inner, call->scratch, out);
            sheaf_pace(row, split.inner);
        }
    }
    return SHEAF_OK;
}

static sheaf_node *cumsum_gradient(sheaf_backward *step) {
    sheaf_node *axis =
        step->node->operand_count == 2 ? step->operands[1] : integer_constant(step, 0);
    sheaf_node *sums = APPLY(step, "cumsum", APPLY(step, "flip", step->gradient, axis), axis);
    return APPLY(step, "reshape_like", APPLY(step, "flip", sums, axis), step->operands[0]);
}

#define REDUCTION(name, which, families, type_rule, run, gradient_rule)                            \
    {                                                                                              \
        name, SHEAF_OP_REDUCTION, 1, 2, families,                                                  \
            .operation = SHEAF_REDUCE_##which, .infer = (type_rule), .scratch = reduction_scratch, \
            .kernel = (run), .gradient = (gradient_rule)                                           \
    }

const sheaf_op sheaf_reduction_ops[] = {
    REDUCTION("sum", SUM, SHEAF_NUMBERS, infer_reduction, run_reduction, sum_gradient),
    REDUCTION("prod", PRODUCT, SHEAF_NUMBERS, infer_reduction, run_reduction, prod_gradient),
    REDUCTION("max", MAX, ORDERED, infer_reduction, run_extremum, extremum_gradient),
    REDUCTION("min", MIN, ORDERED, infer_reduction, run_extremum, extremum_gradient),
    REDUCTION("all", ALL, SHEAF_BOOLEANS, infer_reduction, run_reduction, NULL),
    REDUCTION("any", ANY, SHEAF_BOOLEANS, infer_reduction, run_reduction, NULL),
    REDUCTION("argmax", ARGMAX, ORDERED, infer_position, run_position, NULL),
    REDUCTION("argmin", ARGMIN, ORDERED, infer_position, run_position, NULL),
    {"sum_like", SHEAF_OP_SHRINK, 2, 2, SHEAF_NUMBERS, .shape_only = OPERAND(1),
     .operation = SHEAF_REDUCE_SUM, .infer = infer_sum_like, .scratch = reduction_scratch,
     .kernel = run_reduction, .gradient = sum_like_gradient},
    {"cumsum", SHEAF_OP_PLAIN, 1, 2, SHEAF_NUMBERS, .infer = infer_cumsum,
     .scratch = cumsum_scratch, .kernel = run_cumsum, .gradient = cumsum_gradient},
    {0},
};
