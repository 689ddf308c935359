/* A convolution is linear in its input and in its kernel. So three ops, each of which gives one of
 * input, kernel and output from the other two, are all one another's gradients. */
#include "computations/ops/image_windows.h"
#include "kernels/deep_convolution.h"
#include "kernels/parallel_images.h"

#define INPUT SHEAF_CONVOLUTION_INPUT
#define KERNEL SHEAF_CONVOLUTION_KERNEL
#define OUTPUT SHEAF_CONVOLUTION_OUTPUT

enum kernel_axis {
    KERNEL_HEIGHT,
    KERNEL_WIDTH,
    KERNEL_CHANNEL,
    KERNEL_FILTER,
    KERNEL_RANK
};

/* The tensors that an op's first operands are. A third gives only the result's shape. */
typedef struct signature {
    size_t count;
    sheaf_convolution_tensor tensors[SHEAF_CONVOLUTION_TENSORS];
} signature;

static const signature signatures[] = {
    [INPUT] = {3, {OUTPUT, KERNEL, INPUT}},
    [KERNEL] = {3, {INPUT, OUTPUT, KERNEL}},
    [OUTPUT] = {2, {INPUT, KERNEL, OUTPUT}},
};

typedef struct arguments {
    const sheaf_operand *tensors[SHEAF_CONVOLUTION_TENSORS]; /* a type rule has no result */
    sheaf_window_options options;
} arguments;

static arguments arguments_of(const sheaf_op_call *call) {
    const signature *order = &signatures[call->op->operation];
    const sheaf_operand *kernel = &call->operands[call->op->operation == KERNEL ? 2 : 1];
    const sheaf_operand *input = &call->operands[call->op->operation == INPUT ? 2 : 0];
    const sheaf_operand *output = call->op->operation == OUTPUT
                                      ? call->result
                                      : &call->operands[call->op->operation == KERNEL];
    return (arguments){{input, kernel, output},
                       {{kernel->sizes[KERNEL_HEIGHT], kernel->sizes[KERNEL_WIDTH]},
                        &call->operands[order->count],
                        &call->operands[order->count + 1],
                        optional_operand(call, order->count + 2)}};
}

static sheaf_status infer_convolution(const sheaf_op_call *call, sheaf_operand *result) {
    arguments given = arguments_of(call);
    const sheaf_operand *input = given.tensors[INPUT], *kernel = given.tensors[KERNEL];
    SHEAF_TRY(sheaf_check_images(input));
    if (kernel->rank != KERNEL_RANK)
        return sheaf_unexpected("a kernel [height, width, channels, filters]", kernel);
    SHEAF_TRY(sheaf_check_same_dtype(input, kernel));
    *result = *input;
    result->elements = NULL;
    if (!merge_size(&result->sizes[CHANNEL], kernel->sizes[KERNEL_CHANNEL]))
        return sheaf_mismatched(input, kernel, "differ in channels");
    SHEAF_TRY(sheaf_count_windows(&given.options, result));
    result->sizes[CHANNEL] = kernel->sizes[KERNEL_FILTER];
    if (call->op->operation != OUTPUT) {
        SHEAF_TRY(sheaf_check_same_dtype(input, given.tensors[OUTPUT]));
        SHEAF_TRY(sheaf_merge_shape(result, given.tensors[OUTPUT]));
        take_shape(result, given.tensors[call->op->operation]);
    }
    return SHEAF_OK;
}

static bool is_empty(const arguments *given) {
    return !element_count(given->tensors[INPUT]) || !element_count(given->tensors[KERNEL]);
}

static sheaf_convolution choose(const sheaf_op_call *call, const arguments *given) {
    sheaf_windows shape = sheaf_windows_of(&given->options, given->tensors[INPUT],
                                           given->tensors[KERNEL]->sizes[KERNEL_FILTER]);
    return sheaf_convolution_choose(call->kernels, &shape, call->op->operation);
}

static size_t convolution_scratch(const sheaf_op_call *call) {
    arguments given = arguments_of(call);
    if (is_empty(&given))
        return 0;
    sheaf_convolution convolution = choose(call, &given);
    return sheaf_is_deep(&convolution) ? sheaf_deep_scratch(call->kernels, &convolution)
                                       : convolution.scratch_size;
}

static sheaf_status convolve(const sheaf_op_call *call, const void *bias, bool relu) {
    arguments given = arguments_of(call);
    if (is_empty(&given)) {
        sheaf_operand_clear(call->result);
        return SHEAF_OK;
    }
    sheaf_convolution convolution = choose(call, &given);
    sheaf_convolution_operands operands = {.bias = bias, .relu = relu, .scratch = call->scratch};
    given.tensors[convolution.result] = call->result;
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        operands.tensors[i] = given.tensors[i]->elements;
    if (sheaf_is_deep(&convolution))
        sheaf_convolve_deep(call->pool, call->kernels, &convolution, &operands);
    else
        sheaf_convolve(call->pool, &convolution, &operands);
    return SHEAF_OK;
}

static sheaf_status run_convolution(const sheaf_op_call *call) {
    return convolve(call, NULL, false);
}

/* The `operation` of a fused op is a set of these. */
enum {
    BIASED = 1,
    RECTIFIED = 2
};

static sheaf_status run_fused(const sheaf_op_call *call) {
    bool biased = call->op->operation & BIASED;
    sheaf_op_call plain = *call;
    plain.op = &sheaf_convolution_ops[OUTPUT];
    plain.operands += biased;
    plain.count -= biased;
    return convolve(&plain, biased ? call->operands->elements : NULL,
                    call->op->operation & RECTIFIED);
}

static const sheaf_op fused_ops[] = {
    [BIASED] = {"conv2d", .operation = BIASED, .kernel = run_fused},
    [RECTIFIED] = {"conv2d", .operation = RECTIFIED, .kernel = run_fused},
    [BIASED | RECTIFIED] = {"conv2d", .operation = BIASED | RECTIFIED, .kernel = run_fused},
};

const sheaf_op *sheaf_op_with_bias(const sheaf_op *op) {
    return op == &sheaf_convolution_ops[OUTPUT] ? &fused_ops[BIASED] : NULL;
}

const sheaf_op *sheaf_op_with_relu(const sheaf_op *op) {
    if (op == &fused_ops[BIASED])
        return &fused_ops[BIASED | RECTIFIED];
    return op == &sheaf_convolution_ops[OUTPUT] ? &fused_ops[RECTIFIED] : NULL;
}

static sheaf_node *convolution_gradient(sheaf_backward *step) {
    const signature *own = &signatures[step->node->detail.op->operation];
    if (step->index >= 2)
        return NULL;
    sheaf_node *tensors[SHEAF_CONVOLUTION_TENSORS], *operands[6];
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        tensors[own->tensors[i]] = i < 2 ? step->operands[i] : step->gradient;
    sheaf_convolution_tensor wanted = own->tensors[step->index];
    size_t count = 0;
    for (; count < signatures[wanted].count; count++)
        operands[count] = tensors[signatures[wanted].tensors[count]];
    for (size_t i = own->count; i < step->node->operand_count; i++)
        operands[count++] = step->operands[i];
    return sheaf_build_apply(step->builder, sheaf_convolution_ops[wanted].name, count, operands);
}

#define CONVOLUTION(tensor, name, least, like)                                                     \
    [tensor] = {name,                                                                              \
                SHEAF_OP_PLAIN,                                                                    \
                least,                                                                             \
                (least) + 1,                                                                       \
                SHEAF_FLOATS,                                                                      \
                .shape_only = (like),                                                              \
                .operation = (tensor),                                                             \
                .infer = infer_convolution,                                                        \
                .scratch = convolution_scratch,                                                    \
                .kernel = run_convolution,                                                         \
                .gradient = convolution_gradient}

const sheaf_op sheaf_convolution_ops[] = {
    CONVOLUTION(INPUT, "conv2d_input_gradient", 5, OPERAND(2)),
    CONVOLUTION(KERNEL, "conv2d_kernel_gradient", 5, OPERAND(2)),
    CONVOLUTION(OUTPUT, "conv2d", 4, 0),
    {0},
};
