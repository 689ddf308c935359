/* Writes a data request, at the coordinator. */
#include "datasets/remote/data_request.h"

#include <stdlib.h>
#include <uv.h>

#include "datasets/json_builder.h"

static json_t *write_shape(const sheaf_shape *shape) {
    json_t *sizes = json_array();
    for (size_t i = 0; i < shape->rank; i++)
        sizes = sheaf_json_append(sizes, json_integer(shape->sizes[i]));
    return sizes;
}

static json_t *write_dtypes(const sheaf_input_dtypes *dtypes) {
    json_t *runs = json_array();
    for (size_t i = 0; i < dtypes->count; i++)
        runs = sheaf_json_append(runs, json_pack("[sI]", sheaf_dtypes[dtypes->runs[i].dtype].name,
                                                 (json_int_t)dtypes->runs[i].length));
    return runs;
}

/* Files may have changed since an earlier request. The time makes each one unique, so that a worker
 * does not answer it from its cache. */
static sheaf_status write_request(const sheaf_data_config *config,
                                  const sheaf_dataset_options *options,
                                  const sheaf_encoding *encoding, json_t **out) {
    const sheaf_input_spec *input_spec = &options->input_spec;
    json_t *written = NULL;
    if (encoding->is_whole)
        SHEAF_TRY(sheaf_encoding_write(encoding, &written));
    json_t *request = json_pack(
        "{sOsIsIsIss?sbsbsbsbsb}", "data", config->place.value, "time", (json_int_t)uv_hrtime(),
        "seed", (json_int_t)options->seed, "vocabulary", (json_int_t)input_spec->vocabulary, "loss",
        input_spec->labels ? input_spec->labels->loss : NULL, "site", config->site != NULL,
        "private", options->is_private, "only_train", options->purpose == SHEAF_ONLY_TRAIN,
        "only_test", options->purpose == SHEAF_ONLY_TEST, "by_client", options->test_by_client);
    request = sheaf_json_put(request, "input", write_shape(&input_spec->input));
    request = sheaf_json_put(request, "output", write_shape(&input_spec->output));
    if (options->split != SHEAF_SPLIT_BY_POSITION)
        request = sheaf_json_put(request, "split", json_string(sheaf_split_name(options->split)));
    if (options->needs_names && config->site)
        request = sheaf_json_put(request, "client_names", json_true());
    if (input_spec->is_rounded)
        request = sheaf_json_put(request, "rounded", json_true());
    if (input_spec->ignored.exists)
        request = sheaf_json_put(request, "ignore_label", json_integer(input_spec->ignored.label));
    if (input_spec->dtypes)
        request = sheaf_json_put(request, "dtypes", write_dtypes(input_spec->dtypes));
    *out = written ? sheaf_json_put(request, "encoding", written) : request;
    return *out ? SHEAF_OK : sheaf_no_memory();
}

static json_t *add_place(json_t *places, const sheaf_source *source, const char *key,
                         const char *path) {
    const char *written = json_string_value(json_object_get(source->place.value, key));
    char real[PATH_MAX];
    json_t *place = written && realpath(path, real) ? json_string(real) : NULL;
    return place ? sheaf_json_put(places, written, place) : places;
}

/* Maps each path, as the job writes it, to its real path in this process. */
static json_t *add_places(json_t *places, const sheaf_source *source) {
    places = add_place(places, source, "path", source->x_path);
    places = add_place(places, source, "x", source->x_path);
    return add_place(places, source, "y", source->y_path);
}

sheaf_status sheaf_data_request_write(const sheaf_data_config *config,
                                      const sheaf_dataset_options *options,
                                      const sheaf_encoding *encoding, char **out) {
    json_t *request;
    SHEAF_TRY(write_request(config, options, encoding, &request));
    if (!config->site)
        request =
            sheaf_json_put(request, "places",
                           add_places(add_places(json_object(), &config->train), &config->test));
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text text = {0};
    sheaf_text_put(&text, "examples:");
    SHEAF_TRY(sheaf_json_write(request, &text));
    return sheaf_text_finish(&text, out);
}
