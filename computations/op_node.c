/* Applying ops: to tensors, and leaf by leaf to structs and bare numbers. */
#include <math.h>

#include "computations/ops/ops.h"
#include "computations/scope.h"

enum {
    MOST_LEAFWISE_OPERANDS = 4
};

sheaf_status sheaf_describe_operand(const sheaf_op *op, size_t index, const sheaf_node *node,
                                    sheaf_operand *out) {
    static const char *const advice[] = {
        [SHEAF_FEDERATED] =
            "compute on it with federated_map, or aggregate it, as federated_sum does",
        [SHEAF_SEQUENCE] = "compute on it with sequence_map or sequence_reduce",
    };
    const sheaf_type *type = node->type;
    if (type->kind != SHEAF_TENSOR)
        return sheaf_advise(sheaf_fail(SHEAF_INVALID,
                                       "%s: operand %zu: expected a tensor, found %s", op->name,
                                       index + 1, sheaf_label(type).text),
                            type->kind < SHEAF_COUNT(advice) ? advice[type->kind] : NULL);
    *out = sheaf_operand_of_node(node);
    return SHEAF_OK;
}

static bool has_type(const sheaf_operand *tensor, const sheaf_type *type) {
    if (tensor->dtype != type->tensor.dtype || tensor->rank != type->tensor.rank)
        return false;
    for (size_t i = 0; i < tensor->rank; i++)
        if (tensor->sizes[i] != type->tensor.sizes[i])
            return false;
    return true;
}

static sheaf_status infer_type(const sheaf_op *op, size_t count, sheaf_node *const *nodes,
                               sheaf_type **out) {
    SHEAF_SCOPED_MEMORY sheaf_operand *operands = sheaf_allocate(count, sizeof *operands);
    if (!operands)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_describe_operand(op, i, nodes[i], &operands[i]));
    sheaf_operand result = {0};
    SHEAF_TRY(sheaf_op_infer(op, count, operands, &result));
    for (size_t i = 0; i < count; i++) {
        if (has_type(&result, nodes[i]->type)) {
            *out = sheaf_retain(nodes[i]->type);
            return SHEAF_OK;
        }
    }
    return sheaf_annotate(sheaf_type_tensor(result.dtype, result.rank, result.sizes, out), "%s",
                          op->name);
}

/* A cast has one form, so that it prints as `cast(x, dtype)`; one that changes nothing has none. */
static sheaf_node *add_cast(sheaf_builder *builder, sheaf_node draft) {
    sheaf_dtype dtype = draft.operands[1]->type->tensor.dtype;
    if (draft.operands[0]->type->tensor.dtype == dtype) {
        sheaf_release(draft.type);
        return draft.operands[0];
    }
    draft.operands[1] = sheaf_build_scalar(builder, dtype, 0);
    return sheaf_builder_add_typed(builder, draft);
}

sheaf_node *sheaf_build_op(sheaf_builder *builder, const sheaf_op *op, size_t count,
                           sheaf_node *const *operands) {
    sheaf_node draft = {.form = SHEAF_FORM_OP,
                        .detail.op = op,
                        .operand_count = count,
                        .operands = sheaf_builder_gather(builder, count, operands)};
    if (!draft.operands ||
        !sheaf_builder_check(builder, infer_type(op, count, draft.operands, &draft.type)))
        return NULL;
    return op->kind == SHEAF_OP_CAST ? add_cast(builder, draft)
                                     : sheaf_builder_add_typed(builder, draft);
}

/* The dtype that bare numbers take among `operands`. */
static sheaf_dtype common_dtype(size_t count, sheaf_node *const *operands) {
    sheaf_dtype dtype = SHEAF_INT32;
    for (size_t i = 0; i < count; i++) {
        if (operands[i]->bare && !operands[i]->bare->written_whole)
            dtype = SHEAF_FLOAT32;
        else if (!operands[i]->bare && operands[i]->type->kind == SHEAF_TENSOR)
            return operands[i]->type->tensor.dtype;
    }
    return dtype;
}

static sheaf_node *negate(sheaf_builder *builder, sheaf_number number) {
    bool is_whole_zero = number.written_whole && number.exact && !number.magnitude;
    if (!is_whole_zero) {
        number.negative = !number.negative;
        number.real = -number.real;
        number.single = -number.single;
    }
    return sheaf_build_number(builder, number);
}

/* Whether these are all bare whole numbers, and one comes from an option. */
static bool are_whole_options(size_t count, sheaf_node *const *operands) {
    bool has_option = false;
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]->bare || !operands[i]->bare->written_whole)
            return false;
        has_option |= operands[i]->bare->is_whole_option;
    }
    return has_option;
}

/* The result as a bare number, so that `1 - options.rate` can still meet a float; or NULL. */
static sheaf_node *fold_options(sheaf_builder *builder, int operation, double a, double b) {
    double result = operation == SHEAF_ADD        ? a + b
                    : operation == SHEAF_SUBTRACT ? a - b
                    : operation == SHEAF_MULTIPLY ? a * b
                                                  : NAN;
    if (!(fabs(a) <= INT32_MAX && fabs(b) <= INT32_MAX && fabs(result) <= INT32_MAX))
        return NULL;
    sheaf_number number = sheaf_number_of_integer((int64_t)result);
    number.is_whole_option = true;
    return sheaf_build_number(builder, number);
}

static sheaf_node *apply_to_leaves(sheaf_builder *builder, const sheaf_op *op, size_t count,
                                   sheaf_node *const *leaves) {
    if (op->kind == SHEAF_OP_CAST)
        return sheaf_build_op(builder, op, count, leaves);
    if (op->operation == SHEAF_NEGATIVE && leaves[0]->bare)
        return negate(builder, *leaves[0]->bare);
    size_t first = op->operation == SHEAF_WHERE; /* a condition keeps its own dtype */
    sheaf_dtype dtype = common_dtype(count - first, leaves + first);
    if (are_whole_options(count, leaves)) {
        sheaf_node *folded =
            count == 2 && !op->library
                ? fold_options(builder, op->operation, leaves[0]->bare->real, leaves[1]->bare->real)
                : NULL;
        if (folded)
            return folded;
        dtype = sheaf_dtype_in(dtype, op->families) ? dtype : SHEAF_FLOAT32;
    }
    sheaf_node *operands[MOST_LEAFWISE_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        bool adapts = i >= first && leaves[i]->bare;
        operands[i] = adapts ? sheaf_build_number_as(builder, *leaves[i]->bare, dtype) : leaves[i];
    }
    return sheaf_build_op(builder, op, count, operands);
}

/* Whether the types are structs in the same places, and give no field two different names. */
static bool have_one_shape(const sheaf_type *a, const sheaf_type *b) {
    if (a == b || a->kind != SHEAF_STRUCT || b->kind != SHEAF_STRUCT)
        return (a->kind == SHEAF_STRUCT) == (b->kind == SHEAF_STRUCT);
    size_t count = a->fields.count;
    if (count != b->fields.count || !(sheaf_names_accept(a->fields.names, b->fields.names, count) ||
                                      sheaf_names_accept(b->fields.names, a->fields.names, count)))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!have_one_shape(a->fields.types[i], b->fields.types[i]))
            return false;
    return true;
}

static sheaf_status check_shapes(const sheaf_op *op, size_t count, sheaf_node *const *operands) {
    for (size_t i = 0; i < count; i++) {
        const sheaf_type *model = operands[i]->type;
        for (size_t j = 0; model->kind == SHEAF_STRUCT && j < count; j++) {
            const sheaf_type *other = operands[j]->type;
            bool is_scalar = other->kind == SHEAF_TENSOR && !other->tensor.rank;
            if (!is_scalar && !have_one_shape(model, other))
                return sheaf_fail(
                    SHEAF_INVALID,
                    "%s: operand %zu: expected a scalar or a struct shaped like %s, found %s",
                    op->name, j + 1, sheaf_label(model).text, sheaf_label(other).text);
        }
    }
    return SHEAF_OK;
}

/* The struct among `operands` that names the most fields, or NULL if there is no struct. */
static const sheaf_type *model_struct(size_t count, sheaf_node *const *operands) {
    const sheaf_type *model = NULL;
    for (size_t i = 0; i < count; i++) {
        const sheaf_type *type = operands[i]->type;
        if (type->kind == SHEAF_STRUCT &&
            (!model ||
             !sheaf_names_accept(model->fields.names, type->fields.names, type->fields.count)))
            model = type;
    }
    return model;
}

static sheaf_node *apply_to_fields(sheaf_builder *builder, const sheaf_op *op, size_t count,
                                   sheaf_node *const *operands) {
    if (!sheaf_builder_validate(builder, count, operands))
        return NULL;
    const sheaf_type *model = model_struct(count, operands);
    if (!model)
        return apply_to_leaves(builder, op, count, operands);
    sheaf_node **fields = sheaf_builder_allocate(builder, model->fields.count, sizeof *fields);
    for (size_t field = 0; !builder->status && field < model->fields.count; field++) {
        sheaf_node *parts[MOST_LEAFWISE_OPERANDS];
        for (size_t i = 0; i < count; i++)
            parts[i] = operands[i]->type->kind == SHEAF_STRUCT
                           ? sheaf_build_item(builder, operands[i], field)
                           : operands[i];
        fields[field] = apply_to_fields(builder, op, count, parts);
    }
    return sheaf_build_struct_with(builder, model->fields.count, model->fields.names, fields);
}

sheaf_node *sheaf_build_leafwise(sheaf_builder *builder, const sheaf_op *op, size_t count,
                                 sheaf_node *const *operands) {
    if (!count || count > MOST_LEAFWISE_OPERANDS)
        return sheaf_build_op(builder, op, count, operands);
    if (!sheaf_builder_check(builder, check_shapes(op, count, operands)))
        return NULL;
    return apply_to_fields(builder, op, count, operands);
}

sheaf_node *sheaf_build_cast(sheaf_builder *builder, sheaf_node *operand, sheaf_dtype dtype) {
    return SHEAF_APPLY(builder, "cast", operand, sheaf_build_scalar(builder, dtype, 0));
}
