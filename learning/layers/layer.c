/* The list of all kinds of layer, and the reading and building that they share. */
#include "learning/layers/layer.h"

#include <stdio.h>
#include <string.h>

#include "computations/scope.h"
#include "serialization/utf8.h"

/* Each NAME here has a `const sheaf_layer_kind sheaf_NAME_layer` in a file of this folder. */
// clang-format off
#define EACH_KIND(X) \
    X(dense) \
    X(conv1d) \
    X(conv2d) \
    X(depthwise_conv2d) \
    X(conv2d_transpose) \
    X(max_pooling1d) \
    X(max_pooling2d) \
    X(average_pooling1d) \
    X(average_pooling2d) \
    X(global_average_pooling1d) \
    X(global_average_pooling2d) \
    X(flatten) \
    X(reshape) \
    X(dropout) \
    X(embedding) \
    X(batch_normalization) \
    X(group_normalization) \
    X(layer_normalization) \
    X(rms_normalization) \
    X(activation) \
    X(softmax) \
    X(add) \
    X(multiply) \
    X(concatenate) \
    X(global_max_pooling1d) \
    X(global_max_pooling2d) \
    X(zero_padding2d) \
    X(random_crop) \
    X(random_flip) \
    X(position_embedding) \
    X(sine_position_encoding) \
    X(multi_head_attention) \
    X(transformer_block) \
    X(gru) \
    X(lstm)
// clang-format on

#define DECLARE(name) extern const sheaf_layer_kind sheaf_##name##_layer;
#define ADDRESS(name) &sheaf_##name##_layer,
EACH_KIND(DECLARE)
static const sheaf_layer_kind *const kinds[] = {EACH_KIND(ADDRESS)};

static sheaf_status read_kind(sheaf_json place, sheaf_layer *layer) {
    const char *names[SHEAF_COUNT(kinds)];
    size_t row;
    for (size_t i = 0; i < SHEAF_COUNT(kinds); i++)
        names[i] = kinds[i]->name;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "layer", names, &row));
    layer->kind = kinds[row];
    layer->options = sheaf_allocate(1, layer->kind->options_size);
    return layer->options ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status read_name(sheaf_json place, size_t index, sheaf_layer *layer) {
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (name && (!*name || strchr(name, '/')))
        return sheaf_json_expected(place, "a name that is not empty and has no \"/\"");
    sheaf_text text = {0};
    if (name)
        sheaf_text_put(&text, name);
    else
        sheaf_text_printf(&text, "%s_%zu", layer->kind->name, index);
    SHEAF_TRY(sheaf_text_finish(&text, &layer->name));
    sheaf_json_note_default(place, "s", layer->name);
    return SHEAF_OK;
}

static bool has_name(const void *layer, const void *name) {
    return !strcmp(((const sheaf_layer *)layer)->name, name);
}

static uint64_t hash_name(const char *name) {
    return sheaf_hash_bytes(0, name, strlen(name));
}

static sheaf_layer *find_named(const sheaf_layer_graph *graph, const char *name) {
    return sheaf_index_find(&graph->named, hash_name(name), has_name, name);
}

/* The layer has not been read yet, so this goes by its JSON. */
static bool will_be_named(const json_t *layer, size_t index, const char *name) {
    const char *own = json_string_value(json_object_get(layer, "name"));
    const char *kind = json_string_value(json_object_get(layer, "type"));
    char fallback[80];
    snprintf(fallback, sizeof fallback, "%s_%zu", kind ? kind : "", index);
    return !strcmp(own ? own : fallback, name);
}

static sheaf_status refuse_name(const sheaf_layer_reader *reader, sheaf_json place,
                                const char *name) {
    const sheaf_layer_graph *graph = reader->graph;
    size_t index = (size_t)(reader->layer - graph->layers);
    sheaf_excerpt shown = sheaf_excerpt_of(name, strlen(name));
    for (size_t i = index; i < json_array_size(graph->place.value); i++)
        if (will_be_named(json_array_get(graph->place.value, i), i, name))
            return sheaf_json_fail(place,
                                   "expected the name of an earlier layer, but \"%s\" is %s; "
                                   "layers are listed in the order they run, and form no cycle",
                                   shown.text, i == index ? "this one" : "a later one");
    sheaf_suggestion suggestion = {.word = shown.text};
    sheaf_suggestion_consider(&suggestion, "input");
    for (size_t i = 0; i < index; i++)
        sheaf_suggestion_consider(&suggestion, graph->layers[i].name);
    if (!suggestion.is_likely)
        return sheaf_json_expected(place, "the name of an earlier layer");
    return sheaf_json_fail(place,
                           "expected the name of an earlier layer, found \"%s\"; did you mean "
                           "\"%s\"?",
                           shown.text, suggestion.nearest);
}

sheaf_status sheaf_layer_find(const sheaf_layer_reader *reader, sheaf_json place,
                              const sheaf_layer **out) {
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (!name)
        return SHEAF_OK;
    *out = find_named(reader->graph, name);
    if (!*out && !strcmp(name, "input"))
        return sheaf_json_expected(place, "the name of an earlier layer");
    return *out ? SHEAF_OK : refuse_name(reader, place, name);
}

/* `*input` starts as the default. A layer may be named "input" too, and then hides the model's. */
static sheaf_status read_input(const sheaf_layer_reader *reader, sheaf_json place,
                               const sheaf_layer **input) {
    const char *name = *input ? (*input)->name : "input";
    SHEAF_TRY(sheaf_json_string(place, &name));
    sheaf_layer *found = find_named(reader->graph, name);
    if (found)
        found->is_read = true;
    *input = found;
    return found || !strcmp(name, "input") ? SHEAF_OK : refuse_name(reader, place, name);
}

static sheaf_status read_inputs(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_optional(reader->place, "inputs");
    bool listed = json_is_array(place.value);
    size_t count = 1, most = layer->kind->most_inputs ? layer->kind->most_inputs : 1;
    if (listed)
        SHEAF_TRY(sheaf_json_array(place, 1, SIZE_MAX, &count));
    else if (place.value && !json_is_string(place.value))
        return sheaf_json_expected(place, "the name of a layer, or a list of names");
    if (count > most)
        return sheaf_json_fail(place, "%s takes at most %zu input%s, but has %zu%s",
                               layer->kind->name, most, most > 1 ? "s" : "", count,
                               most > 1 ? "" : "; join them with an add or a concatenate layer");
    layer->inputs = sheaf_allocate(count, sizeof *layer->inputs);
    if (!layer->inputs)
        return sheaf_no_memory();
    layer->input_count = count;
    layer->has_branches = count > 1;
    layer->inputs[0] = layer > reader->graph->layers ? layer - 1 : NULL;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(
            read_input(reader, listed ? sheaf_json_item(place, i) : place, &layer->inputs[i]));
    layer->input = layer->output = *sheaf_layer_input(reader, 0);
    return SHEAF_OK;
}

const sheaf_shape *sheaf_layer_input(const sheaf_layer_reader *reader, size_t index) {
    const sheaf_layer *source = reader->layer->inputs[index];
    return source ? &source->output : reader->graph->input;
}

/* What follows the layer's name, which has no slash. */
static const char *role_in_layer(const sheaf_weight *weight) {
    return strchr(weight->name, '/') + 1;
}

static bool declare_alike(const sheaf_weight *weights, const sheaf_layer *a, const sheaf_layer *b) {
    bool alike = a->weight_count == b->weight_count;
    for (size_t i = 0; alike && i < a->weight_count; i++) {
        const sheaf_weight *ours = &weights[a->first_weight + i];
        const sheaf_weight *theirs = &weights[b->first_weight + i];
        alike = !strcmp(role_in_layer(ours), role_in_layer(theirs)) &&
                sheaf_shape_equal(&ours->shape, &theirs->shape);
    }
    return alike;
}

/* If the layer `shares` an earlier one's weights, drops those that it has just declared. */
static sheaf_status read_sharing(const sheaf_layer_reader *reader) {
    sheaf_layer *layer = reader->layer;
    sheaf_json place = sheaf_json_optional(reader->place, "shares");
    SHEAF_TRY(sheaf_layer_find(reader, place, &layer->shares));
    const sheaf_layer *owner = layer->shares;
    if (!owner)
        return SHEAF_OK;
    if (!declare_alike(reader->weights->items, layer, owner))
        return sheaf_json_fail(place,
                               "the tensors of \"%s\" differ in number or shape from those "
                               "that this layer needs",
                               owner->name);
    if (json_object_get(reader->place.value, "trainable") && layer->trainable != owner->trainable)
        return sheaf_json_fail(place, "\"%s\" and this layer differ in \"trainable\"", owner->name);
    sheaf_weights_truncate(reader->weights, layer->first_weight);
    layer->first_weight = owner->first_weight;
    layer->trainable = owner->trainable;
    return SHEAF_OK;
}

sheaf_status sheaf_layer_read(sheaf_layer_graph *graph, size_t index) {
    sheaf_json place = sheaf_json_item(graph->place, index);
    sheaf_layer *layer = &graph->layers[index];
    const sheaf_layer_reader reader = {place, layer, graph->weights, graph};
    SHEAF_TRY(read_kind(place, layer));
    layer->trainable = true;
    layer->first_weight = graph->weights->count;
    SHEAF_TRY(read_name(sheaf_json_optional(place, "name"), index, layer));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(place, "trainable"), &layer->trainable));
    SHEAF_TRY(read_inputs(&reader));
    layer->is_reversed = layer->inputs[0] && layer->inputs[0]->is_reversed;
    SHEAF_TRY(layer->kind->read(&reader));
    layer->is_reversed &= layer->output.rank == 2;
    SHEAF_TRY(sheaf_shape_check_size(place, "output", &layer->output));
    SHEAF_TRY(read_sharing(&reader));
    const sheaf_layer *earlier = find_named(graph, layer->name);
    if (earlier)
        return sheaf_json_fail(place, "layer %td has the name \"%s\" already",
                               earlier - graph->layers, layer->name);
    return sheaf_index_add(&graph->named, hash_name(layer->name), layer);
}

void sheaf_layer_clear(sheaf_layer *layer) {
    sheaf_release(layer->name);
    sheaf_free(layer->options);
    sheaf_free(layer->inputs);
}

/* A vector has steps if it is a sequence of single numbers, which no weights have mixed. */
static bool keeps_steps(const sheaf_layer *layer, int64_t steps) {
    const sheaf_shape *output = &layer->output;
    return output->sizes[0] == steps &&
           (output->rank == 2 || (output->rank == 1 && !layer->weight_count));
}

sheaf_layer_output sheaf_build_layer(sheaf_layer_call call) {
    const sheaf_layer *layer = call.layer;
    sheaf_node *x = call.inputs[0].value, *mask = NULL;
    for (size_t i = 0; !mask && i < layer->input_count; i++)
        mask = call.inputs[i].mask;
    call.mask = &mask;
    if (layer->kind->build)
        x = layer->kind->build(&call, x);
    if (mask && !keeps_steps(layer, mask->type->tensor.sizes[1])) {
        if (layer->output.rank > 1)
            SHEAF_REFUSE(call.builder,
                         "layer \"%s\" turns %s into %s, so later layers could not tell which "
                         "steps are padding; keep the shape [" SHEAF_SEQUENCE_AXES
                         "] and the number of steps, or remove mask_zero",
                         layer->name, sheaf_shape_label(&layer->input).text,
                         sheaf_shape_label(&layer->output).text);
        mask = NULL;
    }
    return (sheaf_layer_output){sheaf_build_activation(call.builder, layer->activation, x), mask};
}

const char *sheaf_layer_recurrent_advice(const sheaf_layer *layer) {
    while (layer && !layer->kind->is_recurrent && layer->input.rank == layer->output.rank)
        layer = layer->inputs[0];
    if (!layer || !layer->kind->is_recurrent)
        return NULL;
    return layer->output.rank == 1 ? "a recurrent layer gives only its last step, unless it has "
                                     "\"return_sequences\": true"
                                   : "a recurrent layer with \"return_sequences\" gives every "
                                     "step, and without it only the last";
}

sheaf_status sheaf_layer_declare(const sheaf_layer_reader *reader, const char *role,
                                 const char *key, const char *fallback, sheaf_shape shape) {
    sheaf_weight weight = {.shape = shape, .trainable = reader->layer->trainable};
    SHEAF_TRY(sheaf_shape_check_size(reader->place, role, &shape));
    sheaf_json place =
        key ? sheaf_json_nullable(reader->place, key) : (sheaf_json){.optional = true};
    SHEAF_TRY(sheaf_initializer_read(place, fallback, &shape, &weight.initializer));
    SHEAF_TRY(SHEAF_RESERVE(reader->weights, 1));
    sheaf_text name = {0};
    sheaf_text_printf(&name, "%s/%s", reader->layer->name, role);
    SHEAF_TRY(sheaf_text_finish(&name, &weight.name));
    reader->weights->items[reader->weights->count++] = weight;
    reader->layer->weight_count++;
    return SHEAF_OK;
}

sheaf_status sheaf_layer_declare_if(bool is_used, const sheaf_layer_reader *reader,
                                    const char *role, const char *key, const char *fallback,
                                    sheaf_shape shape) {
    sheaf_json_note_default(sheaf_json_optional(reader->place, key), "s", fallback);
    return is_used ? sheaf_layer_declare(reader, role, key, fallback, shape) : SHEAF_OK;
}

sheaf_status sheaf_layer_size(const sheaf_layer_reader *reader, const char *key, int64_t *out) {
    return sheaf_json_integer(sheaf_json_required(reader->place, key), 1, INT32_MAX, out);
}

sheaf_status sheaf_layer_axis(sheaf_json place, const sheaf_layer *layer, size_t *out) {
    int64_t rank = (int64_t)layer->input.rank, axis = -1;
    SHEAF_TRY(sheaf_json_integer(place, -rank, rank, &axis));
    if (!axis)
        return sheaf_json_fail(place, "axis 0 is the batch's");
    *out = (size_t)(axis < 0 ? axis + rank : axis - 1);
    return SHEAF_OK;
}

sheaf_status sheaf_layer_expect_rank(const sheaf_layer_reader *reader, size_t rank,
                                     const char *axes) {
    const sheaf_layer *layer = reader->layer;
    if (layer->input.rank == rank)
        return SHEAF_OK;
    const char *advice = rank == 2 ? sheaf_layer_recurrent_advice(layer->inputs[0]) : NULL;
    return sheaf_json_fail(reader->place, "%s takes examples of the shape [%s], but gets %s; %s",
                           layer->kind->name, axes, sheaf_shape_label(&layer->input).text,
                           advice ? advice
                                  : "change model.input, or put a reshape layer before it");
}

sheaf_node **sheaf_layer_tensor(const sheaf_layer_call *call, const char *role) {
    for (size_t i = 0; i < call->layer->weight_count; i++)
        if (!strcmp(role_in_layer(&call->weights[i]), role))
            return &call->tensors[i];
    return NULL;
}

sheaf_node *sheaf_layer_biased(const sheaf_layer_call *call, sheaf_node *x) {
    sheaf_node **bias = sheaf_layer_tensor(call, "bias");
    return bias ? SHEAF_APPLY(call->builder, "add", x, *bias) : x;
}

sheaf_node *sheaf_layer_reshape(const sheaf_layer_call *call, sheaf_node *x) {
    const sheaf_shape *output = &call->layer->output;
    return sheaf_build_reshaped(call->builder, x, output->rank, output->sizes);
}
