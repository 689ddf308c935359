/* The shape of one example, or of one tensor of weights. */
#ifndef SHEAF_DATASETS_SHAPE_H
#define SHEAF_DATASETS_SHAPE_H

#include "serialization/json/catalog.h"
#include "values/value.h"

/* There is always room for a batch's axis before these. */
typedef struct sheaf_extent {
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK - 1];
} sheaf_extent;

/* An array of sizes, each at least `least`. */
SHEAF_MUST_USE sheaf_status sheaf_extent_read(sheaf_json place, int64_t least, sheaf_extent *out);

/* The product of the sizes, or SIZE_MAX if that is more. */
size_t sheaf_extent_count(const sheaf_extent *extent);

bool sheaf_extent_equal(const sheaf_extent *a, const sheaf_extent *b);

/* As the type of a float32 tensor. */
sheaf_type_label sheaf_extent_label(const sheaf_extent *extent);

/* Fails beyond the int32 sizes of a computation. The error calls the extent `what`. */
SHEAF_MUST_USE sheaf_status sheaf_extent_check(sheaf_json place, const char *what,
                                               const sheaf_extent *extent);

static inline int64_t sheaf_extent_last(const sheaf_extent *extent) {
    return extent->sizes[extent->rank - 1];
}

/* The type of a batch of such examples. */
SHEAF_MUST_USE sheaf_status sheaf_extent_batch_type(const sheaf_extent *row, sheaf_dtype dtype,
                                                    sheaf_type **out);

/* A view of a tensor whose rows have as many elements, with rows of this shape. */
SHEAF_MUST_USE sheaf_status sheaf_extent_view_rows(const sheaf_extent *row,
                                                   const sheaf_value *tensor, sheaf_value **out);

#endif
