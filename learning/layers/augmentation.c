/* The layers that pad, crop and flip images. Each row of a batch has random numbers of its own. */
#include "computations/scope.h"
#include "learning/layers/layer.h"

/* The four widths are Keras's: one number, [down, across], or [[top, bottom], [left, right]]. */
static sheaf_status read_widths(sheaf_json place, size_t count, int64_t *widths) {
    size_t items = 0;
    if (count > 1 && json_is_array(place.value)) {
        SHEAF_TRY(sheaf_json_array(place, 2, 2, &items));
        SHEAF_TRY(read_widths(sheaf_json_item(place, 0), count / 2, widths));
        return read_widths(sheaf_json_item(place, 1), count / 2, widths + count / 2);
    }
    int64_t width = 1;
    SHEAF_TRY(sheaf_json_integer(place, 0, INT32_MAX, &width));
    for (size_t i = 0; i < count; i++)
        widths[i] = width;
    return SHEAF_OK;
}

/* Its options are the widths before and after each axis of a batch. */
typedef int32_t padding_options[4][2];

static sheaf_status read_padding(const sheaf_layer_reader *reader) {
    padding_options *options = reader->layer->options;
    int64_t widths[4] = {0};
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 3, SHEAF_IMAGE_AXES));
    SHEAF_TRY(read_widths(sheaf_json_optional(reader->place, "padding"), 4, widths));
    for (size_t i = 0; i < SHEAF_COUNT(widths); i++) {
        reader->layer->output.sizes[i / 2] += widths[i];
        (*options)[1 + i / 2][i % 2] = (int32_t)widths[i];
    }
    return SHEAF_OK;
}

static sheaf_node *build_padding(const sheaf_layer_call *call, sheaf_node *x) {
    SHEAF_SCOPED sheaf_value *widths = NULL;
    if (!sheaf_builder_check(call->builder, sheaf_value_tensor(SHEAF_INT32, 2, (int64_t[]){4, 2},
                                                               call->layer->options, &widths)))
        return NULL;
    return SHEAF_APPLY(call->builder, "pad", x, sheaf_build_literal(call->builder, widths));
}

const sheaf_layer_kind sheaf_zero_padding2d_layer = {
    .name = "zero_padding2d",
    .options_size = sizeof(padding_options),
    .read = read_padding,
    .build = build_padding,
};

/* For each image, a whole number below `bound`, as int32[?,1,1]. */
static sheaf_node *draw(const sheaf_layer_call *call, int64_t stream, int64_t bound,
                        sheaf_node *x) {
    return SHEAF_FORMULA(call->builder,
                         "seed, bound, x: expand_dims(cast(bound * random_uniform_like(seed, "
                         "sum(x, [1, 2, 3])), int32), [1, 2])",
                         sheaf_build_subseed(call->builder, call->seed, stream), bound, x);
}

static sheaf_status read_crop(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 3, SHEAF_IMAGE_AXES));
    SHEAF_TRY(sheaf_layer_size(reader, "height", &layer->output.sizes[0]));
    SHEAF_TRY(sheaf_layer_size(reader, "width", &layer->output.sizes[1]));
    if (layer->output.sizes[0] <= layer->input.sizes[0] &&
        layer->output.sizes[1] <= layer->input.sizes[1])
        return SHEAF_OK;
    return sheaf_json_fail(reader->place,
                           "the crop does not fit the input, %s; make it smaller, or put a "
                           "zero_padding2d layer before it",
                           sheaf_shape_label(&layer->input).text);
}

static sheaf_node *build_crop(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const int64_t *whole = call->layer->input.sizes, *kept = call->layer->output.sizes;
    int64_t spare[] = {whole[0] - kept[0], whole[1] - kept[1]};
    if (!call->training)
        return SHEAF_APPLY(
            builder, "slice", x,
            sheaf_build_sizes(builder, 4, (int64_t[]){0, spare[0] / 2, spare[1] / 2, 0}),
            sheaf_build_sizes(builder, 4, (int64_t[]){-1, kept[0], kept[1], -1}));
    sheaf_node *top = draw(call, 0, spare[0] + 1, x), *left = draw(call, 1, spare[1] + 1, x);
    /* The rows and pixels of all images are numbered together, so that one gather crops them. */
    sheaf_node *rows = SHEAF_FORMULA(builder,
                                     "top, all, kept: (cumsum(ones_like(top), 0) - 1) * all + top "
                                     "+ expand_dims(arange(kept), 1)",
                                     top, whole[0], kept[0]);
    return SHEAF_FORMULA(
        builder, "pixels, rows, left, all, kept: gather(pixels, rows * all + left + arange(kept))",
        sheaf_build_reshaped(builder, x, 1, &whole[2]), rows, left, whole[1], kept[1]);
}

const sheaf_layer_kind sheaf_random_crop_layer = {
    .name = "random_crop",
    .read = read_crop,
    .build = build_crop,
};

static const struct {
    const char *name;
    bool flips[2]; /* the height, and the width */
} modes[] = {
    {"horizontal_and_vertical", {true, true}},
    {"horizontal", {false, true}},
    {"vertical", {true, false}},
};

/* Its options are the index of its mode. */
static sheaf_status read_flip(const sheaf_layer_reader *reader) {
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 3, SHEAF_IMAGE_AXES));
    return SHEAF_JSON_CHOICE(sheaf_json_optional(reader->place, "mode"), modes,
                             reader->layer->options);
}

static sheaf_node *build_flip(const sheaf_layer_call *call, sheaf_node *x) {
    for (int axis = 0; call->training && axis < 2; axis++)
        if (modes[*(const size_t *)call->layer->options].flips[axis])
            x = SHEAF_FORMULA(
                call->builder,
                "x, axis, coin: where(expand_dims(equal(coin, 1), 3), flip(x, axis), x)", x,
                axis + 1, draw(call, axis, 2, x));
    return x;
}

const sheaf_layer_kind sheaf_random_flip_layer = {
    .name = "random_flip",
    .options_size = sizeof(size_t),
    .read = read_flip,
    .build = build_flip,
};
