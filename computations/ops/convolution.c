/* A convolution is linear in its input and in its kernel. So three ops, each of which gives one of
 * input, kernel and output from the other two, are all one another's gradients. A transposed
 * convolution is the op that gives the input, with a shape that it works out itself. */
#include "computations/ops/image_windows.h"
#include "kernels/deep_convolution.h"
#include "kernels/parallel_images.h"

#define INPUT SHEAF_CONVOLUTION_INPUT
#define KERNEL SHEAF_CONVOLUTION_KERNEL
#define OUTPUT SHEAF_CONVOLUTION_OUTPUT

/* The row of conv2d_transpose, and the last of its operands. */
#define TRANSPOSED SHEAF_CONVOLUTION_TENSORS
#define TRANSPOSED_GROUPS 5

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
    [TRANSPOSED] = {2, {OUTPUT, KERNEL, INPUT}},
};

typedef struct arguments {
    const sheaf_operand *tensors[SHEAF_CONVOLUTION_TENSORS]; /* a type rule has no result */
    sheaf_convolution_tensor result;
    sheaf_window_options options;
} arguments;

static arguments arguments_of(const sheaf_op_call *call) {
    const signature *order = &signatures[call->op->operation];
    arguments given = {.result = order->tensors[2]};
    for (size_t i = 0; i < SHEAF_CONVOLUTION_TENSORS; i++)
        given.tensors[order->tensors[i]] = i < order->count ? &call->operands[i] : call->result;
    const int64_t *sizes = given.tensors[KERNEL]->sizes;
    given.options = (sheaf_window_options){{sizes[KERNEL_HEIGHT], sizes[KERNEL_WIDTH]},
                                           &call->operands[order->count],
                                           &call->operands[order->count + 1],
                                           optional_operand(call, order->count + 2)};
    return given;
}

static sheaf_status check_groups(const sheaf_operand *input, const sheaf_operand *kernel) {
    int64_t channels = input->sizes[CHANNEL], each = kernel->sizes[KERNEL_CHANNEL];
    int64_t filters = kernel->sizes[KERNEL_FILTER];
    if (channels == SHEAF_ANY_SIZE || each == SHEAF_ANY_SIZE || channels == each)
        return SHEAF_OK;
    if (!each || channels < each || channels % each)
        return sheaf_mismatched(input, kernel, "differ in channels, and not by a count of groups");
    if (filters != SHEAF_ANY_SIZE && filters % (channels / each))
        return sheaf_fail(SHEAF_INVALID,
                          "%s and %s differ in channels, and %" PRId64
                          " groups of them cannot share %" PRId64 " filters equally",
                          sheaf_operand_label(input).text, sheaf_operand_label(kernel).text,
                          channels / each, filters);
    return SHEAF_OK;
}

static sheaf_status infer_convolution(const sheaf_op_call *call, sheaf_operand *result) {
    arguments given = arguments_of(call);
    const sheaf_operand *input = given.tensors[INPUT], *kernel = given.tensors[KERNEL];
    SHEAF_TRY(sheaf_check_images(input));
    if (kernel->rank != KERNEL_RANK)
        return sheaf_unexpected("a kernel [height, width, channels, filters]", kernel);
    SHEAF_TRY(sheaf_check_same_dtype(input, kernel));
    SHEAF_TRY(check_groups(input, kernel));
    *result = *input;
    result->elements = NULL;
    SHEAF_TRY(sheaf_count_windows(&given.options, result));
    result->sizes[CHANNEL] = kernel->sizes[KERNEL_FILTER];
    if (call->op->operation != OUTPUT) {
        SHEAF_TRY(sheaf_check_same_dtype(input, given.tensors[OUTPUT]));
        SHEAF_TRY(sheaf_merge_shape(result, given.tensors[OUTPUT]));
        take_shape(result, given.tensors[call->op->operation]);
    }
    return SHEAF_OK;
}

static sheaf_status read_groups(const sheaf_operand *groups, int64_t *out) {
    if (groups &&
        (groups->rank || !groups->elements || !sheaf_dtype_in(groups->dtype, SHEAF_INTEGERS) ||
         integer_at(groups, 0) < 1 || integer_at(groups, 0) > INT32_MAX))
        return sheaf_unexpected("a positive literal integer as the groups", groups);
    *out = groups ? (int64_t)integer_at(groups, 0) : 1;
    return SHEAF_OK;
}

static sheaf_status infer_transposed(const sheaf_op_call *call, sheaf_operand *result) {
    arguments given = arguments_of(call);
    const sheaf_operand *x = given.tensors[OUTPUT], *kernel = given.tensors[KERNEL];
    int64_t groups = 1;
    SHEAF_TRY(sheaf_check_images(x));
    if (kernel->rank != KERNEL_RANK)
        return sheaf_unexpected("a kernel [height, width, filters, channels]", kernel);
    SHEAF_TRY(sheaf_check_same_dtype(x, kernel));
    SHEAF_TRY(read_groups(optional_operand(call, TRANSPOSED_GROUPS), &groups));
    int64_t channels = x->sizes[CHANNEL], each = kernel->sizes[KERNEL_CHANNEL];
    if (!merge_size(&channels, kernel->sizes[KERNEL_FILTER]))
        return sheaf_mismatched(x, kernel, "differ in channels, which are the last axis of both");
    if (channels != SHEAF_ANY_SIZE && channels % groups)
        return sheaf_fail(SHEAF_INVALID,
                          "%" PRId64 " groups cannot share %" PRId64 " channels equally", groups,
                          channels);
    SHEAF_TRY(sheaf_count_pixels(&given.options, result));
    result->rank = CHANNEL;
    return sheaf_append_size(result, each == SHEAF_ANY_SIZE ? each : (wide_integer)each * groups);
}

static bool is_empty(const arguments *given) {
    return !element_count(given->tensors[INPUT]) || !element_count(given->tensors[KERNEL]);
}

static sheaf_convolution choose(const sheaf_op_call *call, const arguments *given) {
    sheaf_windows shape = sheaf_windows_of(&given->options, given->tensors[INPUT],
                                           given->tensors[KERNEL]->sizes[KERNEL_FILTER]);
    shape.groups = shape.channels / (size_t)given->tensors[KERNEL]->sizes[KERNEL_CHANNEL];
    return sheaf_convolution_choose(call->kernels, &shape, given->result);
}

static size_t convolution_scratch(const sheaf_op_call *call) {
    arguments given = arguments_of(call);
    if (is_empty(&given))
        return 0;
    sheaf_convolution convolution = choose(call, &given);
    return sheaf_is_deep(&convolution) ? sheaf_deep_scratch(call->kernels, &convolution)
                                       : convolution.scratch_size;
}

static sheaf_status convolve(const sheaf_op_call *call, sheaf_convolution_operands operands) {
    arguments given = arguments_of(call);
    if (is_empty(&given)) {
        sheaf_operand_clear(call->result);
        return SHEAF_OK;
    }
    sheaf_convolution convolution = choose(call, &given);
    operands.scratch = call->scratch;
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
    return convolve(call, (sheaf_convolution_operands){0});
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
    return convolve(&plain,
                    (sheaf_convolution_operands){.bias = biased ? call->operands->elements : NULL,
                                                 .relu = call->op->operation & RECTIFIED});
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

/* Its operands are w, x, g, the factor and the options. `operation` is the factor's sign. */
static sheaf_status run_kernel_update(const sheaf_op_call *call) {
    const sheaf_operand *given = call->operands, *kernel = given;
    sheaf_operand operands[6] = {given[1], given[2], *kernel};
    memcpy(operands + 3, given + 4, (call->count - 4) * sizeof *given);
    sheaf_op_call plain = *call;
    plain.op = &sheaf_convolution_ops[KERNEL];
    plain.operands = operands;
    plain.count--;
    if (call->result->elements != kernel->elements)
        sheaf_paced_copy(call->result->elements, kernel->elements,
                         element_count(kernel) * sizeof(float));
    float factor = (float)call->op->operation * *(const float *)given[3].elements;
    return convolve(&plain, (sheaf_convolution_operands){.accumulates = true, .factor = factor});
}

const sheaf_op *sheaf_op_with_update(const sheaf_op_call *call, bool subtracts) {
    static const sheaf_op updates[] = {
        {"conv2d_kernel_gradient", .operation = 1, .kernel = run_kernel_update},
        {"conv2d_kernel_gradient", .operation = -1, .kernel = run_kernel_update}};
    arguments given = arguments_of(call);
    return !is_empty(&given) && choose(call, &given).may_accumulate ? &updates[subtracts] : NULL;
}

/* The pixels that a negative padding adds lie under no window, and a convolution skips them. */
static sheaf_node *without_negatives(sheaf_builder *builder, const sheaf_node *padding) {
    sheaf_operand given = sheaf_operand_of_node(padding);
    int64_t sizes[4];
    for (size_t i = 0; i < SHEAF_COUNT(sizes); i++)
        sizes[i] = integer_at(&given, i) < 0 ? 0 : (int64_t)integer_at(&given, i);
    return sheaf_build_sizes(builder, SHEAF_COUNT(sizes), sizes);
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
    sheaf_node *const *options = step->operands + own->count;
    operands[count++] = options[0];
    operands[count++] =
        own == &signatures[TRANSPOSED] ? without_negatives(step->builder, options[1]) : options[1];
    if (step->node->operand_count > own->count + 2)
        operands[count++] = options[2];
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
    [TRANSPOSED] = {"conv2d_transpose", SHEAF_OP_PLAIN, 4, TRANSPOSED_GROUPS + 1, SHEAF_FLOATS,
                    .operation = TRANSPOSED, .infer = infer_transposed,
                    .scratch = convolution_scratch, .kernel = run_convolution,
                    .gradient = convolution_gradient},
    {0},
};

/* Reads the options of conv1d into those of a conv2d whose images have one row. A stride or a
 * dilation may be a number or a list of one. */
static sheaf_status read_conv1d(size_t count, sheaf_node *const *operands, int64_t options[3][4]) {
    static const char *const wanted[] = {"sequences [n, steps, channels]",
                                         "a kernel [width, channels, filters]", "stride", "padding",
                                         "dilation"};
    for (size_t i = 0; i < count; i++) {
        sheaf_operand given;
        SHEAF_TRY(sheaf_describe_operand(&(sheaf_op){.name = "conv1d"}, i, operands[i], &given));
        if (i < 2 && given.rank != 3)
            return sheaf_annotate(sheaf_unexpected(wanted[i], &given), "conv1d");
        if (i < 2)
            continue;
        size_t numbers = i == 3 ? 2 : 1;
        if (numbers == 1 && !given.rank)
            given.sizes[given.rank++] = 1;
        SHEAF_TRY(sheaf_annotate(
            sheaf_check_option(&given, wanted[i], (int64_t)numbers, numbers == 1), "conv1d"));
        for (size_t j = 0; j < numbers; j++)
            options[i - 2][numbers + j] = (int64_t)integer_at(&given, j);
    }
    return SHEAF_OK;
}

sheaf_node *sheaf_expand_conv1d(sheaf_builder *builder, size_t count, sheaf_node *const *operands) {
    int64_t options[3][4] = {{1, 1}, {0}, {1, 1}};
    sheaf_status status = read_conv1d(count, operands, options);
    if (status)
        return sheaf_builder_fail(builder, status);
    sheaf_node *row = sheaf_build_scalar(builder, SHEAF_INT32, HEIGHT);
    sheaf_node *kernel_row = sheaf_build_scalar(builder, SHEAF_INT32, KERNEL_HEIGHT);
    sheaf_node *images = SHEAF_APPLY(
        builder, "conv2d", SHEAF_APPLY(builder, "expand_dims", operands[0], row),
        SHEAF_APPLY(builder, "expand_dims", operands[1], kernel_row),
        sheaf_build_sizes(builder, 2, options[0]), sheaf_build_sizes(builder, 4, options[1]),
        sheaf_build_sizes(builder, 2, options[2]));
    return SHEAF_APPLY(builder, "squeeze", images, row);
}
