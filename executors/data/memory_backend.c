/* `memory:NAME/PATH`: the values that the host has published, and their parts. */
#include <string.h>

#include "executors/data/backend.h"
#include "executors/runtime/runtime.h"

static bool read_index(sheaf_string step, size_t *index) {
    *index = 0;
    for (size_t i = 0; i < step.size; i++) {
        if (step.bytes[i] < '0' || step.bytes[i] > '9' || *index > SIZE_MAX / 16)
            return false;
        *index = 10 * *index + (size_t)(step.bytes[i] - '0');
    }
    return step.size > 0;
}

static sheaf_status follow(const sheaf_value *value, const char *path, sheaf_value **out) {
    while (*path++) {
        sheaf_string step = {path, strcspn(path, "/")};
        size_t index;
        bool named = value->kind == SHEAF_STRUCT &&
                     sheaf_names_find(value->fields.names, step.bytes, step.size, &index);
        value = named || read_index(step, &index) ? sheaf_value_item(value, index) : NULL;
        if (!value)
            return sheaf_fail(SHEAF_INVALID, "there is no item \"%.*s\"", (int)step.size, path);
        path += step.size;
    }
    *out = sheaf_retain(value);
    return SHEAF_OK;
}

/* A published backend stands in the registry as a function of this class. */
static const sheaf_function_class published_backend = {"backend"};

static sheaf_future *fetch_published(void *registry, const sheaf_fetch *fetch) {
    sheaf_string name = {fetch->path, strcspn(fetch->path, "/")};
    sheaf_value *whole, *part = NULL;
    SHEAF_TRY_ASYNC(sheaf_registry_find(registry, "name", name, &whole));
    const sheaf_backend_definition *backend = sheaf_function_state(whole, &published_backend);
    sheaf_status status = backend ? SHEAF_OK : follow(whole, fetch->path + name.size, &part);
    sheaf_future *fetched =
        backend ? sheaf_fetch_blocking(fetch, backend) : sheaf_future_of(status, part);
    sheaf_release(whole);
    return fetched;
}

sheaf_status sheaf_add_memory_backend(sheaf_runtime *runtime) {
    sheaf_backend_definition backend = {.size = sizeof backend,
                                        .scheme = "memory",
                                        .user_data = &runtime->published,
                                        .fetch = fetch_published};
    return sheaf_runtime_add_backend(runtime, &backend);
}

sheaf_status sheaf_runtime_publish(sheaf_runtime *runtime, const char *name,
                                   const sheaf_value *value) {
    if (!*name || strchr(name, '/'))
        return sheaf_fail(SHEAF_INVALID, "cannot publish \"%s\": a name is not empty, and has no /",
                          name);
    return sheaf_registry_put(&runtime->published, name, value);
}

sheaf_status sheaf_runtime_publish_backend(sheaf_runtime *runtime, const char *name,
                                           const sheaf_backend_definition *backend) {
    sheaf_type *nothing, *type = NULL;
    sheaf_value *function = NULL;
    SHEAF_TRY(sheaf_type_struct(0, NULL, NULL, &nothing));
    sheaf_status status = sheaf_type_function(NULL, nothing, &type);
    if (!status)
        status = sheaf_function_create(type, &published_backend, backend, &function);
    if (!status)
        status = sheaf_runtime_publish(runtime, name, function);
    sheaf_release(function);
    sheaf_release(type);
    sheaf_release(nothing);
    return status;
}
