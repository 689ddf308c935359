/* A struct of tensors as one vector, and back. */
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

sheaf_node *sheaf_build_to_vector(sheaf_builder *builder, size_t count,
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

sheaf_node *sheaf_build_from_vector(sheaf_builder *builder, size_t count,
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
