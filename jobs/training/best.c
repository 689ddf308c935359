#include "jobs/training/best.h"

#include <string.h>

#include "serialization/json/job_keys.h"
#include "values/fields.h"

static const char *const modes[] = {"min", "max"};

/* Only for a metric that Sheaf defines is it known which way is better. */
static sheaf_status read_mode(sheaf_json place, sheaf_best_config *config) {
    const char *const *const known[] = {
        SHEAF_WORDS("loss", "perplexity"),
        SHEAF_WORDS("accuracy", "auc", "precision", "recall", "f1")};
    size_t mode = SIZE_MAX;
    for (size_t i = 0; i < SHEAF_COUNT(known); i++)
        for (const char *const *name = known[i]; *name; name++)
            mode = strcmp(*name, config->metric) ? mode : i;
    if (mode == SIZE_MAX && !place.value)
        return sheaf_json_fail(place, "say whether \"%s\" is best at its \"min\" or its \"max\"",
                               config->metric);
    mode = mode == SIZE_MAX ? 0 : mode;
    SHEAF_TRY(SHEAF_JSON_CHOICE(place, modes, &mode));
    config->is_maximized = mode;
    return SHEAF_OK;
}

sheaf_status sheaf_best_config_read(sheaf_json place, sheaf_best_config *out) {
    *out = (sheaf_best_config){.place = place};
    if (!place.value)
        return SHEAF_OK;
    sheaf_json patience = sheaf_json_nullable(place, "patience");
    out->metric = "loss";
    SHEAF_TRY(sheaf_json_job_object(place, "best"));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(place, "metric"), &out->metric));
    SHEAF_TRY(read_mode(sheaf_json_optional(place, "mode"), out));
    SHEAF_TRY(sheaf_json_real(sheaf_json_optional(place, "min_delta"), SHEAF_NOT_NEGATIVE,
                              &out->min_delta));
    return patience.value ? sheaf_json_count(patience, 1, &out->patience) : SHEAF_OK;
}

sheaf_status sheaf_best_config_check(const sheaf_best_config *config, const sheaf_type *metrics) {
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text names = {0};
    for (size_t i = 0; i < metrics->fields.count; i++) {
        const sheaf_type *type = metrics->fields.types[i];
        const char *name = sheaf_names_at(metrics->fields.names, i);
        if (type->kind != SHEAF_TENSOR || type->tensor.rank ||
            !sheaf_dtype_in(type->tensor.dtype, SHEAF_NUMBERS) || !strcmp(name, "examples"))
            continue;
        if (!strcmp(name, config->metric))
            return SHEAF_OK;
        sheaf_text_printf(&names, "%s%s", names.bytes.count ? ", " : "", name);
    }
    SHEAF_SCOPED char *list = NULL;
    SHEAF_TRY(sheaf_text_finish(&names, &list));
    return sheaf_json_fail(sheaf_json_required(config->place, "metric"),
                           "the test gives no number \"%s\"; it gives %s", config->metric, list);
}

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
