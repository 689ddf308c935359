#include "datasets/shape.h"

#include <string.h>

sheaf_status sheaf_shape_read(sheaf_json place, int64_t least, sheaf_shape *out) {
    SHEAF_TRY(sheaf_json_array(place, 1, SHEAF_COUNT(out->sizes), &out->rank));
    for (size_t axis = 0; axis < out->rank; axis++)
        SHEAF_TRY(
            sheaf_json_integer(sheaf_json_item(place, axis), least, INT32_MAX, &out->sizes[axis]));
    return SHEAF_OK;
}

size_t sheaf_shape_elements(const sheaf_shape *shape) {
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(count, shape->sizes[axis], &count))
            return SIZE_MAX;
    return count;
}

bool sheaf_shape_equal(const sheaf_shape *a, const sheaf_shape *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, a->rank * sizeof *a->sizes);
}

sheaf_type_label sheaf_shape_label(const sheaf_shape *shape) {
    return sheaf_tensor_label(SHEAF_FLOAT32, shape->rank, shape->sizes);
}

sheaf_status sheaf_shape_check_size(sheaf_json place, const char *what, const sheaf_shape *shape) {
    if (sheaf_shape_elements(shape) <= INT32_MAX)
        return SHEAF_OK;
    return sheaf_json_fail(place, "the %s, %s, is beyond the limit of %d numbers", what,
                           sheaf_shape_label(shape).text, INT32_MAX);
}

sheaf_status sheaf_shape_batch_type(const sheaf_shape *row, sheaf_dtype dtype, sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK] = {SHEAF_ANY_SIZE};
    memcpy(sizes + 1, row->sizes, row->rank * sizeof *sizes);
    return sheaf_type_tensor(dtype, row->rank + 1, sizes, out);
}

sheaf_status sheaf_shape_view_rows(const sheaf_shape *row, const sheaf_value *tensor,
                                   sheaf_value **out) {
    int64_t sizes[SHEAF_MAX_RANK] = {tensor->tensor.sizes[0]};
    memcpy(sizes + 1, row->sizes, row->rank * sizeof *sizes);
    return sheaf_tensor_view(tensor->tensor.dtype, row->rank + 1, sizes, tensor->tensor.elements,
                             tensor, out);
}
