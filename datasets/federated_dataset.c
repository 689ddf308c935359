#include "datasets/federated_dataset.h"

#include "executors/data/replicas.h"

static void destroy_dataset(void *object) {
    sheaf_federated_dataset *dataset = object;
    sheaf_clients_close(&dataset->train);
    sheaf_clients_close(&dataset->test);
    sheaf_release(dataset->encoding);
    sheaf_release(dataset->metadata);
}

sheaf_status sheaf_federated_dataset_open(const sheaf_data_config *config,
                                          const sheaf_dataset_options *options,
                                          sheaf_federated_dataset **out) {
    SHEAF_SCOPED sheaf_federated_dataset *dataset =
        sheaf_object_create(sizeof *dataset, destroy_dataset);
    if (!dataset)
        return sheaf_no_memory();
    *dataset = (sheaf_federated_dataset){.split = options->split,
                                         .is_private = options->is_private,
                                         .needs_names = options->needs_names,
                                         .is_rounded = options->input_spec.is_rounded};
    sheaf_dataset_options own = *options;
    own.encoding = own.encoding ? own.encoding : config->encoding;
    if (config->sites)
        SHEAF_TRY(sheaf_open_at_sites(config, &own, dataset));
    else if (own.location == SHEAF_AT_COORDINATOR && !sheaf_data_config_has_uri(config) &&
             sheaf_stack_has_remote(own.stack))
        SHEAF_TRY(sheaf_open_with_replicas(config, &own, dataset));
    else
        SHEAF_TRY(sheaf_open_locally(config, &own, dataset));
    SHEAF_TRY(sheaf_make_model_metadata(config, &own, dataset));
    *out = SHEAF_TAKE(dataset);
    return SHEAF_OK;
}

sheaf_status sheaf_check_privacy(const sheaf_data_config *config,
                                 const sheaf_dataset_options *options,
                                 const sheaf_encoding *found) {
    if (!options->is_private)
        return SHEAF_OK;
    return sheaf_json_annotate(
        config->place,
        sheaf_encoding_expect_declared(
            found, "under differential privacy nothing else may be learned from the data"));
}

sheaf_status sheaf_federated_dataset_digest(sheaf_federated_dataset *dataset) {
    uint64_t train = 0, test = 0;
    if (dataset->test)
        SHEAF_TRY(sheaf_clients_digest(dataset->test, &test));
    if (dataset->train)
        SHEAF_TRY(sheaf_clients_digest(dataset->train, &train));
    dataset->digest = train << 32 ^ test;
    return SHEAF_OK;
}
