/* Reads a node's attributes, and those of its inputs that must be constants. */
#include "importers/onnx/call.h"

const Sheaf__OnnxAttribute *sheaf_onnx_attribute(sheaf_lowering *call, const char *name,
                                                 onnx_attribute_type type) {
    const Sheaf__OnnxNode *node = onnx_of(call)->node;
    for (size_t i = 0; i < node->n_attribute; i++) {
        if (strcmp(node->attribute[i]->name, name) != 0)
            continue;
        if (node->attribute[i]->type == (int32_t)type)
            return node->attribute[i];
        SHEAF_REFUSE(call->builder, "the attribute %s has the wrong type", name);
    }
    return NULL;
}

int64_t sheaf_onnx_integer(sheaf_lowering *call, const char *name, int64_t fallback) {
    const Sheaf__OnnxAttribute *found = sheaf_onnx_attribute(call, name, ONNX_INTEGER);
    return found ? found->i : fallback;
}

double sheaf_onnx_real(sheaf_lowering *call, const char *name, double fallback) {
    const Sheaf__OnnxAttribute *found = sheaf_onnx_attribute(call, name, ONNX_REAL);
    return found ? found->f : fallback;
}

size_t sheaf_onnx_choice(sheaf_lowering *call, const char *name, const char *const *choices) {
    const Sheaf__OnnxAttribute *found = sheaf_onnx_attribute(call, name, ONNX_STRING);
    for (size_t i = 0; choices[i]; i++)
        if (!found || !strcmp(found->s, choices[i]))
            return i;
    SHEAF_UNSUPPORTED(call->builder, "%s with the %s \"%.100s\"", call->op_name, name,
                      found ? found->s : "");
    return 0;
}

size_t sheaf_onnx_axis(sheaf_lowering *call, int64_t fallback, size_t rank) {
    return sheaf_lower_axis(call, sheaf_onnx_integer(call, "axis", fallback), rank);
}

onnx_list sheaf_onnx_list(sheaf_lowering *call, const char *name, size_t index) {
    const Sheaf__OnnxAttribute *found = sheaf_onnx_attribute(call, name, ONNX_INTEGERS);
    sheaf_node *tensor = index < call->count ? call->in[index] : NULL;
    if (found)
        return (onnx_list){true, found->ints ? found->n_ints : 0, found->ints};
    if (!tensor)
        return (onnx_list){0};
    if (!is_in(tensor, SHEAF_INTEGERS) || rank_of(tensor) > 1)
        SHEAF_REFUSE(call->builder, "expected a list of integers as the %s, found %s", name,
                     sheaf_label(tensor->type).text);
    int64_t count = sheaf_static_count(tensor);
    bool is_known = count >= 0 && (!count || sheaf_static_integer_at(tensor, 0).is_known) &&
                    sheaf_builder_spend(call->builder, (size_t)count);
    int64_t *items =
        sheaf_builder_allocate(call->builder, is_known ? (size_t)count : 0, sizeof *items);
    for (int64_t i = 0; items && is_known && i < count; i++) {
        sheaf_static_integer item = sheaf_static_integer_at(tensor, (size_t)i);
        is_known = item.is_known;
        items[i] = item.number;
    }
    if (!is_known)
        SHEAF_UNSUPPORTED(call->builder, "%s with computed %s", call->op_name, name);
    return (onnx_list){true, !items || has_failed(call) ? 0 : (size_t)count, items};
}

onnx_list sheaf_onnx_axes(sheaf_lowering *call, size_t index, size_t rank) {
    onnx_list given = sheaf_onnx_list(call, "axes", index);
    size_t count = given.is_given ? given.count : rank;
    int64_t *axes = sheaf_builder_allocate(call->builder, count, sizeof *axes);
    uint64_t seen = 0;
    if (rank > SHEAF_MAX_RANK)
        SHEAF_REFUSE(call->builder, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    for (size_t i = 0; axes && !has_failed(call) && i < count; i++) {
        axes[i] = (int64_t)(given.is_given ? sheaf_lower_axis(call, given.items[i], rank) : i);
        if (seen >> axes[i] & 1)
            SHEAF_REFUSE(call->builder, "axis %" PRId64 " is given twice", axes[i]);
        seen |= 1ULL << axes[i];
    }
    return (onnx_list){given.is_given, has_failed(call) ? 0 : count, axes};
}

double sheaf_onnx_constant(sheaf_lowering *call, sheaf_node *tensor, size_t index,
                           const char *what) {
    /* The toolkit folds floats only one at a time, so a vector of them may be left in parts. */
    for (size_t i = 0; is_op(tensor, "concatenate") && rank_of(tensor) == 1 &&
                       i + 1 < tensor->operand_count && size_of(tensor->operands[i], 0) >= 0;
         i++) {
        size_t length = (size_t)size_of(tensor->operands[i], 0);
        if (index < length) {
            tensor = tensor->operands[i];
            break;
        }
        index -= length;
    }
    const sheaf_value *value = is_literal(tensor) ? tensor->detail.value : NULL;
    if (!value)
        SHEAF_UNSUPPORTED(call->builder, "%s with a computed %s", call->op_name, what);
    else if (index >= value->tensor.count || !is_in(tensor, SHEAF_NUMBERS | SHEAF_BOOLEANS))
        SHEAF_REFUSE(call->builder, "its %s cannot be %s", what, sheaf_label(tensor->type).text);
    else
        return sheaf_real_at(value->tensor.dtype, value->tensor.elements, index);
    return 0;
}

sheaf_node *sheaf_onnx_literal(sheaf_lowering *call, sheaf_dtype dtype, size_t rank,
                               const int64_t *sizes, const void *elements) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    if (has_failed(call) ||
        !sheaf_builder_check(call->builder,
                             sheaf_value_tensor(dtype, rank, sizes, elements, &value)))
        return NULL;
    return sheaf_build_literal(call->builder, value);
}
