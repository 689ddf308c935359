/* Products and convolutions over any axes. A convolution that is really the gradient of another
 * becomes that op, which neither copies nor multiplies by the zeros between elements. */
#include <string.h>

#include "importers/common/fixed.h"

static sheaf_dims kept_axes(const sheaf_factor *x) {
    return sheaf_dims_of_bits(~(sheaf_dims_bits(x->batch) | sheaf_dims_bits(x->summed)),
                              rank_of(x->tensor));
}

/* Whether it is a summed axis that comes last in memory, and not one that is kept. */
static bool sums_last(const sheaf_factor *x) {
    sheaf_dims order;
    sheaf_fixed_untranspose(x->tensor, &order);
    return sheaf_dims_bits(sheaf_dims_pick(order, x->summed)) >
           sheaf_dims_bits(sheaf_dims_pick(order, kept_axes(x)));
}

static sheaf_node *as_matrices(sheaf_lowering *call, const sheaf_factor *x) {
    sheaf_dims sizes = sizes_of(x->tensor), stack = sheaf_dims_pick(sizes, x->batch);
    sheaf_dims rows = sums_last(x) ? kept_axes(x) : x->summed;
    sheaf_dims columns = sums_last(x) ? x->summed : kept_axes(x);
    sheaf_dims order = sheaf_dims_join(call, sheaf_dims_join(call, x->batch, rows), columns);
    sheaf_dims_add(call, &stack, sheaf_dims_product(sheaf_dims_pick(sizes, rows)));
    sheaf_dims_add(call, &stack, sheaf_dims_product(sheaf_dims_pick(sizes, columns)));
    return sheaf_fixed_reshape(call, sheaf_fixed_transpose(call, x->tensor, order), stack);
}

sheaf_node *sheaf_fixed_product(sheaf_lowering *call, sheaf_factor a, sheaf_factor b) {
    if (!a.tensor || !b.tensor)
        return NULL;
    if (!sums_last(&a) && sums_last(&b)) { /* no op transposes both */
        size_t first = a.batch.count, middle = first + kept_axes(&b).count;
        sheaf_node *swapped = sheaf_fixed_product(call, b, a);
        sheaf_dims all = sheaf_dims_of_bits(UINT_MAX, rank_of(swapped));
        sheaf_dims order = sheaf_dims_join(call, sheaf_dims_part(all, 0, first),
                                           sheaf_dims_part(all, middle, SIZE_MAX));
        return sheaf_fixed_transpose(
            call, swapped, sheaf_dims_join(call, order, sheaf_dims_part(all, first, middle)));
    }
    const char *name = sums_last(&b)   ? "matmul_transpose_b"
                       : sums_last(&a) ? "matmul"
                                       : "matmul_transpose_a";
    sheaf_dims sizes = sheaf_dims_join(
        call, sheaf_dims_pick(sizes_of(a.tensor), sheaf_dims_join(call, a.batch, kept_axes(&a))),
        sheaf_dims_pick(sizes_of(b.tensor), kept_axes(&b)));
    return sheaf_fixed_reshape(
        call, APPLY(call, name, as_matrices(call, &a), as_matrices(call, &b)), sizes);
}

/* Convolutions. The ops have two axes, so fewer are filled up from the front. */

typedef sheaf_general_convolution convolution;

static size_t axis_count(const convolution *given) {
    return rank_of(given->x) - 2;
}

static sheaf_dims result_sizes(const convolution *given) {
    sheaf_dims sizes = sizes_of(given->x);
    sizes.at[0] /= given->batch_groups;
    for (size_t i = 0; i < axis_count(given); i++)
        sizes.at[i + 1] = sheaf_sliding_count(given->axes[i], sizes.at[i + 1]);
    sizes.at[sizes.count - 1] = size_of(given->kernel, sizes.count - 1);
    return sizes;
}

/* With axes of size 1 put in at `place`, up to a rank of 4. */
static sheaf_node *in_plane(sheaf_lowering *call, sheaf_node *x, size_t place) {
    sheaf_dims own = sizes_of(x), ones = sheaf_dims_filled(4 - own.count, 1);
    sheaf_dims front = sheaf_dims_join(call, sheaf_dims_part(own, 0, place), ones);
    return sheaf_fixed_reshape(call, x,
                               sheaf_dims_join(call, front, sheaf_dims_part(own, place, 4)));
}

/* Applies a convolution op to the first `count` of `operands`, which has room for the options. */
static sheaf_node *apply(sheaf_lowering *call, const char *name, size_t count,
                         sheaf_node **operands, size_t axis_count, const sheaf_sliding *axes) {
    sheaf_sliding down = axis_count > 1 ? axes[0] : SHEAF_NO_SLIDING;
    sheaf_sliding across = axis_count ? axes[axis_count - 1] : SHEAF_NO_SLIDING;
    operands[count++] = listed(call, DIMS(down.stride, across.stride));
    operands[count++] = listed(call, DIMS(down.before, down.after, across.before, across.after));
    operands[count++] = listed(call, DIMS(down.dilation, across.dilation));
    return sheaf_lower_apply(call, name, count, operands);
}

static sheaf_node *zeros(sheaf_lowering *call, sheaf_node *like, sheaf_dims sizes) {
    return sheaf_fixed_broadcast(call, scalar_like(call, 0, like), sizes);
}

/* Does to `x` what the ops cannot: spreading and cropping; and all the padding of the first `whole`
 * axes. `axes` is left with the rest. */
static sheaf_node *prepare(sheaf_lowering *call, sheaf_node *x, sheaf_sliding *axes, size_t whole) {
    sheaf_sliding now[SHEAF_MAX_RANK];
    for (size_t i = 0; i < rank_of(x); i++) {
        now[i] = SHEAF_NO_SLIDING;
        sheaf_sliding *axis = i && i + 1 < rank_of(x) ? &axes[i - 1] : NULL;
        if (axis && (i <= whole || axis->spread > 1 || axis->before < 0 || axis->after < 0)) {
            now[i] = *axis;
            axis->before = axis->after = 0;
            axis->spread = 1;
        }
    }
    return sheaf_fixed_pad(call, x, scalar_like(call, 0, x), now);
}

/* Sets the padding at the end so that exactly `count` windows fit, without cropping if it can. */
static void fit_windows(sheaf_sliding *axis, int64_t size, int64_t count) {
    axis->after = 0;
    axis->after = (count - 1) * axis->stride + (axis->taps - 1) * axis->dilation + 1 -
                  sheaf_sliding_padded(*axis, size);
    if (axis->after < 0 && -axis->after < axis->stride)
        axis->after = 0;
}

/* The batch and the channels change roles, and so do the kernel and the result. */
static sheaf_node *as_kernel_gradient(sheaf_lowering *call, const convolution *given) {
    size_t count = axis_count(given);
    sheaf_dims sizes = result_sizes(given), inner = sheaf_dims_of_bits((1U << count) - 1, count);
    sheaf_dims rotation = sheaf_dims_join(call, DIMS((int64_t)count), inner), swap = {0};
    sheaf_dims_add(call, &rotation, (int64_t)count + 1);
    for (size_t i = 0; i < count + 2; i++)
        sheaf_dims_add(call, &swap, (int64_t)(i % (count + 1) ? i : count + 1 - i));
    sheaf_sliding axes[SHEAF_MAX_RANK] = {0};
    for (size_t i = 0; i < count; i++) {
        sheaf_sliding axis = axes[i] = given->axes[i];
        axes[i].taps = sizes.at[i + 1];
        axes[i].stride = axis.dilation;
        axes[i].dilation = axis.stride;
        fit_windows(&axes[i], size_of(given->x, i + 1), axis.taps);
    }
    sheaf_dims own = sheaf_dims_pick(sizes, sheaf_dims_inverse(rotation));
    sheaf_node *operands[6] = {
        in_plane(call, prepare(call, sheaf_fixed_transpose(call, given->x, swap), axes, 0), 1),
        in_plane(call, sheaf_fixed_transpose(call, given->kernel, rotation), 1),
        in_plane(call, zeros(call, given->x, own), 0)};
    sheaf_node *result = apply(call, "conv2d_kernel_gradient", 3, operands, count, axes);
    return sheaf_fixed_transpose(call, sheaf_fixed_reshape(call, result, own), rotation);
}

/* The kernel of the convolution that this one is the input's gradient of. */
static sheaf_node *forward_kernel(sheaf_lowering *call, const convolution *given) {
    size_t count = axis_count(given);
    sheaf_node *kernel = sheaf_fixed_flip(call, given->kernel, (1U << count) - 1);
    if (given->groups == 1) {
        sheaf_dims order = sheaf_dims_of_bits((1U << count) - 1, count);
        order = sheaf_dims_join(call, order, DIMS((int64_t)count + 1, (int64_t)count));
        return in_plane(call, sheaf_fixed_transpose(call, kernel, order), 0);
    }
    sheaf_dims sizes = sizes_of(kernel = in_plane(call, kernel, 0));
    int64_t *at = sizes.at, each = at[3] / given->groups;
    kernel = sheaf_fixed_reshape(call, kernel, DIMS(at[0], at[1], at[2], given->groups, each));
    return sheaf_fixed_reshape(call, sheaf_fixed_transpose(call, kernel, DIMS(0, 1, 4, 3, 2)),
                               DIMS(at[0], at[1], each, given->groups * at[2]));
}

/* NULL unless it spreads its input or flips its kernel, and is such a gradient. */
static sheaf_node *as_input_gradient(sheaf_lowering *call, const convolution *given) {
    sheaf_dims sizes = result_sizes(given), order;
    bool gains = is_op(sheaf_node_origin(sheaf_fixed_untranspose(given->kernel, &order)), "flip");
    sheaf_sliding axes[SHEAF_MAX_RANK] = {0};
    for (size_t i = 0; i < axis_count(given); i++) {
        sheaf_sliding axis = given->axes[i];
        axes[i] = (sheaf_sliding){(axis.taps - 1) * axis.dilation - axis.before,
                                  0,
                                  1,
                                  axis.taps,
                                  axis.spread,
                                  axis.dilation};
        fit_windows(&axes[i], sizes.at[i + 1], size_of(given->x, i + 1));
        if (axis.stride > 1 || axes[i].before < 0 || axes[i].after < 0)
            return NULL;
        gains |= axis.spread > 1;
    }
    if (!gains)
        return NULL;
    sheaf_node *operands[6] = {in_plane(call, given->x, 1), forward_kernel(call, given),
                               in_plane(call, zeros(call, given->x, sizes), 1)};
    return apply(call, "conv2d_input_gradient", 3, operands, axis_count(given), axes);
}

/* A sum over the taps of the first axis, whose windows join the batch. */
static sheaf_node *by_taps(sheaf_lowering *call, const convolution *given) {
    sheaf_sliding axes[SHEAF_MAX_RANK] = {0}, first = given->axes[0];
    memcpy(axes, given->axes, axis_count(given) * sizeof *axes);
    sheaf_node *x = prepare(call, given->x, axes, 1), *sum = NULL;
    int64_t windows = result_sizes(given).at[1];
    sheaf_dims merged = sheaf_dims_part(sizes_of(x), 1, SIZE_MAX);
    merged.at[0] = sheaf_dims_product(DIMS(size_of(given->x, 0), windows));
    for (int64_t tap = 0; tap < first.taps && sheaf_builder_spend(call->builder, 16); tap++) {
        convolution part = {
            sheaf_fixed_slice_axis(call, x, 1, tap * first.dilation, windows, first.stride),
            sheaf_fixed_slice_axis(call, given->kernel, 0, tap, 1, 1), axes + 1, given->groups,
            given->batch_groups};
        part.x = sheaf_fixed_reshape(call, part.x, merged);
        part.kernel = sheaf_fixed_reshape(call, part.kernel,
                                          sheaf_dims_part(sizes_of(part.kernel), 1, SIZE_MAX));
        sheaf_node *term = sheaf_fixed_convolve(call, part);
        sum = sum ? APPLY(call, "add", sum, term) : term;
    }
    return sum;
}

static sheaf_node *convolve(sheaf_lowering *call, const convolution *given) {
    size_t count = axis_count(given);
    if (count > 2)
        return by_taps(call, given);
    sheaf_dims order;
    sheaf_fixed_untranspose(given->x, &order);
    bool sums_over_batch = order.at[count + 1] == 0;
    if (given->batch_groups > 1 || (sums_over_batch && given->groups == 1))
        return as_kernel_gradient(call, given);
    sheaf_node *gradient = as_input_gradient(call, given);
    if (gradient)
        return gradient;
    sheaf_sliding axes[SHEAF_MAX_RANK] = {0};
    memcpy(axes, given->axes, count * sizeof *axes);
    sheaf_node *operands[5] = {in_plane(call, prepare(call, given->x, axes, 0), 1),
                               in_plane(call, given->kernel, 0)};
    return apply(call, "conv2d", 2, operands, count, axes);
}

sheaf_node *sheaf_fixed_convolve(sheaf_lowering *call, sheaf_general_convolution given) {
    if (call->builder->status)
        return NULL;
    return sheaf_fixed_reshape(call, convolve(call, &given), result_sizes(&given));
}
