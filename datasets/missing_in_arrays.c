/* Applies data.missing to the NaNs of arrays. Means are filled in later, by encoding/encode.c. */
#include "datasets/array_examples.h"

#include <string.h>

#include "datasets/formats/tensor_rows.h"

/* The first NaN from element `index` on, or else the count of elements. */
static size_t next_nan(const sheaf_value *array, size_t index) {
    sheaf_dtype dtype = array->tensor.dtype;
    if (!array->tensor.rank || !sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return array->tensor.count;
    while (index < array->tensor.count &&
           !isnan(sheaf_real_at(dtype, array->tensor.elements, index)))
        index++;
    return index;
}

/* In a copy, since the array may be a view of its file. */
static sheaf_status zero_nans(sheaf_value **array) {
    sheaf_value *stored = *array, *copy;
    size_t size = sheaf_dtypes[stored->tensor.dtype].size, i = next_nan(stored, 0);
    if (i == stored->tensor.count)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_value_tensor(stored->tensor.dtype, stored->tensor.rank, stored->tensor.sizes,
                                 stored->tensor.elements, &copy));
    for (; i < stored->tensor.count; i = next_nan(stored, i + 1))
        memset((char *)copy->tensor.elements + i * size, 0, size);
    sheaf_release(stored);
    *array = copy;
    return SHEAF_OK;
}

/* Sets the mark of each row that has a NaN. `marks` are created when the first is found. */
static sheaf_status mark_rows(const sheaf_value *array, sheaf_value **marks) {
    for (size_t i = next_nan(array, 0); i < array->tensor.count; i = next_nan(array, i + 1)) {
        if (!*marks)
            SHEAF_TRY(sheaf_value_tensor(SHEAF_FLOAT32, 1, array->tensor.sizes, NULL, marks));
        ((float *)(*marks)->tensor.elements)[sheaf_tensor_row_of(array, i)] = 1;
    }
    return SHEAF_OK;
}

static sheaf_status drop_rows(const float *marks, sheaf_value **array) {
    sheaf_value *stored = *array, *kept = NULL;
    size_t bytes = sheaf_tensor_row_size(stored) * sheaf_dtypes[stored->tensor.dtype].size;
    SHEAF_SCOPED_MEMORY char *elements = sheaf_allocate(sheaf_tensor_rows(stored), bytes);
    if (!elements)
        return sheaf_no_memory();
    int64_t sizes[SHEAF_MAX_RANK];
    memcpy(sizes, stored->tensor.sizes, stored->tensor.rank * sizeof *sizes);
    sizes[0] = 0;
    for (size_t row = 0; row < sheaf_tensor_rows(stored); row++)
        if (marks[row] == 0)
            memcpy(elements + (size_t)sizes[0]++ * bytes,
                   (const char *)stored->tensor.elements + row * bytes, bytes);
    SHEAF_TRY(
        sheaf_value_tensor(stored->tensor.dtype, stored->tensor.rank, sizes, elements, &kept));
    sheaf_release(stored);
    *array = kept;
    return SHEAF_OK;
}

/* Arrays that differ in length are left for the error that says so. */
static sheaf_status drop_incomplete(sheaf_missing policy, sheaf_raw_examples *raw) {
    SHEAF_SCOPED sheaf_value *marks = NULL;
    sheaf_value **arrays[] = {&raw->x, &raw->y, &raw->owners, &raw->x_remainders,
                              &raw->y_remainders};
    size_t rows = sheaf_tensor_rows(raw->x);
    for (size_t i = 0; i < SHEAF_COUNT(arrays); i++)
        if (*arrays[i] && sheaf_tensor_rows(*arrays[i]) != rows)
            return SHEAF_OK;
    if (policy == SHEAF_MISSING_DROPS_ROW)
        SHEAF_TRY(mark_rows(raw->x, &marks));
    if (raw->y)
        SHEAF_TRY(mark_rows(raw->y, &marks));
    if (raw->owners)
        SHEAF_TRY(mark_rows(raw->owners, &marks));
    for (size_t i = 0; marks && i < SHEAF_COUNT(arrays); i++)
        if (*arrays[i])
            SHEAF_TRY(drop_rows(marks->tensor.elements, arrays[i]));
    raw->dropped += rows - sheaf_tensor_rows(raw->x);
    return SHEAF_OK;
}

sheaf_status sheaf_apply_missing(sheaf_missing policy, sheaf_raw_examples *raw) {
    if (policy == SHEAF_MISSING_IS_ERROR)
        return SHEAF_OK;
    SHEAF_TRY(drop_incomplete(policy, raw));
    return policy == SHEAF_MISSING_IS_ZERO ? zero_nans(&raw->x) : SHEAF_OK;
}

sheaf_status sheaf_mark_missing(sheaf_missing policy, sheaf_raw_examples *raw,
                                sheaf_value **dropped) {
    if (policy != SHEAF_MISSING_DROPS_ROW)
        return SHEAF_OK;
    SHEAF_TRY(mark_rows(raw->x, dropped));
    return zero_nans(&raw->x);
}
