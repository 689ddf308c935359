#include "datasets/uris/file_uri.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "datasets/formats/leaf.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/partition.h"
#include "datasets/remote/query.h"

bool sheaf_is_data_file(const sheaf_fetch *fetch) {
    const char *format = sheaf_query_format(fetch->path);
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
    sheaf_query query;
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

/* Reads the whole file, or this `user` of it. */
static sheaf_status fill(const request *request, const sheaf_client_file *user, contents *self) {
    const sheaf_source *source = &request->query.source;
    const char *root = request->fetch->root;
    if (!user && !strcmp(source->format->entry.name, "leaf"))
        return sheaf_leaf_list((sheaf_location){root, source->x_path}, &self->users);
    SHEAF_TRY(plan_fields(request, &self->rows));
    if (user)
        SHEAF_TRY(sheaf_read_typed_user(root, user, &self->rows));
    else
        SHEAF_TRY((sheaf_source_is_table(source)
                       ? sheaf_read_typed_table
                       : sheaf_read_typed_arrays)(source, root, &self->rows));
    SHEAF_TRY(join_fields(request, self));
    return self->rows.owners ? sheaf_split_by_owner(self->rows.owners, &self->shares) : SHEAF_OK;
}

static sheaf_status load(const request *request, const sheaf_client_file *user, void **out) {
    contents *self = sheaf_object_create(sizeof *self, destroy_contents);
    sheaf_status status = self ? fill(request, user, self) : sheaf_no_memory();
    if (status)
        sheaf_release(self);
    else
        *out = self;
    return status;
}

static sheaf_status load_for_cache(sheaf_cache_key key, const void *request, void **out) {
    (void)key;
    return load(request, NULL, out);
}

/* The clients of one file share one reading of it, for as long as it does not change. */
static sheaf_status load_shared(const request *request, sheaf_cache *cache, void **out) {
    const sheaf_fetch *fetch = request->fetch;
    sheaf_location location = {fetch->root, request->query.source.x_path};
    struct stat facts = {0};
    int descriptor;
    char *type, *key = NULL;
    SHEAF_TRY(sheaf_location_open(location, sheaf_location_is_folder(location), &descriptor));
    fstat(descriptor, &facts);
    close(descriptor);
    SHEAF_TRY(sheaf_type_to_text(fetch->type, &type));
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%.*s#%s %jd %jd.%ld", (int)strcspn(fetch->path, "#"), fetch->path,
                      type, (intmax_t)facts.st_size, (intmax_t)facts.st_ctim.tv_sec,
                      facts.st_ctim.tv_nsec);
    sheaf_status status = sheaf_text_finish(&text, &key);
    if (!status)
        status = sheaf_cache_get(cache, (sheaf_cache_key){fetch->root, sheaf_string_of(key)},
                                 load_for_cache, request, out);
    sheaf_release(key);
    sheaf_release(type);
    return status;
}

/* The table's rows as one batch, which may be empty. */
static sheaf_status take_batch(const request *request, const sheaf_value *sequence,
                               sheaf_value **out) {
    size_t count = request->element->leaf_count;
    sheaf_value **leaves = sheaf_allocate(count, sizeof *leaves);
    sheaf_cursor *cursor = NULL;
    if (!leaves)
        return sheaf_no_memory();
    sheaf_status status = sheaf_sequence_open(sequence, &cursor);
    if (!status)
        status = cursor->next(cursor, NULL, leaves);
    if (!status)
        status = cursor->ended ? sheaf_value_zeros(request->element, out)
                               : sheaf_value_pack(request->element, count, leaves, out);
    sheaf_values_clear(leaves, count);
    sheaf_free(leaves);
    sheaf_release(cursor);
    return status;
}

static sheaf_status present(const request *request, sheaf_table table, sheaf_value **out) {
    bool is_sequence = request->fetch->type->kind == SHEAF_SEQUENCE;
    if (request->query.batch && !(is_sequence && request->has_row_axis))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "\"batch\" needs a sequence of tensors whose first size is ?");
    if (request->has_row_axis)
        table.batch = request->query.batch ? request->query.batch : table.count + 1;
    if (is_sequence)
        return sheaf_sequence_table(request->element, &table, out);
    sheaf_value *sequence;
    SHEAF_TRY(sheaf_sequence_table(request->element, &table, &sequence));
    sheaf_status status = take_batch(request, sequence, out);
    sheaf_release(sequence);
    return status;
}

static sheaf_table all_rows(const contents *self) {
    return (sheaf_table){self->columns, .count = sheaf_tensor_rows(self->rows.fields[0].rows)};
}

static sheaf_status choose(const request *request, const contents *self, sheaf_value **out) {
    const char *name = request->query.client;
    const sheaf_string_table *names = self->users ? self->users->clients : self->rows.clients;
    size_t client;
    if (!name && !self->users)
        return present(request, all_rows(self), out);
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
        return present(
            request,
            (sheaf_table){self->columns, self->shares.order, bounds[0], bounds[1] - bounds[0], 0},
            out);
    }
    char path[PATH_MAX];
    sheaf_client_file slot = sheaf_client_index_file(self->users, client, path);
    void *user = NULL;
    sheaf_status status = load(request, &slot, &user);
    if (user)
        status = present(request, all_rows(user), out);
    sheaf_release(user);
    return status;
}

sheaf_status sheaf_read_data_file(const sheaf_fetch *fetch, sheaf_cache *cache, sheaf_value **out) {
    bool is_sequence = fetch->type->kind == SHEAF_SEQUENCE;
    request request = {fetch, .element = is_sequence ? fetch->type->element : fetch->type};
    const sheaf_type *first = field_at(request.element, 0);
    request.has_row_axis = !is_sequence || (first->kind == SHEAF_TENSOR && first->tensor.rank &&
                                            first->tensor.sizes[0] == SHEAF_ANY_SIZE);
    void *file = NULL;
    sheaf_status status = sheaf_mark_safe(sheaf_query_read(fetch->path, &request.query));
    if (!status)
        status = request.query.client ? load_shared(&request, cache, &file)
                                      : load(&request, NULL, &file);
    if (file)
        status = choose(&request, file, out);
    sheaf_release(file);
    sheaf_query_clear(&request.query);
    return status;
}
