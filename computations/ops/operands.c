/* What ops share: reading and writing operands, and the checks and shape arithmetic of type rules.
 */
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
        SHEAF_EACH_PACED (i, count, 1)
            ((sheaf_string *)tensor->elements)[i] = (sheaf_string){"", 0};
    else
        sheaf_paced_clear(tensor->elements, count * element_size(tensor));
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

sheaf_status sheaf_unexpected(const char *wanted, const sheaf_operand *found) {
    return sheaf_fail(SHEAF_INVALID, "expected %s, found %s", wanted,
                      sheaf_operand_label(found).text);
}

sheaf_status sheaf_mismatched(const sheaf_operand *a, const sheaf_operand *b, const char *problem) {
    return sheaf_fail(SHEAF_INVALID, "%s and %s %s", sheaf_operand_label(a).text,
                      sheaf_operand_label(b).text, problem);
}

sheaf_status sheaf_check_family(const sheaf_operand *tensor, unsigned families) {
    static const struct {
        unsigned families;
        const char *name;
    } names[] = {
        {SHEAF_BOOLEANS, "bool"},
        {SHEAF_INTEGERS, "integers"},
        {SHEAF_FLOATS, "float32 or float64"},
        {SHEAF_NUMBERS, "integers, float32 or float64"},
        {ORDERED, "bool, integers, float32 or float64"},
        {ORDERED | SHEAF_STRINGS, "bool, integers, float32, float64 or str"},
    };
    if (sheaf_dtype_in(tensor->dtype, families))
        return SHEAF_OK;
    bool is_numeric = sheaf_dtype_in(tensor->dtype, SHEAF_BOOLEANS | SHEAF_INTEGERS | SHEAF_HALVES);
    const char *advice =
        is_numeric && families & SHEAF_FLOATS ? "convert it with cast(x, float32)" : NULL;
    for (size_t i = 0; i < SHEAF_COUNT(names); i++)
        if (names[i].families == families)
            return sheaf_advise(sheaf_unexpected(names[i].name, tensor), advice);
    return sheaf_unexpected("another dtype", tensor);
}

sheaf_status sheaf_check_same_dtype(const sheaf_operand *a, const sheaf_operand *b) {
    return a->dtype == b->dtype ? SHEAF_OK
                                : sheaf_mismatched(a, b, "differ in dtype; cast one of them");
}

sheaf_status sheaf_check_has_axis(const sheaf_operand *tensor) {
    return tensor->rank ? SHEAF_OK : sheaf_unexpected("at least one axis", tensor);
}

sheaf_status sheaf_check_list(const sheaf_operand *list, const char *wanted) {
    if (list->rank == 1 && list->sizes[0] == 0)
        return SHEAF_OK; /* `[]`, whatever dtype it was given */
    if (list->rank > 1 || !sheaf_dtype_in(list->dtype, SHEAF_INTEGERS))
        return sheaf_unexpected(wanted, list);
    if (!list->elements)
        return sheaf_fail(SHEAF_INVALID, "expected %s, found a computed %s", wanted,
                          sheaf_operand_label(list).text);
    if (element_count(list) > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    return SHEAF_OK;
}

sheaf_status sheaf_check_axes(const sheaf_operand *axes, size_t rank) {
    if (!axes)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_check_list(axes, "a literal axis"));
    unsigned seen = 0;
    for (size_t i = 0; i < element_count(axes); i++) {
        wide_integer axis = integer_at(axes, i);
        if (axis < -(wide_integer)rank || axis >= (wide_integer)rank)
            return sheaf_fail(SHEAF_INVALID, "axis %s is out of range for rank %zu",
                              sheaf_integer_label(axis).text, rank);
        unsigned bit = 1U << sheaf_axis_at(axes, i, rank);
        if (seen & bit)
            return sheaf_fail(SHEAF_INVALID, "axis %d is repeated", (int)axis);
        seen |= bit;
    }
    return SHEAF_OK;
}

sheaf_status sheaf_check_axis(const sheaf_operand *axis, size_t rank) {
    if (axis && axis->rank)
        return sheaf_unexpected("a single axis", axis);
    return sheaf_check_axes(axis, rank);
}

sheaf_status sheaf_append_size(sheaf_operand *result, wide_integer size) {
    if (result->rank == SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "a tensor has at most %d axes", SHEAF_MAX_RANK);
    if (size > INT64_MAX)
        return sheaf_fail(SHEAF_INVALID, "the result would be too large");
    result->sizes[result->rank++] = (int64_t)size;
    return SHEAF_OK;
}

sheaf_status sheaf_append_count(sheaf_operand *result, const sheaf_operand *count) {
    if (count->rank)
        return sheaf_unexpected("a single size", count);
    return sheaf_append_list(result, count, 0);
}

sheaf_status sheaf_append_list(sheaf_operand *result, const sheaf_operand *list, int64_t least) {
    SHEAF_TRY(sheaf_check_list(list, "literal sizes"));
    for (size_t i = 0; i < element_count(list); i++) {
        wide_integer size = integer_at(list, i);
        if (size < least)
            return sheaf_fail(SHEAF_INVALID, "size %" PRId64 " is negative", (int64_t)size);
        SHEAF_TRY(sheaf_append_size(result, size));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_merge_shape(sheaf_operand *result, const sheaf_operand *other) {
    sheaf_operand merged = *result;
    bool fits = merged.rank == other->rank;
    for (size_t axis = 0; fits && axis < merged.rank; axis++)
        fits = merge_size(&merged.sizes[axis], other->sizes[axis]);
    if (!fits)
        return sheaf_mismatched(result, other, "differ in shape");
    *result = merged;
    return SHEAF_OK;
}

/* Shapes line up at their last axes, and have size 1 before their first. */
static int64_t size_from_end(const sheaf_operand *tensor, size_t back) {
    return back <= tensor->rank ? tensor->sizes[tensor->rank - back] : 1;
}

bool sheaf_broadcast_shape(sheaf_operand *result, const sheaf_operand *other) {
    sheaf_operand both = {.rank = result->rank > other->rank ? result->rank : other->rank};
    for (size_t back = 1; back <= both.rank; back++) {
        int64_t size = size_from_end(result, back), other_size = size_from_end(other, back);
        if (size == 1)
            size = other_size;
        else if (other_size != 1 && !merge_size(&size, other_size))
            return false;
        both.sizes[both.rank - back] = size;
    }
    take_shape(result, &both);
    return true;
}

sheaf_status sheaf_check_broadcasts_to(const sheaf_operand *from, const sheaf_operand *to) {
    bool fits = from->rank <= to->rank;
    for (size_t back = 1; fits && back <= from->rank; back++) {
        int64_t size = size_from_end(from, back);
        fits = size == 1 || merge_size(&size, size_from_end(to, back));
    }
    if (fits)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%s does not broadcast to %s", sheaf_operand_label(from).text,
                      sheaf_operand_label(to).text);
}
