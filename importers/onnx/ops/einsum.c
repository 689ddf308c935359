/* Einsum. The operands are joined from the left, each by one product of stacks of matrices. */
#include "importers/onnx/call.h"

/* A label is a letter, or for an axis of the ellipsis its distance from the ellipsis's end. */
typedef struct labelled {
    sheaf_node *tensor;
    size_t rank;
    uint8_t labels[SHEAF_MAX_RANK];
} labelled;

typedef struct label_counts {
    size_t of[128];
} label_counts;

static size_t place_of(const labelled *term, uint8_t label) {
    size_t axis = 0;
    while (axis < term->rank && term->labels[axis] != label)
        axis++;
    return axis;
}

static bool has_label(const labelled *term, uint8_t label) {
    return place_of(term, label) < term->rank;
}

static void add_label(sheaf_lowering *call, labelled *term, uint8_t label) {
    if (has_label(term, label))
        SHEAF_UNSUPPORTED(call->builder, "Einsum with a label twice in one term");
    else if (term->rank == SHEAF_MAX_RANK)
        SHEAF_REFUSE(call->builder, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    else
        term->labels[term->rank++] = label;
}

static bool is_letter(char c) {
    return (c | ' ') >= 'a' && (c | ' ') <= 'z';
}

/* Reads up to a comma or an arrow. The ellipsis of a result has `spread` axes. */
static labelled read_term(sheaf_lowering *call, const char **text, sheaf_node *tensor,
                          size_t spread) {
    labelled term = {.tensor = tensor};
    const char *end = *text + strcspn(*text, ",-");
    size_t letters = 0;
    for (const char *at = *text; at < end; at++)
        letters += is_letter(*at);
    if (tensor)
        spread = rank_of(tensor) > letters ? rank_of(tensor) - letters : 0;
    for (; *text < end && !has_failed(call); ++*text) {
        if (!strncmp(*text, "...", 3)) {
            for (*text += 2; spread; spread--)
                add_label(call, &term, (uint8_t)(SHEAF_MAX_RANK - spread));
        } else if (is_letter(**text)) {
            add_label(call, &term, (uint8_t) * *text);
        } else if (**text != ' ') {
            SHEAF_REFUSE(call->builder, "the equation is malformed");
        }
    }
    sheaf_lower_expect_rank(call, tensor, term.rank, term.rank);
    return term;
}

/* Sums over the axes that neither `other` nor anything later has. */
static labelled summed(sheaf_lowering *call, labelled term, const labelled *other,
                       const label_counts *later) {
    labelled rest = {.tensor = term.tensor};
    for (size_t axis = 0; axis < term.rank; axis++)
        if (later->of[term.labels[axis]] || has_label(other, term.labels[axis]))
            rest.labels[rest.rank++] = term.labels[axis];
        else
            rest.tensor = APPLY(call, "sum", rest.tensor, number(call, (int64_t)rest.rank));
    return rest;
}

static sheaf_node *in_order(sheaf_lowering *call, const labelled *term, const labelled *order) {
    onnx_layout layout = {.rank = order->rank};
    for (size_t axis = 0; axis < order->rank; axis++)
        layout.order[axis] = (int64_t)place_of(term, order->labels[axis]);
    return has_failed(call) ? NULL : sheaf_onnx_restored(call, term->tensor, &layout);
}

enum {
    STACK,
    ROWS,
    INNER,
    COLUMNS,
    GROUPS
};

static labelled joined(sheaf_lowering *call, const labelled *groups, int first, int second) {
    labelled all = groups[STACK];
    for (size_t i = 0; i < groups[first].rank; i++)
        add_label(call, &all, groups[first].labels[i]);
    for (size_t i = 0; i < groups[second].rank; i++)
        add_label(call, &all, groups[second].labels[i]);
    return all;
}

static labelled contract(sheaf_lowering *call, const labelled *a, const labelled *b,
                         const label_counts *later) {
    labelled groups[GROUPS] = {0};
    for (size_t axis = 0; axis < a->rank; axis++) {
        uint8_t label = a->labels[axis];
        add_label(call,
                  &groups[!has_label(b, label) ? ROWS
                          : later->of[label]   ? STACK
                                               : INNER],
                  label);
    }
    for (size_t axis = 0; axis < b->rank; axis++)
        if (!has_label(a, b->labels[axis]))
            add_label(call, &groups[COLUMNS], b->labels[axis]);
    labelled left = joined(call, groups, ROWS, INNER), right = joined(call, groups, INNER, COLUMNS);
    labelled result = joined(call, groups, ROWS, COLUMNS);
    size_t stack = groups[STACK].rank, rows = stack + groups[ROWS].rank,
           inner = stack + groups[INNER].rank;
    sheaf_node *x = in_order(call, a, &left), *y = in_order(call, b, &right);
    sheaf_node *product = APPLY(
        call, "matmul",
        sheaf_onnx_merge_axes(call, sheaf_onnx_merge_axes(call, x, rows, left.rank), stack, rows),
        sheaf_onnx_merge_axes(call, sheaf_onnx_merge_axes(call, y, inner, right.rank), stack,
                              inner));
    if (has_failed(call))
        return result;
    onnx_shape shape = sheaf_onnx_shape_of(call, product);
    onnx_shape of_x = sheaf_onnx_shape_of(call, x), of_y = sheaf_onnx_shape_of(call, y);
    for (shape.rank = stack; shape.rank < result.rank; shape.rank++)
        shape.sizes[shape.rank] =
            shape.rank < rows ? of_x.sizes[shape.rank] : of_y.sizes[shape.rank - rows + inner];
    result.tensor = sheaf_onnx_is_known(&shape)
                        ? sheaf_onnx_reshape(call, product, &shape)
                        : SHEAF_UNSUPPORTED(call->builder, "Einsum of a computed shape");
    return result;
}

/* Without an arrow, it has the ellipsis and then the letters that occur once, in their order. */
static labelled read_result(sheaf_lowering *call, const char *text, const label_counts *counts) {
    labelled result = {0};
    size_t spread = 0;
    for (size_t label = 0; label < SHEAF_MAX_RANK; label++)
        spread += counts->of[label] != 0;
    if (!strncmp(text, "->", 2)) {
        text += 2;
        result = read_term(call, &text, NULL, spread);
    } else {
        for (size_t label = 0; label < SHEAF_COUNT(counts->of); label++)
            if (label < SHEAF_MAX_RANK ? counts->of[label] : counts->of[label] == 1)
                add_label(call, &result, (uint8_t)label);
    }
    bool fits = !*text;
    for (size_t axis = 0; axis < result.rank; axis++)
        fits &= counts->of[result.labels[axis]] != 0;
    if (!fits)
        SHEAF_REFUSE(call->builder, "the equation does not fit the inputs");
    return result;
}

static void count_labels(label_counts *counts, const labelled *term, bool adds) {
    for (size_t axis = 0; axis < term->rank; axis++)
        counts->of[term->labels[axis]] += adds ? 1 : SIZE_MAX;
}

static sheaf_node *lower_einsum(sheaf_lowering *call) {
    const Sheaf__OnnxAttribute *equation = sheaf_onnx_attribute(call, "equation", ONNX_STRING);
    labelled *terms = sheaf_builder_allocate(call->builder, call->count, sizeof *terms);
    label_counts later = {0};
    if (!equation || !terms)
        return SHEAF_REFUSE(call->builder, "it has no equation");
    const char *text = equation->s;
    for (size_t i = 0; i < call->count && !has_failed(call); i++) {
        if (i && *text++ != ',')
            return SHEAF_REFUSE(call->builder, "the equation does not fit the inputs");
        terms[i] = read_term(call, &text, call->in[i], 0);
        count_labels(&later, &terms[i], true);
    }
    labelled result = read_result(call, text, &later), total = terms[0];
    count_labels(&later, &result, true);
    count_labels(&later, &total, false);
    for (size_t i = 1; i < call->count && !has_failed(call); i++) {
        count_labels(&later, &terms[i], false);
        labelled a = summed(call, total, &terms[i], &later), b = summed(call, terms[i], &a, &later);
        total = contract(call, &a, &b, &later);
    }
    total = summed(call, total, &result, &later);
    return in_order(call, &total, &result);
}

const onnx_op sheaf_onnx_einsum_ops[] = {
    {"Einsum", 1, ONNX_VARIADIC, lower_einsum, .attributes = "equation"},
    {0},
};
