/* Reads the keys of a job that say how it trains, and refuses combinations that are not private. */
#include "learning/algorithms/train_config.h"

#include <math.h>

#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/evaluation.h"
#include "learning/programs/program.h"

/* Either key replaces both of those that `local_config` has inherited. */
static sheaf_status read_length(sheaf_json object, sheaf_local_config *local_config) {
    sheaf_json epochs = sheaf_json_nullable(object, "epochs");
    sheaf_json steps = sheaf_json_nullable(object, "steps");
    if (epochs.value && steps.value)
        return sheaf_json_fail(steps, "this takes the place of \"epochs\"; leave one of them out, "
                                      "or set it to null");
    if (steps.value || (local_config->steps && !epochs.value))
        return sheaf_json_count(steps, 1, &local_config->steps);
    local_config->steps = 0;
    return sheaf_json_count(epochs, 1, &local_config->epochs);
}

sheaf_status sheaf_local_config_read(sheaf_json object, sheaf_local_config *local_config) {
    sheaf_json optimizer = sheaf_json_optional(object, "optimizer");
    if (optimizer.value || !local_config->optimizer.kind)
        SHEAF_TRY(sheaf_optimizer_read(optimizer, &local_config->optimizer));
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_optional(object, "batch_size"), 1, &local_config->batch_size));
    SHEAF_TRY(read_length(object, local_config));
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

static sheaf_status read_private_sgd(sheaf_json place, const sheaf_local_config *client,
                                     sheaf_private_sgd *out) {
    if (!place.value)
        return SHEAF_OK;
    sheaf_json clip = sheaf_json_required(place, "clip");
    sheaf_json rate = sheaf_json_required(place, "sampling_rate");
    SHEAF_TRY(sheaf_json_job_object(place, "client.dp"));
    SHEAF_TRY(sheaf_gaussian_read(place, &out->gaussian));
    SHEAF_TRY(sheaf_json_bound(clip, &out->clip));
    if (!rate.value)
        return sheaf_json_fail(place,
                               "\"sampling_rate\" is missing: the chance that a step takes a "
                               "row, about batch_size over the rows of a typical client");
    SHEAF_TRY(sheaf_json_real(rate, (sheaf_interval){0, 1, true, false}, &out->sampling_rate));
    double steps =
        client->steps ? (double)client->steps : round((double)client->epochs / out->sampling_rate);
    if (steps > INT32_MAX)
        return sheaf_json_fail(rate, "a round would take %g steps, and the most is %d; raise this",
                               steps, INT32_MAX);
    out->steps = (size_t)steps;
    return SHEAF_OK;
}

/* Refuses what would release more than the epsilon covers. */
static sheaf_status check_privacy(const sheaf_train_config *config) {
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
    if (sgd->steps && !config->variant->supports_dp_sgd)
        return sheaf_json_fail(sgd->gaussian.place,
                               "the client's work would read rows without noise; this goes with "
                               "fedavg, fedprox, fedsgd, scaffold and gan, and no client.update");
    if (config->client_metrics)
        return sheaf_json_fail(
            sheaf_json_required(config->place, "client_metrics"),
            "a private job reports nothing of single clients; set this to false");
    return SHEAF_OK;
}

/* Personal layers have noise under DP-SGD, but none under the stage `dp`. */
sheaf_status sheaf_privacy_check_evaluation(const sheaf_train_config *config) {
    bool is_personal = config->personal.value && !config->private_sgd.steps;
    if (!sheaf_train_config_privacy(config) ||
        !(is_personal || sheaf_adapts_before_evaluation(config)))
        return SHEAF_OK;
    return sheaf_json_fail(sheaf_json_required(config->place, "evaluate_every"),
                           "each client's own model has learnt from its rows without noise, so "
                           "no epsilon covers its test; set this to 0");
}

static sheaf_status read_client(sheaf_json place, sheaf_train_config *config) {
    config->client = (sheaf_local_config){.batch_size = 32, .epochs = 1, .shuffle = true};
    config->personal = sheaf_json_nullable(place, "personal");
    SHEAF_TRY(sheaf_json_job_object(place, "client"));
    SHEAF_TRY(sheaf_read_client_update(sheaf_json_nullable(place, "update"), config));
    SHEAF_TRY(sheaf_local_config_read(place, &config->client));
    SHEAF_TRY(
        read_private_sgd(sheaf_json_nullable(place, "dp"), &config->client, &config->private_sgd));
    if (place.optional)
        return SHEAF_OK;
    return sheaf_json_count(sheaf_json_required(place, "batch_size"), 1,
                            &config->client.batch_size);
}

static sheaf_status read_server(sheaf_json place, sheaf_train_config *config) {
    SHEAF_TRY(sheaf_json_job_object(place, "server"));
    config->generator = sheaf_json_nullable(place, "generator");
    return sheaf_optimizer_read(sheaf_json_optional(place, "optimizer"), &config->server_optimizer);
}

static sheaf_status expect_client_optimizer(const sheaf_train_config *config) {
    sheaf_json client = sheaf_json_required(config->place, "client");
    return sheaf_json_object(sheaf_json_required(client, "optimizer"), NULL);
}

static sheaf_status read_fine_tuning(sheaf_json place, sheaf_train_config *config) {
    config->evaluation.fine_tunes = place.value;
    config->evaluation.tuned = sheaf_json_nullable(place, "layers");
    config->evaluation.fine_tuning = config->client;
    SHEAF_TRY(sheaf_json_job_object(place, "evaluation.fine_tune"));
    if (place.value && !json_object_get(place.value, "optimizer"))
        SHEAF_TRY(expect_client_optimizer(config));
    return sheaf_local_config_read(place, &config->evaluation.fine_tuning);
}

static sheaf_status read_evaluation(sheaf_json place, sheaf_train_config *config) {
    sheaf_json by_client = sheaf_json_optional(place, "by_client");
    SHEAF_TRY(sheaf_json_job_object(place, "evaluation"));
    SHEAF_TRY(read_fine_tuning(sheaf_json_nullable(place, "fine_tune"), config));
    bool personalizes =
        config->personal.value || config->rebuilt.value || config->evaluation.fine_tunes;
    config->evaluation.by_client = personalizes;
    SHEAF_TRY(sheaf_json_boolean(by_client, &config->evaluation.by_client));
    if (personalizes && !config->evaluation.by_client)
        return sheaf_json_fail(by_client, "must be true, for each client has a model of its own");
    return SHEAF_OK;
}

sheaf_status sheaf_train_config_read(sheaf_json object, sheaf_train_config *out) {
    out->place = object;
    bool needs_client = !sheaf_is_program(sheaf_json_optional(object, "algorithm"));
    SHEAF_TRY(read_client(
        (needs_client ? sheaf_json_required : sheaf_json_optional)(object, "client"), out));
    SHEAF_TRY(read_server(sheaf_json_optional(object, "server"), out));
    SHEAF_TRY(sheaf_aggregator_read(sheaf_json_optional(object, "aggregator"), &out->aggregator));
    SHEAF_TRY(sheaf_algorithm_read(sheaf_json_optional(object, "algorithm"), out));
    if (needs_client && !out->variant->has_no_optimizer)
        SHEAF_TRY(expect_client_optimizer(out));
    SHEAF_TRY(read_evaluation(sheaf_json_optional(object, "evaluation"), out));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(object, "client_metrics"), &out->client_metrics));
    return check_privacy(out);
}
