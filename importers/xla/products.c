/* Products, convolutions and batch normalization. */
#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

static sheaf_factor read_factor(sheaf_lowering *call, size_t index, sheaf_dtype dtype) {
    static const Sheaf__HloDot outer = SHEAF__HLO_DOT__INIT;
    const Sheaf__HloDot *dot = message_of(call)->dot ? message_of(call)->dot : &outer;
    size_t rank = rank_of(call->in[index]);
    sheaf_factor factor = {
        cast(call, call->in[index], dtype),
        index ? AXES(call, dot, rhs_batch, rank) : AXES(call, dot, lhs_batch, rank),
        index ? AXES(call, dot, rhs_contracting, rank) : AXES(call, dot, lhs_contracting, rank)};
    sheaf_xla_expect(call, !(sheaf_dims_bits(factor.batch) & sheaf_dims_bits(factor.summed)),
                     "no dimension to be both a batch and contracted");
    return factor;
}

static sheaf_node *lower_dot(sheaf_lowering *call) {
    sheaf_dtype dtype = result_dtype(call) == SHEAF_BOOL ? SHEAF_INT64 : result_dtype(call);
    sheaf_factor a = read_factor(call, 0, dtype), b = read_factor(call, 1, dtype);
    sheaf_dims left = sizes_of(a.tensor), right = sizes_of(b.tensor);
    bool agree =
        sheaf_dims_equal(sheaf_dims_pick(left, a.batch), sheaf_dims_pick(right, b.batch)) &&
        sheaf_dims_equal(sheaf_dims_pick(left, a.summed), sheaf_dims_pick(right, b.summed));
    if (!sheaf_xla_expect(call, agree, "operands that agree in their batch and contracted sizes"))
        return NULL;
    return cast(call, sheaf_fixed_product(call, a, b), result_dtype(call));
}

/* The spatial axes with two others, of which `before` come first. Together they are all. */
static sheaf_dims read_order(sheaf_lowering *call, sheaf_dims others, size_t before, size_t count,
                             const int64_t *spatial) {
    size_t rank = rank_of(call->in[0]);
    sheaf_dims all = sheaf_dims_join(call, sheaf_dims_part(others, 0, before),
                                     sheaf_xla_axes(call, count, spatial, rank));
    all = sheaf_dims_join(call, all, sheaf_dims_part(others, before, 2));
    sheaf_xla_expect(call, all.count == rank && rank_of(call->in[1]) == rank,
                     "a role for each dimension");
    return sheaf_xla_axes(call, all.count, all.at, rank);
}

static bool check_convolution(sheaf_lowering *call, const sheaf_general_convolution *given) {
    if (call->builder->status)
        return false;
    size_t last = rank_of(given->x) - 1;
    int64_t channels = size_of(given->x, last), filters = size_of(given->kernel, last);
    for (size_t i = 0; i + 1 < last; i++)
        sheaf_xla_expect(call,
                         given->axes[i].taps == size_of(given->kernel, i) &&
                             sheaf_sliding_count(given->axes[i], size_of(given->x, i + 1)) > 0,
                         "a window of the kernel's size, which fits the padded input");
    int64_t groups = given->groups, batch_groups = given->batch_groups;
    return sheaf_xla_expect(
        call,
        groups > 0 && batch_groups > 0 && (groups == 1 || batch_groups == 1) &&
            channels % groups == 0 && channels / groups == size_of(given->kernel, last - 1) &&
            filters % (groups * batch_groups) == 0 && size_of(given->x, 0) % batch_groups == 0,
        "features and a batch that the groups share equally");
}

/* Integers are convolved as float64, which is exact up to 2^53. */
static sheaf_node *lower_convolution(sheaf_lowering *call) {
    const xla_message *message = message_of(call);
    const Sheaf__HloConvolution *roles = message->convolution;
    if (!roles)
        return SHEAF_REFUSE(call->builder, "it has no dimension numbers");
    sheaf_dims input = read_order(call, DIMS(roles->input_batch, roles->input_feature), 1,
                                  roles->n_input_spatial, roles->input_spatial);
    sheaf_dims kernel =
        read_order(call, DIMS(roles->kernel_input_feature, roles->kernel_output_feature), 0,
                   roles->n_kernel_spatial, roles->kernel_spatial);
    sheaf_dims output = read_order(call, DIMS(roles->output_batch, roles->output_feature), 1,
                                   roles->n_output_spatial, roles->output_spatial);
    sheaf_sliding axes[SHEAF_MAX_RANK];
    if (!sheaf_xla_window(call, roles->n_input_spatial, axes))
        return NULL;
    sheaf_dtype own = result_dtype(call),
                dtype = sheaf_dtype_in(own, SHEAF_FLOATS) ? own : SHEAF_FLOAT64;
    if (!sheaf_static_count(call->in[0]) || !sheaf_static_count(call->in[1]))
        return sheaf_fixed_broadcast(call, sheaf_build_scalar(call->builder, own, 0),
                                     result_sizes(call));
    unsigned reversed = 0;
    for (size_t i = 0; i < roles->n_input_spatial; i++)
        reversed |= (unsigned)(message->window->dimensions[i]->window_reversal != 0) << i;
    sheaf_general_convolution given = {
        sheaf_fixed_transpose(call, cast(call, call->in[0], dtype), input),
        sheaf_fixed_flip(call, sheaf_fixed_transpose(call, cast(call, call->in[1], dtype), kernel),
                         reversed),
        axes, message->feature_group_count ? message->feature_group_count : 1,
        message->batch_group_count ? message->batch_group_count : 1};
    if (!check_convolution(call, &given))
        return NULL;
    return sheaf_fixed_transpose(call, cast(call, sheaf_fixed_convolve(call, given), own),
                                 sheaf_dims_inverse(output));
}

/* Lines the vectors among the inputs up with the features, and gives the other axes. */
static sheaf_node *line_up_features(sheaf_lowering *call, size_t vectors) {
    size_t rank = rank_of(call->in[0]);
    sheaf_dims feature = sheaf_xla_axes(call, 1, &message_of(call)->feature_index, rank);
    sheaf_dims length = sheaf_dims_pick(sizes_of(call->in[0]), feature);
    for (size_t i = 1; i <= vectors; i++)
        if (sheaf_xla_expect(call, sheaf_dims_equal(sizes_of(call->in[i]), length),
                             "a number for each feature"))
            call->in[i] = sheaf_fixed_place(call, call->in[i], feature, rank);
    return listed(call, sheaf_dims_of_bits(~sheaf_dims_bits(feature), rank));
}

static sheaf_node *lower_norm_inference(sheaf_lowering *call) {
    sheaf_node **in = call->in;
    line_up_features(call, 4);
    return SHEAF_FORMULA(call->builder,
                         "x, scale, offset, center, variance, epsilon: "
                         "(x - center) * (scale / sqrt(variance + epsilon)) + offset",
                         in[0], in[1], in[2], in[3], in[4], message_of(call)->epsilon);
}

static sheaf_node *lower_norm_training(sheaf_lowering *call) {
    sheaf_node **in = call->in, *axes = line_up_features(call, 2);
    return SHEAF_FORMULA(call->builder,
                         "x, scale, offset, epsilon, axes: let center = mean(x, axes) in "
                         "<layer_norm(x, scale, offset, epsilon, axes), center, "
                         "mean(square(x - reshape_like(center, scale)), axes)>",
                         in[0], in[1], in[2], scalar_like(call, message_of(call)->epsilon, in[0]),
                         axes);
}

static sheaf_node *lower_norm_gradient(sheaf_lowering *call) {
    sheaf_node **in = call->in, *axes = line_up_features(call, 3);
    return SHEAF_FORMULA(
        call->builder,
        "x, scale, center, variance, g, epsilon, axes: "
        "let deviation = sqrt(variance + epsilon) in let y = (x - center) / deviation in "
        "<scale / deviation * (g - reshape_like(mean(g, axes), scale) - "
        "y * reshape_like(mean(g * y, axes), scale)), sum(g * y, axes), sum(g, axes)>",
        in[0], in[1], in[2], in[3], in[4], message_of(call)->epsilon, axes);
}

const xla_op sheaf_xla_product_ops[] = {
    {"dot", 2, 2, XLA_ROUNDS, .lower = lower_dot},
    {"convolution", 2, 2, XLA_ROUNDS, .lower = lower_convolution},
    {"batch-norm-inference", 5, 5, XLA_ROUNDS, .lower = lower_norm_inference},
    {"batch-norm-training", 3, 3, XLA_ROUNDS | XLA_GIVES_TUPLE, .lower = lower_norm_training},
    {"batch-norm-grad", 5, 5, XLA_ROUNDS | XLA_GIVES_TUPLE, .lower = lower_norm_gradient},
    {0},
};
