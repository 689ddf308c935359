#include "importers/tensorflow/ops/windows.h"

bool sheaf_tf_has_channels_first(tf_call *call) {
    return is_word(sheaf_tf_string(call, "data_format"), "NCHW");
}

sheaf_node *sheaf_tf_turn(tf_call *call, sheaf_node *images) {
    if (!sheaf_tf_expect_rank(call, images, IMAGE_RANK, IMAGE_RANK))
        return NULL;
    return sheaf_tf_has_channels_first(call) ? sheaf_tf_move_axes(call, images, 1, 1, CHANNEL)
                                             : images;
}

sheaf_node *sheaf_tf_turn_back(tf_call *call, sheaf_node *images) {
    return sheaf_tf_has_channels_first(call) ? sheaf_tf_move_axes(call, images, CHANNEL, 1, 1)
                                             : images;
}

void sheaf_tf_read_spatial(tf_call *call, const char *name, size_t width, int64_t idle,
                           int64_t *out) {
    const Sheaf__AttrList *list = sheaf_tf_list(call, name);
    size_t first = (sheaf_tf_has_channels_first(call) ? 2 : 1) * width;
    if (list->n_i && list->n_i != IMAGE_RANK * width)
        SHEAF_REFUSE(call->builder, "%s must have %zu numbers", name, IMAGE_RANK * width);
    for (size_t i = 0; i < IMAGE_RANK * width; i++) {
        int64_t given = i < list->n_i ? list->i[i] : idle;
        bool is_spatial = i >= first && i < first + 2 * width;
        if (given < idle || given > INT32_MAX)
            SHEAF_REFUSE(call->builder, "%s: %" PRId64 " is out of range", name, given);
        else if (!is_spatial && given != idle)
            TF_UNSUPPORTED(call->builder, "%s with %s across images or channels", call->op->name,
                           name);
        if (is_spatial)
            out[i - first] = given;
    }
}

/* SAME pads so that there is a window for each stride. This is how much, down and across. */
static sheaf_node *same_padding(tf_call *call, sheaf_node *images, sheaf_node *taps,
                                const int64_t *strides, const int64_t *dilations) {
    sheaf_node *totals[2], *one = number(call, 1);
    for (size_t i = 0; i < 2; i++) {
        sheaf_node *gaps =
            APPLY(call, "subtract", APPLY(call, "gather", taps, int64(call, (int64_t)i)), one);
        sheaf_node *total =
            APPLY(call, "multiply", cast(call, gaps, SHEAF_INT64), int64(call, dilations[i]));
        if (strides[i] > 1) {
            sheaf_node *last =
                APPLY(call, "subtract", sheaf_tf_size(call, images, HEIGHT + i), one);
            total = APPLY(call, "subtract", total,
                          APPLY(call, "remainder", last, int64(call, strides[i])));
        }
        totals[i] = APPLY(call, "maximum", total, number(call, 0));
    }
    return sheaf_tf_join(call, 2, totals);
}

/* An odd pixel goes at the end. */
static void spread_padding(tf_call *call, sheaf_node *images, sheaf_node *totals, tf_sweep *sweep) {
    sheaf_node *zero = int64(call, 0),
               *before = APPLY(call, "floor_divide", totals, number(call, 2));
    if (is_literal(totals)) {
        sheaf_node *after = APPLY(call, "subtract", totals, before);
        sweep->padding = SHAPE(call, APPLY(call, "stack", before, after, number(call, 1)));
        return;
    }
    sheaf_node *sizes = APPLY(call, "add", sheaf_tf_sizes(call, images, HEIGHT, CHANNEL), totals);
    sweep->starts = SHAPE(call, zero, before, zero);
    sweep->frame = sheaf_tf_like(call, SHAPE(call, sheaf_tf_size(call, images, 0), sizes,
                                             sheaf_tf_size(call, images, CHANNEL)));
}

tf_sweep sheaf_tf_sweep(tf_call *call, sheaf_node *images, sheaf_node *taps) {
    int64_t strides[2], dilations[2], padding[4] = {0};
    sheaf_string rule = sheaf_tf_string(call, "padding");
    sheaf_tf_read_spatial(call, "strides", 1, 1, strides);
    sheaf_tf_read_spatial(call, "dilations", 1, 1, dilations);
    if (is_word(rule, "EXPLICIT"))
        sheaf_tf_read_spatial(call, "explicit_paddings", 2, 0, padding);
    tf_sweep sweep = {sheaf_build_sizes(call->builder, 2, strides),
                      sheaf_build_sizes(call->builder, 4, padding),
                      .dilations = sheaf_build_sizes(call->builder, 2, dilations)};
    if (is_word(rule, "SAME"))
        spread_padding(call, images, same_padding(call, images, taps, strides, dilations), &sweep);
    return sweep;
}

sheaf_node *sheaf_tf_frame(tf_call *call, const tf_sweep *sweep, sheaf_node *images,
                           double filler) {
    if (!sweep->frame)
        return images;
    if (filler == 0)
        return APPLY(call, "pad_like", images, sweep->starts, sweep->frame);
    return FORMULA(
        call,
        "x, starts, frame, filler: where(pad_like(broadcast_like(true, x), starts, frame), "
        "pad_like(x, starts, frame), filler)",
        images, sweep->starts, sweep->frame, scalar_like(call, filler, images));
}

sheaf_node *sheaf_tf_unframe(tf_call *call, const tf_sweep *sweep, sheaf_node *images,
                             sheaf_node *like) {
    return sweep->frame ? APPLY(call, "slice_like", images, sweep->starts, like) : images;
}
