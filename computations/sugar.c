/* Syntactic sugar: functions that expand to intrinsics and ops, and leave no node of their own. */
#include <limits.h>

#include "computations/intrinsic.h"
#include "computations/ops/ops.h"
#include "computations/patterns/pattern.h"
#include "computations/scope.h"
#include "computations/shorthand.h"

/* Whether the leaves are tensors of one dtype, and there is at least one. */
static bool are_alike(size_t count, sheaf_node *const *leaves) {
    for (size_t i = 0; i < count; i++)
        if (leaves[i]->type->kind != SHEAF_TENSOR ||
            leaves[i]->type->tensor.dtype != leaves[0]->type->tensor.dtype)
            return false;
    return count;
}

static sheaf_node *reshape(sheaf_builder *builder, sheaf_node *tensor, size_t rank,
                           const int64_t *sizes) {
    return SHEAF_APPLY(builder, "reshape", tensor, sheaf_build_sizes(builder, rank, sizes));
}

static sheaf_node *expand_to_vector(sheaf_builder *builder, size_t count,
                                    sheaf_node *const *operands) {
    (void)count;
    size_t leaf_count = operands[0]->type->leaf_count;
    sheaf_node **leaves = sheaf_build_leaves(builder, operands[0]);
    sheaf_node **pieces = sheaf_builder_allocate(builder, leaf_count + 1, sizeof *pieces);
    if (!leaves || !pieces)
        return NULL;
    if (!are_alike(leaf_count, leaves))
        return SHEAF_REFUSE(builder,
                            "to_vector: operand 1: expected tensors of one dtype, found %s",
                            sheaf_label(operands[0]->type).text);
    for (size_t i = 0; i < leaf_count; i++)
        pieces[i] = leaves[i]->type->tensor.rank == 1
                        ? leaves[i]
                        : reshape(builder, leaves[i], 1, &(int64_t){-1});
    if (leaf_count == 1)
        return pieces[0];
    pieces[leaf_count] = sheaf_build_integer(builder, 0);
    return sheaf_build_apply(builder, "concatenate", leaf_count + 1, pieces);
}

/* The count of elements, or SHEAF_ANY_SIZE. */
static int64_t count_elements(const sheaf_type *tensor) {
    int64_t count = 1;
    for (size_t i = 0; i < tensor->tensor.rank; i++) {
        if (tensor->tensor.sizes[i] == SHEAF_ANY_SIZE)
            return SHEAF_ANY_SIZE;
        count *= tensor->tensor.sizes[i];
    }
    return count;
}

static int64_t count_all_elements(size_t count, sheaf_node *const *tensors) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t elements = count_elements(tensors[i]->type);
        if (elements == SHEAF_ANY_SIZE)
            return SHEAF_ANY_SIZE;
        total += elements;
    }
    return total;
}

/* `vector` with exactly `length` elements. A `?` is checked while running, by the reshape. */
static sheaf_node *of_length(sheaf_builder *builder, sheaf_node *vector, sheaf_dtype dtype,
                             int64_t length) {
    if (!sheaf_type_accepts_tensor(vector->type, dtype, 1, &length))
        return SHEAF_REFUSE(builder, "from_vector: operand 1: expected %s, found %s",
                            sheaf_tensor_label(dtype, 1, &length).text,
                            sheaf_label(vector->type).text);
    return vector->type->tensor.sizes[0] == length ? vector : reshape(builder, vector, 1, &length);
}

static sheaf_node *expand_from_vector(sheaf_builder *builder, size_t count,
                                      sheaf_node *const *operands) {
    (void)count;
    const sheaf_type *like = operands[1]->type;
    sheaf_node **leaves = sheaf_build_leaves(builder, operands[1]);
    if (!leaves)
        return NULL;
    int64_t length = are_alike(like->leaf_count, leaves)
                         ? count_all_elements(like->leaf_count, leaves)
                         : SHEAF_ANY_SIZE;
    if (length == SHEAF_ANY_SIZE)
        return SHEAF_REFUSE(
            builder,
            "from_vector: operand 2: expected tensors of one dtype and known sizes, found %s",
            sheaf_label(like).text);
    sheaf_node *vector = of_length(builder, operands[0], leaves[0]->type->tensor.dtype, length);
    int64_t start = 0;
    for (size_t i = 0; i < like->leaf_count; i++) {
        const sheaf_type *type = leaves[i]->type;
        int64_t size = count_elements(type);
        leaves[i] = SHEAF_APPLY(builder, "slice", vector, sheaf_build_sizes(builder, 1, &start),
                                sheaf_build_sizes(builder, 1, &size));
        if (type->tensor.rank != 1)
            leaves[i] = reshape(builder, leaves[i], type->tensor.rank, type->tensor.sizes);
        start += size;
    }
    return sheaf_build_packed(builder, like, leaves);
}

static bool is_computed_count(const sheaf_node *node) {
    return node->form != SHEAF_FORM_LITERAL && node->type->kind == SHEAF_TENSOR && !rank_of(node) &&
           sheaf_dtype_in(node->type->tensor.dtype, SHEAF_INTEGERS);
}

/* A count that is the size of a tensor needs no `blank`, and so does not end a run of fused ops. */
static sheaf_node *count_up_to(sheaf_builder *builder, sheaf_node *count) {
    sheaf_node *size = sheaf_node_origin(count);
    if (sheaf_node_is_op(size, "cast") && size->type->tensor.dtype == SHEAF_INT64)
        size = sheaf_node_origin(size->operands[0]);
    if (sheaf_node_is_op(size, "size"))
        return sheaf_build_apply(builder, "arange_like", size->operand_count, size->operands);
    sheaf_node *zero = sheaf_build_integer(builder, 0);
    count =
        SHEAF_APPLY(builder, "require", count, SHEAF_APPLY(builder, "greater_equal", count, zero),
                    sheaf_build_string(builder, "arange: the count is negative"));
    return SHEAF_APPLY(builder, "arange_like",
                       SHEAF_APPLY(builder, "blank", reshape(builder, count, 1, &(int64_t){1})));
}

static sheaf_node *expand_arange(sheaf_builder *builder, size_t count,
                                 sheaf_node *const *operands) {
    if (!is_computed_count(operands[0]))
        return sheaf_build_op(builder, sheaf_op_named("arange"), count, operands);
    return sheaf_build_cast(builder, count_up_to(builder, operands[0]),
                            operands[0]->type->tensor.dtype);
}

/* By the rule of `argtop_k` under another name, so that an error names what the user wrote. Gives
 * the order of axes that trades the chosen one with the last. */
static sheaf_status check_top_k(size_t count, sheaf_node *const *operands, int64_t *order) {
    sheaf_op rule = *sheaf_op_named("argtop_k");
    rule.name = "top_k";
    sheaf_operand tensors[3] = {0}, result;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_describe_operand(&rule, i, operands[i], &tensors[i]));
    size_t rank = tensors->rank;
    for (size_t axis = 0; axis < rank; axis++)
        order[axis] = (int64_t)axis;
    if (count == 3) {
        SHEAF_TRY(sheaf_annotate(sheaf_check_axis(&tensors[2], rank), "top_k"));
        size_t axis = sheaf_axis_at(&tensors[2], 0, rank);
        order[axis] = (int64_t)rank - 1;
        order[rank - 1] = (int64_t)axis;
        tensors->sizes[rank - 1] = tensors->sizes[axis];
    }
    return sheaf_op_infer(&rule, is_computed_count(operands[1]) ? 1 : 2, tensors, &result);
}

/* The positions of the `k` largest along the last axis. */
static sheaf_node *top_positions(sheaf_builder *builder, sheaf_node *x, sheaf_node *k) {
    if (!is_computed_count(k))
        return SHEAF_APPLY(builder, "argtop_k", x, k);
    sheaf_node *last = sheaf_build_integer(builder, -1);
    k = SHEAF_APPLY(builder, "require_between", k, sheaf_build_integer(builder, 0),
                    SHEAF_APPLY(builder, "size", x, last), sheaf_build_string(builder, "top_k: k"));
    return SHEAF_APPLY(builder, "gather", SHEAF_APPLY(builder, "argtop_k", x),
                       sheaf_build_apply(builder, "arange", 1, &k), last);
}

/* From each row of the last axis of `x`, the elements at that row of `positions`. */
static sheaf_node *take_along_rows(sheaf_builder *builder, sheaf_node *x, sheaf_node *positions) {
    sheaf_node *last = sheaf_build_integer(builder, -1);
    sheaf_node *size =
        sheaf_build_cast(builder, SHEAF_APPLY(builder, "size", x, last), SHEAF_INT64);
    sheaf_node *taken =
        sheaf_build_cast(builder, SHEAF_APPLY(builder, "size", positions, last), SHEAF_INT64);
    sheaf_node *rows =
        SHEAF_APPLY(builder, "floor_divide", SHEAF_APPLY(builder, "arange_like", positions), taken);
    sheaf_node *starts = SHEAF_APPLY(builder, "reshape_like",
                                     SHEAF_APPLY(builder, "multiply", rows, size), positions);
    return SHEAF_APPLY(
        builder, "gather", reshape(builder, x, 1, &(int64_t){-1}),
        SHEAF_APPLY(builder, "add", starts, sheaf_build_cast(builder, positions, SHEAF_INT64)));
}

static sheaf_node *expand_top_k(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    int64_t order[SHEAF_MAX_RANK] = {0};
    if (!sheaf_builder_check(builder, check_top_k(count, operands, order)))
        return NULL;
    size_t rank = rank_of(operands[0]);
    bool is_last = order[rank - 1] == (int64_t)rank - 1;
    sheaf_node *trade = sheaf_build_sizes(builder, rank, order);
    sheaf_node *x = is_last ? operands[0] : SHEAF_APPLY(builder, "transpose", operands[0], trade);
    sheaf_node *positions = top_positions(builder, x, operands[1]);
    sheaf_node *fields[] = {take_along_rows(builder, x, positions), positions};
    for (size_t i = 0; !is_last && i < SHEAF_COUNT(fields); i++)
        fields[i] = SHEAF_APPLY(builder, "transpose", fields[i], trade);
    return sheaf_build_struct(builder, 2, (const char *[]){"values", "indices"}, fields);
}

static sheaf_node *expand_scan(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    sheaf_node *backwards = count > 3 ? operands[3] : sheaf_build_scalar(builder, SHEAF_BOOL, 0);
    return sheaf_build_intrinsic(
        builder, SHEAF_SCAN, 4, (sheaf_node *[]){operands[0], operands[1], operands[2], backwards});
}

static bool is_at_server(const sheaf_type *type) {
    return type->kind == SHEAF_FEDERATED && type->federated.placement == SHEAF_AT_SERVER;
}

static sheaf_node *expand_map(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    bool at_server = is_at_server(operands[1]->type);
    return sheaf_build_intrinsic(builder, at_server ? SHEAF_FEDERATED_APPLY : SHEAF_FEDERATED_MAP,
                                 count, operands);
}

static sheaf_node *expand_mean(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    const sheaf_type *first = operands[0]->type;
    if (count == 2 || (first->kind == SHEAF_STRUCT && first->fields.count == 2))
        return sheaf_build_apply(builder, "federated_weighted_mean", count, operands);
    return sheaf_build_intrinsic(builder, SHEAF_FEDERATED_MEAN, count, operands);
}

/* `f(a, b)` is `f(<a,b>)`. */
static sheaf_node *as_argument(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    return count == 1 ? operands[0] : sheaf_build_struct(builder, count, NULL, operands);
}

static sheaf_node *zip(sheaf_builder *builder, sheaf_intrinsic_id id, sheaf_node *values);

static sheaf_node *zip_field(sheaf_builder *builder, sheaf_intrinsic_id id, sheaf_node *field) {
    if (!field || field->type->kind != SHEAF_STRUCT)
        return field;
    if (field->type->leaf_count || id == SHEAF_SEQUENCE_ZIP)
        return zip(builder, id, field);
    bool at_server = id == SHEAF_FEDERATED_ZIP_AT_SERVER;
    return sheaf_build_intrinsic(
        builder, at_server ? SHEAF_FEDERATED_VALUE_AT_SERVER : SHEAF_FEDERATED_VALUE_AT_CLIENTS, 1,
        &field);
}

/* Zips the inner structs first, so that each intrinsic sees a flat one. */
static sheaf_node *zip(sheaf_builder *builder, sheaf_intrinsic_id id, sheaf_node *values) {
    if (!values)
        return NULL;
    const sheaf_type *type = values->type;
    size_t count = type->kind == SHEAF_STRUCT ? type->fields.count : 0;
    bool is_nested = false;
    for (size_t i = 0; i < count; i++)
        is_nested |= type->fields.types[i]->kind == SHEAF_STRUCT;
    if (is_nested) {
        sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
        for (size_t i = 0; fields && i < count; i++)
            fields[i] = zip_field(builder, id, sheaf_build_item(builder, values, i));
        values = sheaf_build_struct_with(builder, count, type->fields.names, fields);
    }
    return sheaf_build_intrinsic(builder, id, 1, &values);
}

static const sheaf_type *first_leaf(const sheaf_type *type) {
    for (size_t i = 0; type->kind == SHEAF_STRUCT && i < type->fields.count; i++)
        if (type->fields.types[i]->leaf_count)
            return first_leaf(type->fields.types[i]);
    return type;
}

static sheaf_node *expand_zip(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    sheaf_node *values = as_argument(builder, count, operands);
    if (!values)
        return NULL;
    const sheaf_type *leaf = first_leaf(values->type);
    if (values->type->kind != SHEAF_STRUCT || leaf->kind != SHEAF_FEDERATED)
        return SHEAF_REFUSE(builder,
                            "federated_zip: expected a struct of federated values, found %s",
                            sheaf_label(values->type).text);
    return zip(builder,
               is_at_server(leaf) ? SHEAF_FEDERATED_ZIP_AT_SERVER : SHEAF_FEDERATED_ZIP_AT_CLIENTS,
               values);
}

static sheaf_node *expand_zip_at_clients(sheaf_builder *builder, size_t count,
                                         sheaf_node *const *operands) {
    return zip(builder, SHEAF_FEDERATED_ZIP_AT_CLIENTS, as_argument(builder, count, operands));
}

static sheaf_node *expand_zip_at_server(sheaf_builder *builder, size_t count,
                                        sheaf_node *const *operands) {
    return zip(builder, SHEAF_FEDERATED_ZIP_AT_SERVER, as_argument(builder, count, operands));
}

static sheaf_node *expand_sequence_zip(sheaf_builder *builder, size_t count,
                                       sheaf_node *const *operands) {
    return zip(builder, SHEAF_SEQUENCE_ZIP, as_argument(builder, count, operands));
}

static sheaf_node *combine_members(sheaf_builder *builder, const char *op,
                                   sheaf_node *const *operands) {
    sheaf_node *pairs = expand_zip(builder, 2, operands);
    if (!pairs)
        return NULL;
    sheaf_node *pair = sheaf_build_parameter(builder, pairs->type->federated.member);
    sheaf_node *function = sheaf_build_lambda(builder, SHEAF_APPLY(builder, op, pair));
    return SHEAF_APPLY(builder, "federated_map", function, pairs);
}

/* The op on two unplaced values, on the members of two federated ones, or field by field. */
static sheaf_node *combine(sheaf_builder *builder, const char *name, const char *op,
                           sheaf_node *const *operands) {
    if (builder->status)
        return NULL;
    const sheaf_type *left = operands[0]->type, *right = operands[1]->type;
    if (!((left->holds | right->holds) & SHEAF_HOLDS(SHEAF_FEDERATED)))
        return sheaf_build_apply(builder, op, 2, operands);
    if (left->kind == SHEAF_FEDERATED && right->kind == SHEAF_FEDERATED &&
        is_at_server(left) == is_at_server(right))
        return combine_members(builder, op, operands);
    size_t count = left->kind == SHEAF_STRUCT ? left->fields.count : 0;
    if (!count || right->kind != SHEAF_STRUCT || count != right->fields.count ||
        !sheaf_names_accept(left->fields.names, right->fields.names, count))
        return SHEAF_REFUSE(builder, "%s: operand 2: expected a value placed like %s, found %s",
                            name, sheaf_label(left).text, sheaf_label(right).text);
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++) {
        sheaf_node *pair[] = {sheaf_build_item(builder, operands[0], i),
                              sheaf_build_item(builder, operands[1], i)};
        fields[i] = combine(builder, name, op, pair);
    }
    return sheaf_build_struct_with(builder, count, left->fields.names, fields);
}

static sheaf_node *expand_plus(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    (void)count;
    return combine(builder, "generic_plus", "add", operands);
}

static sheaf_node *expand_multiply(sheaf_builder *builder, size_t count,
                                   sheaf_node *const *operands) {
    (void)count;
    return combine(builder, "generic_multiply", "multiply", operands);
}

static sheaf_node *expand_divide(sheaf_builder *builder, size_t count,
                                 sheaf_node *const *operands) {
    (void)count;
    return combine(builder, "generic_divide", "divide", operands);
}

static const sheaf_composite sugar_table[] = {
    {"arange", 1, 1, expand_arange},
    {"federated_map", 2, 2, expand_map},
    {"federated_mean", 1, 2, expand_mean},
    {"federated_zip", 1, UINT_MAX, expand_zip},
    {"federated_zip_at_clients", 1, UINT_MAX, expand_zip_at_clients},
    {"federated_zip_at_server", 1, UINT_MAX, expand_zip_at_server},
    {"from_vector", 2, 2, expand_from_vector},
    {"generic_divide", 2, 2, expand_divide},
    {"generic_multiply", 2, 2, expand_multiply},
    {"generic_plus", 2, 2, expand_plus},
    {"scan", 3, 4, expand_scan},
    {"sequence_zip", 1, UINT_MAX, expand_sequence_zip},
    {"to_vector", 1, 1, expand_to_vector},
    {"top_k", 2, 3, expand_top_k},
};

const sheaf_composite *sheaf_sugar_at(size_t index) {
    return index < SHEAF_COUNT(sugar_table) ? &sugar_table[index] : NULL;
}
