/* Places in a document, and what they hold. Parsing is in parse.c. */
#include "serialization/json/document.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "serialization/utf8.h"
#include "values/decimal.h"

enum {
    MOST_EDITS_OF_A_TYPO = 2
};

sheaf_json sheaf_json_root(json_t *document, const char *file) {
    return (sheaf_json){.value = document, .file = file};
}

/* Adds a step to the path. A path that grows too long keeps its end, which says the most. */
static sheaf_json descend(sheaf_json place, json_t *value, const char *mark, const char *step) {
    char path[2 * sizeof place.path];
    size_t length = (size_t)snprintf(path, sizeof path, "%s%s%s", place.path, mark, step);
    size_t dropped = length < sizeof place.path ? 0 : length + 1 - sizeof place.path;
    place.key_start = (uint8_t)(length - dropped - strlen(step));
    memcpy(place.path, path + dropped, length - dropped + 1);
    if (dropped)
        memset(place.path, '.', strlen("..."));
    place.value = value;
    place.optional = place.nullable = false;
    return place;
}

sheaf_json sheaf_json_required(sheaf_json object, const char *key) {
    return descend(object, json_object_get(object.value, key), *object.path ? "." : "",
                   sheaf_excerpt_of(key, strlen(key)).text);
}

sheaf_json sheaf_json_optional(sheaf_json object, const char *key) {
    sheaf_json place = sheaf_json_required(object, key);
    place.optional = true;
    return place;
}

sheaf_json sheaf_json_nullable(sheaf_json object, const char *key) {
    sheaf_json place = sheaf_json_optional(object, key);
    place.nullable = true;
    if (json_is_null(place.value))
        place.value = NULL;
    return place;
}

sheaf_json sheaf_json_item(sheaf_json array, size_t index) {
    char step[24];
    snprintf(step, sizeof step, "[%zu]", index);
    return descend(array, json_array_get(array.value, index), "", step);
}

/* They are kept under the path of the object, and then the key. One that there is no memory for is
 * left out, and so equals nothing. */
void sheaf_json_note_default(sheaf_json place, const char *format, ...) {
    if (!place.defaults)
        return;
    size_t length = place.key_start ? place.key_start - strlen(".") : 0;
    if (!json_object_getn(place.defaults, place.path, length))
        json_object_setn_new(place.defaults, place.path, length, json_object());
    va_list arguments;
    va_start(arguments, format);
    json_object_set_new(json_object_getn(place.defaults, place.path, length),
                        place.path + place.key_start, json_vpack_ex(NULL, 0, format, arguments));
    va_end(arguments);
}

sheaf_status sheaf_json_fill_defaults(sheaf_json place) {
    const char *key;
    json_t *value,
        *own = json_is_object(place.value) ? json_object_get(place.defaults, place.path) : NULL;
    json_object_foreach(own, key, value) {
        if (!sheaf_json_nullable(place, key).value && json_object_set(place.value, key, value))
            return sheaf_no_memory();
    }
    json_object_foreach(place.value, key, value) {
        SHEAF_TRY(sheaf_json_fill_defaults(sheaf_json_required(place, key)));
    }
    for (size_t i = 0; i < json_array_size(place.value); i++)
        SHEAF_TRY(sheaf_json_fill_defaults(sheaf_json_item(place, i)));
    return SHEAF_OK;
}

sheaf_status sheaf_json_annotate(sheaf_json place, sheaf_status status) {
    if (*place.path)
        status = sheaf_annotate(status, "%s", place.path);
    return place.file ? sheaf_annotate(status, "%s", place.file) : status;
}

sheaf_status sheaf_json_fail(sheaf_json place, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return sheaf_json_annotate(place, sheaf_fail(SHEAF_INVALID, "%s", cause));
}

static sheaf_decimal decimal_of(const json_t *number) {
    if (json_is_real(number))
        return sheaf_decimal_of_real(SHEAF_FLOAT64, json_real_value(number));
    sheaf_number whole = sheaf_number_of_integer(json_integer_value(number));
    return sheaf_decimal_of_whole(whole.negative, whole.magnitude);
}

static sheaf_excerpt excerpt_of(const json_t *string) {
    return sheaf_excerpt_of(json_string_value(string), json_string_length(string));
}

sheaf_status sheaf_json_expected(sheaf_json place, const char *wanted) {
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    const json_t *found = place.value;
    if (!found)
        return sheaf_json_fail(place, "missing; expected %s", wanted);
    if (json_is_string(found))
        return sheaf_json_fail(place, "expected %s, found \"%s\"", wanted, excerpt_of(found).text);
    if (json_is_number(found))
        return sheaf_json_fail(place, "expected %s, found %s", wanted, decimal_of(found).text);
    return sheaf_json_fail(place, "expected %s, found %s", wanted, kinds[json_typeof(found)]);
}

static bool is_left_out(const sheaf_json *place) {
    return place->optional && !place->value;
}

/* A table whose rows start with a name. */
typedef struct word_table {
    const char *rows;
    size_t count, stride;
} word_table;

static const char *word_at(word_table table, size_t index) {
    return *(const char *const *)(table.rows + index * table.stride);
}

static bool find_word(word_table table, const char *word, size_t *out) {
    for (size_t i = 0; i < table.count; i++)
        if (!strcmp(word, word_at(table, i))) {
            *out = i;
            return true;
        }
    return false;
}

/* Suggests the nearest word if it was likely meant, and lists them all unless it is a typo. */
static sheaf_status refuse_word(sheaf_json place, word_table table, bool is_key, const char *word) {
    sheaf_suggestion suggestion = {.word = word};
    for (size_t i = 0; i < table.count; i++)
        sheaf_suggestion_consider(&suggestion, word_at(table, i));
    sheaf_text text = {0};
    sheaf_text_printf(&text, "unknown %s \"%s\"; ", is_key ? "key" : "name",
                      sheaf_excerpt_of(word, strlen(word)).text);
    bool is_typo = suggestion.is_likely && suggestion.edits <= MOST_EDITS_OF_A_TYPO;
    const char *heading = is_key ? "keys here are: " : "choices are: ";
    if (!suggestion.nearest)
        sheaf_text_put(&text, "none is allowed here");
    else if (suggestion.is_likely)
        sheaf_text_printf(&text, "did you mean \"%s\"?", suggestion.nearest);
    if (suggestion.nearest && !is_typo)
        sheaf_text_put(&text, suggestion.is_likely ? " The " : "the ");
    for (size_t i = 0; !is_typo && i < table.count; i++)
        sheaf_text_printf(&text, "%s%s", i ? ", " : heading, word_at(table, i));
    return sheaf_json_annotate(place, sheaf_text_fail(&text, SHEAF_INVALID));
}

sheaf_status sheaf_json_object(sheaf_json place, const char *const *keys) {
    if (is_left_out(&place)) {
        if (!place.nullable)
            sheaf_json_note_default(place, "{}");
        return SHEAF_OK;
    }
    if (!json_is_object(place.value))
        return sheaf_json_expected(place, "an object");
    if (!keys)
        return SHEAF_OK;
    word_table table = {(const char *)keys, 0, sizeof *keys};
    while (keys[table.count])
        table.count++;
    size_t index;
    for (void *entry = json_object_iter(place.value); entry;
         entry = json_object_iter_next(place.value, entry)) {
        const char *key = json_object_iter_key(entry);
        if (!find_word(table, key, &index))
            return refuse_word(place, table, true, key);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_json_array(sheaf_json place, size_t least, size_t most, size_t *out) {
    if (is_left_out(&place)) {
        if (!place.nullable)
            sheaf_json_note_default(place, "[]");
        return SHEAF_OK;
    }
    if (!json_is_array(place.value))
        return sheaf_json_expected(place, "an array");
    size_t count = json_array_size(place.value), bound = count < least ? least : most;
    if (count < least || count > most) {
        const char *side = count < least ? "at least " : "at most ";
        return sheaf_json_fail(place, "expected %s%zu item%s, found %zu", least == most ? "" : side,
                               bound, bound == 1 ? "" : "s", count);
    }
    *out = count;
    return SHEAF_OK;
}

/* A real counts only while a float64 can tell it from the next whole number. */
static bool to_whole(const json_t *value, int64_t *out) {
    double real = json_real_value(value);
    bool whole_real = json_is_real(value) && fabs(real) < 0x1p53 && real == floor(real);
    *out = whole_real ? (int64_t)real : json_integer_value(value);
    return whole_real || json_is_integer(value);
}

sheaf_status sheaf_json_integer(sheaf_json place, int64_t least, int64_t most, int64_t *out) {
    if (is_left_out(&place)) {
        if (*out >= least && *out <= most)
            sheaf_json_note_default(place, "I", (json_int_t)*out);
        return SHEAF_OK;
    }
    int64_t whole;
    if (to_whole(place.value, &whole) && whole >= least && whole <= most) {
        *out = whole;
        return SHEAF_OK;
    }
    char wanted[80] = "a whole number";
    if (most < INT64_MAX)
        snprintf(wanted, sizeof wanted, "a whole number from %" PRId64 " to %" PRId64, least, most);
    else if (least > INT64_MIN)
        snprintf(wanted, sizeof wanted, "a whole number of at least %" PRId64, least);
    return sheaf_json_expected(place, wanted);
}

/* A bound as a person would write it, without ".0". */
static sheaf_decimal spell_bound(double bound) {
    sheaf_number number = sheaf_number_of_real(bound);
    return number.exact ? sheaf_decimal_of_whole(number.negative, number.magnitude)
                        : sheaf_decimal_of_real(SHEAF_FLOAT64, bound);
}

static sheaf_status expected_real(sheaf_json place, sheaf_interval interval) {
    char low[64] = "", high[64] = "", wanted[160];
    if (isfinite(interval.least))
        snprintf(low, sizeof low, " %s %s", interval.without_least ? "above" : "of at least",
                 spell_bound(interval.least).text);
    if (isfinite(interval.most))
        snprintf(high, sizeof high, " %s %s", interval.without_most ? "below" : "up to",
                 spell_bound(interval.most).text);
    snprintf(wanted, sizeof wanted, "a number%s%s%s", low, *low && *high ? " and" : "", high);
    return sheaf_json_expected(place, wanted);
}

static bool is_within(double real, sheaf_interval interval) {
    return (interval.without_least ? real > interval.least : real >= interval.least) &&
           (interval.without_most ? real < interval.most : real <= interval.most);
}

sheaf_status sheaf_json_real(sheaf_json place, sheaf_interval interval, double *out) {
    if (is_left_out(&place)) {
        if (is_within(*out, interval))
            sheaf_json_note_default(place, "f", *out);
        return SHEAF_OK;
    }
    double real = json_number_value(place.value);
    if (!json_is_number(place.value) || !is_within(real, interval))
        return expected_real(place, interval);
    *out = real;
    return SHEAF_OK;
}

sheaf_status sheaf_json_boolean(sheaf_json place, bool *out) {
    if (is_left_out(&place)) {
        sheaf_json_note_default(place, "b", *out);
        return SHEAF_OK;
    }
    if (!json_is_boolean(place.value))
        return sheaf_json_expected(place, "true or false");
    *out = json_is_true(place.value);
    return SHEAF_OK;
}

sheaf_status sheaf_json_string(sheaf_json place, const char **out) {
    if (is_left_out(&place)) {
        if (*out)
            sheaf_json_note_default(place, "s", *out);
        return SHEAF_OK;
    }
    const char *string = json_string_value(place.value);
    if (!string || strlen(string) != json_string_length(place.value))
        return sheaf_json_expected(place, string ? "a string without NULs" : "a string");
    *out = string;
    return SHEAF_OK;
}

sheaf_status sheaf_json_drop_schema(sheaf_json root) {
    const char *schema = NULL;
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(root, "$schema"), &schema));
    json_object_del(root.value, "$schema");
    return SHEAF_OK;
}

sheaf_status sheaf_json_choice(sheaf_json place, const void *rows, size_t count, size_t stride,
                               size_t *out) {
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_string(place, &name));
    word_table table = {rows, count, stride};
    if (!name)
        sheaf_json_note_default(place, "s", word_at(table, *out));
    if (!name || find_word(table, name, out))
        return SHEAF_OK;
    return refuse_word(place, table, false, name);
}
