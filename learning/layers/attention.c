/* Multi-head attention, and the transformer block that is built around it. */
#include <inttypes.h>

#include "learning/layers/dense.h"

/* The dense parts. Attention alone has the first four. */
enum {
    QUERY,
    KEY,
    VALUE,
    ATTENTION_OUTPUT,
    INTERMEDIATE,
    OUTPUT,
    PARTS
};

static const char *const parts[PARTS] = {"query",        "key",   "value", "attention_output",
                                         "intermediate", "output"};

/* The streams of a layer's seed. */
enum {
    WEIGHTS_STREAM,
    ATTENTION_STREAM,
    FEEDFORWARD_STREAM
};

typedef struct attention_options {
    sheaf_dense_options dense;
    bool is_adapted[PARTS];
    int64_t heads, key_dim, value_dim;
    double dropout;
    bool is_causal;

    /* Only in a block. */
    const char *activation;
    double epsilon;
    bool normalize_first;
} attention_options;

/* Keras's order of inputs is query, value, key, and each defaults to the one before. */
static size_t input_of(const sheaf_layer *layer, int part) {
    size_t index = part == QUERY ? 0 : part == VALUE ? 1 : 2;
    return index < layer->input_count ? index : layer->input_count - 1;
}

static sheaf_status read_targets(const sheaf_layer_reader *reader, size_t part_count) {
    attention_options *options = reader->layer->options;
    sheaf_json place = sheaf_json_nullable(reader->place, "lora_targets");
    size_t count = 0, part = 0;
    SHEAF_TRY(sheaf_json_array(place, 1, part_count, &count));
    options->is_adapted[QUERY] = options->is_adapted[VALUE] = !count;
    if (options->dense.lora_rank)
        sheaf_json_note_default(place, "[ss]", parts[QUERY], parts[VALUE]);
    for (size_t i = 0; i < count; i++) {
        SHEAF_TRY(
            sheaf_json_choice(sheaf_json_item(place, i), parts, part_count, sizeof *parts, &part));
        options->is_adapted[part] = true;
    }
    return SHEAF_OK;
}

static sheaf_status read_heads(const sheaf_layer_reader *reader) {
    attention_options *options = reader->layer->options;
    sheaf_json key_dim = sheaf_json_nullable(reader->place, "key_dim");
    int64_t width = sheaf_shape_last(&reader->layer->input);
    SHEAF_TRY(sheaf_layer_size(reader, "num_heads", &options->heads));
    if (!key_dim.value && width % options->heads)
        return sheaf_json_fail(sheaf_json_required(reader->place, "num_heads"),
                               "%" PRId64 " heads do not divide the %" PRId64
                               " features; choose a divisor, or set key_dim",
                               options->heads, width);
    options->key_dim = width / options->heads;
    SHEAF_TRY(sheaf_json_integer(key_dim, 1, INT32_MAX, &options->key_dim));
    options->value_dim = options->key_dim;
    return sheaf_json_integer(sheaf_json_nullable(reader->place, "value_dim"), 1, INT32_MAX,
                              &options->value_dim);
}

static sheaf_status check_inputs(const sheaf_layer_reader *reader) {
    const sheaf_layer *layer = reader->layer;
    const attention_options *options = layer->options;
    sheaf_json place = sheaf_json_required(reader->place, "inputs");
    const sheaf_shape *keys = sheaf_layer_input(reader, input_of(layer, KEY));
    const sheaf_shape *values = sheaf_layer_input(reader, input_of(layer, VALUE));
    if (keys->rank != 2 || values->rank != 2 || keys->sizes[0] != values->sizes[0])
        return sheaf_json_fail(place,
                               "expected values and keys of the shape [" SHEAF_SEQUENCE_AXES
                               "] and of one length, found %s and %s",
                               sheaf_shape_label(values).text, sheaf_shape_label(keys).text);
    if (options->is_causal && keys->sizes[0] != layer->input.sizes[0])
        return sheaf_json_fail(place,
                               "a causal mask needs as many keys as queries, found %s and %s",
                               sheaf_shape_label(keys).text, sheaf_shape_label(&layer->input).text);
    sheaf_shape scores = {3, {options->heads, layer->input.sizes[0], keys->sizes[0]}};
    return sheaf_shape_check_size(reader->place, "attention scores", &scores);
}

static sheaf_status declare_part(const sheaf_layer_reader *reader, int part, int64_t inputs,
                                 int64_t units) {
    const attention_options *options = reader->layer->options;
    return sheaf_dense_declare(reader, &options->dense, parts[part], inputs, units,
                               options->is_adapted[part]);
}

/* The options and the tensors that both layers have. */
static sheaf_status read_attention(const sheaf_layer_reader *reader, size_t part_count) {
    sheaf_json place = reader->place;
    sheaf_layer *layer = reader->layer;
    attention_options *options = layer->options;
    layer->has_branches = true;
    SHEAF_TRY(sheaf_layer_expect_rank(reader, 2, SHEAF_SEQUENCE_AXES));
    SHEAF_TRY(read_heads(reader));
    SHEAF_TRY(
        sheaf_json_real(sheaf_json_optional(place, "dropout"), SHEAF_BELOW_ONE, &options->dropout));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(place, "use_causal_mask"), &options->is_causal));
    SHEAF_TRY(check_inputs(reader));
    SHEAF_TRY(sheaf_dense_read(reader, &options->dense));
    SHEAF_TRY(read_targets(reader, part_count));
    for (int part = QUERY; part <= VALUE; part++)
        SHEAF_TRY(declare_part(
            reader, part, sheaf_shape_last(sheaf_layer_input(reader, input_of(layer, part))),
            options->heads * (part == VALUE ? options->value_dim : options->key_dim)));
    return declare_part(reader, ATTENTION_OUTPUT, options->heads * options->value_dim,
                        sheaf_shape_last(&layer->input));
}

static sheaf_node *build_part(const sheaf_layer_call *call, int part, sheaf_node *x) {
    const attention_options *options = call->layer->options;
    return sheaf_build_dense(call, &options->dense, parts[part], x);
}

static sheaf_node *drop(const sheaf_layer_call *call, int64_t stream, sheaf_node *x) {
    const attention_options *options = call->layer->options;
    return sheaf_layer_dropped(call, sheaf_build_subseed(call->builder, call->seed, stream),
                               options->dropout, x);
}

/* The projection of `x`, as [?, steps, heads, features]. */
static sheaf_node *build_heads(const sheaf_layer_call *call, int part, sheaf_node *x) {
    const attention_options *options = call->layer->options;
    if (!x)
        return NULL;
    int64_t sizes[] = {x->type->tensor.sizes[1], options->heads,
                       part == VALUE ? options->value_dim : options->key_dim};
    return sheaf_build_reshaped(call->builder, build_part(call, part, x), 3, sizes);
}

/* Swaps the axes of the steps and the heads. */
#define BY_HEAD(x) "transpose(" x ", [0, 2, 1, 3])"

/* The op has no dropout, which needs all the weights at once. */
static sheaf_node *attend_with_dropout(const sheaf_layer_call *call, sheaf_node *const *heads,
                                       sheaf_node *keys) {
    sheaf_builder *builder = call->builder;
    const attention_options *options = call->layer->options;
    sheaf_node *allowed = keys;
    sheaf_node *scores = SHEAF_FORMULA(
        builder, "q, k, scale: scale * matmul_transpose_b(" BY_HEAD("q") ", " BY_HEAD("k") ")",
        heads[QUERY], heads[KEY], 1 / sqrt((double)options->key_dim));
    if (options->is_causal) {
        sheaf_node *past =
            SHEAF_FORMULA(builder, "n: less_equal(arange(n), expand_dims(arange(n), 1))",
                          call->layer->input.sizes[0]);
        allowed = keys ? SHEAF_APPLY(builder, "logical_and", keys, past) : past;
    }
    if (allowed)
        scores = SHEAF_FORMULA(builder, "allowed, x: where(allowed, x, -1e30)", allowed, scores);
    sheaf_node *weights = drop(call, WEIGHTS_STREAM, SHEAF_APPLY(builder, "softmax", scores));
    if (keys)
        weights = SHEAF_FORMULA(builder, "allowed, x: where(allowed, x, 0)", allowed, weights);
    return SHEAF_FORMULA(builder, "weights, v: " BY_HEAD("matmul(weights, " BY_HEAD("v") ")"),
                         weights, heads[VALUE]);
}

/* `keys` is NULL, or says which are not padding. A query that may see no key gives zeros. */
static sheaf_node *attend(const sheaf_layer_call *call, sheaf_node *const *heads,
                          sheaf_node *keys) {
    sheaf_builder *builder = call->builder;
    const attention_options *options = call->layer->options;
    if (keys)
        keys = SHEAF_FORMULA(builder, "keys: expand_dims(keys, [1, 2])", keys);
    if (call->training && options->dropout > 0)
        return attend_with_dropout(call, heads, keys);
    return SHEAF_APPLY(builder, "attention", heads[QUERY], heads[KEY], heads[VALUE],
                       keys ? keys : sheaf_build_scalar(builder, SHEAF_BOOL, true),
                       sheaf_build_scalar(builder, SHEAF_BOOL, options->is_causal));
}

/* `x` stands for the first input. */
static sheaf_node *build_attention(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_builder *builder = call->builder;
    const sheaf_layer *layer = call->layer;
    const attention_options *options = layer->options;
    sheaf_node *heads[VALUE + 1], *keys = call->inputs[input_of(layer, VALUE)].mask;
    for (int part = QUERY; part <= VALUE; part++) {
        size_t index = input_of(layer, part);
        heads[part] = build_heads(call, part, index ? call->inputs[index].value : x);
    }
    x = attend(call, heads, keys ? keys : call->inputs[input_of(layer, KEY)].mask);
    *call->mask = call->inputs[0].mask;
    int64_t sizes[] = {layer->input.sizes[0], options->heads * options->value_dim};
    return build_part(call, ATTENTION_OUTPUT, sheaf_build_reshaped(builder, x, 2, sizes));
}

static sheaf_status read_attention_layer(const sheaf_layer_reader *reader) {
    const attention_options *options = reader->layer->options;
    SHEAF_TRY(read_attention(reader, ATTENTION_OUTPUT + 1));
    sheaf_dense_freeze_base(reader, &options->dense);
    return SHEAF_OK;
}

const sheaf_layer_kind sheaf_multi_head_attention_layer = {
    .name = "multi_head_attention",
    .options_size = sizeof(attention_options),
    .read = read_attention_layer,
    .build = build_attention,
    .most_inputs = 3,
};

static sheaf_node *build_feedforward(const sheaf_layer_call *call, sheaf_node *x) {
    const attention_options *options = call->layer->options;
    x = build_part(call, INTERMEDIATE, x);
    return build_part(call, OUTPUT, sheaf_build_activation(call->builder, options->activation, x));
}

/* The two halves of a block. Each has a normalization, dropout and a residual connection. */
static const struct half {
    const char *gamma, *beta;
    int64_t stream;
    sheaf_node *(*build)(const sheaf_layer_call *call, sheaf_node *x);
} halves[] = {
    {"attention_norm/gamma", "attention_norm/beta", ATTENTION_STREAM, build_attention},
    {"feedforward_norm/gamma", "feedforward_norm/beta", FEEDFORWARD_STREAM, build_feedforward},
};

static sheaf_status read_block(const sheaf_layer_reader *reader) {
    sheaf_json place = reader->place;
    attention_options *options = reader->layer->options;
    int64_t width = sheaf_shape_last(&reader->layer->input), inner = 0;
    options->activation = "relu";
    options->epsilon = 1e-5;
    SHEAF_TRY(read_attention(reader, PARTS));
    SHEAF_TRY(sheaf_layer_size(reader, "intermediate_dim", &inner));
    SHEAF_TRY(
        sheaf_activation_read(sheaf_json_optional(place, "activation"), &options->activation));
    SHEAF_TRY(
        sheaf_json_factor(sheaf_json_optional(place, "layer_norm_epsilon"), &options->epsilon));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "normalize_first"),
                                 &options->normalize_first));
    SHEAF_TRY(declare_part(reader, INTERMEDIATE, width, inner));
    SHEAF_TRY(declare_part(reader, OUTPUT, inner, width));
    for (const struct half *half = halves; half < halves + SHEAF_COUNT(halves); half++) {
        SHEAF_TRY(
            sheaf_layer_declare(reader, half->gamma, NULL, "ones", (sheaf_shape){1, {width}}));
        SHEAF_TRY(
            sheaf_layer_declare(reader, half->beta, NULL, "zeros", (sheaf_shape){1, {width}}));
    }
    sheaf_dense_freeze_base(reader, &options->dense);
    return SHEAF_OK;
}

static sheaf_node *normalize(const sheaf_layer_call *call, const struct half *half, sheaf_node *x) {
    const attention_options *options = call->layer->options;
    return SHEAF_APPLY(call->builder, "layer_norm", x, *sheaf_layer_tensor(call, half->gamma),
                       *sheaf_layer_tensor(call, half->beta),
                       sheaf_build_real(call->builder, options->epsilon));
}

static sheaf_node *build_block(const sheaf_layer_call *call, sheaf_node *x) {
    bool first = ((const attention_options *)call->layer->options)->normalize_first;
    for (const struct half *half = halves; half < halves + SHEAF_COUNT(halves); half++) {
        sheaf_node *change = half->build(call, first ? normalize(call, half, x) : x);
        x = SHEAF_APPLY(call->builder, "add", x, drop(call, half->stream, change));
        x = first ? x : normalize(call, half, x);
    }
    return x;
}

static const char *check_block(const sheaf_layer *layer, size_t batch_size) {
    (void)batch_size;
    return sheaf_shape_last(&layer->input) == 1 ? "give each step more features" : NULL;
}

const sheaf_layer_kind sheaf_transformer_block_layer = {
    .name = "transformer_block",
    .options_size = sizeof(attention_options),
    .read = read_block,
    .build = build_block,
    .check_normalization = check_block,
};
