/* Lets a host's executor read its entry in a stack file, with the errors of the built-in ones. */
#include <string.h>

#include "executors/builtin.h"
#include "executors/stack.h"
#include "serialization/file.h"

struct sheaf_entry {
    const sheaf_executor_config *config;
};

static sheaf_json place_of(const sheaf_entry *entry, const char *key) {
    return sheaf_json_optional(entry->config->entry, key);
}

sheaf_status sheaf_entry_integer(const sheaf_entry *entry, const char *key, int64_t least,
                                 int64_t most, int64_t *out) {
    return sheaf_json_integer(place_of(entry, key), least, most, out);
}

sheaf_status sheaf_entry_real(const sheaf_entry *entry, const char *key, double least, double most,
                              double *out) {
    return sheaf_json_real(place_of(entry, key), (sheaf_interval){.least = least, .most = most},
                           out);
}

sheaf_status sheaf_entry_text(const sheaf_entry *entry, const char *key, char **out) {
    const char *written = NULL;
    SHEAF_TRY(sheaf_json_string(place_of(entry, key), &written));
    if (!written)
        return SHEAF_OK;
    char *copy = sheaf_text_copy(written, strlen(written));
    if (!copy)
        return sheaf_no_memory();
    *out = copy;
    return SHEAF_OK;
}

sheaf_status sheaf_entry_path(const sheaf_entry *entry, const char *key, char **out) {
    const char *written = NULL;
    SHEAF_TRY(sheaf_json_string(place_of(entry, key), &written));
    return written ? sheaf_file_resolve(entry->config->file, written, out) : SHEAF_OK;
}

sheaf_status sheaf_entry_fail(const sheaf_entry *entry, const char *key, const char *cause) {
    return sheaf_json_fail(key ? place_of(entry, key) : entry->config->entry, "%s", cause);
}

sheaf_status sheaf_configure_shared(sheaf_executor *executor, const sheaf_executor_config *config) {
    const sheaf_executor_definition *definition = &executor->methods.definition;
    void **shared = sheaf_executor_config_shared(config);
    if (!shared)
        return sheaf_no_memory();
    if (!*shared)
        SHEAF_TRY(definition->configure(definition->user_data, &(sheaf_entry){config}, shared));
    executor->state = sheaf_retain(*shared);
    return SHEAF_OK;
}
