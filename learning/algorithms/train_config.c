#include "learning/algorithms/train_config.h"

sheaf_status sheaf_practice_read(sheaf_json object, sheaf_practice *practice) {
    sheaf_json optimizer = sheaf_json_optional(object, "optimizer");
    if (optimizer.value || !practice->optimizer.kind)
        SHEAF_TRY(sheaf_optimizer_read(optimizer, &practice->optimizer));
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_optional(object, "batch_size"), 1, &practice->batch_size));
    SHEAF_TRY(sheaf_json_count(sheaf_json_optional(object, "epochs"), 1, &practice->epochs));
    return sheaf_json_boolean(sheaf_json_optional(object, "shuffle"), &practice->shuffle);
}

const sheaf_gaussian *sheaf_recipe_privacy(const sheaf_recipe *recipe) {
    return recipe->private_sgd.steps ? &recipe->private_sgd.gaussian
                                     : sheaf_aggregator_mechanism(&recipe->aggregator);
}

void sheaf_recipe_clear(sheaf_recipe *recipe) {
    sheaf_release(recipe->options);
    sheaf_release(recipe->round);
    sheaf_release(recipe->update);
    sheaf_aggregator_clear(&recipe->aggregator);
    *recipe = (sheaf_recipe){0};
}
