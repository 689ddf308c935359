/* A job's model as a table, for people. */
#include <string.h>

#include "jobs/job.h"
#include "learning/models/gan_networks.h"

static size_t count_parameters(const sheaf_weight *weights, size_t count, bool only_trainable) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        if (weights[i].trainable || !only_trainable)
            total += sheaf_shape_elements(&weights[i].shape);
    return total;
}

static int name_width(const sheaf_network *network) {
    size_t width = strlen("tensor");
    for (size_t i = 0; i < (network->program ? network->weights.count : network->layer_count);
         i++) {
        size_t length =
            strlen(network->program ? network->weights.items[i].name : network->layers[i].name);
        width = length > width ? length : width;
    }
    return width < 40 ? (int)width : 40;
}

static void write_row(sheaf_text *text, int width, const char *name, const sheaf_shape *shape,
                      size_t parameters) {
    sheaf_type_label label = sheaf_shape_label(shape);
    const char *sizes = strchr(label.text, '[');
    sheaf_text_printf(text, "%-*s  %-18s %10zu", width, name, sizes ? sizes : "[]", parameters);
}

/* Nothing for a layer that reads only the one before it. */
static void write_inputs(sheaf_text *text, const sheaf_layer *layer, const sheaf_layer *before) {
    if (layer->input_count == 1 && layer->inputs[0] == before)
        return;
    for (size_t i = 0; i < layer->input_count; i++)
        sheaf_text_printf(text, "%s%s", i ? ", " : "  reads ",
                          layer->inputs[i] ? layer->inputs[i]->name : "input");
}

static size_t count_adapters(const sheaf_weight *weights, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += weights[i].is_adapter;
    return total;
}

/* For the weights of one layer, some of which train. */
static void write_frozen(sheaf_text *text, const sheaf_weight *weights, size_t count) {
    if (count_adapters(weights, count)) {
        sheaf_text_printf(text, "  LoRA trains %zu", count_parameters(weights, count, true));
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (weights[i].is_frozen)
            sheaf_text_printf(text, "  frozen %s", strchr(weights[i].name, '/') + 1);
}

static void write_layers(sheaf_text *text, int width, const sheaf_network *network) {
    for (size_t i = 0; i < network->layer_count; i++) {
        const sheaf_layer *layer = &network->layers[i];
        size_t own = layer->shares ? 0 : layer->weight_count;
        const sheaf_weight *weights = network->weights.items + layer->first_weight;
        write_row(text, width, layer->name, &layer->output, count_parameters(weights, own, false));
        write_inputs(text, layer, i ? layer - 1 : NULL);
        if (layer->tied_to)
            sheaf_text_printf(text, "  tied to %s", layer->tied_to->name);
        if (layer->shares)
            sheaf_text_printf(text, "  shares %s", layer->shares->name);
        if (own && !layer->trainable && !count_parameters(weights, own, true))
            sheaf_text_put(text, "  frozen");
        else
            write_frozen(text, weights, own);
        sheaf_text_put(text, "\n");
    }
}

static void write_tensors(sheaf_text *text, int width, const sheaf_weight_list *weights) {
    for (size_t i = 0; i < weights->count; i++) {
        const sheaf_weight *weight = &weights->items[i];
        write_row(text, width, weight->name, &weight->shape, sheaf_shape_elements(&weight->shape));
        sheaf_text_put(text, weight->trainable ? "\n" : "  not trainable\n");
    }
}

static void write_network(sheaf_text *text, const sheaf_network *network) {
    const sheaf_weight_list *weights = &network->weights;
    int width = name_width(network);
    sheaf_text_printf(text, "%-*s  %-18s %10s\n", width, network->program ? "tensor" : "layer",
                      network->program ? "shape" : "output", "parameters");
    if (network->program)
        write_tensors(text, width, weights);
    else
        write_layers(text, width, network);
    sheaf_text_printf(text, "%zu parameters, of which %zu are trainable",
                      count_parameters(weights->items, weights->count, false),
                      count_parameters(weights->items, weights->count, true));
    if (network->onnx)
        sheaf_network_list_constants(network, text);
}

static void write_start(sheaf_text *text, const sheaf_network *network) {
    const sheaf_weight_list *weights = &network->weights;
    size_t loaded = 0, adapters = 0, listed = 0;
    for (size_t i = 0; i < weights->count; i++)
        *(weights->items[i].is_adapter ? &adapters : &loaded) +=
            !sheaf_network_skips(network, weights->items[i].name);
    sheaf_text_printf(text, "\n%zu of %zu tensors start from %s", loaded, weights->count,
                      network->weights_path);
    if (adapters)
        sheaf_text_printf(text, "; LoRA's %zu start afresh, unless the file has them too",
                          adapters);
    for (size_t i = 0; i < weights->count; i++)
        if (sheaf_network_skips(network, weights->items[i].name))
            sheaf_text_printf(text, "%s%s",
                              listed++ ? ", " : "\nthese start from their initializers: ",
                              weights->items[i].name);
}

sheaf_status sheaf_job_summary(const sheaf_job *job, char **out) {
    const sheaf_gan_networks *gan = job->model.gan;
    sheaf_text text = {0};
    if (gan) {
        sheaf_text_put(&text, "generator\n");
        write_network(&text, &gan->generator);
        sheaf_text_put(&text, "\n\ndiscriminator\n");
    }
    write_network(&text, gan ? &gan->discriminator : &job->model);
    if (job->model.weights_path)
        write_start(&text, &job->model);
    if (job->config.round)
        sheaf_text_put(&text, "\nthe round is algorithm.program alone: the keys client, server and "
                              "aggregator only start its state");
    if (sheaf_job_hides_test(job) && job->evaluate_every)
        sheaf_text_put(&text, "\ntest metrics are left out, since they have no noise; if the test "
                              "data needs no protection, set data.public_test to true");
    if (sheaf_train_config_privacy(&job->config) && job->model.weights_path)
        sheaf_text_put(&text,
                       "\nmodel.weights and the encoding in that file count as public: epsilon "
                       "does not cover what they were learned from");
    if (job->config.private_sgd.steps && sheaf_partition_needs_positions(&job->data->partition))
        sheaf_text_put(&text, "\nthe contiguous partition is dealt as iid, since under client.dp "
                              "one row must not decide where another goes");
    return sheaf_text_finish(&text, out);
}
