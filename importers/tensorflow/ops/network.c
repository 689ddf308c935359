/* Biases, activations, losses and batch normalization. */
#include "importers/tensorflow/ops/ops.h"

static size_t channel_axis(sheaf_lowering *call, const sheaf_node *x) {
    sheaf_string format = sheaf_tf_string(call, "data_format");
    if (!sheaf_lower_expect_rank(call, x, 2, SHEAF_MAX_RANK))
        return 0;
    return format.size > 1 && format.bytes[1] == 'C' ? 1 : rank_of(x) - 1;
}

static sheaf_node *lower_bias(sheaf_lowering *call) {
    sheaf_node *x = call->in[0];
    size_t axis = channel_axis(call, x);
    if (!sheaf_lower_expect_rank(call, call->in[1], 1, 1))
        return NULL;
    return APPLY(call, "add", x, sheaf_lower_extend_rank(call, call->in[1], rank_of(x) - 1 - axis));
}

static sheaf_node *lower_bias_gradient(sheaf_lowering *call) {
    sheaf_node *dy = call->in[0];
    return APPLY(call, "sum", dy, sheaf_lower_axes(call, 0, rank_of(dy), channel_axis(call, dy)));
}

/* LeakyRelu(x) is LeakyReluGrad(x, x), so both share this. */
static sheaf_node *lower_leaky(sheaf_lowering *call) {
    sheaf_node *alpha = scalar_like(call, sheaf_tf_real(call, "alpha", 0.2F), call->in[0]);
    return FORMULA(call, "y, x, alpha: where(greater(x, 0), y, y * alpha)", call->in[0],
                   call->in[call->count - 1], alpha);
}

/* TensorFlow multiplies by 0 or 1, so an infinity becomes NaN. After a pooling's gradient that
 * would keep the compiler from fusing the whole layer, which matters more. */
static sheaf_node *lower_relu_gradient(sheaf_lowering *call) {
    sheaf_node *dy = call->in[0], *x = call->in[1];
    if (dy->form == SHEAF_FORM_OP && dy->detail.op == sheaf_op_named("max_pool2d_gradient"))
        return APPLY(call, "relu_gradient", dy, x);
    return APPLY(call, "multiply", dy, APPLY(call, "relu_gradient", number(call, 1), x));
}

/* Batch normalization sees images as float32 rows, with a column for each channel. */
static sheaf_node *channels_last(sheaf_lowering *call, sheaf_node *images) {
    return sheaf_lower_move_axes(call, images, channel_axis(call, images), 1, rank_of(images) - 1);
}

static sheaf_node *as_rows(sheaf_lowering *call, sheaf_node *images) {
    sheaf_node *last = channels_last(call, cast(call, images, SHEAF_FLOAT32));
    return sheaf_lower_reshape(
        call, last, SHAPE(call, int64(call, -1), sheaf_lower_size(call, last, rank_of(last) - 1)));
}

static sheaf_node *as_images(sheaf_lowering *call, sheaf_node *rows, sheaf_node *like) {
    sheaf_node *last = APPLY(call, "reshape_like", rows, channels_last(call, like));
    return cast(call,
                sheaf_lower_move_axes(call, last, rank_of(like) - 1, 1, channel_axis(call, like)),
                dtype_of(like));
}

static sheaf_node *real_attribute(sheaf_lowering *call, const char *name, double fallback) {
    return sheaf_build_scalar(call->builder, SHEAF_FLOAT32, sheaf_tf_real(call, name, fallback));
}

/* With a factor of 1 the old average is not read, and may be empty. */
static sheaf_node *moving_average(sheaf_lowering *call, sheaf_node *old, sheaf_node *batch) {
    if (sheaf_tf_real(call, "exponential_avg_factor", 1) == 1)
        return batch;
    return FORMULA(call, "old, batch, factor: (1 - factor) * old + factor * batch", old, batch,
                   real_attribute(call, "exponential_avg_factor", 1));
}

/* The reserved outputs, for the gradient, are the mean and the variance that it used. */
static sheaf_node *lower_batch_norm(sheaf_lowering *call) {
    sheaf_node *x = as_rows(call, call->in[0]), *mean = call->in[3], *variance = call->in[4];
    sheaf_node *next_mean = mean, *next_variance = variance;
    if (sheaf_tf_flag(call, "is_training", true)) {
        mean = FORMULA(call, "x: mean(x, 0)", x);
        variance = FORMULA(call, "x, center: mean(square(x - center), 0)", x, mean);
        sheaf_node *unbiased = FORMULA(
            call,
            "x, variance: let n = cast(size(x, 0), float32) in variance * (n / maximum(n - 1, 1))",
            x, variance);
        next_mean = moving_average(call, next_mean, mean);
        next_variance = moving_average(call, next_variance, unbiased);
    }
    sheaf_node *y = FORMULA(call,
                            "x, scale, offset, center, variance, epsilon: "
                            "(x - center) * (scale / sqrt(variance + epsilon)) + offset",
                            x, call->in[1], call->in[2], mean, variance,
                            real_attribute(call, "epsilon", 1e-4F));
    return RETURN(call, as_images(call, y, call->in[0]), next_mean, next_variance, mean, variance,
                  scalar_like(call, 0, mean));
}

#define NORM_GRADIENT(dx)                                                                          \
    "dy, x, scale, center, variance, epsilon: "                                                    \
    "let r = 1 / sqrt(variance + epsilon), apart = x - center "                                    \
    "in <" dx ", sum(dy * apart * r, 0), sum(dy, 0), zeros(float32[0]), zeros(float32[0])>"

static sheaf_node *lower_batch_norm_gradient(sheaf_lowering *call) {
    const char *formula =
        sheaf_tf_flag(call, "is_training", true)
            ? NORM_GRADIENT(
                  "scale * r * (dy - mean(dy, 0) - apart * square(r) * mean(dy * apart, 0))")
            : NORM_GRADIENT("scale * r * dy");
    sheaf_node *all =
        FORMULA(call, formula, as_rows(call, call->in[0]), as_rows(call, call->in[1]), call->in[2],
                call->in[3], call->in[4], real_attribute(call, "epsilon", 1e-4F));
    tf_values outputs = sheaf_tf_fields(call->builder, all);
    if (outputs.count)
        outputs.items->node = as_images(call, outputs.items->node, call->in[1]);
    return sheaf_tf_return(call, outputs);
}

#define FORMAT "data_format=NHWC|NCHW"
#define NORM FORMAT "|NDHWC|NCDHW epsilon is_training"
#define SELU_SCALE "1.0507009873554805"
#define SELU_FLOOR "1.7580993408473766"
#define EXPM1 "(tanh(x / 2) * (exp(x) + 1))"

const tf_op sheaf_tf_network_ops[] = {
    {"BiasAdd", "nn", lower_bias, .attributes = FORMAT},
    {"BiasAddGrad", "n", lower_bias_gradient, .attributes = FORMAT},
    FORMULA_OP("Elu", "n", "x: where(less(x, 0), " EXPM1 ", x)"),
    FORMULA_OP("EluGrad", "nn", "dy, y: where(less(y, 0), dy * (y + 1), dy)"),
    {"FusedBatchNormGradV3", "ttttta", lower_batch_norm_gradient, .attributes = NORM,
     .outputs = "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"},
    {"FusedBatchNormV3", "ttttt", lower_batch_norm, .attributes = NORM " exponential_avg_factor",
     .outputs = "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"LeakyRelu", "n", lower_leaky, .attributes = "alpha"},
    {"LeakyReluGrad", "nn", lower_leaky, .attributes = "alpha"},
    BUILTIN_OP("LogSoftmax", "n", "log_softmax"),
    BUILTIN_OP("Relu", "n", "relu"),
    FORMULA_OP("Relu6", "n", "x: clip(x, 0, 6)"),
    FORMULA_OP("Relu6Grad", "nn", "dy, x: dy * where(less(x, 6), relu_gradient(1, x), 0)"),
    {"ReluGrad", "nn", .lower = lower_relu_gradient},
    FORMULA_OP("Selu", "n", "x: where(less(x, 0), " SELU_FLOOR " * " EXPM1 ", " SELU_SCALE " * x)"),
    FORMULA_OP("SeluGrad", "nn",
               "dy, y: dy * where(less(y, 0), y + " SELU_FLOOR ", " SELU_SCALE ")"),
    BUILTIN_OP("Softmax", "n", "softmax"),
    {"SoftmaxCrossEntropyWithLogits", "nn", sheaf_tf_lower_formula,
     "logits, labels: let l = log_softmax(logits) in <-sum(labels * l, 1), exp(l) - labels>",
     .outputs = "loss backprop"},
    FORMULA_OP("Softplus", "n", "x: relu(x) + log1p(exp(-abs(x)))"),
    FORMULA_OP("SoftplusGrad", "nn", "dy, x: dy * sigmoid(x)"),
    FORMULA_OP("Softsign", "n", "x: x / (abs(x) + 1)"),
    FORMULA_OP("SoftsignGrad", "nn", "dy, x: dy / square(abs(x) + 1)"),
    {"SparseSoftmaxCrossEntropyWithLogits", "ni", sheaf_tf_lower_formula,
     "logits, labels: let l = log_softmax(logits), own = pick(l, labels) "
     "in <-own, exp(l) - unpick(ones_like(own), labels, l)>",
     .outputs = "loss backprop"},
    {0},
};
