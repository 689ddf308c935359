/* Syntactic sugar: functions that expand to intrinsics and ops, and leave no node of their own. */
#include <limits.h>

#include "computations/intrinsic.h"
#include "computations/scope.h"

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
    {"federated_map", 2, 2, expand_map},
    {"federated_mean", 1, 2, expand_mean},
    {"federated_zip", 1, UINT_MAX, expand_zip},
    {"federated_zip_at_clients", 1, UINT_MAX, expand_zip_at_clients},
    {"federated_zip_at_server", 1, UINT_MAX, expand_zip_at_server},
    {"from_vector", 2, 2, expand_from_vector},
    {"generic_divide", 2, 2, expand_divide},
    {"generic_multiply", 2, 2, expand_multiply},
    {"generic_plus", 2, 2, expand_plus},
    {"sequence_zip", 1, UINT_MAX, expand_sequence_zip},
    {"to_vector", 1, 1, expand_to_vector},
};

const sheaf_composite *sheaf_sugar_at(size_t index) {
    return index < SHEAF_COUNT(sugar_table) ? &sugar_table[index] : NULL;
}
