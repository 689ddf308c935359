/* A corpus whose files this process reads, and of which its workers may have copies. */
#include "datasets/federated_dataset.h"

#include <inttypes.h>

#include "datasets/remote/data_request.h"
#include "executors/data/replicas.h"

sheaf_status sheaf_federated_dataset_digest(const sheaf_federated_dataset *dataset, uint64_t *out) {
    uint64_t train = 0, test = 0;
    if (dataset->test)
        SHEAF_TRY(sheaf_clients_digest(dataset->test, &test));
    if (dataset->train)
        SHEAF_TRY(sheaf_clients_digest(dataset->train, &train));
    *out = train << 32 ^ test;
    return SHEAF_OK;
}

static sheaf_status set_replica(sheaf_clients *population, const char *request, uint64_t digest,
                                const char *part) {
    sheaf_text text = {0};
    char *replica;
    if (!population)
        return SHEAF_OK;
    sheaf_text_printf(&text, "%s#%" PRIu64 ":%s/", request, digest, part);
    SHEAF_TRY(sheaf_text_finish(&text, &replica));
    sheaf_status status =
        sheaf_runtime_publish_replica(population->runtime, population->published_name, replica);
    sheaf_release(replica);
    return status;
}

static sheaf_status announce(sheaf_executor *stack, const char *request) {
    sheaf_text text = {0};
    char *replica;
    sheaf_text_printf(&text, "%s#train/", request);
    SHEAF_TRY(sheaf_text_finish(&text, &replica));
    sheaf_stack_announce_replica(stack, replica);
    sheaf_release(replica);
    return SHEAF_OK;
}

/* The workers read their files while this process does, if they can come to the same encoding by
 * themselves. Moments take a stack, and what a test needs shows only as it is opened. The caller
 * releases `request` even if this fails. */
static sheaf_status open_and_request(const sheaf_data_config *config,
                                     const sheaf_dataset_options *options,
                                     const sheaf_encoding *known, sheaf_federated_dataset *dataset,
                                     char **request) {
    if (options->purpose != SHEAF_ONLY_TEST && !sheaf_encoding_uses_moments(known)) {
        SHEAF_TRY(sheaf_data_request_write(config, options, known, request));
        SHEAF_TRY(announce(options->stack, *request));
        return sheaf_open_locally(config, options, known, dataset);
    }
    SHEAF_TRY(sheaf_open_locally(config, options, known, dataset));
    sheaf_dataset_options same = *options;
    if (options->purpose == SHEAF_ONLY_TEST && dataset->train)
        same.purpose = SHEAF_TRAIN_AND_TEST;
    return sheaf_data_request_write(config, &same, dataset->encoding, request);
}

static sheaf_status publish(sheaf_federated_dataset *dataset, const char *request) {
    uint64_t digest;
    SHEAF_TRY(sheaf_federated_dataset_digest(dataset, &digest));
    SHEAF_TRY(set_replica(dataset->train, request, digest, "train"));
    return set_replica(dataset->test, request, digest, "test");
}

sheaf_status sheaf_open_with_copies(const sheaf_data_config *config,
                                    const sheaf_dataset_options *options,
                                    const sheaf_encoding *known, sheaf_federated_dataset *dataset) {
    char *request = NULL;
    sheaf_status status = open_and_request(config, options, known, dataset, &request);
    if (!status)
        status = publish(dataset, request);
    sheaf_release(request);
    return status;
}
