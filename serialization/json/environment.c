#include "serialization/json/environment.h"

#include <stdlib.h>
#include <string.h>

#include "serialization/utf8.h"
#include "values/decimal.h"

#define KEY "$env"

/* The way down from the root. Unlike a place it is small, which matters in a very deep document. */
typedef struct step {
    const struct step *parent; /* NULL at the root */
    json_t *value;
    const char *key; /* NULL in an array */
    size_t index;
} step;

static __attribute__((noinline)) void go_down(sheaf_json *place, const step *next) {
    *place =
        next->key ? sheaf_json_required(*place, next->key) : sheaf_json_item(*place, next->index);
}

static void follow(sheaf_json *place, const step *last) {
    if (!last->parent)
        return;
    follow(place, last->parent);
    go_down(place, last);
}

/* As sheaf_json_expected would quote it. */
static sheaf_status note_number(sheaf_redactions *read, const char *name, const json_t *value) {
    sheaf_number whole = sheaf_number_of_integer(json_integer_value(value));
    sheaf_decimal decimal = json_is_real(value)
                                ? sheaf_decimal_of_real(SHEAF_FLOAT64, json_real_value(value))
                                : sheaf_decimal_of_whole(whole.negative, whole.magnitude);
    return sheaf_redactions_add(read, name, decimal.text, true);
}

static sheaf_status note(sheaf_redactions *read, const char *name, json_t *value) {
    if (json_is_string(value))
        return sheaf_redactions_add(read, name, json_string_value(value), false);
    if (json_is_number(value))
        return note_number(read, name, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        SHEAF_TRY(note(read, name, json_array_get(value, i)));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        SHEAF_TRY(note(read, name, json_object_iter_value(at)));
    return SHEAF_OK;
}

/* Text in quotes keeps them, since a password may have any characters. */
static sheaf_status value_of(const char *text, bool is_string, json_t **out) {
    json_auto_t *parsed = NULL;
    if (!is_string) {
        sheaf_status status = sheaf_json_parse(text, strlen(text), KEY, &parsed);
        if (sheaf_status_code(status) == SHEAF_NO_MEMORY)
            return status;
        sheaf_release(status);
    }
    *out = parsed && !json_is_string(parsed) ? json_incref(parsed) : json_string(text);
    return *out ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status read_variable(sheaf_json place, sheaf_redactions *read, json_t **out) {
    static const char *const forms[] = {"string"};
    sheaf_json named = sheaf_json_required(place, KEY), as = sheaf_json_optional(place, "as");
    const char *name = "";
    size_t form = 0;
    SHEAF_TRY(sheaf_json_object(place, SHEAF_WORDS(KEY, "as")));
    SHEAF_TRY(sheaf_json_string(named, &name));
    SHEAF_TRY(SHEAF_JSON_CHOICE(as, forms, &form));
    if (!*name || strchr(name, '='))
        return sheaf_json_fail(named, "expected the name of an environment variable");
    const char *text = secure_getenv(name);
    if (!text || sheaf_utf8_valid_run(text, strlen(text)) != strlen(text))
        return sheaf_json_fail(place, "the environment variable %s is not %s",
                               sheaf_excerpt_of(name, strlen(name)).text, text ? "UTF-8" : "set");
    SHEAF_TRY(value_of(text, as.value, out));
    return note(read, name, *out);
}

static __attribute__((noinline)) sheaf_status replace(const sheaf_json *root, const step *at,
                                                      sheaf_redactions *read) {
    sheaf_json place = *root;
    follow(&place, at);
    json_auto_t *value = NULL;
    SHEAF_TRY(read_variable(place, read, &value));
    int failed = at->key ? json_object_set(at->parent->value, at->key, value)
                         : json_array_set(at->parent->value, at->index, value);
    return failed ? sheaf_no_memory() : SHEAF_OK;
}

static sheaf_status expand(const sheaf_json *root, const step *at, sheaf_redactions *read) {
    json_t *value = at->value;
    if (at->parent && json_object_get(value, KEY))
        return replace(root, at, read);
    for (size_t i = 0; i < json_array_size(value); i++)
        SHEAF_TRY(expand(root, &(step){at, json_array_get(value, i), NULL, i}, read));
    for (void *each = json_object_iter(value); each; each = json_object_iter_next(value, each))
        SHEAF_TRY(expand(
            root, &(step){at, json_object_iter_value(each), json_object_iter_key(each), 0}, read));
    return SHEAF_OK;
}

sheaf_status sheaf_json_expand_environment(sheaf_json root, sheaf_redactions *read) {
    return expand(&root, &(step){.value = root.value}, read);
}
