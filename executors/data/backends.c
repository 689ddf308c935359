/* The built-in data backends: `file:` (JSON and .npy files beneath the data root), `entropy:` (a
 * new key from the system; the rest of the URI is ignored), and `memory:NAME/PATH` (values that the
 * host has published, and their parts). */
#include <string.h>
#include <unistd.h>

#include "base/secret.h"
#include "executors/data/backend.h"
#include "executors/runtime/runtime.h"
#include "serialization/load.h"
#include "serialization/open_beneath_root.h"

static sheaf_status read_beneath(const char *root, const char *path, sheaf_bytes **out) {
    int descriptor;
    SHEAF_TRY(sheaf_open_beneath(root, path, false, &descriptor));
    sheaf_status status = sheaf_file_read_descriptor(descriptor, "cannot read the file", out);
    close(descriptor);
    return status;
}

sheaf_future *sheaf_fetch_file(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    SHEAF_SCOPED sheaf_bytes *bytes = NULL;
    SHEAF_TRY_ASYNC(read_beneath(fetch->root, fetch->path, &bytes));
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_decode(bytes, fetch->path, fetch->type, &value);
    return sheaf_future_of(sheaf_with_expected_type(status, fetch->type), value);
}

static sheaf_future *fetch_key(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    const int64_t size = SHEAF_KEY_SIZE;
    if (!sheaf_type_accepts_tensor(fetch->type, SHEAF_UINT8, 1, &size))
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "a key has the type uint8[32], not %s",
                                              sheaf_label(fetch->type).text));
    uint8_t bytes[SHEAF_KEY_SIZE];
    SHEAF_TRY_ASYNC(sheaf_secret_key(bytes));
    sheaf_value *key = NULL;
    sheaf_status status = sheaf_value_tensor(SHEAF_UINT8, 1, &size, bytes, &key);
    return sheaf_future_of(status, key);
}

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
        size_t index = 0;
        bool named = value->kind == SHEAF_STRUCT &&
                     sheaf_names_find(value->fields.names, step.bytes, step.size, &index);
        sheaf_items items =
            named || read_index(step, &index) ? sheaf_items_of(value) : (sheaf_items){0};
        value = index < items.count ? items.values[index] : NULL;
        if (value && index + 1 < items.count) /* a cohort asks for its clients in order */
            sheaf_object_prefetch(items.values[index + 1]);
        if (!value)
            return sheaf_fail(SHEAF_INVALID, "there is no item \"%.*s\"", (int)step.size, path);
        path += step.size;
    }
    *out = sheaf_retain(value);
    return SHEAF_OK;
}

/* The registry holds values, so a published backend is wrapped as a function of this class. */
static const sheaf_function_class published_backend = {"backend"};

static sheaf_future *fetch_published(void *registry, const sheaf_fetch *fetch) {
    sheaf_string name = {fetch->path, strcspn(fetch->path, "/")};
    SHEAF_SCOPED sheaf_value *whole = NULL;
    SHEAF_TRY_ASYNC(sheaf_registry_find(registry, "name", name, &whole));
    const sheaf_backend_definition *backend = sheaf_function_state(whole, &published_backend);
    if (backend)
        return sheaf_fetch_blocking(fetch, backend);
    sheaf_value *part = NULL;
    SHEAF_TRY_ASYNC(follow(whole, fetch->path + name.size, &part));
    return sheaf_future_of(SHEAF_OK, part);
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
    SHEAF_SCOPED sheaf_type *nothing = NULL, *type = NULL;
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_TRY(sheaf_type_struct(0, NULL, NULL, &nothing));
    SHEAF_TRY(sheaf_type_function(NULL, nothing, &type));
    SHEAF_TRY(sheaf_function_create(type, &published_backend, backend, &function));
    return sheaf_runtime_publish(runtime, name, function);
}

/* Explains what is wrong with a `child:` reference that gets as far as a data executor. */
static sheaf_future *refuse_child(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    (void)fetch;
    return sheaf_future_failed(SHEAF_FAIL_SAFE(
        SHEAF_INVALID, "child:NAME/URI can stand only in a client's member of an argument, on a "
                       "stack whose `composing` has a child of that name"));
}

sheaf_status sheaf_add_builtin_backends(sheaf_runtime *runtime) {
    sheaf_backend_definition backends[] = {
        {.scheme = "file", .fetch = sheaf_fetch_file, .blocks = true},
        {.scheme = "child", .fetch = refuse_child},
        {.scheme = "entropy", .fetch = fetch_key},
        {.scheme = "memory", .fetch = fetch_published, .user_data = &runtime->published},
    };
    for (size_t i = 0; i < SHEAF_COUNT(backends); i++) {
        backends[i].size = sizeof backends[i];
        SHEAF_TRY(sheaf_runtime_add_backend(runtime, &backends[i]));
    }
    return SHEAF_OK;
}
