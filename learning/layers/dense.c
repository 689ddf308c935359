/* The dense layer, and the products of larger layers: see dense.h. */
#include "learning/layers/dense.h"

#include <inttypes.h>
#include <stdio.h>

sheaf_status sheaf_dense_read(const sheaf_layer_reader *reader, sheaf_dense_options *out) {
    sheaf_json place = reader->place;
    out->use_bias = true;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "use_bias"), &out->use_bias));
    SHEAF_TRY(
        sheaf_json_integer(sheaf_json_nullable(place, "lora_rank"), 1, INT32_MAX, &out->lora_rank));
    if (!out->lora_rank) {
        for (const char *const *key = SHEAF_WORDS("lora_alpha", "lora_targets"); *key; key++)
            if (sheaf_json_nullable(place, *key).value)
                return sheaf_json_fail(place, "\"%s\" needs a \"lora_rank\"", *key);
        return SHEAF_OK;
    }
    double alpha = (double)out->lora_rank;
    SHEAF_TRY(sheaf_json_bound(sheaf_json_nullable(place, "lora_alpha"), &alpha));
    out->lora_scale = alpha / (double)out->lora_rank;
    reader->layer->has_branches = true;
    return SHEAF_OK;
}

sheaf_role sheaf_role_in(const char *part, const char *role) {
    sheaf_role joined;
    snprintf(joined.text, sizeof joined.text, "%s%s%s", part ? part : "", part ? "/" : "", role);
    return joined;
}

static sheaf_status declare_factor(const sheaf_layer_reader *reader, sheaf_role role,
                                   const char *initializer, int64_t rows, int64_t columns) {
    SHEAF_TRY(sheaf_layer_declare(reader, role.text, NULL, initializer,
                                  (sheaf_shape){2, {rows, columns}}));
    sheaf_layer_newest(reader)->is_adapter = true;
    return SHEAF_OK;
}

sheaf_status sheaf_dense_declare(const sheaf_layer_reader *reader,
                                 const sheaf_dense_options *options, const char *part,
                                 int64_t inputs, int64_t units, bool is_adapted) {
    SHEAF_TRY(sheaf_layer_declare_if(!reader->layer->tied_to, reader,
                                     sheaf_role_in(part, "kernel").text, "kernel_initializer",
                                     "glorot_uniform", (sheaf_shape){2, {inputs, units}}));
    SHEAF_TRY(sheaf_layer_declare_if(options->use_bias, reader, sheaf_role_in(part, "bias").text,
                                     "bias_initializer", "zeros", (sheaf_shape){1, {units}}));
    if (!is_adapted || !options->lora_rank)
        return SHEAF_OK;
    /* The second factor is zeros, so the layer starts as it is without LoRA. */
    int64_t rank = options->lora_rank;
    SHEAF_TRY(
        declare_factor(reader, sheaf_role_in(part, "lora_kernel_a"), "he_uniform", inputs, rank));
    return declare_factor(reader, sheaf_role_in(part, "lora_kernel_b"), "zeros", rank, units);
}

void sheaf_dense_freeze_base(const sheaf_layer_reader *reader, const sheaf_dense_options *options) {
    sheaf_weight *weights = reader->weights->items + reader->layer->first_weight;
    for (size_t i = 0; options->lora_rank && i < reader->layer->weight_count; i++)
        weights[i].trainable &= weights[i].is_adapter;
}

sheaf_node *sheaf_part_tensor(const sheaf_layer_call *call, const char *part, const char *role) {
    sheaf_node **slot = sheaf_layer_tensor(call, sheaf_role_in(part, role).text);
    return slot ? *slot : NULL;
}

sheaf_node *sheaf_build_dense(const sheaf_layer_call *call, const sheaf_dense_options *options,
                              const char *part, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    sheaf_node *y =
        call->layer->tied_to
            ? SHEAF_APPLY(builder, "matmul_transpose_b", x, call->table)
            : SHEAF_APPLY(builder, "matmul", x, sheaf_part_tensor(call, part, "kernel"));
    if (options->use_bias)
        y = SHEAF_APPLY(builder, "add", y, sheaf_part_tensor(call, part, "bias"));
    sheaf_node *first = sheaf_part_tensor(call, part, "lora_kernel_a");
    if (!first)
        return y;
    sheaf_node *narrow = SHEAF_APPLY(builder, "matmul", x, first);
    if (options->lora_scale != 1)
        narrow = SHEAF_FORMULA(builder, "scale, x: scale * x", options->lora_scale, narrow);
    return SHEAF_FORMULA(builder, "y, x, second: y + matmul(x, second)", y, narrow,
                         sheaf_part_tensor(call, part, "lora_kernel_b"));
}

/* Sets `units` to the embedding's vocabulary, if the layer is tied to one. */
static sheaf_status read_tie(const sheaf_layer_reader *reader, int64_t *units) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_nullable(reader->place, "tied_to");
    SHEAF_TRY(sheaf_layer_find(reader, place, &layer->tied_to));
    const sheaf_layer *embedding = layer->tied_to;
    if (!embedding)
        return sheaf_layer_size(reader, "units", units);
    if (!embedding->vocabulary)
        return sheaf_json_expected(place, "the name of an embedding");
    int64_t width = sheaf_shape_last(&embedding->output);
    if (width != sheaf_shape_last(&layer->input))
        return sheaf_json_fail(place, "\"%s\" has %" PRId64 " features, but this layer gets %s",
                               embedding->name, width, sheaf_shape_label(&layer->input).text);
    layer->has_branches = true;
    *units = embedding->vocabulary;
    place = sheaf_json_optional(reader->place, "units");
    SHEAF_TRY(sheaf_json_integer(place, 1, INT32_MAX, units));
    if (*units == embedding->vocabulary)
        return SHEAF_OK;
    return sheaf_json_fail(place, "expected the %" PRId64 " rows of \"%s\", found %" PRId64,
                           embedding->vocabulary, embedding->name, *units);
}

static sheaf_status read_dense(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    int64_t *units = &layer->output.sizes[layer->output.rank - 1];
    SHEAF_TRY(read_tie(reader, units));
    SHEAF_TRY(sheaf_dense_read(reader, layer->options));
    SHEAF_TRY(sheaf_dense_declare(reader, layer->options, NULL, sheaf_shape_last(&layer->input),
                                  *units, true));
    sheaf_dense_freeze_base(reader, layer->options);
    return sheaf_activation_read(sheaf_json_optional(reader->place, "activation"),
                                 &layer->activation);
}

/* The other axes are merged into the batch's, so that this is one matrix product. */
static sheaf_node *build_dense(const sheaf_layer_call *call, sheaf_node *x) {
    int64_t inputs = sheaf_shape_last(&call->layer->input);
    x = sheaf_build_reshaped(call->builder, x, 1, &inputs);
    return sheaf_layer_reshape(call, sheaf_build_dense(call, call->layer->options, NULL, x));
}

const sheaf_layer_kind sheaf_dense_layer = {
    .name = "dense",
    .options_size = sizeof(sheaf_dense_options),
    .read = read_dense,
    .build = build_dense,
};
