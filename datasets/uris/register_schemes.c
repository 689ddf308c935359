/* Registers the URI schemes of data files with a runtime: `examples:`, and more kinds of `file:`.
 */
#include "datasets/uris/register_schemes.h"

#include <string.h>

#include "datasets/remote/data_request.h"
#include "datasets/uris/dataset_cache.h"
#include "datasets/uris/file_uri.h"
#include "executors/data/backend.h"
#include "executors/data/describe_for_approval.h"
#include "executors/runtime/runtime.h"
#include "sheaf/data.h"

/* An object, which is the user data of its own definition. */
typedef struct backend {
    sheaf_backend_definition definition;
    sheaf_cache *cache;
    const char *root;         /* of `examples:`; NULL for the data executor's */
    struct backend *blocking; /* takes over what cannot be answered at once; or NULL */
} backend;

static void destroy_backend(void *object) {
    backend *self = object;
    sheaf_release(self->cache);
    sheaf_release(self->blocking);
}

static sheaf_cache_key key_of(const backend *self, const sheaf_fetch *fetch, const char **part) {
    bool has_own_root = self->root && !sheaf_context_served_root(fetch->context);
    return (sheaf_cache_key){has_own_root ? self->root : fetch->root,
                             sheaf_data_request_split(fetch->path, part)};
}

static sheaf_status open_request(sheaf_cache_key key, const void *unused, void **out) {
    (void)unused;
    sheaf_federated_dataset *dataset;
    SHEAF_TRY(sheaf_data_request_open(key.name, key.root, &dataset));
    *out = dataset;
    return SHEAF_OK;
}

static sheaf_future *read_examples(void *user_data, const sheaf_fetch *fetch) {
    const backend *self = user_data;
    const char *part;
    sheaf_cache_key key = key_of(self, fetch, &part);
    SHEAF_SCOPED void *dataset = NULL;
    sheaf_value *value = NULL;
    if (!strcmp(part, "survey")) {
        SHEAF_TRY_ASYNC(sheaf_data_request_survey(key.name, key.root, &value));
    } else {
        SHEAF_TRY_ASYNC(sheaf_cache_get(self->cache, key, open_request, NULL, &dataset));
        SHEAF_TRY_ASYNC(sheaf_serve_part(dataset, part, &value));
    }
    return sheaf_future_of(SHEAF_OK, value);
}

/* A client that is in memory already is served at once, without a trip to an I/O thread. */
static sheaf_future *fetch_examples(void *user_data, const sheaf_fetch *fetch) {
    const backend *self = user_data;
    const char *part;
    SHEAF_SCOPED sheaf_federated_dataset *dataset =
        sheaf_cache_peek(self->cache, key_of(self, fetch, &part));
    if (!dataset || !sheaf_part_is_in_memory(dataset, part))
        return sheaf_fetch_blocking(fetch, &self->blocking->definition);
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_serve_part(dataset, part, &value);
    return sheaf_future_of(status, value);
}

static sheaf_future *read_file(void *user_data, const sheaf_fetch *fetch) {
    const backend *self = user_data;
    sheaf_value *value = NULL;
    if (!sheaf_is_data_file(fetch))
        return sheaf_fetch_file(NULL, fetch);
    sheaf_status status = sheaf_read_data_file(fetch, self->cache, &value);
    return sheaf_future_of(status, value);
}

/* NULL if there is no memory. */
static backend *create_backend(sheaf_backend_definition definition, const sheaf_cache *cache,
                               const char *root, const backend *blocking) {
    backend *self = sheaf_object_create(sizeof *self, destroy_backend);
    definition.size = sizeof definition;
    definition.user_data = self;
    if (self)
        *self = (backend){definition, sheaf_retain(cache), root, sheaf_retain(blocking)};
    return self;
}

sheaf_status sheaf_runtime_add_examples_beneath(sheaf_runtime *runtime, const char *root) {
    SHEAF_SCOPED sheaf_cache *cache = NULL;
    SHEAF_TRY(sheaf_runtime_add_describer(runtime, "examples", sheaf_approval_record));
    SHEAF_TRY(sheaf_cache_create(&cache));
    SHEAF_SCOPED backend *reader =
        create_backend((sheaf_backend_definition){.fetch = read_examples}, cache, root, NULL);
    SHEAF_SCOPED backend *examples =
        create_backend((sheaf_backend_definition){.scheme = "examples", .fetch = fetch_examples},
                       cache, root, reader);
    SHEAF_SCOPED backend *files = create_backend(
        (sheaf_backend_definition){.scheme = "file", .blocks = true, .fetch = read_file}, cache,
        root, NULL);
    if (!reader || !examples || !files)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_runtime_hold_backend(runtime, &examples->definition));
    return sheaf_runtime_hold_backend(runtime, &files->definition);
}

/* A coordinator need not have the scheme, and a host may have put its own in its place. */
sheaf_status sheaf_runtime_keep_examples(sheaf_runtime *runtime, size_t count, void **out) {
    SHEAF_SCOPED backend *found = NULL;
    sheaf_release(
        sheaf_registry_find(&runtime->backends, "URI scheme", sheaf_string_of("examples"), &found));
    *out = NULL;
    if (!found || found->definition.fetch != fetch_examples)
        return SHEAF_OK;
    return sheaf_cache_widen(found->cache, count, out);
}

sheaf_status sheaf_runtime_add_data_files(sheaf_runtime *runtime) {
    return sheaf_runtime_add_examples_beneath(runtime, NULL);
}
