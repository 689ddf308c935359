#include "learning/algorithms/train_config.h"

sheaf_status sheaf_local_config_read(sheaf_json object, sheaf_local_config *local_config) {
    sheaf_json optimizer = sheaf_json_optional(object, "optimizer");
    if (optimizer.value || !local_config->optimizer.kind)
        SHEAF_TRY(sheaf_optimizer_read(optimizer, &local_config->optimizer));
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_optional(object, "batch_size"), 1, &local_config->batch_size));
    SHEAF_TRY(sheaf_json_count(sheaf_json_optional(object, "epochs"), 1, &local_config->epochs));
    return sheaf_json_boolean(sheaf_json_optional(object, "shuffle"), &local_config->shuffle);
}

const sheaf_gaussian *sheaf_train_config_privacy(const sheaf_train_config *config) {
    return config->private_sgd.steps ? &config->private_sgd.gaussian
                                     : sheaf_aggregator_mechanism(&config->aggregator);
}

void sheaf_train_config_clear(sheaf_train_config *config) {
    sheaf_release(config->options);
    sheaf_release(config->round);
    sheaf_release(config->update);
    sheaf_aggregator_clear(&config->aggregator);
    *config = (sheaf_train_config){0};
}
