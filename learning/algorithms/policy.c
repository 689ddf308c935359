#include "learning/algorithms/policy.h"

#include "learning/algorithms/averaging.h"
#include "learning/algorithms/testing.h"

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
        return sheaf_json_fail(
            sheaf_json_required(recipe->place, "client_metrics"),
            "a private job reports nothing of single clients; set this to false");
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
