/* A network that is a list of layers, each of which feeds the next. */
#include <string.h>

#include "base/index.h"
#include "learning/building.h"
#include "learning/models/network.h"

static bool has_name(const void *layer, const void *name) {
    return !strcmp(((const sheaf_layer *)layer)->name, name);
}

static uint64_t hash_name(const char *name) {
    return sheaf_hash_bytes(0, name, strlen(name));
}

static bool declare_alike(const sheaf_weight *weights, const sheaf_layer *a, const sheaf_layer *b) {
    bool alike = a->weight_count == b->weight_count;
    for (size_t i = 0; alike && i < a->weight_count; i++) {
        const sheaf_weight *ours = &weights[a->first_weight + i];
        const sheaf_weight *theirs = &weights[b->first_weight + i];
        alike = !strcmp(sheaf_weight_role(ours), sheaf_weight_role(theirs)) &&
                sheaf_shape_equal(&ours->shape, &theirs->shape);
    }
    return alike;
}

/* If the layer `shares` an earlier one's weights, drops those that it has just declared. */
static sheaf_status read_sharing(sheaf_json object, const sheaf_index *named,
                                 sheaf_weight_list *weights, sheaf_layer *layer) {
    sheaf_json place = sheaf_json_optional(object, "shares");
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (!name)
        return SHEAF_OK;
    const sheaf_layer *owner = sheaf_index_find(named, hash_name(name), has_name, name);
    if (!owner)
        return sheaf_json_expected(place, "the name of an earlier layer");
    if (!declare_alike(weights->items, layer, owner))
        return sheaf_json_fail(place,
                               "the tensors of \"%s\" differ in number or shape from those "
                               "that this layer needs",
                               name);
    if (json_object_get(object.value, "trainable") && layer->trainable != owner->trainable)
        return sheaf_json_fail(place, "\"%s\" and this layer differ in \"trainable\"", name);
    sheaf_weights_truncate(weights, layer->first_weight);
    layer->first_weight = owner->first_weight;
    layer->trainable = owner->trainable;
    layer->shares = owner;
    return SHEAF_OK;
}

/* Reads the next layer, and adds it to `named`. */
static sheaf_status add_layer(sheaf_json place, sheaf_network *network, sheaf_index *named) {
    size_t index = network->layer_count++;
    sheaf_layer *layer = &network->layers[index];
    SHEAF_TRY(sheaf_layer_read(place, index, &network->output, &network->weights, layer));
    SHEAF_TRY(read_sharing(place, named, &network->weights, layer));
    network->output = layer->output;
    uint64_t hash = hash_name(layer->name);
    const sheaf_layer *earlier = sheaf_index_find(named, hash, has_name, layer->name);
    if (earlier)
        return sheaf_json_fail(place, "layer %td has the name \"%s\" already",
                               earlier - network->layers, layer->name);
    return sheaf_index_add(named, hash, layer);
}

/* The examples are indexes if they reach an embedding with nothing but reshapes before it. */
static sheaf_status find_vocabulary(sheaf_json place, sheaf_network *network) {
    const sheaf_layer *layer = network->layers, *last = layer + network->layer_count - 1;
    while (layer < last && layer->kind->only_reshapes)
        layer++;
    if (!layer->vocabulary)
        return SHEAF_OK;
    network->vocabulary = layer->vocabulary;
    if (network->scale == 1)
        return SHEAF_OK;
    return sheaf_json_fail(sheaf_json_item(place, (size_t)(layer - network->layers)),
                           "an embedding takes indexes, which data.divide_by must not scale");
}

static void fold_last_activation(sheaf_network *network) {
    sheaf_layer *last = &network->layers[network->layer_count - 1];
    if (last->activation && network->loss->folds && !strcmp(last->activation, network->loss->folds))
        last->activation = NULL;
}

static sheaf_node *build_layers(const sheaf_network *network, const sheaf_pass *pass,
                                sheaf_node **tensors, sheaf_node *x) {
    sheaf_builder *builder = pass->builder;
    x = sheaf_build_cast(builder, x, network->vocabulary ? SHEAF_INT32 : SHEAF_FLOAT32);
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        sheaf_layer_call call = {
            .builder = builder,
            .layer = layer,
            .training = pass->training,
            .seed = sheaf_build_subseed(builder, pass->seed, (int64_t)i),
            .weights = network->weights.items + layer->first_weight,
            .tensors = tensors + layer->first_weight,
        };
        x = sheaf_build_let(builder, layer->name, sheaf_build_layer(&call, x));
    }
    return x;
}

sheaf_status sheaf_network_read_layers(sheaf_network *network) {
    sheaf_json place = sheaf_json_required(network->place, "layers");
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(place, 1, SIZE_MAX, &count));
    network->build = build_layers;
    network->output = network->input;
    network->layers = sheaf_allocate(count, sizeof *network->layers);
    if (!network->layers)
        return sheaf_no_memory();
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index named = {0};
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(add_layer(sheaf_json_item(place, i), network, &named));
    fold_last_activation(network);
    return find_vocabulary(place, network);
}
