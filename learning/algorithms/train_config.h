/* How a model is trained: the parts of a job that depend on neither its model nor its data. */
#ifndef SHEAF_LEARNING_ALGORITHMS_TRAIN_CONFIG_H
#define SHEAF_LEARNING_ALGORITHMS_TRAIN_CONFIG_H

#include "learning/aggregation/aggregator.h"
#include "learning/algorithms/optimizer.h"
#include "learning/algorithms/subset.h"
#include "learning/privacy/sgd.h"

/* How a client goes through its examples. */
typedef struct sheaf_local_config {
    sheaf_optimizer optimizer;
    size_t batch_size, epochs;
    bool shuffle;
} sheaf_local_config;

/* It borrows the document that algorithms/settings.h read it from. */
typedef struct sheaf_train_config {
    sheaf_json place;
    const struct sheaf_algorithm *algorithm;
    const struct sheaf_variant *variant; /* of federated averaging: see rounds/averaging.h */
    void *options;                       /* an object of the algorithm's own, or NULL */

    /* The programs that are `algorithm` and `client.update`, or NULL. */
    struct sheaf_program *round, *update;

    sheaf_local_config client;
    sheaf_private_sgd private_sgd;
    sheaf_optimizer server_optimizer;
    sheaf_json generator; /* how the server trains a GAN's */
    sheaf_aggregator aggregator;
    bool client_metrics;

    /* Lists of the layers that never reach the server. */
    sheaf_json personal; /* each client keeps its own */
    sheaf_json rebuilt;  /* each client makes them anew in each round */

    struct {
        bool by_client, fine_tunes;
        sheaf_local_config fine_tuning;
        sheaf_json tuned; /* the layers that it moves, or nothing for all */
    } evaluation;
} sheaf_train_config;

#define SHEAF_TRAIN_CONFIG_KEYS                                                                    \
    "algorithm", "client", "server", "aggregator", "evaluation", "client_metrics"

/* Reads those keys of an object. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_train_config_read(sheaf_json object, sheaf_train_config *out);
void sheaf_train_config_clear(sheaf_train_config *config);

/* Refuses what would release more than the epsilon covers. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check(const sheaf_train_config *config);

/* The same for a job that is tested as it trains. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check_evaluation(const sheaf_train_config *config);

/* The mechanism of its stage `dp` or of its `client.dp`; NULL if it is not private. */
const sheaf_gaussian *sheaf_train_config_privacy(const sheaf_train_config *config);

#define SHEAF_LOCAL_CONFIG_KEYS "optimizer", "batch_size", "epochs", "shuffle"

/* Changes `local_config` by those of these keys that the object has. */
SHEAF_MUST_USE sheaf_status sheaf_local_config_read(sheaf_json object,
                                                    sheaf_local_config *local_config);

static inline sheaf_subset sheaf_personal_tensors(const sheaf_train_config *config) {
    return (sheaf_subset){.lists = {config->personal.value}};
}

/* Those that clients report, and the server keeps up. */
static inline sheaf_subset sheaf_shared_tensors(const sheaf_train_config *config) {
    return (sheaf_subset){{config->personal.value, config->rebuilt.value}, .inverted = true};
}

#endif
