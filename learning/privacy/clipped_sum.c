#include "learning/privacy/clipped_sum.h"

#include "computations/op.h"
#include "learning/arithmetic.h"
#include "learning/privacy/gaussian.h"

enum {
    MOST_OPERANDS = 8,            /* of an op whose shape is followed */
    MOST_HELD_ELEMENTS = 1U << 19 /* of the rows that are added up together */
};

static bool is_op(const sheaf_node *node, const char *name) {
    return node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

static void narrow_shape(const sheaf_node *node, sheaf_operand *shapes) {
    if (node->form == SHEAF_FORM_WIDENING)
        shapes[node->position] = shapes[node->operands[0]->position];
    if (node->form != SHEAF_FORM_OP || node->operand_count > MOST_OPERANDS)
        return;
    sheaf_operand operands[MOST_OPERANDS], result;
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = shapes[node->operands[i]->position];
    sheaf_status misfit = sheaf_op_infer(node->detail.op, node->operand_count, operands, &result);
    if (!misfit)
        shapes[node->position] = result;
    sheaf_release(misfit);
}

/* The shapes of the open function's tensors, by position. Their types keep the `?` that the model
 * was built with, but its batch is now known to have one row. */
static const sheaf_operand *find_shapes(sheaf_builder *builder) {
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(builder, &count);
    sheaf_operand *shapes = sheaf_builder_allocate(builder, count, sizeof *shapes);
    for (size_t i = 0; shapes && i < count; i++) {
        if (nodes[i]->type->kind != SHEAF_TENSOR)
            continue;
        shapes[i] = sheaf_operand_of_node(nodes[i]);
        narrow_shape(nodes[i], shapes);
    }
    return shapes;
}

/* One tensor of a gradient: `scaled` itself, or the outer product of the two. */
typedef struct term {
    sheaf_node *left, *scaled;
} term;

static term term_of(sheaf_builder *builder, sheaf_node *tensor, const sheaf_operand *shapes) {
    const sheaf_node *product = tensor;
    while (product->form == SHEAF_FORM_WIDENING || is_op(product, "same_shape"))
        product = product->operands[0];
    if (!is_op(product, "matmul_transpose_a") || tensor->type->tensor.rank != 2 ||
        shapes[product->operands[0]->position].sizes[0] != 1)
        return (term){.scaled = tensor};
    sheaf_node *vectors[2];
    for (size_t i = 0; i < SHEAF_COUNT(vectors); i++)
        vectors[i] = SHEAF_APPLY(builder, "reshape", product->operands[i],
                                 sheaf_build_sizes(builder, 1, &tensor->type->tensor.sizes[i]));
    return (term){vectors[0], vectors[1]};
}

static sheaf_node *norm_of(sheaf_builder *builder, const term *terms, size_t count) {
    sheaf_node *total = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    for (const term *next = terms; next < terms + count; next++) {
        sheaf_node *squares = sheaf_build_sum_of_squares(builder, next->scaled);
        if (next->left)
            squares = SHEAF_APPLY(builder, "multiply", squares,
                                  sheaf_build_sum_of_squares(builder, next->left));
        total = SHEAF_APPLY(builder, "add", total, squares);
    }
    return sheaf_build_let(builder, "norm", SHEAF_APPLY(builder, "sqrt", total));
}

/* The gradient at one pick, in the open function's own nodes. */
static sheaf_node *inline_gradient(const sheaf_row_gradients *self, sheaf_node *pick) {
    sheaf_builder *builder = self->model->builder;
    sheaf_node *given = sheaf_open_forward(builder, self->model->model);
    sheaf_node *gradient = sheaf_build_lambda(
        builder,
        sheaf_build_model_gradient(self->model, sheaf_build_field(builder, given, "weights"),
                                   sheaf_build_field(builder, given, "batch"),
                                   sheaf_build_field(builder, given, "seed")));
    sheaf_node *index = SHEAF_APPLY(builder, "expand_dims", sheaf_build_field(builder, pick, "row"),
                                    sheaf_build_integer(builder, 0));
    sheaf_node **columns = sheaf_build_leaves(builder, self->rows);
    if (!columns)
        return NULL;
    for (size_t i = 0; i < self->rows->type->leaf_count; i++)
        columns[i] = SHEAF_APPLY(builder, "gather", columns[i], index);
    sheaf_node *batch = sheaf_build_packed(builder, self->rows->type, columns);
    return sheaf_build_inlined(
        builder, gradient,
        SHEAF_TUPLE(builder, self->weights, batch, sheaf_build_field(builder, pick, "seed")));
}

/* (pick -> TERMS), which has a tensor or a pair for each tensor of the clipped gradient. */
static sheaf_node *define_clip_row(const sheaf_row_gradients *self, const sheaf_type *pick_type) {
    sheaf_builder *builder = self->model->builder;
    sheaf_node *gradient = inline_gradient(self, sheaf_build_parameter(builder, pick_type));
    sheaf_node **leaves = sheaf_build_leaves(builder, gradient);
    if (!leaves)
        return NULL;
    size_t count = gradient->type->leaf_count;
    const sheaf_operand *shapes = find_shapes(builder);
    term *terms = sheaf_builder_allocate(builder, count, sizeof *terms);
    if (!shapes || !terms)
        return NULL;
    for (size_t i = 0; i < count; i++)
        terms[i] = term_of(builder, leaves[i], shapes);
    sheaf_node *factor =
        sheaf_build_private_factor(builder, norm_of(builder, terms, count),
                                   sheaf_build_scalar(builder, SHEAF_FLOAT64, self->clip));
    for (size_t i = 0; i < count; i++) {
        leaves[i] = sheaf_build_with_scalar(builder, "multiply", terms[i].scaled, factor);
        if (terms[i].left)
            leaves[i] = SHEAF_TUPLE(builder, terms[i].left, leaves[i]);
    }
    sheaf_node *zero = sheaf_build_integer(builder, 0);
    return sheaf_build_function(builder, "clip_row",
                                SHEAF_APPLY(builder, "where",
                                            SHEAF_APPLY(builder, "greater", factor, zero),
                                            sheaf_build_tuple(builder, count, leaves), zero));
}

/* (sum, the TERMS of some rows -> sum) */
static sheaf_node *define_add_rows(sheaf_builder *builder, const sheaf_type *sum_type,
                                   const sheaf_type *terms_type) {
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, sum_type, terms_type, pair);
    sheaf_node **sums = sheaf_build_leaves(builder, pair[0]);
    for (size_t i = 0; sums && i < sum_type->leaf_count; i++) {
        sheaf_node *terms = sheaf_build_item(builder, pair[1], i);
        sheaf_node *total =
            terms_type->fields.types[i]->kind == SHEAF_STRUCT
                ? SHEAF_APPLY(builder, "matmul_transpose_a", sheaf_build_item(builder, terms, 0),
                              sheaf_build_item(builder, terms, 1))
                : SHEAF_APPLY(builder, "sum", terms, sheaf_build_integer(builder, 0));
        sums[i] = SHEAF_APPLY(builder, "add", sums[i], total);
    }
    return sheaf_build_function(builder, "add_rows",
                                sums ? sheaf_build_packed(builder, sum_type, sums) : NULL);
}

static int64_t rows_at_once(const sheaf_type *terms) {
    double elements = 1;
    for (size_t i = 0; i < terms->fields.count; i++) {
        const sheaf_type *tensor = terms->fields.types[i];
        double count = 1;
        for (size_t axis = 0; tensor->kind == SHEAF_TENSOR && axis < tensor->tensor.rank; axis++)
            count *= (double)tensor->tensor.sizes[axis];
        elements += count;
    }
    return (int64_t)fmax(1, fmin(SHEAF_PICKS_AT_ONCE, MOST_HELD_ELEMENTS / elements));
}

sheaf_node *sheaf_build_clipped_sum(const sheaf_row_gradients *gradients, sheaf_node *picks,
                                    sheaf_node *sum) {
    sheaf_builder *builder = gradients->model->builder;
    sheaf_node *clip_row = picks ? define_clip_row(gradients, picks->type->element) : NULL;
    if (!clip_row)
        return NULL;
    sheaf_node *batches = SHEAF_APPLY(
        builder, "sequence_batch", SHEAF_APPLY(builder, "sequence_map", clip_row, picks),
        sheaf_build_integer(builder, rows_at_once(sheaf_result_type(clip_row))));
    if (!batches)
        return NULL;
    return SHEAF_APPLY(builder, "sequence_reduce", batches, sum,
                       define_add_rows(builder, sum->type, batches->type->element));
}
