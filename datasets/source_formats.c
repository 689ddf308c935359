#include "datasets/source_formats.h"

#include <string.h>

#include "datasets/array_examples.h"
#include "datasets/error_places.h"
#include "datasets/formats/idx.h"
#include "datasets/formats/leaf.h"
#include "datasets/formats/next_bytes.h"
#include "datasets/formats/numpy.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/tables/table_reader.h"
#include "datasets/uri_source.h"
#include "datasets/uris/file_uri.h"

sheaf_precision sheaf_feature_precision(const sheaf_reading *reading) {
    const sheaf_input_spec *input_spec = reading->input_spec;
    if (input_spec->is_rounded)
        return SHEAF_SINGLE;
    if (input_spec->dtypes)
        return SHEAF_EXACT;
    return input_spec->vocabulary || sheaf_encoding_uses_moments(reading->known_encoding)
               ? SHEAF_DOUBLE
               : SHEAF_SINGLE;
}

sheaf_precision sheaf_label_precision(const sheaf_reading *reading) {
    bool has_many = sheaf_input_spec_classes(reading->input_spec) > SHEAF_EXACT_IN_FLOAT32;
    return has_many && !reading->input_spec->is_rounded ? SHEAF_DOUBLE : SHEAF_SINGLE;
}

static sheaf_status read_pair(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(sheaf_json_path(sheaf_json_required(place, "x"), &source->x_path));
    return sheaf_json_path(sheaf_json_optional(place, "y"), &source->y_path);
}

sheaf_status sheaf_source_read_array(const sheaf_source *source, sheaf_location file,
                                     sheaf_value **out) {
    SHEAF_SCOPED sheaf_input *input = NULL;
    SHEAF_TRY(sheaf_input_open(file, &input));
    return source->format->read_array(input, out);
}

/* Puts the file's `path` before an error. The safe message gets `named`, the job's path, because a
 * file in a folder has its client's name. An error without a safe message gets a generic one. */
static sheaf_status name_path(const sheaf_source *source, const char *named, const char *path,
                              sheaf_status status) {
    if (sheaf_status_code(status) == SHEAF_INVALID && !status->safe)
        status = sheaf_with_safe_message(status, "it cannot be read as %s", source->format->name);
    return sheaf_annotate_apart(status, sheaf_file_label(path), named);
}

static sheaf_status name_file(const sheaf_source *source, const char *path, sheaf_status status) {
    if (!status)
        return SHEAF_OK;
    status = name_path(source, source->x_path, path, status);
    if (!*source->place.path) /* it is no part of a job, whose key would help to find it */
        return status;
    return sheaf_annotate_key(sheaf_json_required(source->place, "path"), status);
}

static sheaf_status load_array(const sheaf_reading *reading, const char *key, const char *path,
                               sheaf_value **out) {
    sheaf_json place = sheaf_json_required(reading->source->place, key);
    if (!path)
        return sheaf_mark_safe(sheaf_json_expected(place, "the path of a file"));
    sheaf_status status =
        sheaf_source_read_array(reading->source, (sheaf_location){reading->root, path}, out);
    return sheaf_annotate_key(place, name_path(reading->source, path, path, status));
}

static sheaf_status load_pair(const sheaf_reading *reading, const sheaf_client_file *file,
                              sheaf_raw_examples *out) {
    const char *y_path = reading->source->y_path;
    SHEAF_TRY(load_array(reading, "x", file->path, &out->x));
    if (y_path || reading->input_spec->labels)
        SHEAF_TRY(load_array(reading, "y", y_path, &out->y));
    return sheaf_annotate_key(reading->source->place, sheaf_raw_examples_of_arrays(reading, out));
}

static sheaf_status read_path(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(sheaf_json_path(sheaf_json_required(place, "path"), &source->x_path));
    source->y_path = sheaf_retain(source->x_path);
    return SHEAF_OK;
}

static sheaf_status read_archive(const sheaf_reading *reading, const char *path,
                                 sheaf_raw_examples *out) {
    SHEAF_SCOPED sheaf_npz *npz = NULL;
    SHEAF_TRY(sheaf_npz_open((sheaf_location){reading->root, path}, &npz));
    SHEAF_TRY(sheaf_npz_read(npz, "x", &out->x));
    if (reading->input_spec->labels || sheaf_npz_has(npz, "y"))
        SHEAF_TRY(sheaf_npz_read(npz, "y", &out->y));
    if (sheaf_npz_has(npz, "client"))
        SHEAF_TRY(sheaf_npz_read(npz, "client", &out->owners));
    return sheaf_raw_examples_of_arrays(reading, out);
}

static sheaf_status load_npz(const sheaf_reading *reading, const sheaf_client_file *file,
                             sheaf_raw_examples *out) {
    return name_file(reading->source, file->path, read_archive(reading, file->path, out));
}

static sheaf_status load_text(const sheaf_reading *reading, const sheaf_client_file *file,
                              sheaf_raw_examples *out) {
    sheaf_status status =
        sheaf_next_bytes_read((sheaf_location){reading->root, file->path},
                              sheaf_shape_elements(&reading->input_spec->input), &out->x, &out->y);
    if (!status)
        status = sheaf_raw_examples_of_arrays(reading, out);
    return name_file(reading->source, file->path, status);
}

static sheaf_status load_leaf(const sheaf_reading *reading, const sheaf_client_file *file,
                              sheaf_raw_examples *out) {
    /* Numbers may be the names of classes, as they may for a draft, which has no model yet. */
    bool may_be_names =
        reading->known_encoding->classes_are_numbers || !reading->input_spec->input.rank;
    sheaf_leaf_array x = {.precision = sheaf_feature_precision(reading)},
                     y = {.precision = may_be_names ? SHEAF_EXACT : sheaf_label_precision(reading)};
    sheaf_status status = sheaf_leaf_read(reading->root, file, &x, &y);
    *out = (sheaf_raw_examples){x.values, y.values, x.remainders, y.remainders, .x_is_text = true};
    if (!status)
        status = sheaf_raw_examples_of_arrays(reading, out);
    return name_file(reading->source, file->path,
                     sheaf_annotate(status, "user \"%s\"", file->client));
}

/* One name, or a list of them. */
static sheaf_status read_columns(sheaf_json place, sheaf_string_table **out) {
    size_t count = 1, number;
    if (!place.value)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_string_table_create(out));
    if (json_is_array(place.value))
        SHEAF_TRY(sheaf_json_array(place, 1, SIZE_MAX, &count));
    for (size_t i = 0; i < count; i++) {
        sheaf_json item = json_is_array(place.value) ? sheaf_json_item(place, i) : place;
        const char *name = NULL;
        SHEAF_TRY(sheaf_json_string(item, &name));
        SHEAF_TRY(sheaf_string_table_add(*out, sheaf_string_of(name), &number));
        if (number < i)
            return sheaf_json_fail(item, "this is listed twice");
    }
    return SHEAF_OK;
}

static sheaf_status read_roles(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(read_columns(sheaf_json_nullable(place, "label"), &source->labels));
    SHEAF_TRY(read_columns(sheaf_json_nullable(place, "features"), &source->features));
    return sheaf_json_string(sheaf_json_nullable(place, "client"), &source->client);
}

static sheaf_status read_csv(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(read_path(place, source));
    SHEAF_TRY(read_roles(place, source));
    return sheaf_dialect_read(place, &source->dialect);
}

static sheaf_status read_tsv(sheaf_json place, sheaf_source *source) {
    source->dialect.delimiter = '\t';
    return read_csv(place, source);
}

static sheaf_status read_table(const sheaf_reading *reading, const char *path,
                               sheaf_raw_examples *out) {
    SHEAF_SCOPED sheaf_input *input = NULL;
    SHEAF_SCOPED sheaf_table_reader *table = NULL;
    SHEAF_TRY(sheaf_input_open((sheaf_location){reading->root, path}, &input));
    SHEAF_TRY(sheaf_table_reader_open(reading, input, SHEAF_READ_EXAMPLES, &table));
    return sheaf_table_reader_read(table, SIZE_MAX, out);
}

static sheaf_status load_table(const sheaf_reading *reading, const sheaf_client_file *file,
                               sheaf_raw_examples *out) {
    if (reading->input_spec->labels && !reading->source->labels)
        return sheaf_mark_safe(
            sheaf_json_expected(sheaf_json_required(reading->source->place, "label"),
                                "the name of the column to predict"));
    return name_file(reading->source, file->path, read_table(reading, file->path, out));
}

static sheaf_status read_uri(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(read_roles(place, source));
    return sheaf_uri_source_read(place, source);
}

static sheaf_status load_uri(const sheaf_reading *reading, const sheaf_client_file *file,
                             sheaf_raw_examples *out) {
    (void)file;
    return sheaf_annotate_key(sheaf_json_required(reading->source->place, "uri"),
                              sheaf_uri_source_load(reading, out));
}

static const sheaf_format formats[] = {
    {"csv", SHEAF_WORDS(".csv"), .is_text = true, read_csv, load_table, sheaf_read_typed_table},
    {"tsv", SHEAF_WORDS(".tsv"), .is_text = true, read_tsv, load_table, sheaf_read_typed_table},
    {"npz", SHEAF_WORDS(".npz"), .is_text = false, read_path, load_npz, sheaf_read_typed_npz},
    {"leaf", SHEAF_WORDS(".json"), .is_text = true, read_path, load_leaf, sheaf_read_typed_leaf,
     .list = sheaf_leaf_list},
    {"npy", SHEAF_WORDS(".npy"), .is_text = false, read_pair, load_pair, sheaf_read_typed_array,
     .read_array = sheaf_npy_input_read},
    {"idx", SHEAF_WORDS(".idx", "-ubyte"), .is_text = false, read_pair, load_pair,
     sheaf_read_typed_array, .read_array = sheaf_idx_read},
    {"text", SHEAF_WORDS(".txt"), .is_text = false, read_path, load_text, .read_typed = NULL},
    {"uri", (const char *const[]){NULL}, .is_text = true, read_uri, load_uri, .read_typed = NULL},
};

const char *sheaf_format_of_path(const char *path) {
    for (size_t i = 0, stem; i < SHEAF_COUNT(formats); i++)
        for (const char *const *extension = formats[i].extensions; *extension; extension++)
            if (formats[i].read_typed && sheaf_path_ends_in(path, *extension, &stem))
                return formats[i].name;
    return NULL;
}

const char *sheaf_format_path_key(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(formats); i++)
        if (formats[i].read_array && !strcmp(formats[i].name, name))
            return "x";
    return "path";
}

bool sheaf_source_is_table(const sheaf_source *source) {
    return source->is_uri_table || (source->format && source->format->load == load_table);
}

sheaf_status sheaf_source_read(sheaf_json place, sheaf_source *out) {
    size_t row;
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(place, "source", formats, &row));
    if (!place.value)
        return SHEAF_OK;
    *out = (sheaf_source){.format = &formats[row], .place = place};
    return out->format->read_keys(place, out);
}

sheaf_status sheaf_source_list(const sheaf_source *source, const char *root,
                               sheaf_client_index **out) {
    const sheaf_format *format = source->format;
    sheaf_location location = {root, source->x_path};
    *out = NULL;
    if (format->list)
        return name_file(source, location.path, format->list(location, out));
    if (format->read_array || source->references || !sheaf_location_is_folder(location))
        return SHEAF_OK;
    if (source->client)
        return sheaf_mark_safe(
            sheaf_json_fail(sheaf_json_required(source->place, "client"),
                            "not allowed, for each file of a folder is one client; leave it out"));
    return name_file(source, location.path,
                     sheaf_client_index_of_folder(location, format->extensions[0], out));
}

sheaf_status sheaf_source_load_client(const sheaf_reading *reading,
                                      const sheaf_client_index *client_index, size_t client,
                                      sheaf_raw_examples *out) {
    char path[PATH_MAX];
    sheaf_client_file file = sheaf_client_index_file(client_index, client, path);
    SHEAF_TRY(reading->source->format->load(reading, &file, out));
    if (sheaf_string_table_count(out->clients) <= 1)
        return SHEAF_OK;
    return name_file(
        reading->source, file.path,
        SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "it names several clients, but each file of a folder is one; split the file"));
}

sheaf_status sheaf_source_load_first(const sheaf_reading *reading,
                                     sheaf_client_index **client_index, size_t *first,
                                     sheaf_raw_examples *out) {
    const sheaf_source *source = reading->source;
    SHEAF_TRY(sheaf_source_list(source, reading->root, client_index));
    if (!*client_index)
        SHEAF_TRY(source->format->load(reading, &(sheaf_client_file){.path = source->x_path}, out));
    for (*first = 0; *client_index; ++*first) {
        SHEAF_TRY(sheaf_source_load_client(reading, *client_index, *first, out));
        if (sheaf_tensor_rows(out->x) ||
            *first + 1 == sheaf_string_table_count((*client_index)->clients))
            break;
        sheaf_raw_examples_clear(out);
    }
    if (sheaf_tensor_rows(out->x))
        return SHEAF_OK;
    return sheaf_mark_safe(sheaf_json_fail(
        source->place, "%s: there are no examples%s", source->x_path,
        out->dropped
            ? ", for every row has an empty cell; leave the empty columns out of \"features\""
            : ""));
}

void sheaf_source_clear(sheaf_source *source) {
    sheaf_release(source->x_path);
    sheaf_release(source->y_path);
    sheaf_release(source->references);
    sheaf_release(source->features);
    sheaf_release(source->labels);
    *source = (sheaf_source){0};
}

void sheaf_raw_examples_clear(sheaf_raw_examples *raw) {
    sheaf_release(raw->x);
    sheaf_release(raw->y);
    sheaf_release(raw->x_remainders);
    sheaf_release(raw->y_remainders);
    sheaf_release(raw->row_numbers);
    sheaf_release(raw->found);
    sheaf_release(raw->owners);
    sheaf_release(raw->clients);
    *raw = (sheaf_raw_examples){0};
}
