#include "learning/data/order.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "learning/data/json.h"
#include "learning/data/local.h"

static const char *const parts[] = {"train", "test"}, *const path_keys[] = {"path", "x", "y"};

static json_t *write_extent(const sheaf_extent *extent) {
    json_t *sizes = json_array();
    for (size_t i = 0; i < extent->rank; i++)
        sizes = sheaf_json_append(sizes, json_integer(extent->sizes[i]));
    return sizes;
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

sheaf_status sheaf_order_write(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                               const sheaf_encoding *encoding, char **out) {
    json_t *order;
    SHEAF_TRY(write_order(spec, options, encoding, &order));
    return spell(order, out);
}

/* Where each path, as the job writes it, leads here. */
static json_t *write_places(const sheaf_data_spec *spec) {
    json_t *places = json_object();
    for (size_t i = 0; i < SHEAF_COUNT(parts) * SHEAF_COUNT(path_keys); i++) {
        const sheaf_source *source = i % 2 ? &spec->test : &spec->train;
        const char *key = path_keys[i / 2], *path = *key == 'y' ? source->y_path : source->x_path;
        const char *written = json_string_value(json_object_get(source->place.value, key));
        char real[PATH_MAX];
        json_t *place = written && realpath(path, real) ? json_string(real) : NULL;
        if (place)
            places = sheaf_json_put(places, written, place);
    }
    return places;
}

static sheaf_status digest_of(const sheaf_corpus *corpus, int64_t *out) {
    uint64_t train = 0, test = 0;
    if (corpus->test)
        SHEAF_TRY(sheaf_population_digest(corpus->test, &test));
    if (corpus->train)
        SHEAF_TRY(sheaf_population_digest(corpus->train, &train));
    *out = (int64_t)(train << 32 ^ test);
    return SHEAF_OK;
}

static sheaf_status set_origin(sheaf_population *population, const char *stem, const char *part) {
    sheaf_text text = {0};
    char *origin;
    if (!population)
        return SHEAF_OK;
    sheaf_text_printf(&text, "%s#%s/", stem, part);
    SHEAF_TRY(sheaf_text_finish(&text, &origin));
    sheaf_status status = sheaf_population_set_origin(population, origin);
    sheaf_release(origin);
    return status;
}

sheaf_status sheaf_publish_origins(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                   sheaf_corpus *corpus) {
    sheaf_corpus_options same = *options;
    same.only_test = !corpus->train;
    int64_t digest;
    json_t *order;
    char *stem = NULL;
    SHEAF_TRY(digest_of(corpus, &digest));
    SHEAF_TRY(write_order(spec, &same, corpus->encoding, &order));
    order = sheaf_json_put(order, "digest", json_integer(digest));
    SHEAF_TRY(spell(sheaf_json_put(order, "places", write_places(spec)), &stem));
    sheaf_status status = set_origin(corpus->train, stem, "train");
    if (!status)
        status = set_origin(corpus->test, stem, "test");
    sheaf_release(stem);
    return status;
}

/* An order that has been read. */
typedef struct order {
    json_t *document;
    sheaf_data_spec *spec;
    sheaf_encoding *encoding;
    sheaf_corpus_options options;
} order;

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

static sheaf_status read_extent(sheaf_json place, sheaf_extent *out) {
    if (json_is_array(place.value) && !json_array_size(place.value))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_extent_read(place, 1, out));
    return sheaf_extent_check(place, "example", out);
}

static sheaf_status read_options(sheaf_json root, sheaf_corpus_options *out) {
    sheaf_json loss = sheaf_json_nullable(root, "loss"),
               output = sheaf_json_required(root, "output");
    int64_t seed = 0;
    SHEAF_TRY(read_extent(sheaf_json_required(root, "input"), &out->needs.input));
    SHEAF_TRY(read_extent(output, &out->needs.output));
    if (loss.value && !out->needs.output.rank)
        return sheaf_json_expected(output, "at least one size");
    if (loss.value)
        SHEAF_TRY(sheaf_loss_read(loss, &out->needs.loss));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(root, "vocabulary"), 0, INT64_MAX,
                                 &out->needs.vocabulary));
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(root, "seed"), INT64_MIN, INT64_MAX, &seed));
    out->seed = (uint64_t)seed;
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "site"), &out->is_site));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "private"), &out->is_private));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "only_train"), &out->only_train));
    SHEAF_TRY(sheaf_json_boolean(sheaf_json_optional(root, "only_test"), &out->only_test));
    return sheaf_json_boolean(sheaf_json_optional(root, "by_client"), &out->test_by_client);
}

static sheaf_status read_order(sheaf_string text, const char *root, order *out) {
    SHEAF_TRY(sheaf_json_parse(text.bytes, text.size, NULL, &out->document));
    sheaf_json top = sheaf_json_root(out->document, NULL);
    sheaf_json data = sheaf_json_required(top, "data"),
               encoding = sheaf_json_optional(top, "encoding");
    SHEAF_TRY(read_options(top, &out->options));
    SHEAF_TRY(guess_paths(out->document, root));
    SHEAF_TRY(sheaf_data_spec_read(data, &out->spec));
    if (out->spec->sites)
        return sheaf_json_fail(data, "an order is for one site");
    SHEAF_TRY(sheaf_encoding_read(encoding.value ? encoding : data, &out->encoding));
    out->options.root = root;
    out->options.encoding = out->encoding;
    return SHEAF_OK;
}

static void clear_order(order *order) {
    sheaf_release(order->encoding);
    sheaf_release(order->spec);
    json_decref(order->document);
}

static sheaf_status check_digest(const order *order, const sheaf_corpus *corpus) {
    const json_t *wanted = json_object_get(order->document, "digest");
    int64_t found;
    if (!wanted)
        return SHEAF_OK;
    SHEAF_TRY(digest_of(corpus, &found));
    if (found == json_integer_value(wanted))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the files here hold other data than the job's");
}

sheaf_status sheaf_order_open(sheaf_string text, const char *root, sheaf_corpus **out) {
    order order = {0};
    sheaf_corpus *corpus = NULL;
    sheaf_status status = read_order(text, root, &order);
    if (!status)
        status = sheaf_corpus_open(order.spec, &order.options, &corpus);
    if (!status)
        status = check_digest(&order, corpus);
    clear_order(&order);
    if (status)
        sheaf_release(corpus);
    else
        *out = corpus;
    return status;
}

sheaf_status sheaf_order_survey(sheaf_string text, const char *root, sheaf_value **out) {
    order order = {0};
    sheaf_encoding *found = NULL;
    json_t *written = NULL;
    sheaf_status status = read_order(text, root, &order);
    if (!status)
        status = sheaf_survey_locally(order.spec, &order.options, order.encoding, &found);
    if (!status)
        status = sheaf_encoding_write(found, &written);
    if (!status)
        status = sheaf_json_to_str(written, out);
    sheaf_release(found);
    clear_order(&order);
    return status;
}
