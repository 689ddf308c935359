#include "datasets/remote/query.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/json_builder.h"

const char *sheaf_query_format(const char *uri) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)strcspn(uri, "?#"), uri);
    return sheaf_format_of_path(path);
}

/* Takes text up to one of `ends`, and turns each %XX into its byte. */
static sheaf_status take_decoded(const char **next, const char *ends, char **out) {
    sheaf_text text = {0};
    for (const char *end = *next + strcspn(*next, ends); *next < end; ++*next) {
        char byte = **next;
        if (byte == '%' && strspn(*next + 1, "0123456789abcdefABCDEF") >= 2) {
            byte = (char)strtol((char[]){(*next)[1], (*next)[2], 0}, NULL, 16);
            *next += 2;
        }
        sheaf_text_write(&text, &byte, 1);
    }
    return sheaf_text_finish(&text, out);
}

static sheaf_status to_json(const char *text, size_t size, json_t **out) {
    if (!sheaf_json_can_hold((sheaf_string){text, size}))
        return sheaf_fail(SHEAF_INVALID, "the URI is not UTF-8");
    *out = json_stringn(text, size);
    return *out ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status take_item(const char **next, const char *ends, bool is_text, json_t **out) {
    char *text;
    SHEAF_TRY(take_decoded(next, ends, &text));
    *out = is_text ? NULL : json_loads(text, JSON_DECODE_ANY, NULL);
    sheaf_status status = *out ? SHEAF_OK : to_json(text, strlen(text), out);
    sheaf_release(text);
    return status;
}

/* Commas part the names of columns. */
static sheaf_status take_value(const char **next, const char *key, json_t **out) {
    bool is_text = strcmp(key, "skip") != 0 && strcmp(key, "rows") != 0 &&
                   strcmp(key, "header") != 0 && strcmp(key, "batch") != 0;
    if (strcmp(key, "features") != 0 && strcmp(key, "label") != 0)
        return take_item(next, "&#", is_text, out);
    for (*out = json_array();; ++*next) {
        json_t *name = NULL;
        SHEAF_TRY(take_item(next, ",&#", true, &name));
        *out = sheaf_json_append(*out, name);
        if (**next != ',')
            return *out ? SHEAF_OK : sheaf_no_memory();
    }
}

static sheaf_status take_option(const char **next, json_t *document) {
    json_t *name = NULL, *value = NULL;
    SHEAF_TRY(take_item(next, "=&#", true, &name));
    const char *key = json_string_value(name);
    sheaf_status status =
        **next == '=' ? SHEAF_OK : sheaf_fail(SHEAF_INVALID, "the option \"%s\" has no value", key);
    *next += !status;
    if (!status)
        status = take_value(next, key, &value);
    if (!status && json_object_set(document, key, value))
        status = sheaf_no_memory();
    json_decref(value);
    json_decref(name);
    return status;
}

static sheaf_status add_path(const char *uri, sheaf_query *query) {
    const char *format = json_string_value(json_object_get(query->document, "format"));
    format = format ? format : sheaf_query_format(uri);
    if (!format)
        return sheaf_fail(SHEAF_INVALID,
                          "the name does not tell the format; add ?format=csv or the like");
    const char *key = !strcmp(format, "npy") || !strcmp(format, "idx") ? "x" : "path";
    json_t *path = NULL;
    SHEAF_TRY(to_json(uri, strcspn(uri, "?#"), &path));
    query->document = sheaf_json_put(query->document, key, path);
    query->document =
        sheaf_json_put(query->document, "format", query->document ? json_string(format) : NULL);
    return query->document ? SHEAF_OK : sheaf_no_memory();
}

sheaf_status sheaf_query_read(const char *uri, sheaf_query *out) {
    const char *next = uri + strcspn(uri, "?#");
    out->document = json_object();
    if (!out->document)
        return sheaf_no_memory();
    while (*next && *next++ != '#')
        SHEAF_TRY(take_option(&next, out->document));
    if (strchr(uri, '#'))
        SHEAF_TRY(take_decoded(&next, "", &out->client));
    SHEAF_TRY(add_path(uri, out));
    sheaf_json root = sheaf_json_root(out->document, NULL);
    SHEAF_TRY(sheaf_json_count(sheaf_json_optional(root, "batch"), 1, &out->batch));
    json_object_del(out->document, "batch");
    SHEAF_TRY(sheaf_source_read(root, &out->source));
    sheaf_dialect_set_charset_option(&out->source.dialect, "?encoding=NAME");
    return SHEAF_OK;
}

void sheaf_query_clear(sheaf_query *query) {
    sheaf_source_clear(&query->source);
    sheaf_release(query->client);
    json_decref(query->document);
}
