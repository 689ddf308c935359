/* Attention, spelled out on stacks of matrices.
 *
 * The op is given the score of a masked pair, so a query that sees no key gets what the formula
 * gave it. Transposes around the formula are undone where the op can read the heads in place. */
#include <math.h>

#include "computations/ops/ops.h"
#include "computations/patterns/pattern.h"

/* The op's kernels have a query in each lane, so fewer are better off with plain products. */
#define LEAST_QUERIES 4

/* A tensor as a transpose of `source`: its axis i is axis order[i] of that. */
typedef struct transposed {
    sheaf_node *source;
    size_t rank;
    int64_t order[SHEAF_MAX_RANK];
} transposed;

static int64_t size_of(const transposed *x, size_t back) {
    return x->source->type->tensor.sizes[x->order[x->rank - back]];
}

static transposed swapped(transposed x, size_t back) {
    int64_t *pair = &x.order[x.rank - back], first = pair[0];
    pair[0] = pair[1];
    pair[1] = first;
    return x;
}

static bool is_plain(const transposed *x) {
    for (size_t axis = 0; axis < x->rank; axis++)
        if (x->order[axis] != (int64_t)axis)
            return false;
    return true;
}

static transposed untransposed(sheaf_node *node) {
    transposed x = {node, rank_of(node), {0}};
    for (size_t axis = 0; axis < x.rank; axis++)
        x.order[axis] = (int64_t)axis;
    return x;
}

/* Follows the axes back through a transpose, whose `order` is NULL if it reverses them. */
static void reorder(transposed *x, const sheaf_node *order) {
    sheaf_operand axes = order ? sheaf_operand_of_node(order) : (sheaf_operand){0};
    for (int64_t *axis = x->order; axis < x->order + x->rank; axis++)
        *axis = order ? (int64_t)sheaf_axis_at(&axes, (size_t)*axis, x->rank)
                      : (int64_t)x->rank - 1 - *axis;
}

static bool peel_transpose(transposed *x) {
    const sheaf_node *node = x->source;
    if (!sheaf_node_is_op(node, "transpose"))
        return false;
    reorder(x, node->operand_count > 1 ? node->operands[1] : NULL);
    x->source = node->operands[0];
    return true;
}

static bool is_single(const sheaf_node *node, size_t most_rank) {
    for (size_t axis = 0; axis < rank_of(node); axis++)
        if (node->type->tensor.sizes[axis] != 1)
            return false;
    return rank_of(node) <= most_rank;
}

/* Only a moderate factor, which overflows no sooner for being applied later. */
static bool peel_factor(transposed *x, double *scale) {
    bool divides = sheaf_node_is_op(x->source, "divide");
    for (size_t side = divides; side < 2 && (divides || sheaf_node_is_op(x->source, "multiply"));
         side++) {
        sheaf_node *factor = x->source->operands[side], *rest = x->source->operands[!side];
        double number;
        if (is_single(factor, rank_of(rest)) && sheaf_constant_of(factor, &number) &&
            fabs(number) > 1e-3 && fabs(number) < 1e3) {
            *scale *= divides ? 1 / number : number;
            x->source = rest;
            return true;
        }
    }
    return false;
}

/* Constant factors go into `scale`, unless that is NULL. */
static transposed peeled(sheaf_node *node, double *scale) {
    transposed x = untransposed(node);
    for (size_t i = 0; i < 6 && (peel_transpose(&x) || (scale && peel_factor(&x, scale))); i++)
        continue;
    return x;
}

static sheaf_node *build_transposed(sheaf_builder *builder, transposed x) {
    return is_plain(&x) ? x.source
                        : SHEAF_APPLY(builder, "transpose", x.source,
                                      sheaf_build_sizes(builder, x.rank, x.order));
}

static sheaf_node *swap_axes(sheaf_builder *builder, sheaf_node *x, size_t back) {
    return x ? build_transposed(builder, swapped(untransposed(x), back)) : NULL;
}

static sheaf_node *axis_node(sheaf_builder *builder, int axis) {
    return sheaf_build_scalar(builder, SHEAF_INT32, axis);
}

/* The op's operands, but for `causal`. */
typedef struct attention_operands {
    sheaf_node *q, *k, *v, *mask, *scale, *fill;
} attention_operands;

static sheaf_node *collapsed(sheaf_builder *builder, sheaf_node *x, int axis) {
    sheaf_node *which = axis_node(builder, axis);
    return SHEAF_APPLY(builder, "expand_dims", SHEAF_APPLY(builder, "sum", x, which), which);
}

static sheaf_node *broadcast_with(sheaf_builder *builder, sheaf_node *x, sheaf_node *other) {
    return SHEAF_APPLY(builder, "broadcast_like", x, SHEAF_APPLY(builder, "add", x, other));
}

/* The formula broadcasts its stacks and its mask against each other, and the op does not. The sums
 * here are only asked for their shapes, so a plan drops them, and with them any broadcast that
 * turns out to change nothing. */
static void broadcast_inputs(sheaf_builder *builder, attention_operands *all, bool has_mask) {
    sheaf_node *stack = collapsed(builder, collapsed(builder, all->q, -1), -3);
    for (size_t i = 0; i < 2; i++)
        stack = SHEAF_APPLY(builder, "add", stack,
                            collapsed(builder, collapsed(builder, i ? all->v : all->k, -1), -3));
    sheaf_node *pairs = SHEAF_APPLY(builder, "add", swap_axes(builder, stack, 3),
                                    sheaf_build_cast(builder, all->mask, SHEAF_FLOAT32));
    sheaf_node *queries = swap_axes(builder, collapsed(builder, pairs, -1), 3);
    stack = collapsed(builder, queries, -3);
    all->q = broadcast_with(builder, all->q, queries);
    all->v = broadcast_with(builder, all->v, stack);
    all->k = broadcast_with(builder, all->k, has_mask ? collapsed(builder, all->v, -1) : stack);
}

/* The variable as a scalar, or `otherwise` if the formula has none. NULL if it is not one number.
 */
static sheaf_node *number_of(sheaf_builder *builder, const sheaf_match *match, const char *variable,
                             double otherwise) {
    sheaf_node *node = sheaf_matched(match, variable);
    if (!node)
        return sheaf_build_scalar(builder, SHEAF_FLOAT32, otherwise);
    if (!is_single(node, rank_of(sheaf_matched(match, "q"))))
        return NULL;
    return rank_of(node) ? SHEAF_APPLY(builder, "sum", node) : node;
}

static bool read_numbers(sheaf_builder *builder, const sheaf_match *match, double constant_scale,
                         attention_operands *all) {
    sheaf_node *factor = number_of(builder, match, "factor", 1);
    sheaf_node *divisor = number_of(builder, match, "divisor", 1);
    sheaf_node *fill = number_of(builder, match, "fill", -INFINITY);
    sheaf_node *early_fill = number_of(builder, match, "early_fill", 0);
    if (!factor || !divisor || !fill || !early_fill)
        return false;
    factor = SHEAF_APPLY(builder, "divide", factor, divisor);
    all->scale = SHEAF_APPLY(builder, "multiply", factor,
                             sheaf_build_scalar(builder, SHEAF_FLOAT32, constant_scale));
    all->fill = sheaf_matched(match, "early_fill")
                    ? SHEAF_APPLY(builder, "multiply", early_fill, factor)
                    : fill;
    return true;
}

/* An export may broadcast a mask to the shape of the scores, which the op does without a copy. */
static sheaf_node *unbroadcast(sheaf_node *mask, const transposed *q, const transposed *k) {
    if (!mask || mask->form != SHEAF_FORM_OP || mask->detail.op->kind != SHEAF_OP_BROADCAST ||
        rank_of(mask) > q->rank)
        return mask;
    for (size_t back = 1; back <= rank_of(mask); back++) {
        int64_t size = mask->type->tensor.sizes[rank_of(mask) - back];
        if (size == SHEAF_ANY_SIZE ||
            (size != 1 && size != (back == 1 ? size_of(k, 2) : size_of(q, back))))
            return mask;
    }
    return mask->operands[0];
}

/* NULL if the formula has none. */
static sheaf_node *read_mask(sheaf_builder *builder, const sheaf_match *match, const transposed *q,
                             const transposed *k) {
    static const struct {
        const char *variable, *inverse, *join;
    } parts[] = {
        {"seen", NULL, "logical_and"},
        {"also_seen", NULL, "logical_and"},
        {"hidden", "logical_not", "logical_and"},
        {"also_hidden", "logical_not", "logical_and"},
        {"bias", NULL, "add"},
        {"also_bias", NULL, "add"},
        {"penalty", "negative", "add"},
    };
    sheaf_node *mask = NULL;
    for (size_t i = 0; i < SHEAF_COUNT(parts); i++) {
        sheaf_node *part = unbroadcast(sheaf_matched(match, parts[i].variable), q, k);
        if (part && parts[i].inverse)
            part = SHEAF_APPLY(builder, parts[i].inverse, part);
        if (part)
            mask = mask ? SHEAF_APPLY(builder, parts[i].join, mask, part) : part;
    }
    return mask;
}

/* Reads a stack of matrices, or the variable that is its transpose. */
static bool read_stack(const sheaf_match *match, const char *variable, const char *transpose,
                       double *scale, transposed *out) {
    sheaf_node *node = sheaf_matched(match, variable);
    *out = peeled(node ? node : sheaf_matched(match, transpose), scale);
    if (out->rank < 2 || out->rank + 1 >= SHEAF_MAX_RANK ||
        out->rank != rank_of(sheaf_matched(match, "q")))
        return false;
    *out = node ? *out : swapped(*out, 2);
    return out->source->type->tensor.dtype == SHEAF_FLOAT32;
}

/* The heads are the last axis of the stack if they lie after the positions in memory. Otherwise
 * each matrix is one head. */
static sheaf_node *as_heads(sheaf_builder *builder, transposed x, bool has_heads) {
    if (has_heads)
        return build_transposed(builder, swapped(x, 3));
    return SHEAF_APPLY(builder, "expand_dims", build_transposed(builder, x),
                       axis_node(builder, -2));
}

static sheaf_node *build_attention(sheaf_builder *builder, const sheaf_match *match) {
    double scale = 1;
    transposed q, k, v;
    attention_operands all;
    if (!read_stack(match, "q", NULL, &scale, &q) || !read_stack(match, "k", "kt", &scale, &k) ||
        !read_stack(match, "v", "vt", NULL, &v) || (k.rank == 2 && !is_plain(&k)) ||
        (size_of(&q, 2) != SHEAF_ANY_SIZE && size_of(&q, 2) < LEAST_QUERIES) ||
        !read_numbers(builder, match, scale, &all))
        return NULL;
    sheaf_node *mask = read_mask(builder, match, &q, &k);
    if (mask && rank_of(mask) > q.rank)
        return NULL;
    bool has_heads = v.rank > 2 && v.order[v.rank - 3] > v.order[v.rank - 2];
    all.q = as_heads(builder, q, has_heads);
    all.k = as_heads(builder, k, has_heads);
    all.v = as_heads(builder, v, has_heads);
    all.mask = mask ? mask : sheaf_build_scalar(builder, SHEAF_BOOL, 1);
    if (mask && !has_heads && rank_of(mask) > 2)
        all.mask = SHEAF_APPLY(builder, "expand_dims", mask, axis_node(builder, -3));
    broadcast_inputs(builder, &all, mask);
    sheaf_node *out = SHEAF_APPLY(builder, "attention", all.q, all.k, all.v, all.mask,
                                  sheaf_build_scalar(builder, SHEAF_BOOL, 0), all.scale, all.fill);
    if (!has_heads)
        out = SHEAF_APPLY(builder, "squeeze", out, axis_node(builder, -2));
    if (!out)
        return NULL;
    transposed result = has_heads ? swapped(untransposed(out), 3) : untransposed(out);
    return build_transposed(builder, sheaf_matched(match, "vt") ? swapped(result, 2) : result);
}

/* The program's transpose of the result, after the one that took the op's heads to the front. A
 * view between the two may have changed the rank. */
static sheaf_node *join_transposes(sheaf_builder *builder, const sheaf_match *match) {
    transposed x = untransposed(sheaf_matched(match, "x"));
    for (size_t i = 0; i < 2; i++) {
        const sheaf_node *order = sheaf_matched(match, i ? "first" : "second");
        if (order->form != SHEAF_FORM_LITERAL || order->detail.value->tensor.count != x.rank)
            return NULL;
        reorder(&x, order);
    }
    return build_transposed(builder, x);
}

const sheaf_pattern_family sheaf_attention_patterns = {
    .keys = (const char *const[]){"softmax", "attention", NULL},
    .definitions =
        (const char *const[]){
            "products = matmul_transpose_b(q, k)",
            "products = matmul(q, kt)",
            "scaled = products",
            "scaled = products * factor",
            "scaled = products / divisor",
            "inner = scaled",
            "inner = where(also_seen, scaled, fill)",
            "inner = where(also_hidden, fill, scaled)",
            "early = where(seen, products, early_fill)",
            "early = where(hidden, early_fill, products)",
            "scores = scaled",
            "scores = where(seen, inner, fill)",
            "scores = where(hidden, fill, inner)",
            "scores = scaled + bias",
            "scores = scaled - penalty",
            "scores = scaled + bias + also_bias",
            "scores = early * factor",
            "scores = early / divisor",
            NULL,
        },
    .patterns =
        (const sheaf_pattern[]){
            {"matmul(softmax(scores), v)", build_attention},
            {"matmul_transpose_b(vt, softmax(scores))", build_attention},
            {"transpose(transpose(x, first), second)", join_transposes},
            {0},
        },
};
