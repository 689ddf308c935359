#include "learning/algorithms/train_config.h"

#include "learning/algorithms/averaging.h"
#include "learning/algorithms/evaluation.h"

sheaf_status sheaf_privacy_check(const sheaf_train_config *config) {
    if (!sheaf_train_config_privacy(config))
        return SHEAF_OK;
    const sheaf_private_sgd *sgd = &config->private_sgd;
    sheaf_json program =
        sheaf_json_optional(sheaf_json_optional(config->place, "algorithm"), "program");
    if (program.value)
        return sheaf_json_fail(program, "no epsilon can be given for a round that is a program; "
                                        "take dp out of the job to train without one");
    if (sgd->steps && sheaf_aggregator_is_private(&config->aggregator))
        return sheaf_json_fail(sgd->gaussian.place,
                               "a job has one epsilon, and so one unit: keep this to protect a "
                               "row, or the stage dp to protect a client with all its rows");
    if (sgd->steps && !config->variant->only_descends)
        return sheaf_json_fail(sgd->gaussian.place,
                               "the client's work would read rows without noise; this goes with "
                               "fedavg, fedprox, fedsgd, scaffold and gan, and no client.update");
    if (config->client_metrics)
        return sheaf_json_fail(
            sheaf_json_required(config->place, "client_metrics"),
            "a private job reports nothing of single clients; set this to false");
    return SHEAF_OK;
}

/* Personal layers have noise under DP-SGD, but none under the stage. */
sheaf_status sheaf_privacy_check_evaluation(const sheaf_train_config *config) {
    bool is_personal = config->personal.value && !config->private_sgd.steps;
    if (!sheaf_train_config_privacy(config) ||
        !(is_personal || sheaf_adapts_before_evaluation(config)))
        return SHEAF_OK;
    return sheaf_json_fail(sheaf_json_required(config->place, "evaluate_every"),
                           "each client's own model has learnt from its rows without noise, so "
                           "no epsilon covers its test; set this to 0");
}
