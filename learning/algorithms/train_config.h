/* How a model is trained: the parts of a job that depend on neither its model nor its data. */
#ifndef SHEAF_LEARNING_ALGORITHMS_TRAIN_CONFIG_H
#define SHEAF_LEARNING_ALGORITHMS_TRAIN_CONFIG_H

#include "learning/aggregation/aggregator.h"
#include "learning/algorithms/optimizer.h"
#include "learning/algorithms/subset.h"
#include "learning/privacy/gaussian.h"

/* How a client goes through its examples. */
typedef struct sheaf_local_config {
    sheaf_optimizer optimizer;
    size_t batch_size, epochs;
    size_t steps; /* in place of the epochs, unless it is 0 */
    bool shuffle;
} sheaf_local_config;

/* The job's `client.dp`: see dp_sgd.c. */
typedef struct sheaf_private_sgd {
    sheaf_gaussian gaussian;
    double clip, sampling_rate;
    size_t steps; /* of one client in one round; 0 without DP-SGD */
} sheaf_private_sgd;

/* It borrows the document that it was read from. */
typedef struct sheaf_train_config {
    sheaf_json place;
    const struct sheaf_algorithm *algorithm;
    const struct sheaf_variant *variant; /* of federated averaging: see averaging.h */
    void *options;                       /* a counted object, private to the algorithm */

    /* The programs that are `algorithm` and `client.update`, or NULL. */
    struct sheaf_program *round, *update;

    sheaf_local_config client;
    sheaf_private_sgd private_sgd;
    sheaf_optimizer server_optimizer;
    sheaf_json generator; /* server.generator, for a GAN */
    sheaf_aggregator aggregator;
    bool client_metrics;

    /* Lists of the layers that never reach the server. */
    sheaf_json personal; /* each client keeps its own */
    sheaf_json rebuilt;  /* each client fits them anew in each round (fedrecon) */

    struct {
        bool by_client, fine_tunes;
        sheaf_local_config fine_tuning;
        sheaf_json tuned; /* the layers that are fine-tuned; absent for all */
    } evaluation;
} sheaf_train_config;

/* Reads `algorithm`, `client` and the like. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_train_config_read(sheaf_json object, sheaf_train_config *out);
void sheaf_train_config_clear(sheaf_train_config *config);

/* Refuses evaluation during a private run, if it would release more than the epsilon covers. */
SHEAF_MUST_USE sheaf_status sheaf_privacy_check_evaluation(const sheaf_train_config *config);

/* The mechanism of its stage `dp` or of its `client.dp`; NULL if it is not private. */
const sheaf_gaussian *sheaf_train_config_privacy(const sheaf_train_config *config);

/* Overwrites the fields of `local_config` for which the object has a key. */
SHEAF_MUST_USE sheaf_status sheaf_local_config_read(sheaf_json object,
                                                    sheaf_local_config *local_config);

static inline sheaf_subset sheaf_personal_tensors(const sheaf_train_config *config) {
    return (sheaf_subset){.lists = {config->personal.value}};
}

/* The tensors that clients report and the server updates. */
static inline sheaf_subset sheaf_shared_tensors(const sheaf_train_config *config) {
    return (sheaf_subset){{config->personal.value, config->rebuilt.value}, .inverted = true};
}

#endif
