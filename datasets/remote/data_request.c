/* Writing an order. */
#include "datasets/remote/data_request.h"

#include <stdlib.h>
#include <uv.h>

#include "datasets/json.h"

static json_t *write_extent(const sheaf_extent *extent) {
    json_t *sizes = json_array();
    for (size_t i = 0; i < extent->rank; i++)
        sizes = sheaf_json_append(sizes, json_integer(extent->sizes[i]));
    return sizes;
}

static json_t *write_dtypes(const sheaf_input_dtypes *dtypes) {
    json_t *runs = json_array();
    for (size_t i = 0; i < dtypes->count; i++)
        runs = sheaf_json_append(runs, json_pack("[sI]", sheaf_dtypes[dtypes->runs[i].dtype].name,
                                                 (json_int_t)dtypes->runs[i].length));
    return runs;
}

/* Files may have changed since an earlier order, so no two are alike, and none finds the other's
 * examples in a cache. */
static sheaf_status write_order(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                const sheaf_encoding *encoding, json_t **out) {
    const sheaf_needs *needs = &options->needs;
    json_t *written = NULL;
    if (encoding->is_whole)
        SHEAF_TRY(sheaf_encoding_write(encoding, &written));
    json_t *order = json_pack(
        "{sOsIsIsIss?sbsbsbsbsb}", "data", spec->place.value, "time", (json_int_t)uv_hrtime(),
        "seed", (json_int_t)options->seed, "vocabulary", (json_int_t)needs->vocabulary, "loss",
        needs->loss ? needs->loss->name : NULL, "site", spec->site != NULL, "private",
        options->is_private, "only_train", options->only_train, "only_test", options->only_test,
        "by_client", options->test_by_client);
    order = sheaf_json_put(order, "input", write_extent(&needs->input));
    order = sheaf_json_put(order, "output", write_extent(&needs->output));
    if (options->split != SHEAF_SPLIT_BY_POSITION)
        order = sheaf_json_put(order, "split", json_string(sheaf_split_name(options->split)));
    if (options->needs_names && spec->site)
        order = sheaf_json_put(order, "client_names", json_true());
    if (needs->is_rounded)
        order = sheaf_json_put(order, "rounded", json_true());
    if (needs->dtypes)
        order = sheaf_json_put(order, "dtypes", write_dtypes(needs->dtypes));
    *out = written ? sheaf_json_put(order, "encoding", written) : order;
    return *out ? SHEAF_OK : sheaf_no_memory();
}

/* Takes `order`. */
static sheaf_status spell(json_t *order, char **out) {
    sheaf_text text = {0};
    sheaf_text_put(&text, "examples:");
    sheaf_status status = sheaf_json_write(order, &text);
    if (!status)
        return sheaf_text_finish(&text, out);
    sheaf_text_discard(&text);
    return status;
}

static json_t *add_place(json_t *places, const sheaf_source *source, const char *key,
                         const char *path) {
    const char *written = json_string_value(json_object_get(source->place.value, key));
    char real[PATH_MAX];
    json_t *place = written && realpath(path, real) ? json_string(real) : NULL;
    return place ? sheaf_json_put(places, written, place) : places;
}

/* Where each path, as the job writes it, leads here. */
static json_t *add_places(json_t *places, const sheaf_source *source) {
    places = add_place(places, source, "path", source->x_path);
    places = add_place(places, source, "x", source->x_path);
    return add_place(places, source, "y", source->y_path);
}

sheaf_status sheaf_order_write(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                               const sheaf_encoding *encoding, char **out) {
    json_t *order;
    SHEAF_TRY(write_order(spec, options, encoding, &order));
    if (!spec->site)
        order = sheaf_json_put(order, "places",
                               add_places(add_places(json_object(), &spec->train), &spec->test));
    return spell(order, out);
}
