/* Federated reconstruction, after Singhal et al. (2021). A client first fits the local layers, from
 * their initial values, and then trains the others with those held still. It keeps nothing. */
#include "learning/algorithms/halves.h"
#include "learning/algorithms/local_training.h"
#include "learning/algorithms/variants.h"

typedef struct options {
    sheaf_local_config local_config;
    bool split;
} options;

sheaf_status sheaf_read_fedrecon(sheaf_json place, sheaf_train_config *config) {
    options *own = config->options = sheaf_object_create(sizeof *own, NULL);
    if (!own)
        return sheaf_no_memory();
    size_t count;
    *own = (options){.local_config = config->client, .split = true};
    config->rebuilt = sheaf_json_required(place, "local");
    SHEAF_TRY(sheaf_json_array(config->rebuilt, 1, SIZE_MAX, &count));
    SHEAF_TRY(sheaf_local_config_read(place, &own->local_config));
    return sheaf_json_boolean(sheaf_json_optional(place, "split"), &own->split);
}

static sheaf_node *reconstruct(const sheaf_client_update *work) {
    sheaf_builder *builder = work->task->builder;
    const sheaf_train_config *config = work->task->config;
    sheaf_local_training training = sheaf_local_training_of(work);
    training.local_config = &((const options *)config->options)->local_config;
    training.moving = (sheaf_subset){.lists = {config->rebuilt.value}};
    training.seed = sheaf_build_subseed(builder, work->seed, -2);
    return sheaf_build_let(
        builder, "rebuilt",
        sheaf_build_field(builder, sheaf_build_local_training(&training), "weights"));
}

static void reconstruct_and_descend(sheaf_client_update *work) {
    sheaf_builder *builder = work->task->builder;
    const sheaf_train_config *config = work->task->config;
    sheaf_client_update first = *work;
    sheaf_local_training training = sheaf_local_training_of(work);
    if (((const options *)config->options)->split) {
        first.examples = sheaf_build_half(builder, work->examples, SHEAF_SUPPORT);
        training.examples = sheaf_build_half(builder, work->examples, SHEAF_QUERY);
    }
    training.weights = reconstruct(&first);
    training.moving = (sheaf_subset){.lists = {config->rebuilt.value}, .inverted = true};
    sheaf_client_update_train(work, &training);
}

const sheaf_variant sheaf_fedrecon = {.work = reconstruct_and_descend, .adapt = reconstruct};
