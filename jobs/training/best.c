#include "jobs/training/best.h"

#include <string.h>

#include "values/fields.h"

static void destroy_best(void *object) {
    sheaf_best *best = object;
    sheaf_release(best->summary);
    sheaf_release(best->weights);
    sheaf_release(best->trainable);
    sheaf_release(best->client_states);
}

static sheaf_status summarize(const sheaf_best *best, sheaf_fields *fields) {
    SHEAF_TRY(sheaf_fields_add_count(fields, "round", best->round));
    SHEAF_TRY(sheaf_fields_add_scalar(fields, "value", SHEAF_FLOAT64, &best->value));
    SHEAF_TRY(sheaf_fields_add_count(fields, "waited", best->waited));
    return sheaf_fields_add_scalar(fields, "stops", SHEAF_BOOL, &best->stops);
}

sheaf_status sheaf_best_create(const sheaf_best_config *config, sheaf_best parts,
                               sheaf_best **out) {
    SHEAF_SCOPED sheaf_best *best = sheaf_object_create(sizeof *best, destroy_best);
    if (!best)
        return sheaf_no_memory();
    *best = parts;
    best->summary = NULL;
    best->stops = config->patience && best->waited >= config->patience;
    sheaf_retain(best->weights);
    sheaf_retain(best->trainable);
    sheaf_retain(best->client_states);
    sheaf_fields fields = {0};
    SHEAF_TRY(sheaf_fields_finish(&fields, summarize(best, &fields), &best->summary));
    *out = SHEAF_TAKE(best);
    return SHEAF_OK;
}

static bool is_better(const sheaf_best_config *config, const sheaf_best *best, double value) {
    double gain = config->is_maximized ? value - best->value : best->value - value;
    return isfinite(value) && (!best->round || gain > config->min_delta);
}

sheaf_status sheaf_best_after(const sheaf_best_config *config, const sheaf_best *earlier,
                              sheaf_best tested, const sheaf_value *metrics, sheaf_best **out) {
    const sheaf_value *metric = sheaf_value_field(metrics, config->metric);
    sheaf_best kept = earlier ? *earlier : (sheaf_best){.value = NAN};
    tested.value = metric ? sheaf_real_at(metric->tensor.dtype, metric->tensor.elements, 0) : NAN;
    kept.waited++;
    if (!is_better(config, &kept, tested.value))
        return sheaf_best_create(config, kept, out);
    SHEAF_SCOPED sheaf_state_record *trainable = NULL;
    SHEAF_SCOPED sheaf_client_states *client_states = NULL;
    SHEAF_TRY(
        sheaf_state_record_create(sheaf_value_field(tested.weights, "trainable"), &trainable));
    if (tested.client_states)
        SHEAF_TRY(sheaf_client_states_copy(tested.client_states, &client_states));
    tested.trainable = trainable;
    tested.client_states = client_states;
    return sheaf_best_create(config, tested, out);
}
