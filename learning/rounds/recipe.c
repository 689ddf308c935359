#include "learning/rounds/recipe.h"

#include <string.h>

#include "learning/rounds/algorithm.h"
#include "sheaf/learning.h"

static sheaf_status read_client(sheaf_json place, sheaf_recipe *recipe) {
    recipe->client.epochs = 1;
    recipe->client.shuffle = true;
    SHEAF_TRY(sheaf_refuse_keys(place, SHEAF_WORDS("update", "dp")));
    SHEAF_TRY(
        sheaf_json_object(place, SHEAF_WORDS("optimizer", "batch_size", "epochs", "shuffle")));
    SHEAF_TRY(
        sheaf_optimizer_read(sheaf_json_required(place, "optimizer"), &recipe->client.optimizer));
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_required(place, "batch_size"), 1, &recipe->client.batch_size));
    SHEAF_TRY(sheaf_json_count(sheaf_json_optional(place, "epochs"), 1, &recipe->client.epochs));
    return sheaf_json_boolean(sheaf_json_optional(place, "shuffle"), &recipe->client.shuffle);
}

static sheaf_status read_server(sheaf_json place, sheaf_recipe *recipe) {
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS("optimizer")));
    return sheaf_optimizer_read(sheaf_json_optional(place, "optimizer"), &recipe->server_optimizer);
}

sheaf_status sheaf_recipe_read(sheaf_json object, sheaf_recipe *out) {
    SHEAF_TRY(sheaf_algorithm_read(sheaf_json_optional(object, "algorithm"), &out->algorithm));
    SHEAF_TRY(read_client(sheaf_json_required(object, "client"), out));
    SHEAF_TRY(read_server(sheaf_json_optional(object, "server"), out));
    return sheaf_aggregator_read(sheaf_json_optional(object, "aggregator"), &out->aggregator);
}

void sheaf_recipe_clear(sheaf_recipe *recipe) {
    sheaf_free(recipe->aggregator.stages);
    *recipe = (sheaf_recipe){0};
}

static sheaf_status compose_both(const sheaf_model *model, sheaf_json root, sheaf_recipe *recipe,
                                 sheaf_computation *both[2]) {
    SHEAF_TRY(sheaf_json_object(root, SHEAF_WORDS(SHEAF_RECIPE_KEYS)));
    SHEAF_TRY(sheaf_recipe_read(root, recipe));
    SHEAF_TRY(sheaf_task_compose(model, recipe, recipe->algorithm->initialize, &both[0]));
    return sheaf_task_compose(model, recipe, recipe->algorithm->next, &both[1]);
}

sheaf_status sheaf_model_process(const sheaf_model *model, const char *settings,
                                 sheaf_computation **initialize, sheaf_computation **next) {
    json_t *document;
    sheaf_recipe recipe = {0};
    sheaf_computation *both[2] = {0};
    SHEAF_TRY(sheaf_json_parse(settings, strlen(settings), "settings", &document));
    sheaf_status status = compose_both(model, sheaf_json_root(document, "settings"), &recipe, both);
    sheaf_recipe_clear(&recipe);
    json_decref(document);
    if (status) {
        sheaf_release(both[0]);
        return status;
    }
    *initialize = both[0];
    *next = both[1];
    return SHEAF_OK;
}
