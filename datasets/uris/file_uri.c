#include "datasets/uris/file_uri.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "datasets/formats/leaf.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/json_builder.h"
#include "datasets/partition.h"

/* The parts of the URI. */
typedef struct query {
    json_t *document; /* the path and the options, as a job would write them */
    sheaf_source source;
    size_t batch; /* 0 unless it is given */
    char *client; /* or NULL */
} query;

/* The format that the URI's path suggests, or NULL. */
static const char *format_of_uri(const char *uri) {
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
    SHEAF_SCOPED char *text = NULL;
    SHEAF_TRY(take_decoded(next, ends, &text));
    *out = is_text ? NULL : json_loads(text, JSON_DECODE_ANY, NULL);
    return *out ? SHEAF_OK : to_json(text, strlen(text), out);
}

/* Commas separate the names of columns. */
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
    json_auto_t *name = NULL;
    json_auto_t *value = NULL;
    SHEAF_TRY(take_item(next, "=&#", true, &name));
    const char *key = json_string_value(name);
    if (**next != '=')
        return sheaf_fail(SHEAF_INVALID, "the option \"%s\" has no value", key);
    ++*next;
    SHEAF_TRY(take_value(next, key, &value));
    return json_object_set(document, key, value) ? sheaf_no_memory() : SHEAF_OK;
}

static sheaf_status add_path(const char *uri, query *query) {
    const char *format = json_string_value(json_object_get(query->document, "format"));
    format = format ? format : format_of_uri(uri);
    if (!format)
        return sheaf_fail(SHEAF_INVALID,
                          "the name does not tell the format; add ?format=csv or the like");
    const char *key = sheaf_format_path_key(format);
    json_t *path = NULL;
    SHEAF_TRY(to_json(uri, strcspn(uri, "?#"), &path));
    query->document = sheaf_json_put(query->document, key, path);
    query->document =
        sheaf_json_put(query->document, "format", query->document ? json_string(format) : NULL);
    return query->document ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status read_query(const char *uri, query *out) {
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
    if (!out->source.format->read_typed)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "only a job can read the format %s",
                               out->source.format->name);
    sheaf_dialect_set_charset_option(&out->source.dialect, "?encoding=NAME");
    return SHEAF_OK;
}

static void clear_query(query *query) {
    sheaf_source_clear(&query->source);
    sheaf_release(query->client);
    json_decref(query->document);
}

bool sheaf_is_data_file(const sheaf_fetch *fetch) {
    const char *format = format_of_uri(fetch->path);
    if (strstr(fetch->path, "?format=") || strstr(fetch->path, "&format="))
        return true;
    if (!format || strpbrk(fetch->path, "?#"))
        return format;
    if (sheaf_file_has_extension(fetch->path, ".npy"))
        return fetch->type->kind == SHEAF_SEQUENCE;
    return strcmp(format, "leaf") != 0;
}

/* What a fetch asks for. */
typedef struct request {
    const sheaf_fetch *fetch;
    const query *query;
    const sheaf_type *element; /* a sequence's, or else the whole type */
    bool has_row_axis;         /* in each of its tensors */
} request;

/* An object: a file that has been read. */
typedef struct contents {
    sheaf_typed_rows rows;
    sheaf_value *columns; /* the fields' rows, in the shape of the element */
    sheaf_shares shares;
    sheaf_client_index *users; /* of LEAF, whose rows are not read yet */
} contents;

static void destroy_contents(void *object) {
    contents *self = object;
    for (size_t i = 0; i < self->rows.count; i++)
        sheaf_release(self->rows.fields[i].rows);
    sheaf_free(self->rows.fields);
    sheaf_release(self->rows.owners);
    sheaf_release(self->rows.clients);
    sheaf_release(self->columns);
    sheaf_shares_clear(&self->shares);
    sheaf_release(self->users);
}

static const sheaf_type *field_at(const sheaf_type *element, size_t index) {
    return element->kind == SHEAF_STRUCT && element->fields.count ? element->fields.types[index]
                                                                  : element;
}

static sheaf_status plan_field(const request *request, size_t index, sheaf_typed_field *out) {
    const sheaf_type *element = request->element, *type = field_at(element, index);
    size_t first = request->has_row_axis;
    bool fits = type->kind == SHEAF_TENSOR && type->tensor.rank >= first &&
                type->tensor.rank - first < SHEAF_MAX_RANK;
    if (fits && first && request->fetch->type->kind == SHEAF_SEQUENCE)
        fits = type->tensor.sizes[0] == SHEAF_ANY_SIZE;
    for (size_t axis = first; fits && axis < type->tensor.rank; axis++) {
        fits = type->tensor.sizes[axis] > 0;
        out->row.sizes[out->row.rank++] = type->tensor.sizes[axis];
    }
    if (!fits)
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "a data file cannot give %s: it gives a sequence of rows such as "
            "<a=int32,b=float32[2]>*, "
            "one of batches such as <a=int32[?],b=float32[?,2]>*, or all its rows as one batch",
            sheaf_label(request->fetch->type).text);
    out->name = element->kind == SHEAF_STRUCT ? sheaf_names_at(element->fields.names, index) : NULL;
    out->dtype = type->tensor.dtype;
    return SHEAF_OK;
}

static sheaf_status plan_fields(const request *request, sheaf_typed_rows *rows) {
    const sheaf_type *element = request->element;
    size_t count =
        element->kind == SHEAF_STRUCT && element->fields.count ? element->fields.count : 1;
    rows->fields = sheaf_allocate(count, sizeof *rows->fields);
    if (!rows->fields)
        return sheaf_no_memory();
    rows->count = count;
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(plan_field(request, i, &rows->fields[i]));
    return SHEAF_OK;
}

static sheaf_status join_fields(const request *request, contents *self) {
    const sheaf_typed_field *fields = self->rows.fields;
    if (request->element->kind != SHEAF_STRUCT) {
        self->columns = sheaf_retain(fields[0].rows);
        return SHEAF_OK;
    }
    sheaf_value *begun;
    sheaf_status status = SHEAF_OK;
    SHEAF_TRY(sheaf_struct_begin(self->rows.count, request->element->fields.names, &begun));
    for (size_t i = 0; i < self->rows.count && !status; i++) {
        begun->fields.values[i] = sheaf_retain(fields[i].rows);
        if (sheaf_tensor_rows(fields[i].rows) != sheaf_tensor_rows(fields[0].rows))
            status =
                sheaf_fail(SHEAF_INVALID, "one array has %zu rows, but another has %zu",
                           sheaf_tensor_rows(fields[0].rows), sheaf_tensor_rows(fields[i].rows));
    }
    return sheaf_struct_finish(begun, status, &self->columns);
}

/* Reads this `user` of the file; or without one the whole file, or only its list of users. The
 * caller releases `out` even if this fails. */
static sheaf_status load(const request *request, const sheaf_client_file *user, contents **out) {
    const sheaf_source *source = &request->query->source;
    const char *root = request->fetch->root;
    contents *self = *out = sheaf_object_create(sizeof *self, destroy_contents);
    if (!self)
        return sheaf_no_memory();
    if (!user && source->format->list)
        return source->format->list((sheaf_location){root, source->x_path}, &self->users);
    SHEAF_TRY(plan_fields(request, &self->rows));
    SHEAF_TRY(source->format->read_typed(
        source, root, user ? user : &(sheaf_client_file){.path = source->x_path}, &self->rows));
    SHEAF_TRY(join_fields(request, self));
    return self->rows.owners ? sheaf_split_by_owner(self->rows.owners, &self->shares) : SHEAF_OK;
}

static sheaf_status load_whole(sheaf_cache_key key, const void *request, void **out) {
    (void)key;
    SHEAF_SCOPED contents *file = NULL;
    SHEAF_TRY(load(request, NULL, &file));
    *out = SHEAF_TAKE(file);
    return SHEAF_OK;
}

/* The clients of one file share one reading of it, for as long as it does not change. */
static sheaf_status load_shared(const request *request, sheaf_cache *cache, void **out) {
    const sheaf_fetch *fetch = request->fetch;
    sheaf_location location = {fetch->root, request->query->source.x_path};
    struct stat facts = {0};
    int descriptor;
    SHEAF_SCOPED char *type = NULL;
    SHEAF_SCOPED char *key = NULL;
    SHEAF_TRY(sheaf_location_open(location, sheaf_location_is_folder(location), &descriptor));
    fstat(descriptor, &facts);
    close(descriptor);
    SHEAF_TRY(sheaf_type_to_text(fetch->type, &type));
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%.*s#%s %jd %jd.%ld", (int)strcspn(fetch->path, "#"), fetch->path,
                      type, (intmax_t)facts.st_size, (intmax_t)facts.st_ctim.tv_sec,
                      facts.st_ctim.tv_nsec);
    SHEAF_TRY(sheaf_text_finish(&text, &key));
    return sheaf_cache_get(cache, (sheaf_cache_key){fetch->root, sheaf_string_of(key)}, load_whole,
                           request, out);
}

/* The sequence's rows as one batch, which may be empty. */
static sheaf_status take_batch(const request *request, const sheaf_value *sequence,
                               sheaf_value **out) {
    size_t count = request->element->leaf_count;
    SHEAF_SCOPED_MEMORY sheaf_value **leaves = sheaf_allocate(count, sizeof *leaves);
    SHEAF_SCOPED sheaf_cursor *cursor = NULL;
    if (!leaves)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_sequence_open(sequence, &cursor));
    sheaf_status status = cursor->next(cursor, NULL, leaves);
    if (!status)
        status = cursor->ended ? sheaf_value_zeros(request->element, out)
                               : sheaf_value_pack(request->element, count, leaves, out);
    sheaf_values_clear(leaves, count);
    return status;
}

static sheaf_status shape_rows(const request *request, sheaf_table table, sheaf_value **out) {
    bool is_sequence = request->fetch->type->kind == SHEAF_SEQUENCE;
    if (request->query->batch && !(is_sequence && request->has_row_axis))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "\"batch\" needs a sequence of tensors whose first size is ?");
    if (request->has_row_axis)
        table.batch = request->query->batch ? request->query->batch : table.count + 1;
    if (is_sequence)
        return sheaf_sequence_table(request->element, &table, out);
    SHEAF_SCOPED sheaf_value *sequence = NULL;
    SHEAF_TRY(sheaf_sequence_table(request->element, &table, &sequence));
    return take_batch(request, sequence, out);
}

static sheaf_table all_rows(const contents *self) {
    return (sheaf_table){self->columns, .count = sheaf_tensor_rows(self->rows.fields[0].rows)};
}

static sheaf_status choose(const request *request, const contents *self, sheaf_value **out) {
    const char *name = request->query->client;
    const sheaf_string_table *names = self->users ? self->users->clients : self->rows.clients;
    size_t client;
    if (!name && !self->users)
        return shape_rows(request, all_rows(self), out);
    if (!names)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "the file names no clients; for a table, add ?client=COLUMN");
    if (!name || !sheaf_string_table_find(names, sheaf_string_of(name), &client))
        return sheaf_with_safe_message(sheaf_fail(SHEAF_INVALID,
                                                  "expected one of the clients after a #: %s",
                                                  sheaf_string_table_list(names).text),
                                       "expected one of the file's clients after a #");
    if (!self->users) {
        const size_t *bounds = self->shares.bounds->numbers + client;
        return shape_rows(
            request,
            (sheaf_table){self->columns, self->shares.order, bounds[0], bounds[1] - bounds[0], 0},
            out);
    }
    char path[PATH_MAX];
    sheaf_client_file file = sheaf_client_index_file(self->users, client, path);
    SHEAF_SCOPED contents *user = NULL;
    SHEAF_TRY(load(request, &file, &user));
    return shape_rows(request, all_rows(user), out);
}

sheaf_status sheaf_read_data_file(const sheaf_fetch *fetch, sheaf_cache *cache, sheaf_value **out) {
    bool is_sequence = fetch->type->kind == SHEAF_SEQUENCE;
    SHEAF_SCOPED_WITH(clear_query) query query = {0};
    SHEAF_SCOPED void *file = NULL;
    request request = {fetch, &query, .element = is_sequence ? fetch->type->element : fetch->type};
    const sheaf_type *first = field_at(request.element, 0);
    request.has_row_axis = !is_sequence || (first->kind == SHEAF_TENSOR && first->tensor.rank &&
                                            first->tensor.sizes[0] == SHEAF_ANY_SIZE);
    sheaf_status status = read_query(fetch->path, &query);
    if (status || !query.source.format)
        return sheaf_mark_safe(status);
    if (query.client)
        SHEAF_TRY(load_shared(&request, cache, &file));
    else
        SHEAF_TRY(load_whole((sheaf_cache_key){0}, &request, &file));
    return choose(&request, file, out);
}
