/* The `remote` entry of a stack file. */
#include <math.h>

#include "executors/stack.h"
#include "sheaf/remote.h"
#include "transports/grpc/client.h"

enum {
    DEFAULT_CONNECT_SECONDS = 20,
    DEFAULT_KEEPALIVE_SECONDS = 10,
    MOST_SECONDS = 7 * 24 * 3600
};

static sheaf_status read_seconds(sheaf_json place, double seconds, double least,
                                 uint64_t *milliseconds) {
    SHEAF_TRY(
        sheaf_json_real(place, (sheaf_interval){least, MOST_SECONDS, false, false}, &seconds));
    *milliseconds = (uint64_t)ceil(1000 * seconds);
    return SHEAF_OK;
}

static sheaf_status read_path(const sheaf_executor_config *executor_config, sheaf_json place,
                              char **out) {
    const char *written = NULL;
    SHEAF_TRY(sheaf_json_string(place, &written));
    return written ? sheaf_file_resolve(executor_config->file, written, out) : SHEAF_OK;
}

static sheaf_status read_tls(const sheaf_executor_config *executor_config,
                             sheaf_client_options *options) {
    static const char *const keys[] = {"certificate", "key", "authority", "name", NULL};
    sheaf_json place = sheaf_json_optional(executor_config->entry, "tls");
    if (!place.value)
        return SHEAF_OK;
    const char *host = options->address.host;
    SHEAF_TRY(sheaf_json_object(place, keys));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(place, "name"), &host));
    char *paths[3] = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < SHEAF_COUNT(paths) && !status; i++)
        status = read_path(executor_config, sheaf_json_optional(place, keys[i]), &paths[i]);
    sheaf_tls_files files = {paths[0], paths[1], paths[2]};
    if (!status)
        status = sheaf_json_annotate(place, sheaf_tls_for_client(files, host, &options->tls));
    for (size_t i = 0; i < SHEAF_COUNT(paths); i++)
        sheaf_release(paths[i]);
    return status;
}

static sheaf_status read_entry(const sheaf_executor_config *executor_config,
                               sheaf_client_options *options) {
    sheaf_json entry = executor_config->entry, place = sheaf_json_required(entry, "address");
    const char *address;
    SHEAF_TRY(sheaf_json_object(entry, SHEAF_WORDS("executor", "address", "tls", "insecure",
                                                   "connect_seconds", "keepalive_seconds")));
    SHEAF_TRY(sheaf_json_string(place, &address));
    SHEAF_TRY(sheaf_json_annotate(place, sheaf_address_parse(address, &options->address)));
    if (!options->address.port)
        return sheaf_json_fail(place, "0 is no worker's port: give the one that it printed");
    SHEAF_TRY(read_seconds(sheaf_json_optional(entry, "connect_seconds"), DEFAULT_CONNECT_SECONDS,
                           0.1, &options->connect_milliseconds));
    SHEAF_TRY(read_seconds(sheaf_json_optional(entry, "keepalive_seconds"),
                           DEFAULT_KEEPALIVE_SECONDS, 1, &options->keepalive_milliseconds));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(entry, "insecure"), &options->insecure));
    return read_tls(executor_config, options);
}

static sheaf_status connect_entry(sheaf_executor *executor,
                                  const sheaf_executor_config *executor_config) {
    sheaf_client_options options = {0};
    sheaf_link *link = NULL;
    SHEAF_TRY(read_entry(executor_config, &options));
    sheaf_status status = sheaf_client_create(executor->runtime, &options, &link);
    if (!status)
        status = sheaf_remote_attach(executor, link);
    sheaf_release(link);
    sheaf_release(options.tls);
    return status;
}

/* The instances of one entry share a link, so that what they all send crosses it once. */
static sheaf_status configure(sheaf_executor *executor,
                              const sheaf_executor_config *executor_config) {
    if (!executor_config->entry.value)
        return sheaf_json_fail(executor_config->entry,
                               "write {\"executor\": \"remote\", \"address\": \"HOST:PORT\"}");
    void **shared = sheaf_executor_config_shared(executor_config);
    if (!shared)
        return sheaf_no_memory();
    if (*shared) {
        executor->state = sheaf_retain(*shared);
        return SHEAF_OK;
    }
    SHEAF_TRY(connect_entry(executor, executor_config));
    *shared = sheaf_retain(executor->state);
    return SHEAF_OK;
}

sheaf_status sheaf_runtime_add_remote(sheaf_runtime *runtime) {
    static const sheaf_executor_class remote = {
        .name = "remote",
        .configure = configure,
        SHEAF_REMOTE_METHODS,
    };
    return sheaf_runtime_add_class(runtime, &remote);
}
