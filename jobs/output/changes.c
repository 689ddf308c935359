#include "jobs/output/changes.h"

#include <float.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>

#include "jobs/output/defaults.h"
#include "jobs/output/encoding.h"
#include "jobs/output/respelling.h"
#include "serialization/file.h"
#include "serialization/json/catalog.h"
#include "serialization/json/text.h"
#include "serialization/utf8.h"

typedef struct comparison {
    const json_t *programs, *programs_before;
    size_t clients;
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

/* Gives a new reference to what `key` means in `object`, or NULL if it is left out. */
static sheaf_status meaning_of(const comparison *comparison, const char *scope,
                               const json_t *object, const char *key, json_t **out) {
    json_t *value = json_object_get(object, key);
    value = json_is_null(value) ? NULL : value;
    const char *usual = value ? NULL : sheaf_default_for(scope, object, key);
    if (usual)
        return sheaf_json_parse(usual, strlen(usual), NULL, out);
    if (!value && !strcmp(scope, "cohort") && !strcmp(key, "size")) {
        *out = json_integer((json_int_t)comparison->clients);
        return *out ? SHEAF_OK : sheaf_no_memory();
    }
    *out = json_incref(value);
    return SHEAF_OK;
}

static sheaf_status compare(const comparison *comparison, const char *scope, sheaf_json now,
                            json_t *before);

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

static sheaf_status compare_member(const comparison *comparison, const char *scope, sheaf_json now,
                                   const json_t *before, const char *key) {
    sheaf_json inner = sheaf_json_required(now, key);
    json_t *earlier = json_object_get(before, key);
    if (!strcmp(key, SHEAF_OPTIONS_KEY))
        return same_leaf(inner.value, earlier) ? SHEAF_OK : changed(inner, earlier);
    if (!*now.path && !strcmp(key, "rounds"))
        return SHEAF_OK;
    if (!strcmp(inner.path, "data.public_test"))
        return SHEAF_OK;
    SHEAF_TRY(meaning_of(comparison, scope, now.value, key, &inner.value));
    earlier = NULL;
    sheaf_status status = meaning_of(comparison, scope, before, key, &earlier);
    if (!status)
        status = compare(comparison, key, inner, earlier);
    if (!status && !strcmp(key, "program"))
        status = compare_program(comparison, inner);
    json_decref(inner.value);
    json_decref(earlier);
    return status;
}

static sheaf_status compare(const comparison *comparison, const char *scope, sheaf_json now,
                            json_t *before) {
    if (json_is_array(now.value) && json_is_array(before) &&
        json_array_size(now.value) == json_array_size(before)) {
        for (size_t i = 0; i < json_array_size(before); i++)
            SHEAF_TRY(
                compare(comparison, scope, sheaf_json_item(now, i), json_array_get(before, i)));
        return SHEAF_OK;
    }
    if (!json_is_object(now.value) || !json_is_object(before))
        return same_leaf(now.value, before) ? SHEAF_OK : changed(now, before);
    for (void *member = json_object_iter(now.value); member;
         member = json_object_iter_next(now.value, member))
        SHEAF_TRY(compare_member(comparison, scope, now, before, json_object_iter_key(member)));
    for (void *member = json_object_iter(before); member;
         member = json_object_iter_next(before, member))
        if (!json_object_get(now.value, json_object_iter_key(member)))
            SHEAF_TRY(compare_member(comparison, scope, now, before, json_object_iter_key(member)));
    return SHEAF_OK;
}

static sheaf_status compare_jobs(const comparison *comparison, const sheaf_training *training,
                                 json_t *document, json_t *before) {
    const sheaf_job *job = training->job;
    const sheaf_clients_class *clients =
        sheaf_population_clients(training->dataset->train)->methods;
    sheaf_json now = sheaf_json_root(document, job->file);
    SHEAF_TRY(sheaf_drop_respellings(json_object_get(document, "data"),
                                     json_object_get(before, "data"),
                                     clients->take && !clients->blocks));
    SHEAF_TRY(compare(comparison, "job", now, before));
    const sheaf_gaussian *mechanism = sheaf_train_config_privacy(&job->config);
    double rounds = json_number_value(json_object_get(before, "rounds"));
    if (!mechanism || mechanism->target == 0 || rounds == (double)job->rounds)
        return SHEAF_OK;
    return sheaf_json_fail(
        sheaf_json_required(now, "rounds"),
        "%zu now, but %.0f in the checkpoint, whose noise was found for a target "
        "epsilon over that many",
        job->rounds, rounds);
}

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A run that starts from its own folder's model replaces that file. All that it still takes from
 * there is the state of a client who has yet to take part. */
static sheaf_status compare_weights(const sheaf_network *network, const json_t *now,
                                    const json_t *before, const char *model) {
    if (!network->weights_path)
        return SHEAF_OK;
    const char *key = is_same_file(network->weights_path, model) ? "newcomer" : "weights";
    const json_t *earlier = json_object_get(before, key);
    if (!earlier || same_leaf(json_object_get(now, key), earlier))
        return SHEAF_OK;
    return file_changed(sheaf_json_required(network->place, "weights"));
}

sheaf_status sheaf_refuse_changes(const sheaf_training *training, const char *identity,
                                  sheaf_string before, const char *model) {
    const sheaf_job *job = training->job;
    json_t *now = NULL, *earlier = NULL;
    sheaf_status status = sheaf_json_parse(identity, strlen(identity), job->file, &now);
    if (!status)
        status = sheaf_json_parse(before.bytes, before.size, "the checkpoint's job", &earlier);
    comparison comparison = {json_object_get(now, "programs"), json_object_get(earlier, "programs"),
                             sheaf_population_count(training->dataset->train)};
    if (!status)
        status = compare_jobs(&comparison, training, json_object_get(now, "job"),
                              json_object_get(earlier, "job"));
    if (!status)
        status = compare_weights(&job->model, now, earlier, model);
    json_decref(now);
    json_decref(earlier);
    return status;
}
