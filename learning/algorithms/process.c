/* The public functions that build training and evaluation for a model written in C. */
#include <string.h>

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/evaluation.h"
#include "sheaf/learning.h"

/* A configuration, with the document that it borrows. */
typedef struct settings {
    json_t *document;
    sheaf_train_config config;
} settings;

static sheaf_status read_settings(const char *text, settings *out) {
    SHEAF_TRY(sheaf_json_parse(text, strlen(text), "settings", &out->document));
    sheaf_json root = sheaf_json_root(out->document, "settings");
    SHEAF_TRY(sheaf_json_job_object(root, "process"));
    return sheaf_train_config_read(root, &out->config);
}

static void clear_settings(settings *settings) {
    sheaf_train_config_clear(&settings->config);
    json_decref(settings->document);
}

sheaf_status sheaf_model_process(const sheaf_model *model, const char *text,
                                 sheaf_computation **initialize, sheaf_computation **next) {
    SHEAF_SCOPED_WITH(clear_settings) settings read = {0};
    SHEAF_SCOPED sheaf_computation *first = NULL;
    SHEAF_TRY(read_settings(text, &read));
    SHEAF_TRY(sheaf_task_compose(model, &read.config, read.config.algorithm->initialize, &first));
    SHEAF_TRY(sheaf_task_compose(model, &read.config, read.config.algorithm->next, next));
    *initialize = SHEAF_TAKE(first);
    return SHEAF_OK;
}

sheaf_status sheaf_model_personal_evaluation(const sheaf_model *model, const char *text,
                                             sheaf_computation **out) {
    SHEAF_SCOPED_WITH(clear_settings) settings read = {0};
    SHEAF_TRY(read_settings(text, &read));
    return sheaf_compose_evaluation(model, model, &read.config, true, out);
}
