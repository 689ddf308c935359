#include "learning/weights.h"

#include "base/random.h"
#include "learning/fields.h"
#include "serialization/safetensors.h"

static sheaf_status join_names(const char *layer, const char *tensor, char **out) {
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%s/%s", layer, tensor);
    return sheaf_text_finish(&text, out);
}

static sheaf_status add_flattened(sheaf_fields *list, const char *name, const sheaf_value *layer) {
    for (size_t i = 0; i < sheaf_value_count(layer); i++) {
        char *joined;
        SHEAF_TRY(join_names(name, sheaf_value_name(layer, i), &joined));
        SHEAF_TRY(sheaf_arena_hold(&list->held, joined));
        SHEAF_TRY(sheaf_fields_take(list, joined, sheaf_retain(sheaf_value_item(layer, i))));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_weights_flatten(const sheaf_value *weights, sheaf_value **out) {
    sheaf_fields list = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < sheaf_value_count(weights) && !status; i++)
        status = add_flattened(&list, sheaf_value_name(weights, i), sheaf_value_item(weights, i));
    return sheaf_fields_finish(&list, status, out);
}

static sheaf_status initialize_layer(const sheaf_layer *layer, uint64_t seed,
                                     sheaf_fields *tensors) {
    for (size_t i = 0; i < layer->weight_count; i++) {
        const sheaf_weight *weight = &layer->weights[i];
        sheaf_value *tensor;
        SHEAF_TRY(
            sheaf_tensor_create(SHEAF_FLOAT32, weight->shape.rank, weight->shape.sizes, &tensor));
        weight->initialize(sheaf_random(seed, i), &weight->shape, tensor->tensor.elements);
        SHEAF_TRY(sheaf_fields_take(tensors, weight->name, tensor));
    }
    return SHEAF_OK;
}

static sheaf_status initialize_layers(const sheaf_model *model, uint64_t seed,
                                      sheaf_fields *layers) {
    for (size_t i = 0; i < model->layer_count; i++) {
        const sheaf_layer *layer = &model->layers[i];
        if (!layer->weight_count)
            continue;
        sheaf_fields tensors = {0};
        sheaf_value *own = NULL;
        sheaf_status status = initialize_layer(layer, sheaf_random(seed, i), &tensors);
        SHEAF_TRY(sheaf_fields_finish(&tensors, status, &own));
        SHEAF_TRY(sheaf_fields_take(layers, layer->name, own));
    }
    return SHEAF_OK;
}

static sheaf_status overwrite_tensor(sheaf_value *tensor, const sheaf_value *stored) {
    sheaf_dtype dtype = stored->tensor.dtype;
    size_t rank = tensor->tensor.rank;
    bool fits = sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES) && stored->tensor.rank == rank;
    for (size_t axis = 0; fits && axis < rank; axis++)
        fits = stored->tensor.sizes[axis] == tensor->tensor.sizes[axis];
    if (!fits)
        return sheaf_fail(
            SHEAF_INVALID, "the model needs %s, but the file has %s",
            sheaf_tensor_label(SHEAF_FLOAT32, rank, tensor->tensor.sizes).text,
            sheaf_tensor_label(dtype, stored->tensor.rank, stored->tensor.sizes).text);
    float *elements = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        elements[i] = (float)sheaf_real_at(dtype, stored->tensor.elements, i);
    return SHEAF_OK;
}

/* Both are flat, and must have the same names: a tensor left over means another model's file. */
static sheaf_status overwrite_tensors(const sheaf_value *tensors, const sheaf_value *stored) {
    for (size_t i = 0; i < sheaf_value_count(tensors); i++) {
        const char *name = sheaf_value_name(tensors, i);
        const sheaf_value *found = sheaf_value_field(stored, name);
        if (!found)
            return sheaf_fail(SHEAF_INVALID, "%s: the model needs it, but the file lacks it", name);
        SHEAF_TRY(
            sheaf_annotate(overwrite_tensor(sheaf_value_item(tensors, i), found), "%s", name));
    }
    for (size_t i = 0; i < sheaf_value_count(stored); i++)
        if (!sheaf_value_field(tensors, sheaf_value_name(stored, i)))
            return sheaf_fail(SHEAF_INVALID, "%s: the model has no such tensor",
                              sheaf_value_name(stored, i));
    return SHEAF_OK;
}

/* Nobody else has seen `weights` yet. */
static sheaf_status overwrite_from_file(sheaf_value *weights, const char *path) {
    sheaf_bytes *bytes;
    sheaf_value *stored = NULL, *tensors = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    sheaf_status status = sheaf_safetensors_read(bytes->data, bytes->size, NULL, &stored);
    if (!status)
        status = sheaf_weights_flatten(weights, &tensors);
    if (!status)
        status = overwrite_tensors(tensors, stored);
    sheaf_release(tensors);
    sheaf_release(stored);
    sheaf_release(bytes);
    return sheaf_annotate(status, "%s", path);
}

sheaf_status sheaf_weights_start(const sheaf_model *model, uint64_t seed, sheaf_value **out) {
    sheaf_fields layers = {0};
    sheaf_value *weights = NULL;
    SHEAF_TRY(sheaf_fields_finish(&layers, initialize_layers(model, seed, &layers), &weights));
    sheaf_status status = SHEAF_OK;
    if (model->weights_path)
        status = sheaf_json_annotate(sheaf_json_required(model->place, "weights"),
                                     overwrite_from_file(weights, model->weights_path));
    return sheaf_value_finish(weights, status, out);
}
