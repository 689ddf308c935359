/* Products and normalizations. */
#include "importers/onnx/call.h"

enum {
    MOST_INSPECTED = 4096 /* elements of a constant, for each node that reads it */
};

static sheaf_node *lower_matmul(sheaf_lowering *call) {
    return APPLY(call, "matmul", call->in[0], call->in[1]);
}

static sheaf_node *scaled(sheaf_lowering *call, sheaf_node *x, const char *attribute) {
    double factor = sheaf_onnx_real(call, attribute, 1);
    return factor == 1 ? x : APPLY(call, "multiply", x, scalar_like(call, factor, x));
}

static sheaf_node *lower_gemm(sheaf_lowering *call) {
    sheaf_node *a = call->in[0], *b = call->in[1], *c = call->in[2];
    sheaf_lower_expect_rank(call, a, 2, 2);
    sheaf_lower_expect_rank(call, b, 2, 2);
    a = sheaf_onnx_integer(call, "transA", 0) ? TRANSPOSED(call, a, 1, 0) : a;
    b = sheaf_onnx_integer(call, "transB", 0) ? TRANSPOSED(call, b, 1, 0) : b;
    sheaf_node *y = scaled(call, APPLY(call, "matmul", a, b), "alpha");
    return c && sheaf_lower_expect_rank(call, c, 0, 2)
               ? APPLY(call, "add", y, scaled(call, c, "beta"))
               : y;
}

static sheaf_node *epsilon_of(sheaf_lowering *call) {
    return scalar_like(call, sheaf_onnx_real(call, "epsilon", 1e-5), call->in[0]);
}

static sheaf_node *normalize(sheaf_lowering *call, sheaf_node *x, sheaf_node *axes, bool centered) {
    return APPLY(call, "normalize", x, axes, epsilon_of(call),
                 sheaf_build_scalar(call->builder, SHEAF_BOOL, centered));
}

static bool is_filled_with(const sheaf_node *tensor, double number) {
    tensor = is_op(tensor, "broadcast_like") ? tensor->operands[0] : tensor;
    if (!is_literal(tensor) || !is_in(tensor, SHEAF_FLOATS) ||
        sheaf_static_count(tensor) > MOST_INSPECTED)
        return false;
    const sheaf_value *value = tensor->detail.value;
    for (size_t i = 0; i < value->tensor.count; i++)
        if (sheaf_real_at(value->tensor.dtype, value->tensor.elements, i) != number)
            return false;
    return true;
}

/* Either may be NULL. */
static sheaf_node *affine(sheaf_lowering *call, sheaf_node *x, sheaf_node *scale,
                          sheaf_node *bias) {
    if (scale && !is_filled_with(scale, 1))
        x = APPLY(call, "multiply", x, cast(call, scale, dtype_of(x)));
    return bias && !is_filled_with(bias, 0) ? APPLY(call, "add", x, cast(call, bias, dtype_of(x)))
                                            : x;
}

static sheaf_node *lower_layer_norm(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    bool centered = !strcmp(call->op_name, "LayerNormalization");
    size_t rank = rank_of(x);
    sheaf_node *axes = sheaf_lower_axes(call, sheaf_onnx_axis(call, -1, rank), rank, SIZE_MAX);
    if (wants_output(call, 1) || wants_output(call, 2)) {
        sheaf_node *mean = MATH(call, "x, axes: expand_dims(mean(x, axes), axes)", x, axes);
        onnx_of(call)->out[1] = mean;
        onnx_of(call)->out[2] = MATH(call,
                                     "x, axes, center, epsilon: expand_dims(1 / sqrt(mean(square(x "
                                     "- center), axes) + epsilon), axes)",
                                     x, axes, mean, epsilon_of(call));
    }
    return affine(call, normalize(call, x, axes, centered), call->in[1],
                  centered ? call->in[2] : NULL);
}

/* `x` has its channels last. The scale and the bias have a number for each group, or are NULL. */
static sheaf_node *group_norm(sheaf_lowering *call, sheaf_node *x, int64_t groups,
                              sheaf_node *scale, sheaf_node *bias) {
    onnx_shape own = sheaf_onnx_shape_of(call, x);
    int64_t channels = sheaf_onnx_static_size(call, x, own.rank - 1);
    if (has_failed(call) || groups < 1 || channels % groups)
        return SHEAF_REFUSE(call->builder, "%" PRId64 " groups do not divide the channels", groups);
    onnx_shape split = {4,
                        {own.sizes[0], sheaf_onnx_product(own.rank - 2, own.sizes + 1),
                         fixed_size(groups), fixed_size(channels / groups)}};
    if (!sheaf_onnx_is_known(&split))
        return SHEAF_UNSUPPORTED(call->builder, "%s of a computed shape", call->op_name);
    sheaf_node *y = normalize(call, sheaf_onnx_reshape(call, x, &split),
                              sheaf_build_sizes(call->builder, 2, (int64_t[]){1, 3}), true);
    y = affine(call, y,
               !scale || is_filled_with(scale, 1) ? NULL : sheaf_lower_extend_rank(call, scale, 1),
               !bias || is_filled_with(bias, 0) ? NULL : sheaf_lower_extend_rank(call, bias, 1));
    return sheaf_onnx_reshape(call, y, &own);
}

static sheaf_node *lower_group_norm(sheaf_lowering *call) {
    sheaf_node *scale = call->in[1], *bias = call->in[2];
    onnx_layout layout = sheaf_onnx_channels_last(rank_of(call->in[0]));
    bool is_by_group = opset_of(call) < 21;
    if (!sheaf_lower_expect_rank(call, call->in[0], 2, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *y = group_norm(call, sheaf_onnx_stored(call, call->in[0], &layout),
                               sheaf_onnx_integer(call, "num_groups", 0),
                               is_by_group ? scale : NULL, is_by_group ? bias : NULL);
    return sheaf_onnx_restored(call, is_by_group ? y : affine(call, y, scale, bias), &layout);
}

/* The images of which `x` is a reshape to [batch, groups, -1], as PyTorch exports a group
 * normalization; or NULL. */
static sheaf_node *ungrouped(sheaf_lowering *call, sheaf_node *x) {
    if (rank_of(x) != 3 || !(is_op(x, "reshape") || is_op(x, "reshape_like")))
        return NULL;
    sheaf_node *images = x->operands[0];
    onnx_shape before = sheaf_onnx_shape_of(call, images), after = sheaf_onnx_shape_of(call, x);
    bool fits = before.rank > 2 && sheaf_onnx_is_known(&before) && sheaf_onnx_is_known(&after) &&
                is_same_size(before.sizes[0], after.sizes[0]) && size_of(x, 1) > 0 &&
                size_of(images, 1) > 0 && size_of(images, 1) % size_of(x, 1) == 0;
    return fits ? images : NULL;
}

static sheaf_node *lower_instance_norm(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *images = ungrouped(call, x);
    onnx_layout layout = sheaf_onnx_channels_last(rank_of(images ? images : x));
    if (!sheaf_lower_expect_rank(call, x, 3, SHEAF_MAX_RANK))
        return NULL;
    sheaf_node *y = sheaf_onnx_stored(call, images ? images : x, &layout);
    if (!images) {
        y = normalize(call, y, sheaf_lower_axes(call, 1, layout.rank - 1, SIZE_MAX), true);
        return sheaf_onnx_restored(call, affine(call, y, call->in[1], call->in[2]), &layout);
    }
    onnx_shape shape = sheaf_onnx_shape_of(call, x);
    y = group_norm(call, y, size_of(x, 1), call->in[1], call->in[2]);
    return sheaf_onnx_reshape(call, sheaf_onnx_restored(call, y, &layout), &shape);
}

/* Moves the statistic that is input `index` towards the batch's, and in training keeps the result.
 */
static sheaf_node *track(sheaf_lowering *call, size_t index, sheaf_node *batch) {
    bool trains = onnx_of(call)->graph->pass->mode == SHEAF_ONNX_TRAINING;
    sheaf_node **kept = trains ? sheaf_onnx_weight(call, index) : NULL;
    double momentum = sheaf_onnx_real(call, "momentum", 0.9);
    if (trains && !kept)
        return SHEAF_REFUSE(call->builder,
                            "to be trained, each of its statistics must be a float32 "
                            "initializer of its own");
    sheaf_node *next = MATH(call, "momentum, old, rest, new: momentum * old + rest * new", momentum,
                            kept ? *kept : call->in[index], 1 - momentum, batch);
    if (kept)
        *kept = next;
    return next;
}

static sheaf_node *batch_norm_in_training(sheaf_lowering *call, sheaf_node *x) {
    const onnx_graph *graph = onnx_of(call)->graph;
    const char *producer = graph->model->message->producer_name;
    sheaf_node *axes = sheaf_lower_axes(call, 0, rank_of(x) - 1, SIZE_MAX);
    sheaf_node *mean = MATH(call, "x, axes: mean(x, axes)", x, axes);
    sheaf_node *variance =
        MATH(call, "x, axes, center: mean(square(x - center), axes)", x, axes, mean);
    /* ONNX tracks the biased variance, but the module that was exported tracks the unbiased one. */
    if (graph->pass->mode == SHEAF_ONNX_TRAINING && producer && !strcmp(producer, "pytorch"))
        variance = MATH(call, "variance, n: variance * (n / maximum(n - 1, 1))", variance,
                        cast(call, APPLY(call, "size", x, axes), dtype_of(x)));
    onnx_of(call)->out[1] = track(call, 3, mean);
    onnx_of(call)->out[2] = track(call, 4, variance);
    return affine(call, normalize(call, x, axes, true), call->in[1], call->in[2]);
}

static bool uses_batch(sheaf_lowering *call) {
    const sheaf_onnx_pass *pass = onnx_of(call)->graph->pass;
    sheaf_node **mean = sheaf_onnx_weight(call, 3), **variance = sheaf_onnx_weight(call, 4);
    if (mean && variance && pass->is_frozen[mean - pass->weights] &&
        pass->is_frozen[variance - pass->weights])
        return false;
    return pass->mode != SHEAF_ONNX_INFERENCE &&
           sheaf_onnx_integer(call, "training_mode", opset_of(call) < 14 && wants_output(call, 1));
}

static sheaf_node *lower_batch_norm(sheaf_lowering *call) {
    sheaf_node **in = call->in;
    onnx_layout layout = sheaf_onnx_channels_last(rank_of(in[0]));
    if (!sheaf_onnx_integer(call, "spatial", 1))
        return SHEAF_UNSUPPORTED(call->builder, "BatchNormalization that is not spatial");
    for (size_t i = 0; i < call->count; i++)
        if (!sheaf_lower_expect_rank(call, in[i], i ? 1 : 2, i ? 1 : SHEAF_MAX_RANK))
            return NULL;
    sheaf_node *x = sheaf_onnx_stored(call, in[0], &layout);
    if (uses_batch(call))
        return sheaf_onnx_restored(call, batch_norm_in_training(call, x), &layout);
    onnx_of(call)->out[1] = in[3];
    onnx_of(call)->out[2] = in[4];
    x = MATH(call,
             "x, scale, bias, center, variance, epsilon: "
             "(x - center) * (scale * (1 / sqrt(variance + epsilon))) + bias",
             x, in[1], in[2], in[3], in[4], epsilon_of(call));
    return sheaf_onnx_restored(call, x, &layout);
}

const onnx_op sheaf_onnx_network_ops[] = {
    {"BatchNormalization", 5, 5, lower_batch_norm,
     .attributes = "epsilon momentum spatial training_mode"},
    {"Gemm", 2, 3, lower_gemm, .attributes = "alpha beta transA transB"},
    {"GroupNormalization", 3, 3, lower_group_norm, .attributes = "epsilon num_groups stash_type"},
    {"InstanceNormalization", 3, 3, lower_instance_norm, .attributes = "epsilon"},
    {"LayerNormalization", 2, 3, lower_layer_norm, .attributes = "axis epsilon stash_type"},
    {"MatMul", 2, 2, .lower = lower_matmul},
    {"RMSNormalization", 2, 2, lower_layer_norm, .attributes = "axis epsilon stash_type"},
    {0},
};
