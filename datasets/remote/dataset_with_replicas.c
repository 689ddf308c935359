/* Opens a data set in this process, and tells the workers how to make the same one from their own
 * copies of the files. The examples of a worker that can are never sent to it. */
#include <inttypes.h>

#include "datasets/remote/data_request.h"
#include "executors/data/replicas.h"

static sheaf_status publish_replica(const sheaf_clients *clients, const char *request,
                                    uint64_t digest, const char *part) {
    if (!clients)
        return SHEAF_OK;
    sheaf_text text = {0};
    SHEAF_SCOPED char *replica = NULL;
    sheaf_text_printf(&text, "%s#%" PRIu64 ":%s/", request, digest, part);
    SHEAF_TRY(sheaf_text_finish(&text, &replica));
    return sheaf_runtime_publish_replica(clients->runtime, clients->published_name, replica);
}

static sheaf_status announce(sheaf_executor *stack, const char *request) {
    sheaf_text text = {0};
    SHEAF_SCOPED char *replica = NULL;
    sheaf_text_printf(&text, "%s#train/", request);
    SHEAF_TRY(sheaf_text_finish(&text, &replica));
    sheaf_stack_announce_replica(stack, replica);
    return SHEAF_OK;
}

/* The workers read their files while this process does, if they can come to the same encoding by
 * themselves. They cannot measure moments, which takes a stack. And whether a test needs the
 * training data is known only once it has been opened. */
sheaf_status sheaf_open_with_replicas(const sheaf_data_config *config,
                                      const sheaf_dataset_options *options,
                                      sheaf_federated_dataset *dataset) {
    SHEAF_SCOPED char *request = NULL;
    if (options->purpose != SHEAF_ONLY_TEST && !sheaf_encoding_uses_moments(options->encoding)) {
        SHEAF_TRY(sheaf_data_request_write(config, options, options->encoding, &request));
        SHEAF_TRY(announce(options->stack, request));
    }
    SHEAF_TRY(sheaf_open_locally(config, options, dataset));
    if (!request) {
        sheaf_dataset_options same = *options;
        if (options->purpose == SHEAF_ONLY_TEST && dataset->train)
            same.purpose = SHEAF_TRAIN_AND_TEST;
        SHEAF_TRY(sheaf_data_request_write(config, &same, dataset->encoding, &request));
    }
    SHEAF_TRY(sheaf_federated_dataset_digest(dataset));
    SHEAF_TRY(publish_replica(dataset->train, request, dataset->digest, "train"));
    return publish_replica(dataset->test, request, dataset->digest, "test");
}
