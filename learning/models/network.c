/* Reads a job's `model`, and builds its forward pass, with its loss and accuracy. */
#include "learning/models/network.h"

#include "learning/building.h"
#include "learning/models/gan_networks.h"

static sheaf_status read_body(sheaf_network *network) {
    bool has_program = json_object_get(network->place.value, "program");
    bool has_onnx = json_object_get(network->place.value, "onnx");
    SHEAF_TRY(sheaf_json_job_object(network->place, has_onnx      ? "model of onnx"
                                                    : has_program ? "model of a program"
                                                                  : "model of layers"));
    sheaf_json input = sheaf_json_required(network->place, "input");
    if (!has_onnx || input.value)
        SHEAF_TRY(sheaf_shape_read(input, 1, &network->input));
    SHEAF_TRY(sheaf_shape_check_size(input, "input", &network->input));
    sheaf_json loss = sheaf_json_required(network->place, "loss");
    SHEAF_TRY(sheaf_loss_read(loss, &network->loss));
    network->labels_optional = sheaf_loss_is_unlabelled(loss);
    SHEAF_TRY(has_onnx      ? sheaf_network_read_onnx(network)
              : has_program ? sheaf_network_read_program(network)
                            : sheaf_network_read_layers(network));
    SHEAF_TRY(
        sheaf_loss_options_read(loss, network->loss, &network->output, &network->loss_options));
    return sheaf_metrics_read(sheaf_json_nullable(network->place, "metrics"), network->loss,
                              &network->output, &network->metrics);
}

sheaf_status sheaf_network_read(sheaf_json place, double scale, sheaf_network *out) {
    *out = (sheaf_network){.place = place, .scale = scale};
    SHEAF_TRY(sheaf_is_gan(place) ? sheaf_network_read_gan(out) : read_body(out));
    if (!out->weights.count)
        return sheaf_json_fail(place, "no layer has weights to train; add one such as dense");
    if (!out->gan)
        SHEAF_TRY(sheaf_network_freeze(out, place, ""));
    return sheaf_network_read_start(out);
}

void sheaf_network_clear(sheaf_network *network) {
    for (size_t i = 0; i < network->layer_count; i++)
        sheaf_layer_clear(&network->layers[i]);
    sheaf_free(network->layers);
    sheaf_release(network->program);
    sheaf_release(network->onnx);
    sheaf_release(network->onnx_path);
    sheaf_loss_options_clear(&network->loss_options);
    sheaf_metrics_clear(&network->metrics);
    sheaf_release(network->dtypes);
    sheaf_release(network->gan);
    sheaf_weights_truncate(&network->weights, 0);
    sheaf_free(network->weights.items);
    sheaf_release(network->weights_path);
    *network = (sheaf_network){0};
}

/* Examples stay in their stored dtype, so that only one batch at a time is held as floats. */
static sheaf_node *build_input(const sheaf_network *network, const sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    sheaf_node *x = sheaf_build_field(builder, pass->batch, "x");
    if (network->scale != 1 && !network->dtypes)
        x = SHEAF_FORMULA(builder, "x, scale: cast(x, float32) * scale", x, network->scale);
    return sheaf_build_let(builder, "x", x);
}

/* Also replaces the pass's non-trainable weights. */
static sheaf_layer_output build_output(const sheaf_network *network, sheaf_pass *pass) {
    sheaf_builder *builder = pass->builder;
    const sheaf_weight *weights = network->weights.items;
    size_t count = network->weights.count, untrained = 0;
    sheaf_node **tensors = sheaf_builder_allocate(builder, count, sizeof *tensors);
    if (!tensors || !pass->non_trainable)
        return (sheaf_layer_output){0};
    for (size_t i = 0; i < count; i++)
        tensors[i] = sheaf_build_field(
            builder, weights[i].trainable ? pass->trainable : pass->non_trainable, weights[i].name);
    sheaf_node *x = build_input(network, pass);
    sheaf_layer_output output =
        network->layers ? sheaf_build_layers(network, pass, tensors, x)
                        : (sheaf_layer_output){.value = network->build(network, pass, tensors, x)};
    for (size_t i = 0; i < count; i++)
        if (!weights[i].trainable)
            tensors[untrained++] =
                weights[i].is_frozen
                    ? sheaf_build_field(builder, pass->non_trainable, weights[i].name)
                    : tensors[i];
    pass->non_trainable = sheaf_build_packed(builder, pass->non_trainable->type, tensors);
    return output;
}

typedef struct drafted {
    const sheaf_network *network;
    sheaf_metrics_draft *metrics;
    bool has_gradient;
} drafted;

static sheaf_status forward(void *state, sheaf_pass *pass) {
    drafted *self = state;
    const sheaf_network *network = self->network;
    sheaf_layer_output output = build_output(network, pass);
    pass->predictions = output.value;
    sheaf_labelled_batch batch =
        sheaf_labelled_batch_of(pass, build_input(network, pass), network->loss->labels->sparse,
                                network->loss_options.ignored);
    batch.is_unlabelled = network->labels_optional && network->loss_options.program;
    sheaf_ignore_padding(&batch, output.mask);
    self->has_gradient |= sheaf_build_loss(&batch, network->loss, &network->loss_options);
    sheaf_metrics_declare(self->metrics, &batch);
    return SHEAF_OK;
}

sheaf_status sheaf_network_model(const sheaf_network *network, const sheaf_value *weights,
                                 const sheaf_type *batch, sheaf_model **out) {
    if (network->gan)
        return sheaf_gan_model(network, weights, batch, out);
    SHEAF_SCOPED sheaf_model *model = NULL;
    SHEAF_SCOPED_WITH(sheaf_metrics_draft_clear)
    sheaf_metrics_draft metrics = {.metrics = &network->metrics};
    drafted draft = {.network = network, .metrics = &metrics};
    sheaf_status status = sheaf_model_create(weights, batch, forward, &draft, &model);
    if (!status) {
        model->lacks_gradient = !draft.has_gradient;
        status = sheaf_metrics_conclude(&metrics, model);
    }
    if (!status)
        *out = SHEAF_TAKE(model);
    /* A program's error names its own place. */
    bool has_programs = network->loss_options.program || network->metrics.programs.count;
    return has_programs ? status : sheaf_json_annotate(network->place, status);
}
