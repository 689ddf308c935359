/* Registers the `remote` executor, and reads its entry in a stack file. */
#include <math.h>

#include "executors/stack.h"
#include "sheaf/remote.h"
#include "transports/grpc/connector.h"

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

static sheaf_status read_path(const sheaf_executor_config *config, sheaf_json place, char **out) {
    const char *written = NULL;
    SHEAF_TRY(sheaf_json_string(place, &written));
    return written ? sheaf_file_resolve(config->file, written, out) : SHEAF_OK;
}

static sheaf_status read_tls(const sheaf_executor_config *config,
                             sheaf_connector_options *options) {
    static const char *const keys[] = {"certificate", "key", "authority", "name", NULL};
    sheaf_json place = sheaf_json_optional(config->entry, "tls");
    if (!place.value)
        return SHEAF_OK;
    const char *host = options->address.host;
    SHEAF_TRY(sheaf_json_object(place, keys));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(place, "name"), &host));
    SHEAF_SCOPED char *certificate = NULL, *key = NULL, *authority = NULL;
    SHEAF_TRY(read_path(config, sheaf_json_optional(place, "certificate"), &certificate));
    SHEAF_TRY(read_path(config, sheaf_json_optional(place, "key"), &key));
    SHEAF_TRY(read_path(config, sheaf_json_optional(place, "authority"), &authority));
    sheaf_tls_files files = {certificate, key, authority};
    return sheaf_json_annotate(place, sheaf_tls_for_client(files, host, &options->tls));
}

static sheaf_status read_entry(const sheaf_executor_config *config,
                               sheaf_connector_options *options) {
    sheaf_json entry = config->entry, place = sheaf_json_required(entry, "address");
    const char *address;
    SHEAF_TRY(sheaf_json_string(place, &address));
    SHEAF_TRY(sheaf_json_annotate(place, sheaf_address_parse(address, &options->address)));
    if (!options->address.port)
        return sheaf_json_fail(place, "0 is no worker's port: give the one that it printed");
    SHEAF_TRY(read_seconds(sheaf_json_optional(entry, "connect_seconds"), DEFAULT_CONNECT_SECONDS,
                           0.1, &options->connect_milliseconds));
    SHEAF_TRY(read_seconds(sheaf_json_optional(entry, "keepalive_seconds"),
                           DEFAULT_KEEPALIVE_SECONDS, 1, &options->keepalive_milliseconds));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(entry, "insecure"), &options->insecure));
    return read_tls(config, options);
}

static sheaf_status connect_entry(sheaf_executor *executor, const sheaf_executor_config *config) {
    sheaf_connector_options options = {0};
    SHEAF_TRY(read_entry(config, &options));
    SHEAF_SCOPED sheaf_tls *tls = options.tls;
    SHEAF_SCOPED sheaf_link *link = NULL;
    SHEAF_TRY(sheaf_connector_create(executor->runtime, &options, &link));
    return sheaf_remote_attach(executor, link);
}

/* The instances of one entry share a link, so that what they all send crosses it once. */
static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    if (!config->entry.value)
        return sheaf_json_fail(config->entry,
                               "write {\"executor\": \"remote\", \"address\": \"HOST:PORT\"}");
    void **shared = sheaf_executor_config_shared(config);
    if (!shared)
        return sheaf_no_memory();
    if (*shared) {
        executor->state = sheaf_retain(*shared);
        return SHEAF_OK;
    }
    SHEAF_TRY(connect_entry(executor, config));
    *shared = sheaf_retain(executor->state);
    return SHEAF_OK;
}

static const char *const entry_keys[] = {"executor",        "address",           "tls", "insecure",
                                         "connect_seconds", "keepalive_seconds", NULL};

sheaf_status sheaf_runtime_add_remote(sheaf_runtime *runtime) {
    static const sheaf_executor_class remote = {
        .name = "remote",
        .keys = entry_keys,
        .configure = configure,
        SHEAF_REMOTE_METHODS,
    };
    return sheaf_runtime_add_class(runtime, &remote);
}
