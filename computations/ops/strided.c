#include "computations/ops/strided.h"

#include "computations/ops/ops.h"

sheaf_strided sheaf_strided_of(const sheaf_operand *tensor) {
    sheaf_strided layout = {.first = tensor->elements};
    ptrdiff_t stride = (ptrdiff_t)element_size(tensor);
    for (size_t axis = tensor->rank; axis-- > 0; stride *= tensor->sizes[axis])
        layout.strides[axis] = stride;
    return layout;
}

/* The axes from `rank` on are dense on both sides, and are copied as one run of bytes. */
typedef struct walk {
    size_t rank, run;
    const int64_t *sizes;
    const ptrdiff_t *to, *from;
} walk;

static void copy_axis(const walk *copy, size_t axis, char *to, const char *from) {
    ptrdiff_t size = copy->sizes[axis], to_stride = copy->to[axis], from_stride = copy->from[axis];
    if (axis + 1 < copy->rank)
        for (ptrdiff_t i = 0; i < size; i++)
            copy_axis(copy, axis + 1, to + i * to_stride, from + i * from_stride);
    else
        for (ptrdiff_t i = 0; i < size; i++)
            copy_bytes(to + i * to_stride, from + i * from_stride, copy->run);
}

static bool extends_run(const walk *copy, size_t axis) {
    ptrdiff_t run = (ptrdiff_t)copy->run;
    return copy->sizes[axis] == 1 || (copy->to[axis] == run && copy->from[axis] == run);
}

void sheaf_strided_copy(const sheaf_operand *shape, const sheaf_strided *to,
                        const sheaf_strided *from) {
    walk copy = {shape->rank, element_size(shape), shape->sizes, to->strides, from->strides};
    while (copy.rank && extends_run(&copy, copy.rank - 1))
        copy.run *= (size_t)copy.sizes[--copy.rank];
    if (copy.rank)
        copy_axis(&copy, 0, to->first, from->first);
    else
        copy_bytes(to->first, from->first, copy.run);
}
