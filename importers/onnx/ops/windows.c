/* Convolutions and poolings. The kernels take two spatial axes: one is made two, and a third is
 * taken a tap at a time. */
#include <math.h>

#include "importers/onnx/call.h"

enum {
    MOST_AXES = 3
};

typedef enum padding_rule {
    EXPLICIT,
    VALID,
    SAME_UPPER,
    SAME_LOWER
} padding_rule;

typedef struct window_axis {
    int64_t taps, stride, dilation, before, after;
    int64_t overhang; /* further padding at the end, for ceil_mode */
} window_axis;

typedef struct windows {
    size_t rank; /* spatial axes */
    padding_rule rule;
    window_axis axes[MOST_AXES];
    onnx_layout layout;
} windows;

static int64_t reach_of(const window_axis *axis) {
    return (axis->taps - 1) * axis->dilation + 1;
}

/* Item `index` of an attribute that has `count`, none of them below `least`. */
static int64_t item_of(sheaf_lowering *call, const char *name, size_t index, size_t count,
                       int64_t least, int64_t fallback) {
    onnx_list list = sheaf_onnx_list(call, name, ONNX_NO_INPUT);
    int64_t item = list.count == count ? list.items[index] : fallback;
    if ((list.is_given && list.count != count) || item < least || item > INT32_MAX / 2)
        SHEAF_REFUSE(call->builder, "%s must be %zu numbers from %" PRId64 " to %d", name, count,
                     least, INT32_MAX / 2);
    return has_failed(call) ? least : item;
}

/* `kernel` is NULL for a pooling. */
static bool read_windows(sheaf_lowering *call, sheaf_node *kernel, windows *out) {
    size_t rank = rank_of(call->in[0]);
    if (rank > MOST_AXES + 2)
        return SHEAF_UNSUPPORTED(call->builder, "%s along more than three axes", call->op_name);
    if (!sheaf_lower_expect_rank(call, call->in[0], 3, MOST_AXES + 2) ||
        !sheaf_lower_expect_rank(call, kernel, rank, rank))
        return false;
    *out =
        (windows){rank - 2, CHOICE(call, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"),
                  .layout = sheaf_onnx_channels_last(rank)};
    for (size_t i = 0, count = out->rank; i < count; i++) {
        int64_t taps = kernel ? sheaf_onnx_static_size(call, kernel, i + 2) : 0;
        out->axes[i] = (window_axis){item_of(call, "kernel_shape", i, count, 1, taps),
                                     item_of(call, "strides", i, count, 1, 1),
                                     item_of(call, "dilations", i, count, 1, 1),
                                     item_of(call, "pads", i, 2 * count, 0, 0),
                                     item_of(call, "pads", count + i, 2 * count, 0, 0),
                                     0};
        if (kernel && out->axes[i].taps != taps)
            SHEAF_REFUSE(call->builder, "kernel_shape is not the shape of the weights");
    }
    return !has_failed(call);
}

static void share_padding(window_axis *axis, int64_t total, padding_rule rule) {
    int64_t half = (total - (total & 1)) / 2;
    axis->before = rule == SAME_UPPER ? half : total - half;
    axis->after = total - axis->before;
}

static void choose_padding(sheaf_lowering *call, windows *all) {
    bool rounds_up = sheaf_onnx_integer(call, "ceil_mode", 0);
    for (size_t i = 0; i < all->rank; i++) {
        window_axis *axis = &all->axes[i];
        bool needs_size = axis->stride > 1 && (all->rule >= SAME_UPPER || rounds_up);
        int64_t size = needs_size ? sheaf_onnx_static_size(call, call->in[0], i + 2) : 1;
        if (all->rule >= SAME_UPPER) {
            int64_t total = (size - 1) / axis->stride * axis->stride + reach_of(axis) - size;
            share_padding(axis, total > 0 ? total : 0, all->rule);
        } else if (needs_size && all->rule == EXPLICIT) {
            /* One more window, unless it would start in the padding. */
            int64_t room = size + axis->before + axis->after - reach_of(axis);
            int64_t start = (room + axis->stride - 1) / axis->stride * axis->stride;
            axis->overhang = start < size + axis->before ? start - room : 0;
        }
    }
}

/* The operands of a kernel, for the last two spatial axes. */
typedef struct plane {
    sheaf_node *taps, *strides, *padding, *dilations;
} plane;

static plane plane_of(sheaf_lowering *call, const windows *all) {
    window_axis down = all->rank > 1 ? all->axes[all->rank - 2] : (window_axis){1, 1, 1, 0, 0, 0};
    window_axis across = all->axes[all->rank - 1];
    sheaf_builder *builder = call->builder;
    return (plane){sheaf_build_sizes(builder, 2, (int64_t[]){down.taps, across.taps}),
                   sheaf_build_sizes(builder, 2, (int64_t[]){down.stride, across.stride}),
                   sheaf_build_sizes(builder, 4,
                                     (int64_t[]){down.before, down.after + down.overhang,
                                                 across.before, across.after + across.overhang}),
                   sheaf_build_sizes(builder, 2, (int64_t[]){down.dilation, across.dilation})};
}

/* Adds or removes the axis of size 1 that makes a sequence an image. */
static sheaf_node *if_sequence(sheaf_lowering *call, const windows *all, const char *op,
                               sheaf_node *x, int64_t axis) {
    return all->rank == 1 ? APPLY(call, op, x, number(call, axis)) : x;
}

/* What tap `tap` of each window reads, along an axis of `padded`. */
static sheaf_node *tap_of(sheaf_lowering *call, sheaf_node *padded, size_t along,
                          const window_axis *axis, int64_t tap) {
    int64_t room = sheaf_onnx_static_size(call, padded, along) - reach_of(axis);
    if (room < 0)
        return SHEAF_REFUSE(call->builder, "the window is larger than the padded input");
    return sheaf_onnx_window(call, padded, along, tap * axis->dilation, room / axis->stride + 1,
                             axis->stride);
}

/* With its spatial axes first, and then the first two in the other order. */
static sheaf_node *kernel_of(sheaf_lowering *call, const windows *all) {
    onnx_layout order = {.rank = all->rank + 2};
    for (size_t axis = 0; axis < order.rank; axis++)
        order.order[axis] = (int64_t)(axis < all->rank ? axis + 2 : order.rank - 1 - axis);
    return if_sequence(call, all, "expand_dims", sheaf_onnx_restored(call, call->in[1], &order), 0);
}

static sheaf_node *finish_convolution(sheaf_lowering *call, const windows *all, sheaf_node *y) {
    if (call->in[2] && sheaf_lower_expect_rank(call, call->in[2], 1, 1))
        y = APPLY(call, "add", y, call->in[2]);
    return sheaf_onnx_restored(call, y, &all->layout);
}

static sheaf_node *convolve(sheaf_lowering *call, const windows *all, sheaf_node *x,
                            sheaf_node *kernel) {
    plane p = plane_of(call, all);
    if (!strcmp(call->op_name, "Conv"))
        return APPLY(call, "conv2d", x, kernel, p.strides, p.padding, p.dilations);
    return APPLY(call, "conv2d_transpose", x, kernel, p.strides, p.padding, p.dilations,
                 number(call, sheaf_onnx_integer(call, "group", 1)));
}

/* With one tap along the depth. The slices of the volume join the batch. */
static sheaf_node *convolve_slices(sheaf_lowering *call, const windows *all, sheaf_node *x,
                                   sheaf_node *kernel, int64_t tap) {
    sheaf_node *y = convolve(call, all, sheaf_onnx_merge_axes(call, x, 0, 2),
                             APPLY(call, "gather", kernel, int64(call, tap)));
    onnx_shape shape = sheaf_onnx_shape_of(call, x), images = sheaf_onnx_shape_of(call, y);
    memcpy(shape.sizes + 2, images.sizes + 1, 3 * sizeof *shape.sizes);
    return sheaf_onnx_is_known(&shape)
               ? sheaf_onnx_reshape(call, y, &shape)
               : SHEAF_UNSUPPORTED(call->builder, "%s of a computed shape", call->op_name);
}

static sheaf_node *convolve_volume(sheaf_lowering *call, const windows *all, sheaf_node *x,
                                   sheaf_node *kernel) {
    const window_axis *depth = all->axes;
    sheaf_node *total = NULL;
    x = sheaf_onnx_pad(call, x, 1, depth->before, depth->after, NULL);
    for (int64_t tap = 0; tap < depth->taps && !has_failed(call); tap++) {
        sheaf_node *y = convolve_slices(call, all, tap_of(call, x, 1, depth, tap), kernel, tap);
        total = total ? APPLY(call, "add", total, y) : y;
    }
    return total;
}

static sheaf_node *lower_conv(sheaf_lowering *call) {
    windows all = {0};
    if (!read_windows(call, call->in[1], &all))
        return NULL;
    choose_padding(call, &all);
    int64_t channels = size_of(call->in[0], 1), each = sheaf_onnx_static_size(call, call->in[1], 1);
    if (channels >= 0 && (!each || channels / each != sheaf_onnx_integer(call, "group", 1)))
        return SHEAF_REFUSE(call->builder,
                            "the input has %" PRId64 " channels, which does not fit "
                            "the group and the weights",
                            channels);
    sheaf_node *x = sheaf_onnx_stored(call, call->in[0], &all.layout),
               *kernel = kernel_of(call, &all);
    if (all.rank == MOST_AXES)
        return finish_convolution(call, &all, convolve_volume(call, &all, x, kernel));
    x = convolve(call, &all, if_sequence(call, &all, "expand_dims", x, 1), kernel);
    return finish_convolution(call, &all, if_sequence(call, &all, "squeeze", x, 1));
}

/* Here padding is taken off the result. Where it is negative, zeros are added. */
static void choose_cropping(sheaf_lowering *call, windows *all) {
    onnx_list shape = sheaf_onnx_list(call, "output_shape", ONNX_NO_INPUT);
    for (size_t i = 0; i < all->rank; i++) {
        window_axis *axis = &all->axes[i];
        int64_t extra = item_of(call, "output_padding", i, all->rank, 0, 0);
        if (shape.is_given) {
            int64_t size = sheaf_onnx_static_size(call, call->in[0], i + 2);
            int64_t total = axis->stride * (size - 1) + extra + reach_of(axis) -
                            item_of(call, "output_shape", i, all->rank, 1, 1);
            share_padding(axis, total > 0 ? total : 0, all->rule);
            axis->after += total > 0 ? 0 : total;
        } else if (all->rule >= SAME_UPPER) {
            share_padding(axis, extra + reach_of(axis) - axis->stride, all->rule);
        }
        axis->after -= extra;
    }
}

/* Each tap's slices are moved `stride` apart, and shifted to its place. */
static sheaf_node *spread_volume(sheaf_lowering *call, const windows *all, sheaf_node *x,
                                 sheaf_node *kernel) {
    const window_axis *depth = all->axes;
    int64_t span = (sheaf_onnx_static_size(call, x, 1) - 1) * depth->stride + 1,
            slack = reach_of(depth) - 1;
    int64_t kept = span + slack - depth->before - depth->after;
    sheaf_node *total = NULL;
    if (kept < 1)
        return SHEAF_REFUSE(call->builder, "the pads leave nothing");
    for (int64_t tap = 0; tap < depth->taps && !has_failed(call); tap++) {
        sheaf_node *y =
            APPLY(call, "expand_dims", convolve_slices(call, all, x, kernel, tap), number(call, 2));
        y = sheaf_onnx_merge_axes(call, sheaf_onnx_pad(call, y, 2, 0, depth->stride - 1, NULL), 1,
                                  3);
        y = sheaf_onnx_pad(call, y, 1, tap * depth->dilation, slack - tap * depth->dilation, NULL);
        total = total ? APPLY(call, "add", total, y) : y;
    }
    return sheaf_onnx_window(call, total, 1, depth->before, kept, 1);
}

static sheaf_node *lower_conv_transpose(sheaf_lowering *call) {
    windows all = {0};
    int64_t zeros[MOST_AXES][2] = {0};
    if (!read_windows(call, call->in[1], &all))
        return NULL;
    choose_cropping(call, &all);
    for (size_t i = 0; i < all.rank; i++) {
        window_axis *axis = &all.axes[i];
        axis->before += zeros[i][0] = axis->before < 0 ? -axis->before : 0;
        axis->after += zeros[i][1] = axis->after <= -axis->stride ? -axis->after : 0;
    }
    sheaf_node *x = sheaf_onnx_stored(call, call->in[0], &all.layout),
               *kernel = kernel_of(call, &all);
    x = all.rank == MOST_AXES
            ? spread_volume(call, &all, x, kernel)
            : convolve(call, &all, if_sequence(call, &all, "expand_dims", x, 1), kernel);
    x = if_sequence(call, &all, "squeeze", x, 1);
    for (size_t i = 0; i < all.rank; i++)
        x = sheaf_onnx_pad(call, x, i + 1, zeros[i][0], zeros[i][1], NULL);
    return finish_convolution(call, &all, x);
}

static bool fits_kernel(const windows *all) {
    for (const window_axis *axis = all->axes; axis < all->axes + all->rank; axis++)
        if (axis->dilation > 1 || axis->before >= axis->taps ||
            axis->after + axis->overhang >= axis->taps)
            return false;
    return all->rank < MOST_AXES;
}

static sheaf_node *pool(sheaf_lowering *call, const windows *all, const char *op, sheaf_node *x) {
    plane p = plane_of(call, all);
    x = APPLY(call, op, if_sequence(call, all, "expand_dims", x, 1), p.taps, p.strides, p.padding);
    return if_sequence(call, all, "squeeze", x, 1);
}

/* For windows that the kernels lack: combines the taps with `op`, along one axis after another. */
static sheaf_node *pool_by_taps(sheaf_lowering *call, const windows *all, const char *op,
                                sheaf_node *x, sheaf_node *fill) {
    for (size_t i = 0; i < all->rank; i++) {
        const window_axis *axis = &all->axes[i];
        sheaf_node *padded =
            sheaf_onnx_pad(call, x, i + 1, axis->before, axis->after + axis->overhang, fill);
        x = tap_of(call, padded, i + 1, axis, 0);
        for (int64_t tap = 1; tap < axis->taps && !has_failed(call); tap++)
            x = APPLY(call, op, x, tap_of(call, padded, i + 1, axis, tap));
    }
    return x;
}

/* The position of each winner among all the elements of the input. */
static sheaf_node *winners(sheaf_lowering *call, const windows *all, sheaf_node *x) {
    sheaf_node *places = sheaf_lower_iota(call, call->in[0]);
    if (all->rank == 2 && sheaf_onnx_integer(call, "storage_order", 0))
        places = TRANSPOSED(call, sheaf_lower_iota(call, TRANSPOSED(call, call->in[0], 0, 1, 3, 2)),
                            0, 1, 3, 2);
    plane p = plane_of(call, all);
    sheaf_node *chosen = MATH(
        call,
        "v, x, taps, strides, padding: cast(max_pool2d_select(cast(v, float64), "
        "cast(x, float64), taps, strides, padding), int64)",
        if_sequence(call, all, "expand_dims", sheaf_onnx_stored(call, places, &all->layout), 1),
        if_sequence(call, all, "expand_dims", x, 1), p.taps, p.strides, p.padding);
    return sheaf_onnx_restored(call, if_sequence(call, all, "squeeze", chosen, 1), &all->layout);
}

static sheaf_node *lower_max_pool(sheaf_lowering *call) {
    windows all = {0};
    if (!read_windows(call, NULL, &all))
        return NULL;
    choose_padding(call, &all);
    sheaf_node *x = sheaf_onnx_stored(call, call->in[0], &all.layout);
    x = is_in(x, SHEAF_INTEGERS) ? cast(call, x, SHEAF_FLOAT64) : x;
    if (wants_output(call, 1) && fits_kernel(&all))
        onnx_of(call)->out[1] = winners(call, &all, x);
    x = fits_kernel(&all) ? pool(call, &all, "max_pool2d", x)
                          : pool_by_taps(call, &all, "maximum", x, scalar_like(call, -INFINITY, x));
    return sheaf_onnx_restored(call, cast(call, x, dtype_of(call->in[0])), &all.layout);
}

static sheaf_node *lower_average_pool(sheaf_lowering *call) {
    windows all = {0};
    if (!read_windows(call, NULL, &all))
        return NULL;
    choose_padding(call, &all);
    sheaf_node *x = sheaf_onnx_stored(call, call->in[0], &all.layout);
    for (size_t i = 0; sheaf_onnx_integer(call, "count_include_pad", 0) && i < all.rank; i++) {
        x = sheaf_onnx_pad(call, x, i + 1, all.axes[i].before, all.axes[i].after, NULL);
        all.axes[i].before = all.axes[i].after = 0;
    }
    x = fits_kernel(&all)
            ? pool(call, &all, "average_pool2d", x)
            : APPLY(call, "divide", pool_by_taps(call, &all, "add", x, NULL),
                    pool_by_taps(call, &all, "add", APPLY(call, "ones_like", x), NULL));
    return sheaf_onnx_restored(call, x, &all.layout);
}

#define WINDOW "auto_pad dilations kernel_shape pads strides "

const onnx_op sheaf_onnx_window_ops[] = {
    {"AveragePool", 1, 1, lower_average_pool, .attributes = WINDOW "ceil_mode count_include_pad"},
    {"Conv", 2, 3, lower_conv, .attributes = WINDOW "group"},
    {"ConvTranspose", 2, 3, lower_conv_transpose,
     .attributes = WINDOW "group output_padding output_shape"},
    {"MaxPool", 1, 1, lower_max_pool, .attributes = WINDOW "ceil_mode storage_order"},
    {0},
};
