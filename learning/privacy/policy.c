#include "learning/privacy/policy.h"

#include "learning/rounds/algorithm.h"
#include "learning/rounds/averaging.h"
#include "learning/rounds/testing.h"

const sheaf_gaussian *sheaf_recipe_privacy(const sheaf_recipe *recipe) {
    return recipe->private_sgd.steps ? &recipe->private_sgd.gaussian
                                     : sheaf_aggregator_mechanism(&recipe->aggregator);
}

sheaf_status sheaf_privacy_check(const sheaf_recipe *recipe) {
    if (!sheaf_recipe_privacy(recipe))
        return SHEAF_OK;
    const sheaf_private_sgd *sgd = &recipe->private_sgd;
    sheaf_json program =
        sheaf_json_optional(sheaf_json_optional(recipe->place, "algorithm"), "program");
    if (program.value)
        return sheaf_json_fail(program, "no epsilon can be given for a round that is a program; "
                                        "take dp out of the job to train without one");
    if (sgd->steps && sheaf_aggregator_is_private(&recipe->aggregator))
        return sheaf_json_fail(sgd->gaussian.place,
                               "a job has one epsilon, and so one unit: keep this to protect a "
                               "row, or the stage dp to protect a client with all its rows");
    if (sgd->steps && !recipe->variant->only_descends)
        return sheaf_json_fail(sgd->gaussian.place,
                               "the client's work would read rows without noise; this goes with "
                               "fedavg, fedprox, fedsgd, scaffold and gan, and no client.update");
    if (recipe->client_metrics)
        return sheaf_json_fail(sheaf_json_required(recipe->place, "client_metrics"),
                               "a private job reports nothing of single clients");
    return SHEAF_OK;
}

/* Personal layers have noise under DP-SGD, but none under the stage. */
sheaf_status sheaf_privacy_check_tests(const sheaf_recipe *recipe) {
    bool is_personal = recipe->personal.value && !recipe->private_sgd.steps;
    if (!sheaf_recipe_privacy(recipe) || !(is_personal || sheaf_test_adapts(recipe)))
        return SHEAF_OK;
    return sheaf_json_fail(sheaf_json_required(recipe->place, "evaluate_every"),
                           "each client's own model has learnt from its rows without noise, so "
                           "no epsilon covers its test; set this to 0");
}

/* A job is immutable, so the noise for a target goes into a second reading of its recipe. */
sheaf_status sheaf_privacy_compose(const sheaf_model *model, const sheaf_recipe *recipe,
                                   const sheaf_ledger *ledger, sheaf_computation **out) {
    if (ledger->gaussian.target == 0)
        return sheaf_task_compose(model, recipe, recipe->algorithm->next, out);
    sheaf_recipe own = {0};
    sheaf_status status = sheaf_recipe_read(recipe->place, &own);
    if (!status) {
        sheaf_gaussian *of_clients = sheaf_aggregator_mechanism(&own.aggregator);
        *(of_clients ? of_clients : &own.private_sgd.gaussian) = ledger->gaussian;
        status = sheaf_task_compose(model, &own, own.algorithm->next, out);
    }
    sheaf_recipe_clear(&own);
    return status;
}
