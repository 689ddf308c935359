/* A network that is a list of layers, each of which reads the model's input or earlier layers. */
#include <string.h>

#include "learning/building.h"
#include "learning/models/network.h"

/* Whether the layer gets the examples with nothing but reshapes before it. */
static bool reads_examples(const sheaf_layer *layer) {
    const sheaf_layer *source = layer->inputs[0];
    while (source && source->kind->only_reshapes)
        source = source->inputs[0];
    return !source;
}

/* The examples are indexes if an embedding reads them. */
static sheaf_status find_vocabulary(sheaf_json place, sheaf_network *network) {
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        if (!layer->vocabulary || !reads_examples(layer))
            continue;
        if (network->scale != 1)
            return sheaf_json_fail(
                sheaf_json_item(place, i),
                "an embedding takes indexes, which data.divide_by must not scale");
        if (!network->vocabulary || layer->vocabulary < network->vocabulary)
            network->vocabulary = layer->vocabulary;
    }
    return SHEAF_OK;
}

static sheaf_status check_all_read(sheaf_json place, const sheaf_network *network) {
    for (size_t i = 0; i + 1 < network->layer_count; i++)
        if (!network->layers[i].is_read)
            return sheaf_json_fail(sheaf_json_item(place, i),
                                   "no layer reads \"%s\", and only the last is the model's "
                                   "output; name it in a later layer's \"inputs\", or remove it",
                                   network->layers[i].name);
    return SHEAF_OK;
}

static void fold_last_activation(sheaf_network *network) {
    sheaf_layer *last = &network->layers[network->layer_count - 1];
    if (last->activation && network->loss->folds && !strcmp(last->activation, network->loss->folds))
        last->activation = NULL;
}

/* `outputs` has those of the earlier layers. Indexes stay integers as far as the embeddings. */
static sheaf_layer_output *gather_inputs(sheaf_builder *builder, const sheaf_network *network,
                                         const sheaf_layer *layer,
                                         const sheaf_layer_output *outputs, sheaf_node *x) {
    sheaf_layer_output *inputs =
        sheaf_builder_allocate(builder, layer->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < layer->input_count; i++) {
        const sheaf_layer *source = layer->inputs[i];
        inputs[i] = source ? outputs[source - network->layers] : (sheaf_layer_output){.value = x};
        if (!layer->vocabulary && !layer->kind->only_reshapes)
            inputs[i].value = sheaf_build_cast(builder, inputs[i].value, SHEAF_FLOAT32);
    }
    return inputs;
}

sheaf_layer_output sheaf_build_layers(const sheaf_network *network, const sheaf_pass *pass,
                                      sheaf_node **tensors, sheaf_node *x) {
    sheaf_builder *builder = pass->builder;
    size_t count = network->layer_count;
    sheaf_layer_output *outputs = sheaf_builder_allocate(builder, count, sizeof *outputs);
    if (!outputs)
        return (sheaf_layer_output){0};
    x = sheaf_build_cast(builder, x, network->vocabulary ? SHEAF_INT32 : SHEAF_FLOAT32);
    for (size_t i = 0; i < count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        sheaf_layer_call call = {
            .builder = builder,
            .layer = layer,
            .training = pass->training,
            .seed = sheaf_build_subseed(builder, pass->seed, (int64_t)i),
            .weights = network->weights.items + layer->first_weight,
            .tensors = tensors + layer->first_weight,
            .table = layer->tied_to ? tensors[layer->tied_to->first_weight] : NULL,
            .inputs = gather_inputs(builder, network, layer, outputs, x),
        };
        if (sheaf_builder_status(builder))
            return (sheaf_layer_output){0};
        outputs[i] = sheaf_build_layer(call);
        outputs[i].value = sheaf_build_let(builder, layer->name, outputs[i].value);
    }
    return outputs[count - 1];
}

static sheaf_node *build_layers(const sheaf_network *network, const sheaf_pass *pass,
                                sheaf_node **tensors, sheaf_node *x) {
    return sheaf_build_layers(network, pass, tensors, x).value;
}

static sheaf_status read_each(sheaf_layer_graph *graph, size_t count, sheaf_network *network) {
    while (network->layer_count < count)
        SHEAF_TRY(sheaf_layer_read(graph, network->layer_count++));
    return SHEAF_OK;
}

sheaf_status sheaf_network_read_layers(sheaf_network *network) {
    sheaf_json place = sheaf_json_required(network->place, "layers");
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(place, 1, SIZE_MAX, &count));
    network->build = build_layers;
    network->layers = sheaf_allocate(count, sizeof *network->layers);
    if (!network->layers)
        return sheaf_no_memory();
    sheaf_layer_graph graph = {place, &network->input, &network->weights, network->layers, {0}};
    sheaf_status status = read_each(&graph, count, network);
    sheaf_index_clear(&graph.named);
    SHEAF_TRY(status);
    SHEAF_TRY(check_all_read(place, network));
    network->output = network->layers[count - 1].output;
    fold_last_activation(network);
    return find_vocabulary(place, network);
}
