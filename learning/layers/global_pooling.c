/* Pooling over a whole image, or over the steps of a sequence that are not padding. A sequence that
 * is all padding gives zeros. */
#include "learning/layers/layer.h"

static sheaf_status read_global_pooling(const sheaf_layer_reader *reader, size_t rank,
                                        const char *axes) {
    sheaf_shape *output = &reader->layer->output;
    bool keepdims = false;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, rank, axes));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "keepdims"), &keepdims));
    *output = (sheaf_shape){keepdims ? rank : 1, {1, 1}};
    output->sizes[output->rank - 1] = sheaf_shape_last(&reader->layer->input);
    return SHEAF_OK;
}

static sheaf_status read_over_steps(const sheaf_layer_reader *reader) {
    return read_global_pooling(reader, 2, SHEAF_SEQUENCE_AXES);
}

static sheaf_status read_over_image(const sheaf_layer_reader *reader) {
    return read_global_pooling(reader, 3, SHEAF_IMAGE_AXES);
}

/* `masked` is the formula of `function` for a sequence with padding. */
static sheaf_node *pool(const sheaf_layer_call *call, const char *function, const char *masked,
                        sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    if (*call->mask)
        x = SHEAF_FORMULA(builder, masked, x,
                          SHEAF_FORMULA(builder, "mask: expand_dims(mask, 2)", *call->mask));
    else
        x = SHEAF_APPLY(builder, function, x,
                        sheaf_build_sizes(builder, call->layer->input.rank - 1, (int64_t[]){1, 2}));
    *call->mask = NULL;
    return sheaf_layer_reshape(call, x);
}

static sheaf_node *build_average(const sheaf_layer_call *call, sheaf_node *x) {
    return pool(call, "mean",
                "x, mask: sum(where(mask, x, 0), 1) / maximum(sum(cast(mask, float32), 1), 1)", x);
}

static sheaf_node *build_max(const sheaf_layer_call *call, sheaf_node *x) {
    return pool(call, "max", "x, mask: where(any(mask, 1), max(where(mask, x, -3e38), 1), 0)", x);
}

const sheaf_layer_kind sheaf_global_average_pooling1d_layer = {
    .name = "global_average_pooling1d",
    .read = read_over_steps,
    .build = build_average,
};

const sheaf_layer_kind sheaf_global_average_pooling2d_layer = {
    .name = "global_average_pooling2d",
    .read = read_over_image,
    .build = build_average,
};

const sheaf_layer_kind sheaf_global_max_pooling1d_layer = {
    .name = "global_max_pooling1d",
    .read = read_over_steps,
    .build = build_max,
};

const sheaf_layer_kind sheaf_global_max_pooling2d_layer = {
    .name = "global_max_pooling2d",
    .read = read_over_image,
    .build = build_max,
};
