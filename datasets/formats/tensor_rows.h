/* Helpers for a tensor whose first axis counts the rows of a file. */
#ifndef SHEAF_DATASETS_FORMATS_TENSOR_ROWS_H
#define SHEAF_DATASETS_FORMATS_TENSOR_ROWS_H

#include "values/value.h"

/* A tensor of `rows` by `columns`, or a vector if `columns` is 0, over the plain memory that
 * `*elements` points to. Takes that, even on failure, and leaves NULL. */
SHEAF_MUST_USE sheaf_status sheaf_tensor_adopt(sheaf_dtype dtype, size_t rows, size_t columns,
                                               void *elements, sheaf_value **out);

/* 0 for a scalar. */
static inline size_t sheaf_tensor_rows(const sheaf_value *tensor) {
    return tensor->tensor.rank ? (size_t)tensor->tensor.sizes[0] : 0;
}

/* The elements in each row; 0 if there are no rows. */
static inline size_t sheaf_tensor_row_size(const sheaf_value *tensor) {
    return sheaf_tensor_rows(tensor) ? tensor->tensor.count / sheaf_tensor_rows(tensor) : 0;
}

/* The row that has element `index`. */
static inline size_t sheaf_tensor_row_of(const sheaf_value *tensor, size_t index) {
    size_t each = sheaf_tensor_row_size(tensor);
    return each ? index / each : 0;
}

static inline sheaf_type_label sheaf_label_of_tensor(const sheaf_value *tensor) {
    return sheaf_tensor_label(tensor->tensor.dtype, tensor->tensor.rank, tensor->tensor.sizes);
}

#endif
