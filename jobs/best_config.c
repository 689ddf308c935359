#include "jobs/best_config.h"

#include <string.h>

#include "base/text.h"
#include "serialization/json/job_keys.h"
#include "values/fields.h"
#include "values/type.h"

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
    config->is_of_program = mode == SIZE_MAX;
    if (config->is_of_program && !place.value)
        return SHEAF_OK; /* it is asked for once the metric is known to exist */
    mode = config->is_of_program ? 0 : mode;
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

static sheaf_status expect_mode(const sheaf_best_config *config) {
    sheaf_json place = sheaf_json_optional(config->place, "mode");
    if (place.value || !config->is_of_program)
        return SHEAF_OK;
    return sheaf_json_fail(place, "say whether \"%s\" is best at its \"min\" or its \"max\"",
                           config->metric);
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
            return expect_mode(config);
        sheaf_text_printf(&names, "%s%s", names.bytes.count ? ", " : "", name);
    }
    SHEAF_SCOPED char *list = NULL;
    SHEAF_TRY(sheaf_text_finish(&names, &list));
    return sheaf_json_fail(sheaf_json_required(config->place, "metric"),
                           "the test gives no number \"%s\"; it gives %s", config->metric, list);
}
