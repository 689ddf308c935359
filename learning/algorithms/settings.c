#include "learning/algorithms/train_config.h"

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/averaging.h"
#include "learning/algorithms/update_program.h"
#include "learning/programs/program.h"

static sheaf_status read_client(sheaf_json place, sheaf_train_config *config) {
    config->client = (sheaf_local_config){.batch_size = 32, .epochs = 1, .shuffle = true};
    config->personal = sheaf_json_nullable(place, "personal");
    SHEAF_TRY(
        sheaf_json_object(place, SHEAF_WORDS(SHEAF_LOCAL_CONFIG_KEYS, "personal", "update", "dp")));
    SHEAF_TRY(sheaf_read_client_update(sheaf_json_nullable(place, "update"), config));
    SHEAF_TRY(sheaf_local_config_read(place, &config->client));
    SHEAF_TRY(sheaf_private_sgd_read(sheaf_json_nullable(place, "dp"), config->client.epochs,
                                     &config->private_sgd));
    if (place.optional)
        return SHEAF_OK;
    return sheaf_json_count(sheaf_json_required(place, "batch_size"), 1,
                            &config->client.batch_size);
}

static sheaf_status read_server(sheaf_json place, sheaf_train_config *config) {
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("optimizer", "generator")));
    config->generator = sheaf_json_nullable(place, "generator");
    return sheaf_optimizer_read(sheaf_json_optional(place, "optimizer"), &config->server_optimizer);
}

static sheaf_status expect_client_optimizer(const sheaf_train_config *config) {
    sheaf_json client = sheaf_json_required(config->place, "client");
    return sheaf_json_object(sheaf_json_required(client, "optimizer"), NULL);
}

static sheaf_status read_fine_tuning(sheaf_json place, sheaf_train_config *config) {
    config->evaluation.fine_tunes = place.value;
    config->evaluation.tuned = sheaf_json_nullable(place, "layers");
    config->evaluation.fine_tuning = config->client;
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS(SHEAF_LOCAL_CONFIG_KEYS, "layers")));
    if (place.value && !json_object_get(place.value, "optimizer"))
        SHEAF_TRY(expect_client_optimizer(config));
    return sheaf_local_config_read(place, &config->evaluation.fine_tuning);
}

static sheaf_status read_evaluation(sheaf_json place, sheaf_train_config *config) {
    sheaf_json by_client = sheaf_json_optional(place, "by_client");
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("by_client", "fine_tune")));
    SHEAF_TRY(read_fine_tuning(sheaf_json_nullable(place, "fine_tune"), config));
    bool personalizes =
        config->personal.value || config->rebuilt.value || config->evaluation.fine_tunes;
    config->evaluation.by_client = personalizes;
    SHEAF_TRY(sheaf_json_boolean(by_client, &config->evaluation.by_client));
    if (personalizes && !config->evaluation.by_client)
        return sheaf_json_fail(by_client, "must be true, for each client has a model of its own");
    return SHEAF_OK;
}

sheaf_status sheaf_train_config_read(sheaf_json object, sheaf_train_config *out) {
    out->place = object;
    bool needs_client = !sheaf_is_program(sheaf_json_optional(object, "algorithm"));
    SHEAF_TRY(read_client(
        (needs_client ? sheaf_json_required : sheaf_json_optional)(object, "client"), out));
    SHEAF_TRY(read_server(sheaf_json_optional(object, "server"), out));
    SHEAF_TRY(sheaf_aggregator_read(sheaf_json_optional(object, "aggregator"), &out->aggregator));
    SHEAF_TRY(sheaf_algorithm_read(sheaf_json_optional(object, "algorithm"), out));
    if (needs_client && !out->variant->has_no_optimizer)
        SHEAF_TRY(expect_client_optimizer(out));
    SHEAF_TRY(read_evaluation(sheaf_json_optional(object, "evaluation"), out));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(object, "client_metrics"), &out->client_metrics));
    return sheaf_privacy_check(out);
}
