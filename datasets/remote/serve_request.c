/* Serves a data request, at a worker: reads it, opens the files that it names, and gives out parts.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "datasets/json_builder.h"
#include "datasets/remote/data_request.h"

static const char *const parts[] = {"train", "test"}, *const path_keys[] = {"path", "x", "y"};

/* A request that has been parsed. */
typedef struct request {
    json_t *document;
    sheaf_data_config *config;
    sheaf_encoding *encoding;
    sheaf_dataset_options options;
} request;

static bool exists(const char *root, const char *path) {
    int descriptor = -1;
    sheaf_status status = sheaf_location_open((sheaf_location){root, path}, false, &descriptor);
    if (!status)
        close(descriptor);
    sheaf_release(status);
    return descriptor >= 0 || sheaf_location_is_folder((sheaf_location){root, path});
}

/* The same file may be where the sender has it, where the job says, or simply in the root. The
 * digest makes it safe to guess. */
static sheaf_status guess_paths(const json_t *document, const char *root) {
    for (size_t i = 0; i < SHEAF_COUNT(parts) * SHEAF_COUNT(path_keys); i++) {
        json_t *source = json_object_get(json_object_get(document, "data"), parts[i % 2]);
        const char *written = json_string_value(json_object_get(source, path_keys[i / 2]));
        const char *there =
            written
                ? json_string_value(json_object_get(json_object_get(document, "places"), written))
                : NULL;
        if (!there)
            continue;
        const char *last = strrchr(there, '/'), *guess = last ? last + 1 : there;
        guess = exists(root, there) ? there : exists(root, written) ? written : guess;
        if (json_object_set_new(source, path_keys[i / 2], json_string(guess)))
            return sheaf_no_memory();
    }
    return SHEAF_OK;
}

static sheaf_status read_shape(sheaf_json place, sheaf_shape *out) {
    if (json_is_array(place.value) && !json_array_size(place.value))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_shape_read(place, 1, out));
    return sheaf_shape_check_size(place, "example", out);
}

/* [[DTYPE, LENGTH], ...] */
static sheaf_status read_dtypes(sheaf_json place, sheaf_input_spec *input_spec) {
    size_t count = 0, left = sheaf_shape_elements(&input_spec->input);
    SHEAF_TRY(sheaf_json_array(place, 1, left, &count));
    if (!count)
        return SHEAF_OK;
    sheaf_input_dtypes *dtypes = sheaf_input_dtypes_create(count);
    input_spec->dtypes = dtypes;
    if (!dtypes)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        sheaf_json run = sheaf_json_item(place, i), dtype = sheaf_json_item(run, 0);
        const char *name = "";
        int64_t length = 0;
        SHEAF_TRY(sheaf_json_string(dtype, &name));
        if (!sheaf_dtype_named(name, strlen(name), &dtypes->runs[i].dtype) ||
            !sheaf_dtype_in(dtypes->runs[i].dtype, SHEAF_NUMBERS))
            return sheaf_json_expected(dtype, "a dtype of numbers");
        SHEAF_TRY(sheaf_json_integer(sheaf_json_item(run, 1), 1, (int64_t)left, &length));
        left -= dtypes->runs[i].length = (size_t)length;
    }
    return left || input_spec->vocabulary
               ? sheaf_json_expected(place, "a dtype for each input, and no vocabulary")
               : SHEAF_OK;
}

static sheaf_status read_options(sheaf_json root, sheaf_dataset_options *out) {
    sheaf_json loss = sheaf_json_nullable(root, "loss"),
               output = sheaf_json_required(root, "output");
    int64_t seed = 0;
    bool is_site = false, only_train = false, only_test = false;
    SHEAF_TRY(read_shape(sheaf_json_required(root, "input"), &out->input_spec.input));
    SHEAF_TRY(read_shape(output, &out->input_spec.output));
    if (loss.value && !out->input_spec.output.rank)
        return sheaf_json_expected(output, "at least one size");
    if (loss.value)
        SHEAF_TRY(sheaf_label_rule_read(loss, &out->input_spec.labels));
    SHEAF_TRY(sheaf_ignored_label_read(root, &out->input_spec.ignored));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(root, "vocabulary"), 0, INT64_MAX,
                                 &out->input_spec.vocabulary));
    SHEAF_TRY(
        sheaf_json_boolean(sheaf_json_optional(root, "rounded"), &out->input_spec.is_rounded));
    if (!out->input_spec.is_rounded)
        SHEAF_TRY(read_dtypes(sheaf_json_optional(root, "dtypes"), &out->input_spec));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(root, "seed"), INT64_MIN, INT64_MAX, &seed));
    out->seed = (uint64_t)seed;
    const char *split = json_string_value(sheaf_json_optional(root, "split").value);
    if (split)
        SHEAF_TRY(sheaf_split_find(sheaf_string_of(split), &out->split));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "client_names"), &out->needs_names));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "site"), &is_site));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "private"), &out->is_private));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "only_train"), &only_train));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "only_test"), &only_test));
    out->location = is_site ? SHEAF_AT_SITE : SHEAF_AT_REPLICA;
    out->purpose = only_train  ? SHEAF_ONLY_TRAIN
                   : only_test ? SHEAF_ONLY_TEST
                               : SHEAF_TRAIN_AND_TEST;
    return sheaf_json_boolean(sheaf_json_optional(root, "by_client"), &out->test_by_client);
}

static sheaf_status read_request(sheaf_string text, const char *root, request *out) {
    SHEAF_TRY(sheaf_json_parse(text.bytes, text.size, NULL, &out->document));
    sheaf_json top = sheaf_json_root(out->document, NULL);
    sheaf_json data = sheaf_json_required(top, "data"),
               encoding = sheaf_json_optional(top, "encoding");
    SHEAF_TRY(sheaf_annotate(
        sheaf_json_object(top, SHEAF_WORDS("data", "encoding", "places", "time", "seed", "input",
                                           "output", "vocabulary", "loss", "site", "private",
                                           "only_train", "only_test", "by_client", "split",
                                           "client_names", "dtypes", "rounded", "ignore_label")),
        "this worker, of Sheaf " SHEAF_VERSION ", may be older than its caller"));
    SHEAF_TRY(read_options(top, &out->options));
    SHEAF_TRY(guess_paths(out->document, root));
    SHEAF_TRY(sheaf_data_config_read(data, &out->config));
    if (out->config->sites)
        return sheaf_json_fail(data, "an order is for one site");
    SHEAF_TRY(sheaf_encoding_read(encoding.value ? encoding : data, &out->encoding));
    out->options.root = root;
    out->options.encoding = out->encoding;
    return SHEAF_OK;
}

static void clear_request(request *request) {
    sheaf_release(request->encoding);
    sheaf_release(request->config);
    sheaf_release(request->options.input_spec.dtypes);
    json_decref(request->document);
}

sheaf_status sheaf_data_request_open(sheaf_string text, const char *root,
                                     sheaf_federated_dataset **out) {
    SHEAF_SCOPED_WITH(clear_request) request request = {0};
    SHEAF_SCOPED sheaf_federated_dataset *dataset = NULL;
    SHEAF_TRY(sheaf_mark_safe(read_request(text, root, &request)));
    SHEAF_TRY(sheaf_federated_dataset_open(request.config, &request.options, &dataset));
    SHEAF_TRY(sheaf_federated_dataset_digest(dataset));
    if (request.options.location == SHEAF_AT_SITE)
        SHEAF_TRY(sheaf_key_digest(dataset));
    *out = SHEAF_TAKE(dataset);
    return SHEAF_OK;
}

sheaf_status sheaf_data_request_survey(sheaf_string text, const char *root, sheaf_value **out) {
    SHEAF_SCOPED_WITH(clear_request) request request = {0};
    SHEAF_SCOPED sheaf_encoding *found = NULL;
    json_t *written;
    SHEAF_TRY(sheaf_mark_safe(read_request(text, root, &request)));
    SHEAF_TRY(sheaf_survey_locally(request.config, &request.options, &found));
    SHEAF_TRY(sheaf_encoding_write(found, &written));
    return sheaf_json_to_str(written, out);
}

/* Steps over the digest in `part`, if it has one. False if that is not the data's. */
static bool take_digest(const sheaf_federated_dataset *dataset, const char **part) {
    uint64_t wanted = dataset->digest;
    *part = sheaf_data_request_past_digest(*part, &wanted);
    return wanted == dataset->digest;
}

/* The clients that `part` asks about, or NULL. */
static const sheaf_clients *clients_of(const sheaf_federated_dataset *dataset, const char *part) {
    if (!strncmp(part, "train/", strlen("train/")))
        return dataset->train;
    return strncmp(part, "test/", strlen("test/")) ? NULL : dataset->test;
}

bool sheaf_part_is_in_memory(const sheaf_federated_dataset *dataset, const char *part) {
    const sheaf_clients *clients = take_digest(dataset, &part) ? clients_of(dataset, part) : NULL;
    return clients && !clients->methods->blocks;
}

sheaf_status sheaf_serve_part(const sheaf_federated_dataset *dataset, const char *part,
                              sheaf_value **out) {
    if (!take_digest(dataset, &part))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the files here hold other data than the job "
                                              "began with; put those back, or start it afresh");
    if (!strcmp(part, "description"))
        return sheaf_describe_clients(dataset, out);
    const sheaf_clients *clients = clients_of(dataset, part);
    const char *rest = clients ? strchr(part, '/') + 1 : part;
    if (clients && !strcmp(rest, "check"))
        return sheaf_value_tensor(SHEAF_INT32, 0, NULL, &(int32_t){1}, out);
    char *end;
    size_t index = strtoull(rest, &end, 10);
    if (!clients || end == rest || index >= clients->count || (*end && *end != '='))
        return sheaf_fail(SHEAF_INVALID, "the data has no such part");
    return sheaf_clients_value(
        clients, index, *end ? strtoll(end + 1, NULL, 10) : sheaf_clients_id(clients, index), out);
}
