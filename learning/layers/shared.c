#include <string.h>

#include "learning/layers/kinds.h"

sheaf_status sheaf_layer_declare(const sheaf_layer_reader *reader, const char *role,
                                 const char *key, const char *usual, sheaf_shape shape) {
    sheaf_weight weight = {.shape = shape, .trainable = reader->layer->trainable};
    SHEAF_TRY(sheaf_shape_check_size(reader->place, role, &shape));
    SHEAF_TRY(sheaf_initializer_read(sheaf_json_nullable(reader->place, key), usual, &shape,
                                     &weight.initializer));
    SHEAF_TRY(SHEAF_RESERVE(reader->weights, 1));
    sheaf_text name = {0};
    sheaf_text_printf(&name, "%s/%s", reader->layer->name, role);
    SHEAF_TRY(sheaf_text_finish(&name, &weight.name));
    reader->weights->items[reader->weights->count++] = weight;
    reader->layer->weight_count++;
    return SHEAF_OK;
}

sheaf_status sheaf_layer_declare_kernel(const sheaf_layer_reader *reader, sheaf_shape shape) {
    bool use_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(reader->place, "use_bias"), &use_bias));
    SHEAF_TRY(sheaf_layer_declare(reader, "kernel", "kernel_initializer", "glorot_uniform", shape));
    if (!use_bias)
        return SHEAF_OK;
    return sheaf_layer_declare(reader, "bias", "bias_initializer", "zeros",
                               (sheaf_shape){1, {sheaf_shape_last(&shape)}});
}

sheaf_status sheaf_layer_size(const sheaf_layer_reader *reader, const char *key, int64_t *out) {
    return sheaf_json_integer(sheaf_json_required(reader->place, key), 1, INT32_MAX, out);
}

sheaf_status sheaf_layer_expect_rank(const sheaf_layer_reader *reader, size_t rank,
                                     const char *axes) {
    const sheaf_layer *layer = reader->layer;
    if (layer->input.rank == rank)
        return SHEAF_OK;
    return sheaf_json_fail(reader->place,
                           "%s takes examples of the shape [%s], but gets %s; change model.input, "
                           "or put a reshape layer before it",
                           layer->kind->entry.name, axes, sheaf_shape_label(&layer->input).text);
}

sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role) {
    for (size_t i = 0; i < call->layer->weight_count; i++)
        if (!strcmp(sheaf_weight_role(&call->weights[i]), role))
            return &call->tensors[i];
    return NULL;
}

sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node **bias = sheaf_layer_tensor(call, "bias");
    return bias ? SHEAF_APPLY(call->builder, "add", x, *bias) : x;
}

sheaf_node *sheaf_layer_projected(const sheaf_layer_call *call, sheaf_node *x) {
    int64_t inputs = sheaf_shape_last(&call->layer->input);
    x = sheaf_build_reshaped(call->builder, x, 1, &inputs);
    x = SHEAF_APPLY(call->builder, "matmul", x, *sheaf_layer_tensor(call, "kernel"));
    return sheaf_layer_biased(call, x);
}
