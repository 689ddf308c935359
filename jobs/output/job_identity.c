#include "jobs/output/job_identity.h"

#include <float.h>
#include <iconv.h>
#include <string.h>

#include "datasets/formats/cell.h"
#include "datasets/formats/string_table.h"
#include "jobs/training/value_bytes.h"
#include "learning/models/model.h"
#include "serialization/file.h"
#include "serialization/json/document.h"
#include "serialization/json/job_keys.h"
#include "serialization/json/text.h"
#include "serialization/utf8.h"

/* A pipe has been read already, and cannot be again. */
static sheaf_status checksum_file(const char *path, uint32_t *out) {
    sheaf_bytes *bytes;
    if (sheaf_file_is_special(path))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    *out = sheaf_checksum(0, bytes->data, bytes->size);
    sheaf_release(bytes);
    return SHEAF_OK;
}

static sheaf_status add_program(sheaf_json place, json_t *programs) {
    char *path = NULL;
    uint32_t checksum = 0;
    SHEAF_TRY(sheaf_json_path(place, &path));
    sheaf_status status = checksum_file(path, &checksum);
    sheaf_release(path);
    SHEAF_TRY(sheaf_json_annotate(place, status));
    return json_object_set_new(programs, json_string_value(place.value), json_integer(checksum))
               ? sheaf_no_memory()
               : SHEAF_OK;
}

static bool names_program(const char *key) {
    return !strcmp(key, "program") || !strcmp(key, "onnx");
}

/* Under `data`, a key may be any name of the user's. The job has been checked, so the rest is only
 * a few levels deep. */
static sheaf_status add_programs(sheaf_json place, json_t *programs) {
    for (size_t i = 0; i < json_array_size(place.value); i++)
        SHEAF_TRY(add_programs(sheaf_json_item(place, i), programs));
    for (void *member = json_object_iter(place.value); member;
         member = json_object_iter_next(place.value, member)) {
        const char *key = json_object_iter_key(member);
        sheaf_json inner = sheaf_json_required(place, key);
        if (names_program(key) && json_is_string(inner.value))
            SHEAF_TRY(add_program(inner, programs));
        else if (strcmp(key, SHEAF_OPTIONS_KEY) != 0 && strcmp(inner.path, "data") != 0)
            SHEAF_TRY(add_programs(inner, programs));
    }
    return SHEAF_OK;
}

/* External data counts as a part of its ONNX file. */
static void add_external_data(const sheaf_network *network, json_t *programs) {
    const char *path = json_string_value(json_object_get(network->place.value, "onnx"));
    json_t *entry = json_object_get(programs, path);
    uint32_t checksum = (uint32_t)json_integer_value(entry);
    const char *location;
    sheaf_string data;
    for (size_t i = 0; sheaf_network_external_data(network, i, &location, &data); i++)
        if (location)
            checksum = sheaf_checksum(checksum, data.bytes, data.size);
    json_integer_set(entry, checksum);
}

static sheaf_status add_checksum(json_t *identity, const char *key, const sheaf_value *value) {
    sheaf_type *type;
    sheaf_encoder encoder = {.descriptor = -1};
    SHEAF_TRY(sheaf_value_type(value, &type));
    sheaf_encode_value(&encoder, value, type);
    sheaf_release(type);
    return json_object_set_new(identity, key, json_integer(encoder.checksum)) ? sheaf_no_memory()
                                                                              : SHEAF_OK;
}

static sheaf_status add_parts(const sheaf_training *training, json_t *identity) {
    const sheaf_job *job = training->job;
    if (json_object_set(identity, "job", job->document) ||
        json_object_set_new(identity, "programs", json_object()))
        return sheaf_no_memory();
    SHEAF_TRY(add_programs(sheaf_json_root(job->document, job->file),
                           json_object_get(identity, "programs")));
    if (job->model.onnx)
        add_external_data(&job->model, json_object_get(identity, "programs"));
    if (!job->model.weights_path)
        return SHEAF_OK;
    SHEAF_TRY(add_checksum(identity, "weights", training->model->weights));
    return add_checksum(identity, "newcomer", training->client_states->initial);
}

sheaf_status sheaf_identity_of(const sheaf_training *training, char **out) {
    sheaf_text text = {0};
    json_auto_t *identity = json_object();
    SHEAF_TRY(identity ? add_parts(training, identity) : sheaf_no_memory());
    sheaf_text_json(&text, identity, 0);
    return sheaf_text_finish(&text, out);
}

static const char *const sources[] = {"train", "test"};

static void drop_notation(json_t *source) {
    json_object_del(source, "encoding");
    json_object_del(source, "decimal");
}

/* A site names its own encoding in a whole source of its own. */
static void drop_charsets(json_t *data) {
    json_t *sites = json_object_get(data, "sites");
    for (size_t i = 0; i < SHEAF_COUNT(sources); i++) {
        json_t *shared = json_object_get(data, sources[i]);
        drop_notation(shared);
        for (void *entry = json_object_iter(sites); entry;
             entry = json_object_iter_next(sites, entry)) {
            json_t *site = json_object_iter_value(entry), *own = json_object_get(site, sources[i]);
            drop_notation(own);
            if (json_equal(own, shared))
                json_object_del(site, sources[i]);
        }
    }
}

/* Gives a source of `before` the features that `now` lists, if it left them to its header. */
static sheaf_status adopt_features(const json_t *now, json_t *before) {
    for (size_t i = 0; i < SHEAF_COUNT(sources); i++) {
        json_t *listed = json_object_get(json_object_get(now, sources[i]), "features");
        json_t *source = json_object_get(before, sources[i]);
        if (json_is_array(listed) && json_is_object(source) &&
            !json_is_array(json_object_get(source, "features")) &&
            json_object_set(source, "features", listed))
            return sheaf_no_memory();
    }
    return SHEAF_OK;
}

/* A site that keeps its header to itself needs them listed. Its checksum covers them. */
static sheaf_status adopt_features_of_sites(const json_t *now, json_t *before) {
    json_t *sites = json_object_get(now, "sites");
    for (void *entry = json_object_iter(sites); entry; entry = json_object_iter_next(sites, entry))
        SHEAF_TRY(adopt_features(
            json_object_iter_value(entry),
            json_object_get(json_object_get(before, "sites"), json_object_iter_key(entry))));
    return json_is_object(sites) ? adopt_features(now, before) : SHEAF_OK;
}

/* Learned words are in sorted order, and learned classes are not all numbers. */
static bool could_be_learned(const json_t *words, bool are_classes) {
    const char *last = NULL;
    bool has_text = !are_classes;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        if (!word || (last && strverscmp(last, word) > 0))
            return false;
        has_text = has_text || !sheaf_cell_looks_numeric(sheaf_string_of(word));
        last = word;
    }
    return has_text;
}

/* Gives `before` the list that `now` has under `key`, if it left those words to be learned. */
static sheaf_status adopt_words(const json_t *now, json_t *before, const char *key,
                                bool are_classes, bool sees_order) {
    json_t *words = json_object_get(now, key);
    if (!json_is_array(words) || json_is_array(json_object_get(before, key)) ||
        !(sees_order || could_be_learned(words, are_classes)))
        return SHEAF_OK;
    return json_object_set(before, key, words) ? sheaf_no_memory() : SHEAF_OK;
}

/* Makes `categorical` an object, in which a column that was only listed has null. */
static sheaf_status spell_out_columns(json_t *data) {
    const json_t *listed = json_object_get(data, "categorical");
    if (json_is_object(listed))
        return SHEAF_OK;
    json_t *columns = json_object();
    bool failed = false;
    for (size_t i = 0; i < json_array_size(listed); i++)
        failed |= json_object_set_new(columns, json_string_value(json_array_get(listed, i)),
                                      json_null()) != 0;
    return json_object_set_new(data, "categorical", columns) || failed ? sheaf_no_memory()
                                                                       : SHEAF_OK;
}

static sheaf_status adopt_categories(const json_t *now, json_t *before, bool sees_order) {
    json_t *columns = json_object_get(now, "categorical");
    if (!json_is_object(columns))
        return SHEAF_OK;
    SHEAF_TRY(spell_out_columns(before));
    for (void *entry = json_object_iter(columns); entry;
         entry = json_object_iter_next(columns, entry))
        SHEAF_TRY(adopt_words(columns, json_object_get(before, "categorical"),
                              json_object_iter_key(entry), false, sees_order));
    return SHEAF_OK;
}

/* Takes those out of the `data` of two jobs, so that what still differs is a change: a source's
 * `encoding`, a site's copy of a shared source, and lists of words, or of sites' features, that
 * used to be learned. `sees_order` is whether the data's checksum would notice words in another
 * order. */
static sheaf_status drop_respellings(json_t *now, json_t *before, bool sees_order) {
    if (!json_is_object(now) || !json_is_object(before))
        return SHEAF_OK;
    SHEAF_TRY(adopt_features_of_sites(now, before));
    drop_charsets(now);
    drop_charsets(before);
    SHEAF_TRY(adopt_words(now, before, "classes", true, sees_order));
    return adopt_categories(now, before, sees_order);
}

typedef struct comparison {
    const json_t *programs, *programs_before;
    bool has_defaults;  /* until they are filled in, a key that one job leaves out is skipped */
    bool keeps_metrics; /* the best value so far was measured by them */
} comparison;

static void describe(sheaf_text *text, const json_t *value) {
    sheaf_text json = {0};
    if (value)
        sheaf_text_json(&json, value, JSON_REAL_PRECISION(DBL_DIG));
    text->exhausted |= json.exhausted;
    sheaf_text_put(text,
                   value ? sheaf_excerpt_of(json.bytes.items, json.bytes.count).text : "left out");
    sheaf_text_discard(&json);
}

static sheaf_status changed(sheaf_json now, const json_t *before) {
    sheaf_text text = {0};
    describe(&text, now.value);
    sheaf_text_put(&text, " now, but ");
    describe(&text, before);
    sheaf_text_put(&text, " in the checkpoint");
    return sheaf_json_annotate(now, sheaf_text_fail(&text, SHEAF_INVALID));
}

static bool same_leaf(const json_t *a, const json_t *b) {
    bool mixed = json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b);
    return a == b || (mixed ? json_number_value(a) == json_number_value(b) : json_equal(a, b));
}

static sheaf_status compare(const comparison *comparison, sheaf_json now, json_t *before);

static sheaf_status file_changed(sheaf_json place) {
    const char *path = json_string_value(place.value);
    return sheaf_json_fail(place, "%s has changed since the checkpoint",
                           sheaf_excerpt_of(path, strlen(path)).text);
}

/* 1.0 took programs in Windows-1252, which have had to be saved as UTF-8 since. */
static bool was_windows_1252(sheaf_json place, const json_t *checksum) {
    char *path = NULL;
    sheaf_bytes *text = NULL;
    sheaf_release(sheaf_json_path(place, &path));
    sheaf_release(path ? sheaf_file_read(path, &text) : SHEAF_OK);
    sheaf_release(path);
    iconv_t converter = iconv_open("WINDOWS-1252", "UTF-8");
    char *next = text ? text->data : NULL;
    size_t left = text ? text->size : 0, room = left;
    sheaf_bytes *old = text && (intptr_t)converter != -1 ? sheaf_bytes_create(room) : NULL;
    char *end = old ? old->data : NULL;
    bool same = old && !iconv(converter, &next, &left, &end, &room) &&
                sheaf_checksum(0, old->data, old->size - room) == json_integer_value(checksum);
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    sheaf_release(old);
    sheaf_release(text);
    return same;
}

static sheaf_status compare_program(const comparison *comparison, sheaf_json now) {
    const char *path = json_string_value(now.value);
    const json_t *before = path ? json_object_get(comparison->programs_before, path) : NULL;
    if (!path || same_leaf(json_object_get(comparison->programs, path), before) ||
        was_windows_1252(now, before))
        return SHEAF_OK;
    return file_changed(now);
}

static sheaf_status compare_member(const comparison *comparison, sheaf_json now,
                                   const json_t *before, const char *key) {
    sheaf_json inner = sheaf_json_required(now, key);
    json_t *earlier = json_object_get(before, key);
    if (!comparison->has_defaults &&
        (!inner.value || !earlier || json_is_null(inner.value) || json_is_null(earlier)))
        return SHEAF_OK;
    if (!strcmp(key, SHEAF_OPTIONS_KEY))
        return same_leaf(inner.value, earlier) ? SHEAF_OK : changed(inner, earlier);
    if (!comparison->keeps_metrics && !strcmp(inner.path, "model.metrics"))
        return SHEAF_OK;
    for (const char *const *path =
             SHEAF_WORDS("rounds", "evaluate_every", "data.public_test", "best.patience");
         *path; path++)
        if (!strcmp(inner.path, *path))
            return SHEAF_OK;
    SHEAF_TRY(
        compare(comparison, sheaf_json_nullable(now, key), json_is_null(earlier) ? NULL : earlier));
    return names_program(key) ? compare_program(comparison, inner) : SHEAF_OK;
}

static sheaf_status compare(const comparison *comparison, sheaf_json now, json_t *before) {
    if (json_is_array(now.value) && json_is_array(before) &&
        json_array_size(now.value) == json_array_size(before)) {
        for (size_t i = 0; i < json_array_size(before); i++)
            SHEAF_TRY(compare(comparison, sheaf_json_item(now, i), json_array_get(before, i)));
        return SHEAF_OK;
    }
    if (!json_is_object(now.value) || !json_is_object(before))
        return same_leaf(now.value, before) ? SHEAF_OK : changed(now, before);
    for (void *member = json_object_iter(now.value); member;
         member = json_object_iter_next(now.value, member))
        SHEAF_TRY(compare_member(comparison, now, before, json_object_iter_key(member)));
    for (void *member = json_object_iter(before); member;
         member = json_object_iter_next(before, member))
        if (!json_object_get(now.value, json_object_iter_key(member)))
            SHEAF_TRY(compare_member(comparison, now, before, json_object_iter_key(member)));
    return SHEAF_OK;
}

/* A private run that may stop early is charged for all its rounds, which must stay so. */
static sheaf_status check_stopping(const sheaf_job *job, sheaf_json now, const json_t *before) {
    const json_t *patience = json_object_get(json_object_get(before, "best"), "patience");
    double rounds = json_number_value(json_object_get(before, "rounds"));
    if (!json_is_number(patience) || (job->best.patience && (double)job->rounds >= rounds))
        return SHEAF_OK;
    return sheaf_json_fail(
        job->best.patience ? sheaf_json_required(now, "rounds")
                           : sheaf_json_required(job->best.place, "patience"),
        "the checkpoint's run could stop early, so its epsilon must stay that of all %.0f rounds",
        rounds);
}

static sheaf_status compare_jobs(comparison *comparison, const sheaf_training *training,
                                 json_t *document, json_t *before) {
    const sheaf_job *job = training->job;
    const sheaf_clients_class *clients = training->dataset->train->methods;
    sheaf_json now = sheaf_json_root(document, job->file);
    SHEAF_TRY(drop_respellings(json_object_get(document, "data"), json_object_get(before, "data"),
                               clients->take && !clients->blocks));
    /* A default may follow from another key, and then that key is the change to name. */
    SHEAF_TRY(compare(comparison, now, before));
    comparison->has_defaults = true;
    size_t count = training->dataset->train->count;
    SHEAF_TRY(sheaf_job_spell_out(document, job->file, count));
    SHEAF_TRY(sheaf_job_spell_out(before, job->file, count));
    SHEAF_TRY(compare(comparison, now, before));
    const sheaf_gaussian *mechanism = sheaf_train_config_privacy(&job->config);
    double rounds = json_number_value(json_object_get(before, "rounds"));
    if (mechanism)
        SHEAF_TRY(check_stopping(job, now, before));
    if (!mechanism || mechanism->target == 0 || rounds == (double)job->rounds)
        return SHEAF_OK;
    return sheaf_json_fail(
        sheaf_json_required(now, "rounds"),
        "%zu now, but %.0f in the checkpoint, whose noise was found for a target "
        "epsilon over that many",
        job->rounds, rounds);
}

/* A run that starts from its own folder's model replaces that file. All that it still takes from
 * there is the state of a client who has yet to take part. */
static sheaf_status compare_weights(const sheaf_job *job, const json_t *now, const json_t *before,
                                    const sheaf_run_folder *folder) {
    const sheaf_network *network = &job->model;
    const char *path = network->weights_path;
    if (!path)
        return SHEAF_OK;
    bool is_own = sheaf_file_is_same(path, folder->paths[SHEAF_RUN_MODEL]) ||
                  (job->best.metric && sheaf_file_is_same(path, folder->paths[SHEAF_RUN_BEST]));
    const char *key = is_own ? "newcomer" : "weights";
    const json_t *earlier = json_object_get(before, key);
    if (!earlier || same_leaf(json_object_get(now, key), earlier))
        return SHEAF_OK;
    return file_changed(sheaf_network_weights_place(network));
}

sheaf_status sheaf_refuse_changes(const sheaf_training *training, const char *identity,
                                  sheaf_string before, const sheaf_run_folder *folder) {
    const sheaf_job *job = training->job;
    json_auto_t *now = NULL, *earlier = NULL;
    SHEAF_TRY(sheaf_json_parse(identity, strlen(identity), job->file, &now));
    SHEAF_TRY(sheaf_json_parse(before.bytes, before.size, "the checkpoint's job", &earlier));
    comparison comparison = {.programs = json_object_get(now, "programs"),
                             .programs_before = json_object_get(earlier, "programs"),
                             .keeps_metrics = job->best.is_of_program};
    SHEAF_TRY(compare_jobs(&comparison, training, json_object_get(now, "job"),
                           json_object_get(earlier, "job")));
    return compare_weights(job, now, earlier, folder);
}
