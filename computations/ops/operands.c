/* Reading and writing operands, and making them out of nodes. */
#include <stdio.h>

#include "computations/ops/ops.h"

void sheaf_integer_put(sheaf_dtype dtype, void *elements, size_t index, uint64_t integer) {
    switch (sheaf_dtypes[dtype].size) {
    case sizeof(uint8_t):
        ((uint8_t *)elements)[index] = (uint8_t)integer;
        break;
    case sizeof(uint16_t):
        ((uint16_t *)elements)[index] = (uint16_t)integer;
        break;
    case sizeof(uint32_t):
        ((uint32_t *)elements)[index] = (uint32_t)integer;
        break;
    default:
        ((uint64_t *)elements)[index] = integer;
    }
}

void sheaf_operand_clear(const sheaf_operand *tensor) {
    size_t count = element_count(tensor);
    if (tensor->dtype == SHEAF_STR)
        for (size_t i = 0; i < count; i++)
            ((sheaf_string *)tensor->elements)[i] = (sheaf_string){"", 0};
    else if (count)
        memset(tensor->elements, 0, count * element_size(tensor));
}

size_t sheaf_axis_at(const sheaf_operand *axes, size_t index, size_t rank) {
    wide_integer axis = axes ? integer_at(axes, index) : 0;
    return (size_t)(axis < 0 ? axis + rank : axis);
}

unsigned sheaf_axis_bits(const sheaf_operand *axes, size_t rank) {
    if (!axes)
        return (1U << rank) - 1;
    unsigned bits = 0;
    for (size_t i = 0; i < element_count(axes); i++)
        bits |= 1U << sheaf_axis_at(axes, i, rank);
    return bits;
}

sheaf_type_label sheaf_operand_label(const sheaf_operand *tensor) {
    return sheaf_tensor_label(tensor->dtype, tensor->rank, tensor->sizes);
}

sheaf_type_label sheaf_integer_label(wide_integer integer) {
    sheaf_type_label label;
    snprintf(label.text, sizeof label.text, "%s%" PRIu64, integer < 0 ? "-" : "",
             (uint64_t)(integer < 0 ? -integer : integer));
    return label;
}

sheaf_operand sheaf_operand_of_node(const sheaf_node *tensor) {
    sheaf_operand operand = {.dtype = tensor->type->tensor.dtype, .rank = rank_of(tensor)};
    for (size_t axis = 0; axis < operand.rank; axis++)
        operand.sizes[axis] = tensor->type->tensor.sizes[axis];
    if (tensor->form == SHEAF_FORM_LITERAL)
        operand.elements = tensor->detail.value->tensor.elements;
    return operand;
}

sheaf_node *sheaf_identity_gradient(sheaf_backward *step) {
    return step->gradient;
}
