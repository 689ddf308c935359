/* A model's `weights` and `freeze`: which tensors start from a file, and which stay as they start.
 */
#include <string.h>

#include "learning/models/model_file.h"
#include "learning/models/network.h"
#include "learning/models/patterns.h"
#include "serialization/json/job_keys.h"

/* The names of the weights, and after them those of the tensors in `stored`, which may be NULL. */
static const char *name_at(const sheaf_weight_list *weights, const sheaf_value *stored, size_t i) {
    if (i < weights->count)
        return weights->items[i].name;
    i -= weights->count;
    return stored && i < sheaf_value_count(stored) ? sheaf_value_name(stored, i) : NULL;
}

static sheaf_status check_pattern(sheaf_json place, const sheaf_weight_list *weights,
                                  const sheaf_value *stored) {
    const char *name;
    for (size_t i = 0; (name = name_at(weights, stored, i)); i++)
        if (sheaf_pattern_matches(json_string_value(place.value), name))
            return SHEAF_OK;
    return sheaf_pattern_refuse(place, weights->items[weights->count - 1].name);
}

/* Each pattern must match some name, and together they must choose one. */
static sheaf_status check_matches(sheaf_json list, const sheaf_weight_list *weights,
                                  const sheaf_value *stored) {
    const char *name;
    if (!json_array_size(list.value))
        return SHEAF_OK;
    for (size_t i = 0; i < json_array_size(list.value); i++)
        SHEAF_TRY(check_pattern(sheaf_json_item(list, i), weights, stored));
    for (size_t i = 0; (name = name_at(weights, stored, i)); i++)
        if (sheaf_patterns_choose(list.value, name))
            return SHEAF_OK;
    return sheaf_pattern_refuse_list(list);
}

/* Whether there are tensors whose roles start so, and all of them are frozen. */
static bool are_frozen(const sheaf_weight *weights, size_t count, const char *start) {
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(sheaf_weight_role(&weights[i]), start, strlen(start)) != 0)
            continue;
        if (!weights[i].is_frozen)
            return false;
        found = true;
    }
    return found;
}

sheaf_status sheaf_network_freeze(sheaf_network *network, sheaf_json model, const char *prefix) {
    sheaf_json list = sheaf_json_nullable(model, "freeze");
    SHEAF_TRY(sheaf_patterns_read(list, 0));
    for (size_t i = 0; list.value && i < network->weights.count; i++) {
        sheaf_weight *weight = &network->weights.items[i];
        sheaf_text text = {0};
        SHEAF_SCOPED char *name = NULL;
        sheaf_text_printf(&text, "%s%s", prefix, weight->name);
        SHEAF_TRY(sheaf_text_finish(&text, &name));
        weight->is_frozen = sheaf_patterns_choose(list.value, name);
        weight->trainable &= !weight->is_frozen;
    }
    for (size_t i = 0; i < network->layer_count; i++) {
        sheaf_layer *layer = &network->layers[i];
        const sheaf_weight *own = network->weights.items + layer->first_weight;
        /* Inference will use the frozen statistics, so training must not use a batch's. */
        layer->trainable &= !are_frozen(own, layer->weight_count, "") &&
                            !are_frozen(own, layer->weight_count, "moving_");
    }
    return SHEAF_OK;
}

sheaf_json sheaf_network_weights_place(const sheaf_network *network) {
    sheaf_json place = sheaf_json_nullable(network->place, "weights");
    return json_is_object(place.value) ? sheaf_json_required(place, "path") : place;
}

static sheaf_json skipped_of(const sheaf_network *network) {
    return sheaf_json_nullable(sheaf_json_nullable(network->place, "weights"), "skip");
}

bool sheaf_network_skips(const sheaf_network *network, const char *name) {
    return sheaf_patterns_choose(skipped_of(network).value, name);
}

sheaf_status sheaf_network_read_start(sheaf_network *network) {
    static const char *const encodings[] = {[SHEAF_SAVED_ALL] = "all",
                                            [SHEAF_SAVED_FEATURES] = "features",
                                            [SHEAF_SAVED_NONE] = "none"};
    sheaf_json place = sheaf_json_nullable(network->place, "weights");
    SHEAF_TRY(
        check_matches(sheaf_json_nullable(network->place, "freeze"), &network->weights, NULL));
    if (json_is_object(place.value)) {
        size_t choice = SHEAF_SAVED_ALL;
        SHEAF_TRY(sheaf_json_job_object(place, "model.weights"));
        SHEAF_TRY(sheaf_patterns_read(skipped_of(network), 0));
        SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_optional(place, "encoding"), encodings, &choice));
        network->saved_encoding = (sheaf_saved_encoding)choice;
    }
    SHEAF_TRY(sheaf_json_path(sheaf_network_weights_place(network), &network->weights_path));
    for (size_t i = 0; i < network->weights.count; i++)
        if (!sheaf_network_skips(network, network->weights.items[i].name))
            return SHEAF_OK;
    return sheaf_json_fail(skipped_of(network), "these match every tensor, so nothing is loaded");
}

sheaf_status sheaf_network_start(const sheaf_network *network, uint64_t seed, sheaf_value **out) {
    sheaf_weights_source source = {.seed = seed, .skipped = skipped_of(network).value};
    if (!network->weights_path)
        return sheaf_weights_create(&network->weights, source, out);
    SHEAF_SCOPED sheaf_value *stored = NULL;
    sheaf_json place = sheaf_json_required(network->place, "weights");
    SHEAF_TRY(
        sheaf_json_annotate(place, sheaf_model_file_read(network->weights_path, NULL, &stored)));
    SHEAF_TRY(check_matches(skipped_of(network), &network->weights, stored));
    source.stored = stored;
    source.advice =
        "to start from part of a file, list the other tensors in {\"path\": ..., \"skip\": [...]}";
    sheaf_status status = sheaf_weights_create(&network->weights, source, out);
    return sheaf_json_annotate(
        place, sheaf_annotate(status, "%s", sheaf_file_label(network->weights_path)));
}
