/* The schemes that data files add to a runtime: `examples:`, and more kinds of `file:`. */
#include "datasets/uris/register_schemes.h"

#include <stdlib.h>
#include <string.h>

#include "datasets/remote/data_request.h"
#include "datasets/remote/sites.h"
#include "datasets/uris/dataset_cache.h"
#include "datasets/uris/file_uri.h"
#include "executors/data/backend.h"
#include "executors/data/description.h"
#include "executors/runtime/runtime.h"
#include "sheaf/data.h"

/* An object, which is its own host. */
typedef struct backend {
    sheaf_backend_definition visible;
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

/* The members that `part` asks for one of, or NULL; and the rest of it. */
static const sheaf_clients *clients_of(const sheaf_federated_dataset *dataset, const char *part,
                                       const char **rest) {
    const sheaf_clients *population = !strncmp(part, "train/", strlen("train/")) ? dataset->train
                                      : !strncmp(part, "test/", strlen("test/")) ? dataset->test
                                                                                 : NULL;
    *rest = population ? strchr(part, '/') + 1 : part;
    return population ? population : NULL;
}

/* An object: what an order has come to. */
typedef struct delivery {
    sheaf_federated_dataset *dataset;
    uint64_t digest;
} delivery;

static sheaf_status fetch_part(const delivery *found, const char *part, sheaf_value **out) {
    const char *rest;
    const sheaf_clients *clients = clients_of(found->dataset, part, &rest);
    if (!strcmp(part, "description"))
        return sheaf_federated_dataset_describe(found->dataset, found->digest, out);
    if (clients && !strcmp(rest, "check"))
        return sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){1}, out);
    char *end;
    size_t index = strtoull(rest, &end, 10);
    if (!clients || end == rest || index >= clients->count || (*end && *end != '='))
        return sheaf_fail(SHEAF_INVALID, "the data has no such part");
    return sheaf_clients_value(
        clients, index, *end ? strtoll(end + 1, NULL, 10) : sheaf_clients_id(clients, index), out);
}

static void destroy_delivery(void *object) {
    sheaf_release(((delivery *)object)->dataset);
}

static sheaf_status open_request(sheaf_cache_key key, const void *unused, void **out) {
    (void)unused;
    delivery *self = sheaf_object_create(sizeof *self, destroy_delivery);
    sheaf_status status =
        self ? sheaf_data_request_open(key.name, key.root, &self->digest, &self->dataset)
             : sheaf_no_memory();
    if (status)
        sheaf_release(self);
    else
        *out = self;
    return status;
}

/* What follows the digest in `part`, if it has one; or NULL, if that is not the data's. */
static const char *past_digest(const delivery *found, const char *part) {
    uint64_t wanted = found->digest;
    part = sheaf_data_request_past_digest(part, &wanted);
    return wanted == found->digest ? part : NULL;
}

static sheaf_future *read_examples(void *host, const sheaf_fetch *fetch) {
    const backend *self = host;
    const char *part;
    sheaf_cache_key key = key_of(self, fetch, &part);
    void *found = NULL;
    sheaf_value *value = NULL;
    sheaf_status status = strcmp(part, "survey") != 0
                              ? sheaf_cache_get(self->cache, key, open_request, NULL, &found)
                              : sheaf_data_request_survey(key.name, key.root, &value);
    if (found)
        status =
            (part = past_digest(found, part))
                ? fetch_part(found, part, &value)
                : SHEAF_FAIL_SAFE(SHEAF_INVALID, "the files here hold other data than the job "
                                                 "began with; put those back, or start it afresh");
    sheaf_release(found);
    return sheaf_future_of(status, value);
}

/* A client of data that is in memory already takes no trip to an I/O thread. */
static sheaf_future *fetch_examples(void *host, const sheaf_fetch *fetch) {
    const backend *self = host;
    const char *part, *rest;
    delivery *found = sheaf_cache_peek(self->cache, key_of(self, fetch, &part));
    part = found ? past_digest(found, part) : NULL;
    const sheaf_clients *clients = part ? clients_of(found->dataset, part, &rest) : NULL;
    bool is_at_hand = clients && !clients->methods->blocks;
    sheaf_value *value = NULL;
    sheaf_status status = is_at_hand ? fetch_part(found, part, &value) : SHEAF_OK;
    sheaf_release(found);
    return is_at_hand ? sheaf_future_of(status, value)
                      : sheaf_fetch_blocking(fetch, &self->blocking->visible);
}

static sheaf_future *read_file(void *host, const sheaf_fetch *fetch) {
    const backend *self = host;
    sheaf_value *value = NULL;
    if (!sheaf_is_data_file(fetch))
        return sheaf_fetch_file(NULL, fetch);
    sheaf_status status = sheaf_read_data_file(fetch, self->cache, &value);
    return sheaf_future_of(status, value);
}

/* NULL if there is no memory. */
static backend *create_backend(sheaf_backend_definition visible, const sheaf_cache *cache,
                               const char *root, const backend *blocking) {
    backend *self = sheaf_object_create(sizeof *self, destroy_backend);
    visible.size = sizeof visible;
    visible.user_data = self;
    if (self)
        *self = (backend){visible, sheaf_retain(cache), root, sheaf_retain(blocking)};
    return self;
}

sheaf_status sheaf_runtime_add_examples_beneath(sheaf_runtime *runtime, const char *root) {
    sheaf_cache *cache;
    SHEAF_TRY(sheaf_runtime_add_describer(runtime, "examples", sheaf_approval_record));
    SHEAF_TRY(sheaf_cache_create(&cache));
    backend *reader =
        create_backend((sheaf_backend_definition){.fetch = read_examples}, cache, root, NULL);
    backend *examples =
        create_backend((sheaf_backend_definition){.scheme = "examples", .fetch = fetch_examples},
                       cache, root, reader);
    backend *files = create_backend(
        (sheaf_backend_definition){.scheme = "file", .blocks = true, .fetch = read_file}, cache,
        root, NULL);
    sheaf_status status = reader && examples && files
                              ? sheaf_runtime_hold_backend(runtime, &examples->visible)
                              : sheaf_no_memory();
    if (!status)
        status = sheaf_runtime_hold_backend(runtime, &files->visible);
    sheaf_release(files);
    sheaf_release(examples);
    sheaf_release(reader);
    sheaf_release(cache);
    return status;
}

/* A coordinator need not have the scheme, and a host may have put its own in its place. */
sheaf_status sheaf_runtime_keep_examples(sheaf_runtime *runtime, size_t count, void **out) {
    backend *found = NULL;
    sheaf_release(
        sheaf_registry_find(&runtime->backends, "URI scheme", sheaf_string_of("examples"), &found));
    *out = NULL;
    sheaf_status status = found && found->visible.fetch == fetch_examples
                              ? sheaf_cache_widen(found->cache, count, out)
                              : SHEAF_OK;
    sheaf_release(found);
    return status;
}

sheaf_status sheaf_runtime_add_data_files(sheaf_runtime *runtime) {
    return sheaf_runtime_add_examples_beneath(runtime, NULL);
}
