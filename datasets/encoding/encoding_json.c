/* Reads and writes an encoding as JSON, which has one form in a job's `data` and in a model file.
 */
#include "datasets/encoding/encoding.h"
#include "datasets/json_builder.h"
#include "serialization/json/job_keys.h"

static const char *const missing_names[] = {"error", "drop", "zero", "mean"};
static const char *const unknown_names[] = {"error", "ignore"};

static sheaf_status read_policy(sheaf_json place, sheaf_encoding_policy *out) {
    size_t missing = 0, unknown = 0;
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_optional(place, "missing"), missing_names, &missing));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_optional(place, "unknown"), unknown_names, &unknown));
    *out = (sheaf_encoding_policy){.missing = (sheaf_missing)missing, .allows_unknown = unknown};
    return sheaf_json_boolean(sheaf_json_optional(place, "standardize"), &out->standardizes);
}

static sheaf_status read_word(sheaf_json place, sheaf_string_table *known) {
    const json_t *value = place.value;
    sheaf_decimal spelled =
        sheaf_number_word(json_is_real(value) ? sheaf_number_of_real(json_real_value(value))
                                              : sheaf_number_of_integer(json_integer_value(value)));
    const char *word = spelled.text;
    if (!json_is_number(value) && !json_is_string(value))
        return sheaf_json_expected(place, "a string or a number");
    if (json_is_string(value))
        SHEAF_TRY(sheaf_json_string(place, &word));
    size_t before = sheaf_string_table_count(known), number;
    SHEAF_TRY(sheaf_string_table_add(known, sheaf_string_of(word), &number));
    return number == before ? SHEAF_OK : sheaf_json_fail(place, "this is listed twice");
}

/* `null` leaves the words for the data to show. */
static sheaf_status read_words(sheaf_json place, sheaf_words *out) {
    size_t count = 0;
    if (out->known)
        return sheaf_json_fail(place, "this is listed twice");
    SHEAF_TRY(sheaf_string_table_create(&out->known));
    out->is_open = json_is_null(place.value) || json_object_get(place.value, "seen");
    if (out->is_open)
        place = sheaf_json_optional(place, "seen");
    SHEAF_TRY(sheaf_json_array(place, 0, SIZE_MAX, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_word(sheaf_json_item(place, i), out->known));
    return SHEAF_OK;
}

static sheaf_status read_classes(sheaf_json place, sheaf_encoding *encoding) {
    if (!place.value)
        return SHEAF_OK;
    SHEAF_TRY(read_words(place, &encoding->classes));
    encoding->classes_are_numbers = !encoding->classes.is_open;
    for (size_t i = 0; i < json_array_size(place.value); i++)
        encoding->classes_are_numbers &= json_is_number(json_array_get(place.value, i));
    return SHEAF_OK;
}

/* An encoding that is being read. `names` numbers its features. */
typedef struct reader {
    sheaf_encoding *encoding;
    sheaf_string_table *names;
} reader;

static sheaf_status feature_named(reader *reader, const char *name, sheaf_feature **out) {
    size_t index;
    SHEAF_TRY(sheaf_string_table_add(reader->names, sheaf_string_of(name), &index));
    if (index == reader->encoding->features.count)
        SHEAF_TRY(sheaf_encoding_add(reader->encoding, name));
    *out = &reader->encoding->features.items[index];
    return SHEAF_OK;
}

static sheaf_status read_names(reader *reader, sheaf_json list, bool are_categorical) {
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(list, 0, SIZE_MAX, &count));
    for (size_t i = 0; i < count; i++) {
        sheaf_json item = sheaf_json_item(list, i);
        const char *name = NULL;
        sheaf_feature *feature;
        SHEAF_TRY(sheaf_json_string(item, &name));
        SHEAF_TRY(feature_named(reader, name, &feature));
        item.value = json_null();
        if (are_categorical)
            SHEAF_TRY(read_words(item, &feature->categories));
    }
    return SHEAF_OK;
}

static sheaf_status read_categories(sheaf_json place, sheaf_feature *feature) {
    return read_words(place, &feature->categories);
}

static sheaf_status read_moments(sheaf_json place, sheaf_feature *feature) {
    if (feature->categories.known)
        return sheaf_json_fail(place, "a categorical column has no moments");
    feature->has_moments = true;
    SHEAF_TRY(sheaf_json_job_object(place, "moments"));
    SHEAF_TRY(sheaf_json_real(sheaf_json_required(place, "mean"), SHEAF_ANY_REAL, &feature->mean));
    return sheaf_json_real(sheaf_json_required(place, "deviation"), SHEAF_POSITIVE,
                           &feature->deviation);
}

static sheaf_status read_by_name(reader *reader, sheaf_json object,
                                 sheaf_status (*read)(sheaf_json place, sheaf_feature *feature)) {
    SHEAF_TRY(sheaf_json_object(object, NULL));
    for (void *entry = json_object_iter(object.value); entry;
         entry = json_object_iter_next(object.value, entry)) {
        const char *name = json_object_iter_key(entry);
        sheaf_feature *feature;
        SHEAF_TRY(feature_named(reader, name, &feature));
        SHEAF_TRY(read(sheaf_json_required(object, name), feature));
    }
    return SHEAF_OK;
}

static sheaf_status read_keys(reader *reader, sheaf_json place) {
    sheaf_json features = sheaf_json_optional(place, "features");
    sheaf_json categorical = sheaf_json_nullable(place, "categorical");
    reader->encoding->is_whole = features.value;
    SHEAF_TRY(read_policy(place, &reader->encoding->policy));
    SHEAF_TRY(read_classes(sheaf_json_nullable(place, "classes"), reader->encoding));
    SHEAF_TRY(read_names(reader, features, false));
    SHEAF_TRY(json_is_object(categorical.value) ? read_by_name(reader, categorical, read_categories)
                                                : read_names(reader, categorical, true));
    return read_by_name(reader, sheaf_json_nullable(place, "moments"), read_moments);
}

sheaf_status sheaf_encoding_read(sheaf_json place, sheaf_encoding **out) {
    SHEAF_SCOPED sheaf_encoding *encoding = NULL;
    SHEAF_SCOPED sheaf_string_table *names = NULL;
    SHEAF_TRY(sheaf_encoding_create(&encoding));
    SHEAF_TRY(sheaf_string_table_create(&names));
    SHEAF_TRY(read_keys(&(reader){encoding, names}, place));
    *out = SHEAF_TAKE(encoding);
    return SHEAF_OK;
}

static json_t *write_words(const sheaf_words *words) {
    json_t *list = sheaf_json_of_words(words->known);
    return words->is_open ? sheaf_json_put(json_object(), "seen", list) : list;
}

static json_t *write_classes(const sheaf_encoding *encoding) {
    if (!encoding->classes_are_numbers)
        return write_words(&encoding->classes);
    json_t *list = json_array();
    for (size_t i = 0; i < sheaf_string_table_count(encoding->classes.known); i++)
        list = sheaf_json_append(
            list, json_loads(sheaf_string_table_word(encoding->classes.known, i).bytes,
                             JSON_DECODE_ANY, NULL));
    return list;
}

static json_t *write_features(const sheaf_encoding *encoding, json_t *document) {
    json_t *names = json_array(), *categorical = json_object(), *moments = json_object();
    for (size_t i = 0; i < encoding->features.count; i++) {
        const sheaf_feature *feature = &encoding->features.items[i];
        names = sheaf_json_append(names, json_string(feature->name));
        if (feature->categories.known)
            categorical =
                sheaf_json_put(categorical, feature->name, write_words(&feature->categories));
        if (feature->has_moments)
            moments = sheaf_json_put(
                moments, feature->name,
                json_pack("{sfsf}", "mean", feature->mean, "deviation", feature->deviation));
    }
    document = sheaf_json_put(document, "features", names);
    document = sheaf_json_put(document, "categorical", categorical);
    return sheaf_json_put(document, "moments", moments);
}

sheaf_status sheaf_encoding_write(const sheaf_encoding *encoding, json_t **out) {
    sheaf_encoding_policy policy = encoding->policy;
    json_t *document =
        json_pack("{sssssb}", "missing", missing_names[policy.missing], "unknown",
                  unknown_names[policy.allows_unknown], "standardize", policy.standardizes);
    if (encoding->classes.known)
        document = sheaf_json_put(document, "classes", write_classes(encoding));
    *out = write_features(encoding, document);
    return *out ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_encoding_save(const sheaf_encoding *encoding, sheaf_value **out) {
    json_t *document;
    SHEAF_SCOPED sheaf_value *text = NULL;
    *out = NULL;
    if (!encoding->features.count && !encoding->classes.known)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_encoding_write(encoding, &document));
    SHEAF_TRY(sheaf_json_to_str(document, &text));
    return sheaf_value_struct(1, SHEAF_WORDS(SHEAF_ENCODING_METADATA), &text, out);
}

sheaf_status sheaf_encoding_load(const sheaf_value *metadata, sheaf_encoding **out) {
    const sheaf_value *text =
        metadata ? sheaf_value_field(metadata, SHEAF_ENCODING_METADATA) : NULL;
    json_auto_t *document = NULL;
    *out = NULL;
    if (!text)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_json_from_str(text, SHEAF_ENCODING_METADATA, &document));
    sheaf_json root = sheaf_json_root(document, SHEAF_ENCODING_METADATA);
    SHEAF_TRY(sheaf_json_job_object(root, "encoding"));
    SHEAF_TRY(sheaf_json_array(sheaf_json_required(root, "features"), 0, SIZE_MAX, &(size_t){0}));
    return sheaf_encoding_read(root, out);
}
