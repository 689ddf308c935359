#include "learning/model.h"

#include <string.h>

#include "base/index.h"
#include "learning/building.h"

/* Sizes in a computation are int32. */
static sheaf_status check_size(sheaf_json place, const char *what, const sheaf_extent *shape) {
    if (sheaf_extent_count(shape) <= INT32_MAX)
        return SHEAF_OK;
    return sheaf_json_fail(place, "the %s, %s, is beyond the limit of %d numbers", what,
                           sheaf_tensor_label(SHEAF_FLOAT32, shape->rank, shape->sizes).text,
                           INT32_MAX);
}

static bool has_name(const void *layer, const void *name) {
    return !strcmp(((const sheaf_layer *)layer)->name, name);
}

/* Reads the next layer, and adds it to `named`. */
static sheaf_status add_layer(sheaf_json place, sheaf_model *model, sheaf_index *named) {
    size_t index = model->layer_count++;
    sheaf_layer *layer = &model->layers[index];
    SHEAF_TRY(sheaf_layer_read(place, index, &model->output, layer));
    SHEAF_TRY(check_size(place, "output", &layer->output));
    for (size_t i = 0; i < layer->weight_count; i++)
        SHEAF_TRY(check_size(place, layer->weights[i].name, &layer->weights[i].shape));
    model->output = layer->output;
    uint64_t hash = sheaf_hash_bytes(0, layer->name, strlen(layer->name));
    const sheaf_layer *earlier = sheaf_index_find(named, hash, has_name, layer->name);
    if (earlier)
        return sheaf_json_fail(place, "layer %td has the name \"%s\" already",
                               earlier - model->layers, layer->name);
    return sheaf_index_add(named, hash, layer);
}

static sheaf_status read_layers(sheaf_json place, sheaf_model *model) {
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(place, 1, SIZE_MAX, &count));
    model->layers = sheaf_allocate(count, sizeof *model->layers);
    if (!model->layers)
        return sheaf_no_memory();
    sheaf_index named = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = add_layer(sheaf_json_item(place, i), model, &named);
    sheaf_index_clear(&named);
    SHEAF_TRY(status);
    for (size_t i = 0; i < count; i++)
        if (model->layers[i].weight_count)
            return SHEAF_OK;
    return sheaf_json_fail(place, "no layer has weights to train");
}

static void fold_last_activation(sheaf_model *model) {
    sheaf_layer *last = &model->layers[model->layer_count - 1];
    if (last->activation && model->loss->folds && !strcmp(last->activation, model->loss->folds))
        last->activation = NULL;
}

sheaf_status sheaf_model_read(sheaf_json place, sheaf_model *out) {
    sheaf_json input = sheaf_json_required(place, "input");
    *out = (sheaf_model){.place = place};
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("input", "layers", "loss", "weights")));
    SHEAF_TRY(sheaf_extent_read(input, 1, &out->input));
    SHEAF_TRY(check_size(input, "input", &out->input));
    out->output = out->input;
    SHEAF_TRY(read_layers(sheaf_json_required(place, "layers"), out));
    SHEAF_TRY(sheaf_loss_read(sheaf_json_required(place, "loss"), &out->loss));
    fold_last_activation(out);
    return sheaf_json_path(sheaf_json_nullable(place, "weights"), &out->weights_path);
}

void sheaf_model_clear(sheaf_model *model) {
    for (size_t i = 0; i < model->layer_count; i++)
        sheaf_release(model->layers[i].name);
    sheaf_free(model->layers);
    sheaf_release(model->weights_path);
    *model = (sheaf_model){0};
}

sheaf_node *sheaf_build_forward(sheaf_builder *builder, const sheaf_model *model,
                                sheaf_node *weights, sheaf_node *x) {
    for (size_t i = 0; i < model->layer_count; i++) {
        const sheaf_layer *layer = &model->layers[i];
        sheaf_node *own =
            layer->weight_count ? sheaf_build_field(builder, weights, layer->name) : NULL;
        x = sheaf_build_let(builder, layer->name, sheaf_build_layer(builder, layer, own, x));
    }
    return x;
}
