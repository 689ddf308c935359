#include "learning/extent.h"

sheaf_status sheaf_extent_read(sheaf_json place, int64_t least, sheaf_extent *out) {
    SHEAF_TRY(sheaf_json_array(place, 1, SHEAF_COUNT(out->sizes), &out->rank));
    for (size_t axis = 0; axis < out->rank; axis++)
        SHEAF_TRY(
            sheaf_json_integer(sheaf_json_item(place, axis), least, INT32_MAX, &out->sizes[axis]));
    return SHEAF_OK;
}

size_t sheaf_extent_count(const sheaf_extent *extent) {
    size_t count = 1;
    for (size_t axis = 0; axis < extent->rank; axis++)
        if (__builtin_mul_overflow(count, extent->sizes[axis], &count))
            return SIZE_MAX;
    return count;
}
