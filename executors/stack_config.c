/* Stack files. Their entries are checked as a stack is assembled, when the executors are known. */
#include <string.h>

#include "base/limits.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "serialization/file.h"
#include "serialization/json/environment.h"

const char *const sheaf_stack_file_keys[] = {"threads", "stack", "plugins", NULL};

struct sheaf_stack_config {
    json_t *document;
    char *path; /* or NULL */
    int64_t threads;
    sheaf_redactions redactions;
};

static void destroy_config(void *object) {
    sheaf_stack_config *config = object;
    json_decref(config->document);
    sheaf_release(config->path);
    sheaf_redactions_clear(&config->redactions);
}

static sheaf_json root_of(const sheaf_stack_config *config) {
    return sheaf_json_root(config->document, config->path ? sheaf_file_label(config->path) : NULL);
}

static sheaf_status read_config(sheaf_stack_config *config, const char *path, bool expands) {
    if (path && !(config->path = sheaf_text_copy(path, strlen(path))))
        return sheaf_no_memory();
    sheaf_json root = root_of(config);
    if (!json_is_object(root.value))
        return sheaf_json_expected(root, "an object such as {\"stack\": [...]}");
    SHEAF_TRY(sheaf_json_drop_schema(root));
    if (expands)
        SHEAF_TRY(sheaf_json_expand_environment(root, &config->redactions));
    SHEAF_TRY(sheaf_json_object(root, sheaf_stack_file_keys));
    return sheaf_json_integer(sheaf_json_optional(root, "threads"), 1, SHEAF_MAX_THREADS,
                              &config->threads);
}

static sheaf_status create_config(json_t *document, const char *path, bool expands,
                                  sheaf_stack_config **out) {
    SHEAF_SCOPED sheaf_stack_config *config = sheaf_object_create(sizeof *config, destroy_config);
    if (!config) {
        json_decref(document);
        return sheaf_no_memory();
    }
    config->document = document;
    SHEAF_TRY(
        sheaf_redact(&config->redactions, SHEAF_EXCERPTS_TOO, read_config(config, path, expands)));
    *out = SHEAF_TAKE(config);
    return SHEAF_OK;
}

sheaf_status sheaf_stack_config_of(json_t *document, const char *path, sheaf_stack_config **out) {
    return create_config(document, path, false, out);
}

sheaf_status sheaf_stack_config_load(const char *path, sheaf_stack_config **out) {
    json_t *document;
    SHEAF_TRY(sheaf_json_load(path, &document));
    return create_config(document, path, true, out);
}

sheaf_status sheaf_stack_config_from_json(const char *text, sheaf_stack_config **out) {
    json_t *document;
    SHEAF_TRY(sheaf_json_parse(text, strlen(text), "<stack>", &document));
    return create_config(document, NULL, true, out);
}

sheaf_status sheaf_stack_config_protect(const sheaf_stack_config *config, sheaf_runtime *runtime) {
    return config ? sheaf_redactions_add_all(&runtime->redactions, &config->redactions) : SHEAF_OK;
}

size_t sheaf_stack_config_threads(const sheaf_stack_config *config) {
    return config ? (size_t)config->threads : 0;
}

json_t *sheaf_stack_config_entries(const sheaf_stack_config *config) {
    json_t *own = config ? json_object_get(config->document, "stack") : NULL;
    return own ? json_incref(own)
               : json_pack("[ssssss]", "resolving", "federating", "resolving", "sequence", "data",
                           "eager");
}

sheaf_json sheaf_stack_config_plugins(const sheaf_stack_config *config) {
    return sheaf_json_optional(config ? root_of(config) : sheaf_json_root(NULL, NULL), "plugins");
}

const char *sheaf_stack_config_path(const sheaf_stack_config *config) {
    return config ? config->path : NULL;
}
