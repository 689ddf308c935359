#include "jobs/output/respelling.h"

#include <string.h>

#include "datasets/formats/cell.h"
#include "datasets/formats/string_table.h"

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

sheaf_status sheaf_drop_respellings(json_t *now, json_t *before, bool sees_order) {
    if (!json_is_object(now) || !json_is_object(before))
        return SHEAF_OK;
    SHEAF_TRY(adopt_features_of_sites(now, before));
    drop_charsets(now);
    drop_charsets(before);
    SHEAF_TRY(adopt_words(now, before, "classes", true, sees_order));
    return adopt_categories(now, before, sees_order);
}
