/* A default that is missing here is harmless: spelling it out then counts as a change. */
#include "jobs/output/defaults.h"

#include <string.h>

#include "base/object.h"

/* The first row that fits counts. `kind` is an object's "type" or "name", or NULL for any. */
static const struct {
    const char *scope, *kind, *key, *value;
} defaults[] = {
    {"job", NULL, "seed", "0"},
    {"job", NULL, "evaluate_every", "1"},
    {"job", NULL, "client_metrics", "false"},
    {"job", NULL, "algorithm", "{}"},
    {"job", NULL, "cohort", "{}"},
    {"job", NULL, "server", "{}"},
    {"job", NULL, "evaluation", "{}"},
    {"job", NULL, "aggregator", "[]"},
    {"data", NULL, "divide_by", "1"},
    {"data", NULL, "standardize", "false"},
    {"data", NULL, "missing", "\"error\""},
    {"data", NULL, "unknown", "\"error\""},
    {"train", NULL, "header", "true"},
    {"test", NULL, "header", "true"},
    {"partition", NULL, "balanced", "false"},
    {"algorithm", NULL, "name", "\"fedavg\""},
    {"algorithm", "fedrecon", "split", "true"},
    {"algorithm", "gan", "variant", "\"fedavg\""},
    {"generator", NULL, "steps", "1"},
    {"aggregator", "quantize", "bits", "8"},
    {"aggregator", "quantize", "stream", "false"},
    {"learning_rate", NULL, "warmup_rounds", "0"},
    {"learning_rate", NULL, "final", "0"},
    {"learning_rate", NULL, "staircase", "false"},
    {"cohort", NULL, "sampling", "\"uniform\""},
    {"cohort", NULL, "dropout", "0"},
    {"aggregator", "dp", "seeded", "false"},
    {"dp", NULL, "seeded", "false"},
    {"client", NULL, "epochs", "1"},
    {"client", NULL, "shuffle", "true"},
    {"server", NULL, "optimizer", "{\"name\": \"sgd\", \"learning_rate\": 1}"},

    {"optimizer", "sgd", "learning_rate", "0.01"},
    {"optimizer", "sgd", "momentum", "0"},
    {"optimizer", "sgd", "nesterov", "false"},
    {"optimizer", "adagrad", "initial_preconditioner_value", "0.1"},
    {"optimizer", "rmsprop", "decay", "0.9"},
    {"optimizer", "adamw", "weight_decay", "0.004"},
    {"optimizer", "yogi", "initial_preconditioner_value", "1e-6"},
    {"optimizer", "yogi", "epsilon", "1e-3"},
    {"optimizer", NULL, "epsilon", "1e-7"},
    {"optimizer", NULL, "beta_1", "0.9"},
    {"optimizer", NULL, "beta_2", "0.999"},
    {"optimizer", NULL, "weight_decay", "0"},

    {"layers", "conv2d", "strides", "1"},
    {"layers", "lstm", "activation", "\"tanh\""},
    {"layers", NULL, "activation", "\"linear\""},
    {"layers", NULL, "trainable", "true"},
    {"layers", NULL, "use_bias", "true"},
    {"layers", NULL, "kernel_initializer", "\"glorot_uniform\""},
    {"layers", NULL, "bias_initializer", "\"zeros\""},
    {"layers", NULL, "padding", "\"valid\""},
    {"layers", NULL, "dilation_rate", "1"},
    {"layers", NULL, "pool_size", "2"},
    {"layers", NULL, "keepdims", "false"},
    {"layers", NULL, "axis", "-1"},
    {"layers", NULL, "momentum", "0.99"},
    {"layers", NULL, "epsilon", "0.001"},
    {"layers", NULL, "center", "true"},
    {"layers", NULL, "scale", "true"},
    {"layers", NULL, "groups", "32"},
    {"layers", NULL, "recurrent_activation", "\"sigmoid\""},
    {"layers", NULL, "unit_forget_bias", "true"},
    {"layers", NULL, "return_sequences", "false"},
    {"layers", NULL, "go_backwards", "false"},
};

const char *sheaf_default_for(const char *scope, const json_t *object, const char *key) {
    /* Elsewhere null asks for the default, but here for none, as in Keras. */
    if (json_is_null(json_object_get(object, key)) && strstr(key, "activation"))
        return "\"linear\"";
    const json_t *type = json_object_get(object, "type");
    const char *kind = json_string_value(type ? type : json_object_get(object, "name"));
    for (size_t i = 0; i < SHEAF_COUNT(defaults); i++)
        if (!strcmp(defaults[i].scope, scope) && !strcmp(defaults[i].key, key) &&
            (!defaults[i].kind || (kind && !strcmp(defaults[i].kind, kind))))
            return defaults[i].value;
    return NULL;
}
