/* Scaled dot-product attention. Its first gradient is one kernel. What is rarely asked for, such as
 * a second gradient or that of a mask, is written in other ops, and stores every pair's score. */
#include "kernels/attention.h"

#include <math.h>

#include "computations/ops/ops.h"

/* The operands. `attention_gradient` has the result's gradient before them, and gives the gradients
 * of the first three end to end, since an op has one result and they share most of their work. */
enum {
    MASK = SHEAF_ATTENTION_INPUTS,
    CAUSAL,
    SCALE,
    FILL,
    OPERANDS
};

_Static_assert(SHEAF_MOST_MASK_AXES >= SHEAF_MAX_RANK - 2, "a mask may have any rank");

/* A call of `attention_gradient` as one of `attention`. */
static sheaf_op_call forward_call(const sheaf_op_call *call) {
    sheaf_op_call forward = *call;
    forward.operands += call->op->operation;
    forward.count -= (size_t)call->op->operation;
    return forward;
}

/* Merges the shapes of two inputs into `a`, but for the axis that is `back` from the end. */
static sheaf_status merge_but(sheaf_operand *a, const sheaf_operand *b, size_t back,
                              const char *problem) {
    SHEAF_TRY(sheaf_check_same_dtype(a, b));
    sheaf_operand merged = *a;
    bool fits = a->rank == b->rank;
    for (size_t axis = 0; fits && axis < a->rank; axis++)
        fits = axis + back == a->rank || merge_size(&merged.sizes[axis], b->sizes[axis]);
    if (!fits)
        return sheaf_mismatched(a, b, problem);
    *a = merged;
    return SHEAF_OK;
}

static sheaf_status check_options(const sheaf_op_call *call, const sheaf_operand *scores) {
    const sheaf_operand *mask = optional_operand(call, MASK),
                        *causal = optional_operand(call, CAUSAL);
    if (mask && mask->dtype != SHEAF_BOOL && mask->dtype != scores->dtype)
        return sheaf_unexpected("a mask of bool, or of the queries' dtype", mask);
    if (mask)
        SHEAF_TRY(sheaf_annotate(sheaf_check_broadcasts_to(mask, scores),
                                 "a mask is [..., heads, queries, keys]"));
    if (causal && (causal->dtype != SHEAF_BOOL || causal->rank))
        return sheaf_unexpected("true or false for `causal`", causal);
    for (size_t i = SCALE; i < call->count; i++)
        if (call->operands[i].rank || !sheaf_dtype_in(call->operands[i].dtype, SHEAF_NUMBERS))
            return sheaf_unexpected(i == SCALE ? "one number for the scale"
                                               : "one number for the score of a masked pair",
                                    &call->operands[i]);
    return SHEAF_OK;
}

static sheaf_status infer_attention(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_operand q = call->operands[SHEAF_QUERIES], k = call->operands[SHEAF_KEYS];
    const sheaf_operand *v = &call->operands[SHEAF_VALUES];
    if (q.rank < 3)
        return sheaf_unexpected("queries of [..., positions, heads, width]", &q);
    SHEAF_TRY(merge_but(&k, v, 1, "are keys and values that differ in more than their width"));
    SHEAF_TRY(
        merge_but(&q, &k, 3, "are queries and keys that differ in more than their positions"));
    sheaf_operand scores = q;
    scores.sizes[q.rank - 3] = q.sizes[q.rank - 2];
    scores.sizes[q.rank - 2] = q.sizes[q.rank - 3];
    scores.sizes[q.rank - 1] = k.sizes[q.rank - 3];
    result->dtype = q.dtype;
    take_shape(result, &q);
    result->sizes[q.rank - 1] = v->sizes[q.rank - 1];
    return check_options(call, &scores);
}

static sheaf_status infer_gradient(const sheaf_op_call *call, sheaf_operand *result) {
    sheaf_op_call forward = forward_call(call);
    SHEAF_TRY(infer_attention(&forward, result));
    SHEAF_TRY(sheaf_check_same_dtype(result, call->operands));
    SHEAF_TRY(sheaf_merge_shape(result, call->operands));
    wide_integer total = 0;
    result->rank = 0;
    for (const sheaf_operand *x = forward.operands; x < forward.operands + MASK; x++) {
        for (size_t axis = 0; axis < x->rank; axis++)
            if (x->sizes[axis] == SHEAF_ANY_SIZE)
                return sheaf_append_size(result, SHEAF_ANY_SIZE);
        total += element_count(x);
    }
    return sheaf_append_size(result, total);
}

static sheaf_attention sizes_of(const sheaf_op_call *forward) {
    const sheaf_operand *q = forward->operands, *v = &forward->operands[SHEAF_VALUES];
    return (sheaf_attention){q->dtype,
                             .batch = size_product(q, 0, q->rank - 3),
                             .heads = (size_t)q->sizes[q->rank - 2],
                             .queries = (size_t)q->sizes[q->rank - 3],
                             .keys = (size_t)v->sizes[q->rank - 3],
                             .depth = (size_t)q->sizes[q->rank - 1],
                             .value_depth = (size_t)v->sizes[q->rank - 1]};
}

static size_t attention_scratch(const sheaf_op_call *call) {
    sheaf_op_call forward = forward_call(call);
    sheaf_attention attention = sizes_of(&forward);
    return sheaf_attention_scratch(call->kernels, &attention);
}

static sheaf_attention_mask describe_mask(const sheaf_operand *given, const sheaf_operand *q) {
    if (!given ||
        (given->dtype == SHEAF_BOOL && element_count(given) == 1 && *(const bool *)given->elements))
        return (sheaf_attention_mask){0};
    size_t strides[SHEAF_MAX_RANK] = {0};
    for (size_t back = 1, stride = 1; back <= given->rank; back++) {
        size_t size = (size_t)given->sizes[given->rank - back];
        strides[q->rank - back] = size == 1 ? 0 : stride;
        stride *= size;
    }
    sheaf_attention_mask mask = {given->elements, given->dtype != SHEAF_BOOL, q->rank - 2,
                                 .query_stride = strides[q->rank - 2],
                                 .key_stride = strides[q->rank - 1]};
    for (size_t axis = 0; axis < mask.rank; axis++) {
        mask.sizes[axis] = (size_t)q->sizes[axis + (axis + 1 == mask.rank)];
        mask.strides[axis] = strides[axis];
    }
    return mask;
}

static double real_or(const sheaf_op_call *call, size_t index, double otherwise) {
    const sheaf_operand *given = optional_operand(call, index);
    return given ? sheaf_real_at(given->dtype, given->elements, 0) : otherwise;
}

static sheaf_status run_attention(const sheaf_op_call *call) {
    sheaf_op_call forward = forward_call(call);
    sheaf_attention attention = sizes_of(&forward);
    attention.mask = describe_mask(optional_operand(&forward, MASK), forward.operands);
    attention.is_causal = real_or(&forward, CAUSAL, 0) != 0;
    attention.scale = real_or(&forward, SCALE, 1 / sqrt(fmax((double)attention.depth, 1)));
    attention.fill = real_or(&forward, FILL, -INFINITY);
    attention.empty = forward.count > FILL ? NAN : 0;
    char *out = call->result->elements;
    attention.out = call->op->operation ? NULL : out;
    attention.gradient = call->op->operation ? call->operands->elements : NULL;
    for (size_t i = 0; i < SHEAF_ATTENTION_INPUTS; i++) {
        attention.inputs[i] = forward.operands[i].elements;
        if (!call->op->operation)
            continue;
        attention.gradients[i] = out;
        out += element_count(&forward.operands[i]) * element_size(call->result);
    }
    sheaf_attend(call->kernels, &attention, call->scratch, call->pool);
    return SHEAF_OK;
}

/* An attention in other ops. Its tensors are [..., heads, positions, width], or for pairs,
 * [..., heads, queries, keys]. */
typedef struct spelling {
    const sheaf_backward *step;
    size_t count;
    sheaf_node *const *operands;
    sheaf_node *q, *k, *v, *g, *scale;
    sheaf_node *products, *weights;
    sheaf_node *counts; /* the pairs that are not masked */
} spelling;

static sheaf_node *swap_heads(const sheaf_backward *step, sheaf_node *x) {
    int64_t order[SHEAF_MAX_RANK], rank = x ? (int64_t)rank_of(x) : 0;
    for (int64_t axis = 0; axis < rank; axis++)
        order[axis] = axis + (axis == rank - 3) - (axis == rank - 2);
    return APPLY(step, "transpose", x, sheaf_build_sizes(step->builder, (size_t)rank, order));
}

static sheaf_node *as_real(const sheaf_backward *step, sheaf_node *x) {
    return sheaf_build_cast(step->builder, x, step->gradient->type->tensor.dtype);
}

static sheaf_node *scale_of(const spelling *self) {
    const sheaf_backward *step = self->step;
    if (self->count > SCALE)
        return as_real(step, self->operands[SCALE]);
    sheaf_node *width = as_real(step, APPLY(step, "size", self->q, integer_constant(step, -1)));
    return APPLY(step, "power", APPLY(step, "maximum", width, constant(step, 1)),
                 constant(step, -0.5));
}

static sheaf_node *causal_pairs(const spelling *self) {
    const sheaf_backward *step = self->step;
    sheaf_node *ones = APPLY(step, "broadcast_like", integer_constant(step, 1), self->products);
    return APPLY(step, "logical_or", APPLY(step, "logical_not", self->operands[CAUSAL]),
                 APPLY(step, "less_equal", APPLY(step, "cumsum", ones, integer_constant(step, -1)),
                       APPLY(step, "cumsum", ones, integer_constant(step, -2))));
}

static sheaf_node *softmax_or_zero(const sheaf_backward *step, sheaf_node *scores) {
    sheaf_node *last = integer_constant(step, -1), *zero = constant(step, 0);
    sheaf_node *largest = APPLY(step, "expand_dims", APPLY(step, "max", scores, last), last);
    sheaf_node *is_empty = APPLY(step, "equal", largest, constant(step, -INFINITY));
    return APPLY(step, "where", is_empty, zero,
                 APPLY(step, "softmax", APPLY(step, "where", is_empty, zero, scores)));
}

static spelling spell(const sheaf_backward *step, size_t first, sheaf_node *gradient) {
    sheaf_node *const *operands = step->operands + first;
    spelling self = {step, step->node->operand_count - first, operands,
                     .q = swap_heads(step, operands[SHEAF_QUERIES])};
    self.k = swap_heads(step, operands[SHEAF_KEYS]);
    self.v = swap_heads(step, operands[SHEAF_VALUES]);
    self.g = swap_heads(step, gradient);
    self.scale = scale_of(&self);
    self.products = APPLY(step, "matmul_transpose_b", self.q, self.k);
    self.counts = self.count > CAUSAL ? causal_pairs(&self)
                                      : sheaf_build_scalar(step->builder, SHEAF_BOOL, 1);
    sheaf_node *scores = APPLY(step, "multiply", self.products, self.scale);
    if (self.count > MASK && operands[MASK]->type->tensor.dtype == SHEAF_BOOL)
        self.counts = APPLY(step, "logical_and", self.counts, operands[MASK]);
    else if (self.count > MASK)
        scores = APPLY(step, "add", scores, operands[MASK]);
    bool fills = self.count > FILL;
    scores = APPLY(step, "where", self.counts, scores,
                   fills ? as_real(step, operands[FILL]) : constant(step, -INFINITY));
    self.weights = fills ? APPLY(step, "softmax", scores) : softmax_or_zero(step, scores);
    return self;
}

static sheaf_node *row_means(const spelling *self, sheaf_node *pairs) {
    return sheaf_row_sums(self->step, APPLY(self->step, "multiply", pairs, self->weights));
}

/* A softmax's Jacobian is symmetric, so this carries a gradient back, or a change forward. */
static sheaf_node *through_softmax(const spelling *self, sheaf_node *pairs) {
    return APPLY(self->step, "multiply", self->weights,
                 APPLY(self->step, "subtract", pairs, row_means(self, pairs)));
}

static sheaf_node *unmasked(const spelling *self, sheaf_node *pairs) {
    return APPLY(self->step, "where", self->counts, pairs, constant(self->step, 0));
}

/* The gradient of operand `index`, given that of the scores, through those alone. */
static sheaf_node *from_scores(const spelling *self, size_t index, sheaf_node *scores) {
    const sheaf_backward *step = self->step;
    sheaf_node *kept = unmasked(self, scores), *operand = self->operands[index];
    sheaf_node *each = index == MASK    ? kept
                       : index == SCALE ? APPLY(step, "multiply", kept, self->products)
                                        : APPLY(step, "subtract", scores, kept);
    return sheaf_build_cast(step->builder, APPLY(step, "sum_like", each, operand),
                            operand->type->tensor.dtype);
}

static sheaf_node *flattened(const sheaf_backward *step, sheaf_node *x) {
    return APPLY(step, "reshape", x, sheaf_build_sizes(step->builder, 1, (int64_t[]){-1}));
}

/* The part of three tensors, end to end, that is like input `index`. */
static sheaf_node *part_of(const sheaf_backward *step, sheaf_node *all, sheaf_node *const *inputs,
                           size_t index) {
    sheaf_node *start = integer_constant(step, 0);
    for (size_t i = 0; i < index; i++)
        start = APPLY(step, "add", start, APPLY(step, "size", inputs[i]));
    start = flattened(step, start);
    return APPLY(step, "reshape_like",
                 APPLY(step, "slice_like", all, start, flattened(step, inputs[index])),
                 inputs[index]);
}

static sheaf_node *attention_gradient(sheaf_backward *step) {
    if (step->index >= MASK) {
        spelling self = spell(step, 0, step->gradient);
        sheaf_node *slopes = APPLY(step, "matmul_transpose_b", self.g, self.v);
        return from_scores(&self, step->index, through_softmax(&self, slopes));
    }
    if (!step->shared) {
        sheaf_node *operands[1 + OPERANDS] = {step->gradient};
        memcpy(operands + 1, step->operands, step->node->operand_count * sizeof(sheaf_node *));
        step->shared = sheaf_build_apply(step->builder, "attention_gradient",
                                         1 + step->node->operand_count, operands);
    }
    return part_of(step, step->shared, step->operands, step->index);
}

static sheaf_node *sum_of_products(const sheaf_backward *step, const char *product,
                                   sheaf_node *const factors[4]) {
    sheaf_node *first = APPLY(step, product, factors[0], factors[1]);
    return APPLY(step, "add", first, APPLY(step, product, factors[2], factors[3]));
}

/* The step's gradient is a change of the three inputs, and what is differentiated is the change
 * that this makes in sum(g * attention). */
static sheaf_node *second_gradient(sheaf_backward *step) {
    spelling self = spell(step, 1, step->operands[0]);
    sheaf_node *changes[SHEAF_ATTENTION_INPUTS];
    for (size_t i = 0; i < SHEAF_ATTENTION_INPUTS; i++)
        changes[i] = swap_heads(step, part_of(step, step->gradient, self.operands, i));
    sheaf_node *dq = changes[SHEAF_QUERIES], *dk = changes[SHEAF_KEYS], *dv = changes[SHEAF_VALUES];
    sheaf_node *d_products =
        sum_of_products(step, "matmul_transpose_b", (sheaf_node *[]){dq, self.k, self.q, dk});
    sheaf_node *d_scores = unmasked(&self, APPLY(step, "multiply", d_products, self.scale));
    sheaf_node *d_weights = through_softmax(&self, d_scores);
    if (step->index == 0)
        return swap_heads(
            step,
            sum_of_products(step, "matmul", (sheaf_node *[]){d_weights, self.v, self.weights, dv}));
    size_t index = step->index - 1;
    if (index == SHEAF_VALUES)
        return swap_heads(step, APPLY(step, "matmul_transpose_a", d_weights, self.g));

    /* The gradients of the weights and then of the scores, in the first order and the second. */
    sheaf_node *slopes = APPLY(step, "matmul_transpose_b", self.g, self.v);
    sheaf_node *first = unmasked(&self, through_softmax(&self, slopes));
    sheaf_node *centered = APPLY(step, "subtract", slopes, row_means(&self, slopes));
    sheaf_node *second = APPLY(step, "multiply", centered, d_scores);
    second = APPLY(step, "subtract", second,
                   APPLY(step, "multiply", slopes, row_means(&self, d_scores)));
    second = through_softmax(
        &self, APPLY(step, "add", second, APPLY(step, "matmul_transpose_b", self.g, dv)));
    if (index < MASK) {
        bool is_query = index == SHEAF_QUERIES;
        sheaf_node *factors[] = {unmasked(&self, second), is_query ? self.k : self.q, first,
                                 is_query ? dk : dq};
        sheaf_node *sum =
            sum_of_products(step, is_query ? "matmul" : "matmul_transpose_a", factors);
        return swap_heads(step, APPLY(step, "multiply", sum, self.scale));
    }
    sheaf_node *gradient = from_scores(&self, index, second);
    self.products = d_products;
    return index == SCALE ? APPLY(step, "add", gradient, from_scores(&self, index, first))
                          : gradient;
}

const sheaf_op sheaf_attention_ops[] = {
    {"attention", SHEAF_OP_PLAIN, MASK, OPERANDS, SHEAF_FLOATS, .infer = infer_attention,
     .scratch = attention_scratch, .kernel = run_attention, .gradient = attention_gradient},
    {"attention_gradient", SHEAF_OP_PLAIN, 1 + MASK, 1 + OPERANDS, SHEAF_FLOATS, .operation = 1,
     .infer = infer_gradient, .scratch = attention_scratch, .kernel = run_attention,
     .gradient = second_gradient},
    {0},
};
