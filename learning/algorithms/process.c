/* A job's training and evaluation, for a model of the caller's own. */
#include <string.h>

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/evaluation.h"
#include "learning/algorithms/train_config.h"
#include "sheaf/learning.h"

/* Settings, read. */
typedef struct settings {
    json_t *document;
    sheaf_train_config config;
} settings;

static sheaf_status read_settings(const char *text, settings *out) {
    SHEAF_TRY(sheaf_json_parse(text, strlen(text), "settings", &out->document));
    sheaf_json root = sheaf_json_root(out->document, "settings");
    SHEAF_TRY(sheaf_json_object(root, SHEAF_WORDS(SHEAF_TRAIN_CONFIG_KEYS)));
    return sheaf_train_config_read(root, &out->config);
}

static void clear_settings(settings *settings) {
    sheaf_train_config_clear(&settings->config);
    json_decref(settings->document);
}

sheaf_status sheaf_model_process(const sheaf_model *model, const char *text,
                                 sheaf_computation **initialize, sheaf_computation **next) {
    settings read = {0};
    sheaf_computation *first = NULL;
    sheaf_status status = read_settings(text, &read);
    if (!status)
        status = sheaf_task_compose(model, &read.config, read.config.algorithm->initialize, &first);
    if (!status)
        status = sheaf_task_compose(model, &read.config, read.config.algorithm->next, next);
    clear_settings(&read);
    if (status)
        sheaf_release(first);
    else
        *initialize = first;
    return status;
}

sheaf_status sheaf_model_personal_evaluation(const sheaf_model *model, const char *text,
                                             sheaf_computation **out) {
    settings read = {0};
    sheaf_status status = read_settings(text, &read);
    if (!status)
        status = sheaf_compose_evaluation(model, model, &read.config, true, out);
    clear_settings(&read);
    return status;
}
