/* Finds the factors of a row's gradient among the nodes that compute it, and works with them. The
 * norms are those of Goodfellow, "Efficient Per-Example Gradient Computations", and of Li et al.,
 * "Large Language Models Can Be Strong Differentially Private Learners". */
#include "learning/privacy/factors.h"

#include <math.h>

#include "computations/ops/ops.h"
#include "learning/arithmetic.h"
#include "learning/privacy/shapes.h"

enum {
    MOST_PARTS = 128, /* products, or scatters, in one tensor */
    MOST_DEPTH = 128, /* beyond which the bound on rounding would often be too wide to use */
    MOST_VISITS = 8 * MOST_PARTS
};

/* The product of the sizes before `end`. It is 0 if one is not known. */
static double known_count(const sheaf_operand *shape, size_t end) {
    double count = 1;
    for (size_t axis = 0; axis < end; axis++)
        count *= shape->sizes[axis] == SHEAF_ANY_SIZE ? 0 : (double)shape->sizes[axis];
    return count;
}

/* Pairs of tensors, each of which has `lengths[i]` rows once it is flattened. */
typedef struct parts {
    size_t count;
    double length; /* of them all */
    int64_t lengths[MOST_PARTS];
    sheaf_node *pairs[MOST_PARTS][2];
} parts;

typedef struct search {
    const sheaf_operand *shapes;
    int64_t sizes[2]; /* of the matrix */
    size_t visits;
    parts products, scatters;
} search;

static const sheaf_operand *shape_of(const search *self, const sheaf_node *node) {
    return &self->shapes[node->position];
}

static bool add_part(parts *list, sheaf_node *first, sheaf_node *second, double length) {
    if (list->count == MOST_PARTS || length < 1 || length > INT32_MAX)
        return false;
    list->pairs[list->count][0] = first;
    list->pairs[list->count][1] = second;
    list->lengths[list->count++] = (int64_t)length;
    list->length += length;
    return true;
}

/* The sum of a stack of products is one deeper product, unless either stack is broadcast. */
static bool add_product(search *self, const sheaf_node *product, bool transposed) {
    const sheaf_operand *a = shape_of(self, product->operands[0]);
    const sheaf_operand *b = shape_of(self, product->operands[1]);
    size_t last = a->rank - 1;
    if (a->rank != b->rank || a->sizes[last] != self->sizes[transposed] ||
        b->sizes[last] != self->sizes[!transposed] ||
        (last > 1 && memcmp(a->sizes, b->sizes, last * sizeof *a->sizes) != 0))
        return false;
    return add_part(&self->products, product->operands[transposed], product->operands[!transposed],
                    fmax(known_count(a, last), known_count(b, last)));
}

/* Whether the operand at `index` is a literal whose first element is `number`. */
static bool starts_with(const search *self, const sheaf_node *node, size_t index, double number) {
    const sheaf_operand *literal = shape_of(self, node->operands[index]);
    return literal->elements && sheaf_real_at(literal->dtype, literal->elements, 0) == number;
}

static bool add_scatter(search *self, const sheaf_node *scatter) {
    const sheaf_operand *indices = shape_of(self, scatter->operands[1]);
    return (scatter->operand_count == 3 || starts_with(self, scatter, 3, 0)) &&
           add_part(&self->scatters, scatter->operands[1], scatter->operands[2],
                    known_count(indices, indices->rank));
}

static bool only_reshapes(const sheaf_node *node) {
    return node->form == SHEAF_FORM_WIDENING || sheaf_node_is_op(node, "same_shape") ||
           sheaf_node_is_op(node, "reshape") || sheaf_node_is_op(node, "reshape_like");
}

/* Whether `node`, which should be the matrix or its transpose, is a sum of products and scatters.
 */
static bool collect(search *self, const sheaf_node *node, bool transposed) {
    const sheaf_operand *shape = shape_of(self, node);
    if (++self->visits > MOST_VISITS || shape->rank != 2 ||
        shape->sizes[0] != self->sizes[transposed] || shape->sizes[1] != self->sizes[!transposed])
        return false;
    sheaf_node *const *operands = node->operands;
    if (sheaf_node_is_op(node, "matmul_transpose_a"))
        return add_product(self, node, transposed);
    if (sheaf_node_is_op(node, "sum_like") && sheaf_node_is_op(operands[0], "matmul_transpose_a"))
        return add_product(self, operands[0], transposed);
    if (sheaf_node_is_op(node, "scatter_add"))
        return !transposed && add_scatter(self, node) && collect(self, operands[0], transposed);
    if (sheaf_node_is_op(node, "add"))
        return collect(self, operands[0], transposed) && collect(self, operands[1], transposed);
    if (sheaf_node_is_op(node, "transpose"))
        return (node->operand_count == 1 || starts_with(self, node, 1, 1)) &&
               collect(self, operands[0], !transposed);
    if (only_reshapes(node) || sheaf_node_is_op(node, "sum_like"))
        return collect(self, operands[0], transposed);
    return sheaf_node_is_op(node, "broadcast_like") && !shape_of(self, operands[0])->rank &&
           starts_with(self, node, 0, 0);
}

/* The costs are in multiply-adds of float64. Both ways take the same products in float32. */
static bool is_worth_keeping(const search *self) {
    enum {
        COPY = 5,    /* of an element of a factor */
        PAIR = 60,   /* of two rows of factors */
        ELEMENT = 8, /* of a whole tensor: to store it, measure it and add it */
    };
    double rows = (double)self->sizes[0], columns = (double)self->sizes[1];
    double depth = self->products.length, length = depth + self->scatters.length;
    double cost = depth * rows * (depth / 2 + COPY) + length * columns * (length / 2 + COPY) +
                  length * length * PAIR;
    return length > 0 && depth <= MOST_DEPTH && cost < rows * columns * ELEMENT;
}

/* One side of each pair, end to end. With no `columns` they are indices. */
static sheaf_node *joined(sheaf_builder *builder, const parts *list, size_t side, int64_t columns) {
    sheaf_node *pieces[MOST_PARTS + 1] = {0};
    for (size_t i = 0; i < list->count; i++) {
        sheaf_node *piece = list->pairs[i][side];
        pieces[i] = SHEAF_APPLY(
            builder, "reshape", columns ? piece : sheaf_build_cast(builder, piece, SHEAF_INT64),
            sheaf_build_sizes(builder, columns ? 2 : 1, (int64_t[]){list->lengths[i], columns}));
    }
    if (list->count < 2)
        return pieces[0];
    pieces[list->count] = sheaf_build_integer(builder, 0);
    return sheaf_build_apply(builder, "concatenate", list->count + 1, pieces);
}

static sheaf_factors factors_of(sheaf_builder *builder, sheaf_node *tensor,
                                const sheaf_operand *shapes) {
    const sheaf_node *matrix = tensor;
    while (only_reshapes(matrix))
        matrix = matrix->operands[0];
    const sheaf_operand *shape = &shapes[matrix->position];
    if (shape->rank != 2 || known_count(shape, 2) == 0)
        return (sheaf_factors){.whole = tensor};
    int64_t rows = shape->sizes[0], columns = shape->sizes[1];
    search found = {.shapes = shapes, .sizes = {rows, columns}};
    if (!collect(&found, matrix, false) || !is_worth_keeping(&found))
        return (sheaf_factors){.whole = tensor};
    sheaf_factors factors = {.rows = rows,
                             .columns = columns,
                             .depth = (int64_t)found.products.length,
                             .count = (int64_t)found.scatters.length};
    factors.left = joined(builder, &found.products, 0, rows);
    factors.right = joined(builder, &found.products, 1, columns);
    factors.indices = joined(builder, &found.scatters, 0, 0);
    factors.updates = joined(builder, &found.scatters, 1, columns);
    return factors;
}

sheaf_factors *sheaf_find_factors(sheaf_builder *builder, sheaf_node *gradient) {
    sheaf_node **leaves = sheaf_build_leaves(builder, gradient);
    if (!leaves)
        return NULL;
    const sheaf_operand *shapes = sheaf_find_shapes(builder);
    size_t count = gradient->type->leaf_count;
    sheaf_factors *factors = sheaf_builder_allocate(builder, count, sizeof *factors);
    for (size_t i = 0; shapes && factors && i < count; i++)
        factors[i] = factors_of(builder, leaves[i], shapes);
    return sheaf_builder_status(builder) ? NULL : factors;
}

/* The narrower factor is the cheaper to scale. */
static bool scales_left(const sheaf_factors *factors) {
    return factors->rows < factors->columns;
}

/* The dot products of all rows. In float64 they lose nothing that matters when terms cancel. */
static sheaf_node *dots(sheaf_builder *builder, sheaf_node *a, sheaf_node *b) {
    return SHEAF_FORMULA(builder, "a, b: matmul_transpose_b(cast(a, float64), cast(b, float64))", a,
                         b);
}

/* What is known of a sum of terms, each of which is an outer product or the update of a row. */
typedef struct measures {
    sheaf_node *squares, *unscaled;
    sheaf_node *norms;   /* the sum of the terms' norms */
    sheaf_node *overlap; /* the most terms that reach one element */
} measures;

static measures measure_product(sheaf_builder *builder, const sheaf_factors *factors) {
    sheaf_node *sides[] = {factors->left, factors->right};
    for (size_t i = 0; i < SHEAF_COUNT(sides); i++)
        sides[i] = factors->depth == 1 ? sheaf_build_sum_of_squares(builder, sides[i])
                                       : dots(builder, sides[i], sides[i]);
    sheaf_node *pairs = SHEAF_APPLY(builder, "multiply", sides[0], sides[1]);
    sheaf_node *unscaled = sides[scales_left(factors)];
    sheaf_node *overlap = sheaf_build_scalar(builder, SHEAF_FLOAT64, (double)factors->depth);
    if (factors->depth == 1)
        return (measures){pairs, unscaled, SHEAF_APPLY(builder, "sqrt", pairs), overlap};
    measures found = {.squares = SHEAF_APPLY(builder, "sum", pairs), .overlap = overlap};
    found.unscaled =
        SHEAF_FORMULA(builder, "x, n: sum(pick(x, arange(n)))", unscaled, factors->depth);
    found.norms =
        SHEAF_FORMULA(builder, "x, n: sum(sqrt(pick(x, arange(n))))", pairs, factors->depth);
    return found;
}

static void add_updates(sheaf_builder *builder, const sheaf_factors *factors, measures *found) {
    sheaf_node *pairs = dots(builder, factors->updates, factors->updates);
    sheaf_node *same =
        SHEAF_FORMULA(builder, "i: cast(equal(i, expand_dims(i, 1)), float64)", factors->indices);
    found->squares = SHEAF_FORMULA(builder, "total, same, x: total + sum(same * x)", found->squares,
                                   same, pairs);
    found->norms = SHEAF_FORMULA(builder, "total, x, n: total + sum(sqrt(pick(x, arange(n))))",
                                 found->norms, pairs, factors->count);
    found->overlap =
        SHEAF_FORMULA(builder, "total, same: total + max(sum(same, 1))", found->overlap, same);
    if (factors->depth)
        found->squares = SHEAF_FORMULA(
            builder, "total, left, i, x: total + 2 * sum(cast(gather(left, i, 1), float64) * x)",
            found->squares, factors->left, factors->indices,
            dots(builder, factors->right, factors->updates));
}

/* A term is rounded as it is scaled, as it is multiplied, and in each sum that it takes part in. */
sheaf_factor_norms sheaf_build_factor_norms(sheaf_builder *builder, const sheaf_factors *factors) {
    sheaf_node *zero = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    if (factors->whole)
        return (sheaf_factor_norms){sheaf_build_sum_of_squares(builder, factors->whole), NULL,
                                    NULL};
    measures found = {zero, zero, zero, zero};
    if (factors->depth)
        found = measure_product(builder, factors);
    if (factors->count)
        add_updates(builder, factors, &found);
    sheaf_node *rounding = SHEAF_FORMULA(builder, "n, unit, norms: square((n + 2) * unit * norms)",
                                         found.overlap, 0x1p-24, found.norms);
    return (sheaf_factor_norms){found.squares, rounding, found.unscaled};
}

/* `x` times `scale` if it `is_scaled`, and either way zeros if that is 0. */
static sheaf_node *gated(sheaf_builder *builder, sheaf_node *x, bool is_scaled, sheaf_node *scale) {
    if (!x)
        return NULL;
    if (is_scaled)
        x = sheaf_build_with_scalar(builder, "multiply", x, scale);
    return SHEAF_FORMULA(builder, "scale, x: where(greater(scale, 0), x, 0)", scale, x);
}

sheaf_node *sheaf_build_scaled_factors(sheaf_builder *builder, const sheaf_factors *factors,
                                       sheaf_node *scale) {
    sheaf_node *whole = gated(builder, factors->whole, true, scale);
    sheaf_node *left = gated(builder, factors->left, scales_left(factors), scale);
    sheaf_node *right = gated(builder, factors->right, !scales_left(factors), scale);
    sheaf_node *updates = gated(builder, factors->updates, true, scale);
    return SHEAF_RECORD(builder, {sheaf_name_if(factors->whole, "whole"), whole},
                        {sheaf_name_if(factors->depth, "left"), left},
                        {sheaf_name_if(factors->depth, "right"), right},
                        {sheaf_name_if(factors->count, "indices"), factors->indices},
                        {sheaf_name_if(factors->count, "updates"), updates});
}

static sheaf_node *field_as_rows(sheaf_builder *builder, sheaf_node *scaled, const char *name,
                                 int64_t columns) {
    return sheaf_build_reshaped(builder, sheaf_build_field(builder, scaled, name), 1, &columns);
}

sheaf_node *sheaf_build_factors_added(sheaf_builder *builder, const sheaf_factors *factors,
                                      sheaf_node *total, sheaf_node *scaled) {
    if (factors->whole)
        return SHEAF_FORMULA(builder, "total, x: total + sum_like(x.whole, total)", total, scaled);
    sheaf_node *sum =
        SHEAF_APPLY(builder, "reshape", total,
                    sheaf_build_sizes(builder, 2, (int64_t[]){factors->rows, factors->columns}));
    if (factors->depth) {
        sheaf_node *left = field_as_rows(builder, scaled, "left", factors->rows);
        sum = SHEAF_FORMULA(builder, "total, left, right: total + matmul_transpose_a(left, right)",
                            sum, left, field_as_rows(builder, scaled, "right", factors->columns));
    }
    if (factors->count)
        sum = SHEAF_FORMULA(
            builder,
            "total, x, rows: total + scatter_add(zeros_like(total), reshape(x.indices, -1), rows)",
            sum, scaled, field_as_rows(builder, scaled, "updates", factors->columns));
    return SHEAF_APPLY(builder, "reshape_like", sum, total);
}
