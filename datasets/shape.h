/* The shape of one example, or of one tensor of weights. */
#ifndef SHEAF_DATASETS_SHAPE_H
#define SHEAF_DATASETS_SHAPE_H

#include "serialization/json/job_keys.h"
#include "values/value.h"

/* There is always room for a batch's axis before these. */
typedef struct sheaf_shape {
    size_t rank;
    int64_t sizes[SHEAF_MAX_RANK - 1];
} sheaf_shape;

/* An array of sizes, each at least `least`. */
SHEAF_MUST_USE sheaf_status sheaf_shape_read(sheaf_json place, int64_t least, sheaf_shape *out);

/* The product of the sizes, or SIZE_MAX if that is more. */
size_t sheaf_shape_elements(const sheaf_shape *shape);

bool sheaf_shape_equal(const sheaf_shape *a, const sheaf_shape *b);

/* As the type of a float32 tensor. */
sheaf_type_label sheaf_shape_label(const sheaf_shape *shape);

/* Fails beyond the int32 sizes of a computation. The error calls the shape `what`. */
SHEAF_MUST_USE sheaf_status sheaf_shape_check_size(sheaf_json place, const char *what,
                                                   const sheaf_shape *shape);

static inline int64_t sheaf_shape_last(const sheaf_shape *shape) {
    return shape->sizes[shape->rank - 1];
}

/* The type of a batch of such examples. */
SHEAF_MUST_USE sheaf_status sheaf_shape_batch_type(const sheaf_shape *row, sheaf_dtype dtype,
                                                   sheaf_type **out);

/* A view of a tensor whose rows have as many elements, with rows of this shape. */
SHEAF_MUST_USE sheaf_status sheaf_shape_view_rows(const sheaf_shape *row, const sheaf_value *tensor,
                                                  sheaf_value **out);

#endif
