/* Pooling, and the adjoints that spread a gradient back over the windows. The last four operands of
 * each are the images, the window's size, the strides and the padding. */
#include "computations/ops/image_windows.h"
#include "kernels/parallel_images.h"

#define OPTIONS 3

static const sheaf_operand *images_of(const sheaf_op_call *call) {
    return &call->operands[call->count - OPTIONS - 1];
}

static sheaf_window_options options_of(const sheaf_op_call *call) {
    const sheaf_operand *window = images_of(call) + 1;
    return (sheaf_window_options){{(int64_t)integer_at(window, 0), (int64_t)integer_at(window, 1)},
                                  .strides = window + 1,
                                  .padding = window + 2};
}

static sheaf_status check_windows_meet(const sheaf_window_options *options,
                                       const sheaf_operand *images) {
    if (!images->sizes[HEIGHT] || !images->sizes[WIDTH])
        return sheaf_unexpected("images of at least one pixel", images);
    for (size_t side = 0; side < 4; side++)
        if (integer_at(options->padding, side) >= options->taps[side / 2])
            return sheaf_fail(SHEAF_INVALID, "the padding must be smaller than the window");
    return SHEAF_OK;
}

static sheaf_status infer_pooling(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *images = images_of(call);
    SHEAF_TRY(sheaf_check_images(images));
    SHEAF_TRY(sheaf_check_same_dtype(call->operands, images));
    SHEAF_TRY(sheaf_check_option(images + 1, "window", 2, 1));
    sheaf_window_options options = options_of(call);
    sheaf_operand pooled = *images;
    SHEAF_TRY(sheaf_count_windows(&options, &pooled));
    SHEAF_TRY(check_windows_meet(&options, images));
    bool unpools = sheaf_unpools(call->op->operation);
    SHEAF_TRY(sheaf_merge_shape(result, unpools ? &pooled : images));
    take_shape(result, unpools ? images : &pooled);
    return SHEAF_OK;
}

static sheaf_status run_pooling(const sheaf_op_call *call) {
    const sheaf_operand *images = images_of(call);
    if (!element_count(images))
        return SHEAF_OK;
    sheaf_window_options options = options_of(call);
    sheaf_windows shape = sheaf_windows_of(&options, images, images->sizes[CHANNEL]);
    sheaf_pool(call->pool, &(sheaf_pooling_call){call->kernels, call->op->operation, shape,
                                                 call->result->elements, call->operands->elements,
                                                 images->elements});
    return SHEAF_OK;
}

const sheaf_op *sheaf_op_with_relu_gradient(const sheaf_op *op) {
    static const sheaf_op fused = {
        "max_pool2d_gradient", .operation = SHEAF_UNPOOL_POSITIVE_WINNERS, .kernel = run_pooling};
    return op->kernel == run_pooling && op->operation == SHEAF_UNPOOL_WINNERS ? &fused : NULL;
}

static sheaf_node *pooling_gradient(sheaf_backward *step) {
    static const char *const adjoints[] = {
        [SHEAF_POOL_WINNERS] = "max_pool2d_gradient",
        [SHEAF_UNPOOL_WINNERS] = "max_pool2d_select",
        [SHEAF_POOL_AVERAGE] = "average_pool2d_gradient",
        [SHEAF_UNPOOL_AVERAGE] = "average_pool2d",
    };
    int pooling = step->node->detail.op->operation;
    sheaf_node *const *options = &step->operands[step->node->operand_count - OPTIONS];
    if (step->index > 0)
        return NULL;
    if (pooling == SHEAF_UNPOOL_AVERAGE)
        return APPLY(step, adjoints[pooling], step->gradient, options[0], options[1], options[2]);
    return APPLY(step, adjoints[pooling], step->gradient, options[-1], options[0], options[1],
                 options[2]);
}

#define POOLING(name, pooling, tensors, like)                                                      \
    {                                                                                              \
        name, SHEAF_OP_PLAIN, (tensors) + OPTIONS, (tensors) + OPTIONS, SHEAF_FLOATS,              \
            .shape_only = (like), .operation = (pooling), .infer = infer_pooling,                  \
            .kernel = run_pooling, .gradient = pooling_gradient                                    \
    }

const sheaf_op sheaf_pooling_ops[] = {
    POOLING("max_pool2d", SHEAF_POOL_WINNERS, 1, 0),
    POOLING("max_pool2d_select", SHEAF_POOL_WINNERS, 2, 0),
    POOLING("max_pool2d_gradient", SHEAF_UNPOOL_WINNERS, 2, 0),
    POOLING("average_pool2d", SHEAF_POOL_AVERAGE, 1, 0),
    POOLING("average_pool2d_gradient", SHEAF_UNPOOL_AVERAGE, 2, OPERAND(1)),
    {0},
};
