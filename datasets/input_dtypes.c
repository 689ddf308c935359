#include "datasets/input_dtypes.h"

sheaf_input_dtypes *sheaf_input_dtypes_create(size_t count) {
    sheaf_input_dtypes *dtypes =
        sheaf_object_create(sizeof *dtypes + count * sizeof *dtypes->runs, NULL);
    if (dtypes)
        dtypes->count = count;
    return dtypes;
}

bool sheaf_input_dtypes_have(const sheaf_input_dtypes *dtypes, unsigned families) {
    for (size_t i = 0; dtypes && i < dtypes->count; i++)
        if (sheaf_dtype_in(dtypes->runs[i].dtype, families))
            return true;
    return !dtypes && sheaf_dtype_in(SHEAF_FLOAT32, families);
}

sheaf_dtype sheaf_stored_dtype(const sheaf_input_dtypes *dtypes) {
    bool fits_float32 = true, is_mixed = false;
    for (size_t i = 0; dtypes && i < dtypes->count; i++) {
        sheaf_dtype dtype = dtypes->runs[i].dtype;
        fits_float32 &= dtype == SHEAF_FLOAT32 || sheaf_dtypes[dtype].size < sizeof(float);
        is_mixed |= dtype != dtypes->runs[0].dtype;
    }
    return fits_float32 ? SHEAF_FLOAT32 : is_mixed ? SHEAF_FLOAT64 : dtypes->runs[0].dtype;
}

size_t sheaf_low_columns(const sheaf_input_dtypes *dtypes) {
    size_t count = 0;
    if (sheaf_stored_dtype(dtypes) != SHEAF_FLOAT64)
        return 0;
    for (size_t i = 0; i < dtypes->count; i++)
        count += sheaf_is_long_integer(dtypes->runs[i].dtype) ? dtypes->runs[i].length : 0;
    return count;
}
