/* Plain normalization along any axes, in float64 arithmetic. */
#include "kernels/normalization.h"

#include <math.h>

/* Of the axes that have a bit in `axes`. */
static size_t count_along(const sheaf_normalization *all, unsigned axes) {
    size_t count = 1;
    for (size_t axis = 0; axis < all->rank; axis++)
        count *= axes >> axis & 1 ? (size_t)all->sizes[axis] : 1;
    return count;
}

/* Where element `index` of those axes lies, if the other axes are at zero. */
static size_t offset_along(const sheaf_normalization *all, unsigned axes, size_t index) {
    size_t offset = 0;
    for (size_t axis = all->rank, stride = 1; axis-- > 0; stride *= (size_t)all->sizes[axis]) {
        if (axes >> axis & 1) {
            offset += index % (size_t)all->sizes[axis] * stride;
            index /= (size_t)all->sizes[axis];
        }
    }
    return offset;
}

size_t sheaf_scalar_normalization_scratch(const sheaf_normalization *all) {
    return count_along(all, all->axes) * sizeof(size_t);
}

static double element(const sheaf_normalization *all, const void *tensor, size_t at) {
    if (!tensor)
        return 0;
    return all->dtype == SHEAF_FLOAT32 ? ((const float *)tensor)[at] : ((const double *)tensor)[at];
}

static void normalize_group(const sheaf_normalization *all, size_t start, size_t count,
                            const size_t *offsets) {
    double mean = 0, squares = 0, gradients = 0, products = 0, size = (double)count;
    SHEAF_EACH_PACED (i, all->is_centered ? count : 0, 1)
        mean += element(all, all->x, start + offsets[i]);
    mean /= size;
    SHEAF_EACH_PACED (i, count, 1) {
        double deviation = element(all, all->x, start + offsets[i]) - mean;
        double gradient = element(all, all->gradient, start + offsets[i]);
        squares += deviation * deviation;
        gradients += all->is_centered ? gradient : 0;
        products += gradient * deviation;
    }
    double scale = 1 / sqrt(squares / size + all->epsilon);
    SHEAF_EACH_PACED (i, count, 1) {
        size_t at = start + offsets[i];
        double y = (element(all, all->x, at) - mean) * scale;
        if (all->gradient)
            y = scale *
                (element(all, all->gradient, at) - (gradients + y * products * scale) / size);
        if (all->dtype == SHEAF_FLOAT32)
            ((float *)all->out)[at] = (float)y;
        else
            ((double *)all->out)[at] = y;
    }
}

void sheaf_scalar_normalize(const sheaf_normalization *all, void *scratch) {
    size_t count = count_along(all, all->axes), *offsets = scratch;
    SHEAF_EACH_PACED (i, count, all->rank)
        offsets[i] = offset_along(all, all->axes, i);
    SHEAF_EACH_PACED (group, count_along(all, ~all->axes), 3 * count)
        normalize_group(all, offset_along(all, ~all->axes, group), count, offsets);
}
