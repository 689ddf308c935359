#include "serialization/json/job_keys.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

#include "base/vector.h"
#include "serialization/file.h"

#define KEYS SHEAF_WORDS
#define PROCESS "algorithm", "client", "server", "aggregator", "evaluation", "client_metrics"
#define SITE "train", "test", "partition"
#define ENCODING "classes", "categorical", "unknown", "missing", "standardize", "moments"
#define TABLE                                                                                      \
    "path", "label", "client", "features", "delimiter", "decimal", "encoding", "skip", "rows",     \
        "header"
#define LOCAL_TRAINING "optimizer", "batch_size", "epochs", "steps", "shuffle"
#define GAUSSIAN "clip", "noise_multiplier", "epsilon", "delta", "seeded"
#define CROSSENTROPY "ignore_label", "class_weights", "label_smoothing"
#define ADAPTIVE_NORM "quantile", "initial", "learning_rate"
#define KERNEL "shares", "activation", "use_bias", "kernel_initializer", "bias_initializer"
#define WINDOW "kernel_size", "strides", "padding", "dilation_rate"
#define LORA "lora_rank", "lora_alpha"
#define ATTENTION                                                                                  \
    "num_heads", "key_dim", "value_dim", "use_causal_mask", "dropout", "use_bias",                 \
        "kernel_initializer", "bias_initializer", "shares", LORA, "lora_targets"
#define NORMALIZATION                                                                              \
    "shares", "epsilon", "center", "scale", "gamma_initializer", "beta_initializer"
#define LAYER(...) KEYS("type", "name", __VA_ARGS__, "inputs", "trainable")
#define SCHEDULE(...) KEYS("schedule", "warmup_rounds", __VA_ARGS__)
#define OPTIMIZER(...)                                                                             \
    KEYS("name", "learning_rate", __VA_ARGS__, "weight_decay", "clipvalue", "clipnorm",            \
         "global_clipnorm")

static const sheaf_job_object objects[] = {
    {"job", NULL,
     KEYS("seed", "rounds", "data", "model", "cohort", PROCESS, "evaluate_every", "best")},
    {"best", NULL, KEYS("metric", "mode", "min_delta", "patience")},
    {"process", NULL, KEYS(PROCESS)}, /* what sheaf_model_process takes */
    {"cohort", NULL, KEYS("size", "sampling", "dropout")},
    {"client", NULL, KEYS(LOCAL_TRAINING, "personal", "update", "dp")},
    {"client.dp", NULL, KEYS(GAUSSIAN, "sampling_rate")},
    {"server", NULL, KEYS("optimizer", "generator")},
    {"server.generator", NULL, KEYS("optimizer", "steps", "batch_size")},
    {"evaluation", NULL, KEYS("by_client", "fine_tune")},
    {"evaluation.fine_tune", NULL, KEYS(LOCAL_TRAINING, "layers")},
    {"program", NULL, KEYS("program", "options")},

    {"data", NULL, KEYS(SITE, "public_test", "divide_by", ENCODING, "sites")},
    {"site", NULL, KEYS(SITE)},
    {"holdout", NULL, KEYS("fraction")},
    {"moments", NULL, KEYS("mean", "deviation")},
    {"encoding", NULL, KEYS("features", ENCODING)}, /* as a weights file stores it */
    {"source", "csv", KEYS("format", TABLE)},
    {"source", "tsv", KEYS("format", TABLE)},
    {"source", "npz", KEYS("format", "path")},
    {"source", "leaf", KEYS("format", "path")},
    {"source", "text", KEYS("format", "path")},
    {"source", "npy", KEYS("format", "x", "y")},
    {"source", "idx", KEYS("format", "x", "y")},
    {"source", "uri", KEYS("format", "uri", "type", "label", "client", "features")},
    {"partition", "contiguous", KEYS("kind", "clients")},
    {"partition", "iid", KEYS("kind", "clients")},
    {"partition", "dirichlet", KEYS("kind", "clients", "alpha", "balanced")},
    {"partition", "shards", KEYS("kind", "clients", "shards_per_client")},

    {"model of layers", NULL,
     KEYS("input", "loss", "metrics", "weights", "freeze", "program", "layers")},
    {"model of a program", NULL,
     KEYS("input", "loss", "metrics", "weights", "freeze", "program", "options", "tensors")},
    {"model of onnx", NULL,
     KEYS("input", "loss", "metrics", "weights", "freeze", "onnx", "trainable", "class_axis")},
    {"loss", "sparse_categorical_crossentropy", KEYS("name", CROSSENTROPY)},
    {"loss", "binary_crossentropy", KEYS("name", CROSSENTROPY)},
    {"loss", "mean_squared_error", KEYS("name", "ignore_label")},
    {"loss program", NULL, KEYS("program", "options", "labels", "ignore_label")},
    {"model.weights", NULL, KEYS("path", "skip", "encoding")},
    {"tensor", NULL, KEYS("initializer", "trainable")},
    {"gan", NULL, KEYS("generator", "discriminator", "penalty", "weights", "freeze")},
    {"gan network of layers", NULL, KEYS("input", "loss", "program", "layers")},
    {"gan network of a program", NULL, KEYS("input", "loss", "program", "options", "tensors")},
    {"layer", "dense", LAYER("units", "tied_to", KERNEL, LORA)},
    {"layer", "conv1d", LAYER("filters", WINDOW, "groups", KERNEL)},
    {"layer", "conv2d", LAYER("filters", WINDOW, "groups", KERNEL)},
    {"layer", "depthwise_conv2d",
     LAYER(WINDOW, "depth_multiplier", "shares", "activation", "use_bias", "depthwise_initializer",
           "bias_initializer")},
    {"layer", "conv2d_transpose", LAYER("filters", WINDOW, "output_padding", KERNEL)},
    {"layer", "max_pooling1d", LAYER("pool_size", "strides", "padding")},
    {"layer", "average_pooling1d", LAYER("pool_size", "strides", "padding")},
    {"layer", "max_pooling2d", LAYER("pool_size", "strides", "padding")},
    {"layer", "average_pooling2d", LAYER("pool_size", "strides", "padding")},
    {"layer", "global_average_pooling1d", LAYER("keepdims")},
    {"layer", "global_average_pooling2d", LAYER("keepdims")},
    {"layer", "global_max_pooling1d", LAYER("keepdims")},
    {"layer", "global_max_pooling2d", LAYER("keepdims")},
    {"layer", "zero_padding2d", LAYER("padding")},
    {"layer", "random_crop", LAYER("height", "width")},
    {"layer", "random_flip", LAYER("mode")},
    {"layer", "flatten", KEYS("type", "name", "inputs", "trainable")},
    {"layer", "reshape", LAYER("target_shape")},
    {"layer", "dropout", LAYER("rate")},
    {"layer", "embedding",
     LAYER("input_dim", "output_dim", "mask_zero", "embeddings_initializer", "shares")},
    {"layer", "position_embedding", LAYER("sequence_length", "embeddings_initializer", "shares")},
    {"layer", "sine_position_encoding", LAYER("max_wavelength")},
    {"layer", "multi_head_attention", LAYER(ATTENTION)},
    {"layer", "transformer_block",
     LAYER("intermediate_dim", "activation", "normalize_first", "layer_norm_epsilon", ATTENTION)},
    {"layer", "batch_normalization",
     LAYER("axis", "momentum", "moving_mean_initializer", "moving_variance_initializer",
           NORMALIZATION)},
    {"layer", "group_normalization", LAYER("groups", "axis", NORMALIZATION)},
    {"layer", "layer_normalization", LAYER("axis", NORMALIZATION)},
    {"layer", "rms_normalization", LAYER("axis", "epsilon", "scale_initializer", "shares")},
    {"layer", "activation", LAYER("activation")},
    {"layer", "softmax", KEYS("type", "name", "inputs", "trainable")},
    {"layer", "add", LAYER("activation")},
    {"layer", "multiply", LAYER("activation")},
    {"layer", "concatenate", LAYER("axis", "activation")},
    {"layer", "gru",
     LAYER("units", "recurrent_activation", "recurrent_initializer", "reset_after",
           "return_sequences", "go_backwards", "bidirectional", KERNEL)},
    {"layer", "lstm",
     LAYER("units", "recurrent_activation", "recurrent_initializer", "unit_forget_bias",
           "return_sequences", "go_backwards", "bidirectional", KERNEL)},
    {"initializer", "zeros", KEYS("name")},
    {"initializer", "ones", KEYS("name")},
    {"initializer", "constant", KEYS("name", "value")},
    {"initializer", "random_uniform", KEYS("name", "minval", "maxval")},
    {"initializer", "uniform", KEYS("name", "minval", "maxval")},
    {"initializer", "random_normal", KEYS("name", "mean", "stddev")},
    {"initializer", "normal", KEYS("name", "mean", "stddev")},
    {"initializer", "truncated_normal", KEYS("name", "mean", "stddev")},
    {"initializer", "glorot_uniform", KEYS("name")},
    {"initializer", "glorot_normal", KEYS("name")},
    {"initializer", "he_uniform", KEYS("name")},
    {"initializer", "he_normal", KEYS("name")},
    {"initializer", "lecun_uniform", KEYS("name")},
    {"initializer", "lecun_normal", KEYS("name")},
    {"initializer", "orthogonal", KEYS("name", "gain")},

    {"optimizer", "sgd", OPTIMIZER("momentum", "nesterov")},
    {"optimizer", "adagrad", OPTIMIZER("initial_preconditioner_value", "epsilon")},
    {"optimizer", "rmsprop", OPTIMIZER("decay", "epsilon")},
    {"optimizer", "adam", OPTIMIZER("beta_1", "beta_2", "epsilon")},
    {"optimizer", "adamw", OPTIMIZER("beta_1", "beta_2", "epsilon")},
    {"optimizer", "yogi", OPTIMIZER("beta_1", "beta_2", "epsilon", "initial_preconditioner_value")},
    {"schedule", "linear", SCHEDULE("initial", "decay_rounds", "final")},
    {"schedule", "cosine", SCHEDULE("initial", "decay_rounds", "final")},
    {"schedule", "exponential", SCHEDULE("initial", "decay_rounds", "decay_rate", "staircase")},
    {"schedule", "inverse_sqrt", SCHEDULE("initial", "decay_rounds")},
    {"schedule", "piecewise", SCHEDULE("boundaries", "values")},

    {"algorithm", "fedavg", KEYS("name")},
    {"algorithm", "fedprox", KEYS("name", "mu")},
    {"algorithm", "fedsgd", KEYS("name")},
    {"algorithm", "scaffold", KEYS("name")},
    {"algorithm", "fedrecon", KEYS("name", "local", "split", LOCAL_TRAINING)},
    {"algorithm", "gan", KEYS("name", "variant")},
    {"algorithm", NULL, KEYS("program")}, /* with this key, it is a "program" */
    {"stage", "clip", KEYS("name", "norm")},
    {"stage", "zero", KEYS("name", "norm")},
    {"stage", "quantize", KEYS("name", "bits", "stream")},
    {"stage", "median", KEYS("name")},
    {"stage", "trimmed_mean", KEYS("name", "fraction")},
    {"stage", "dp", KEYS("name", GAUSSIAN)},
    {"stage", NULL, KEYS("program")},
    {"clip.norm", NULL, KEYS(ADAPTIVE_NORM)},
    {"dp.clip", NULL, KEYS(ADAPTIVE_NORM, "privacy_share")},
};

const sheaf_job_object *sheaf_job_object_at(size_t index) {
    return index < SHEAF_COUNT(objects) ? &objects[index] : NULL;
}

/* The object's row of that kind, or its first row for NULL. */
static sheaf_status find_keys(const char *name, const char *kind, const char *const **out) {
    for (const sheaf_job_object *row = objects; row < objects + SHEAF_COUNT(objects); row++) {
        *out = row->keys;
        if (!strcmp(row->name, name) && (!kind || (row->kind && !strcmp(row->kind, kind))))
            return SHEAF_OK;
    }
    return sheaf_fail(SHEAF_FAILED, "job_keys.c has no row for %s %s", name, kind ? kind : "");
}

sheaf_status sheaf_json_job_object(sheaf_json place, const char *object) {
    const char *const *keys;
    SHEAF_TRY(find_keys(object, NULL, &keys));
    return sheaf_json_object(place, keys);
}

/* Without the key that names the kind, its misspelling is the likely mistake: a key of no kind. */
static sheaf_status check_keys_of_any_kind(sheaf_json place, const char *object) {
    SHEAF_VECTOR(const char *) keys = {0};
    sheaf_status status = SHEAF_OK;
    for (const sheaf_job_object *row = objects; row < objects + SHEAF_COUNT(objects); row++)
        for (const char *const *key = row->keys; !strcmp(row->name, object) && *key && !status;
             key++)
            status = SHEAF_PUSH(&keys, *key);
    if (!status)
        status = SHEAF_PUSH(&keys, NULL);
    if (!status)
        status = sheaf_json_object(place, keys.items);
    sheaf_free(keys.items);
    return status;
}

static const char *kind_at(const void *kinds, size_t offset) {
    return *(const char *const *)((const char *)kinds + offset);
}

sheaf_status sheaf_json_job_kind(sheaf_json place, const char *object, const void *kinds,
                                 size_t count, size_t stride, size_t *out) {
    const char *const *keys;
    *out = 0;
    SHEAF_TRY(find_keys(object, NULL, &keys));
    if (place.value && !json_is_object(place.value)) {
        /* A kind's name alone is the likely mistake, so the example has that kind if it can. */
        char wanted[128];
        sheaf_release(sheaf_json_choice(place, kinds, count, stride, out));
        snprintf(wanted, sizeof wanted, "an object such as {\"%s\": \"%s\", ...}", keys[0],
                 kind_at(kinds, *out * stride));
        return sheaf_json_expected(place, wanted);
    }
    SHEAF_TRY(sheaf_json_object(place, NULL));
    sheaf_json choice = sheaf_json_required(place, keys[0]);
    if (!place.value) {
        sheaf_json_note_default(choice, "s", kind_at(kinds, 0));
        return SHEAF_OK;
    }
    if (!choice.value)
        SHEAF_TRY(check_keys_of_any_kind(place, object));
    SHEAF_TRY(sheaf_json_choice(choice, kinds, count, stride, out));
    SHEAF_TRY(find_keys(object, kind_at(kinds, *out * stride), &keys));
    return sheaf_json_object(place, keys);
}

sheaf_status sheaf_json_count(sheaf_json place, size_t least, size_t *out) {
    int64_t count = (int64_t)*out;
    SHEAF_TRY(sheaf_json_integer(place, (int64_t)least, INT32_MAX, &count));
    *out = (size_t)count;
    return SHEAF_OK;
}

static sheaf_status read_float32(sheaf_json place, sheaf_interval interval, double *out) {
    SHEAF_TRY(sheaf_json_real(place, interval, out));
    return *out <= FLT_MAX ? SHEAF_OK
                           : sheaf_json_expected(place, "a number that float32 can hold");
}

sheaf_status sheaf_json_factor(sheaf_json place, double *out) {
    return read_float32(place, SHEAF_NOT_NEGATIVE, out);
}

sheaf_status sheaf_json_bound(sheaf_json place, double *out) {
    return read_float32(place, SHEAF_POSITIVE, out);
}

sheaf_status sheaf_json_path(sheaf_json place, char **out) {
    const char *path = NULL;
    SHEAF_TRY(sheaf_json_string(place, &path));
    if (!path)
        return SHEAF_OK;
    if (!*path)
        return sheaf_json_expected(place, "the path of a file");
    return sheaf_file_resolve(place.file, path, out);
}
