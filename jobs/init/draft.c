#include "jobs/init/draft.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "datasets/formats/tensor_rows.h"
#include "datasets/json_builder.h"
#include "jobs/job.h"
#include "serialization/json/text.h"

static sheaf_status add_labels(sheaf_draft *draft, const sheaf_raw_examples *raw) {
    sheaf_column_profile *label = draft->profile.columns.items;
    if (!raw->y || sheaf_dtype_in(raw->y->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: there are no labels to predict; they go in an array y",
                          draft->options.data);
    draft->profile.rows += sheaf_tensor_rows(raw->x);
    for (size_t i = 0; i < raw->y->tensor.count; i++) {
        sheaf_number number = sheaf_number_at(raw->y, raw->y_remainders, i);
        label->texts += raw->y_is_words;
        if (!isfinite(number.real))
            return sheaf_fail(SHEAF_INVALID, "%s: a label is not a finite number",
                              draft->options.data);
        SHEAF_TRY(raw->y_is_words ? sheaf_column_add_value(
                                        label, sheaf_string_table_word(raw->found->classes.known,
                                                                       number.magnitude))
                                  : sheaf_column_add_number(label, number));
    }
    return SHEAF_OK;
}

static sheaf_status add_client(sheaf_draft *draft, const sheaf_reading *reading,
                               const sheaf_client_index *client_index, size_t client) {
    SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
    SHEAF_TRY(sheaf_source_load_client(reading, client_index, client, &raw));
    return add_labels(draft, &raw);
}

static sheaf_status draft_arrays(sheaf_draft *draft, const sheaf_source *source) {
    SHEAF_SCOPED sheaf_encoding *nothing = NULL;
    SHEAF_SCOPED sheaf_client_index *client_index = NULL;
    SHEAF_SCOPED_WITH(sheaf_raw_examples_clear) sheaf_raw_examples raw = {0};
    size_t first = 0;
    SHEAF_TRY(sheaf_encoding_create(&nothing));
    sheaf_input_spec any = {0};
    sheaf_reading reading = {source, NULL, nothing, .input_spec = &any};
    SHEAF_TRY(sheaf_source_load_first(&reading, &client_index, &first, &raw));
    SHEAF_TRY(sheaf_profile_add_column(&draft->profile, "y"));
    draft->label = draft->profile.columns.items;
    draft->clients = sheaf_string_table_count(client_index ? client_index->clients : raw.clients);
    SHEAF_TRY(add_labels(draft, &raw));
    for (size_t i = first + 1; client_index && i < draft->clients; i++)
        SHEAF_TRY(add_client(draft, &reading, client_index, i));
    const sheaf_value *x = raw.x;
    draft->labels = sheaf_tensor_row_size(raw.y);
    draft->input = (sheaf_shape){x->tensor.rank > 1 ? x->tensor.rank - 1 : 1, {1}};
    memcpy(draft->input.sizes, x->tensor.sizes + 1, (x->tensor.rank - 1) * sizeof(int64_t));
    bool is_pixels = x->tensor.dtype == SHEAF_UINT8;
    draft->data = sheaf_json_put(draft->data, is_pixels ? "divide_by" : "standardize",
                                 is_pixels ? json_integer(255) : json_true());
    return SHEAF_OK;
}

void sheaf_draft_note(const sheaf_draft *draft, const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (draft->options.note)
        draft->options.note(draft->options.user_data, line);
}

/* A file whose name says nothing is taken for a table. */
static const char *guess_format(const char *path) {
    static const char *const extensions[] = {".csv", ".tsv", ".npz", ".json"};
    sheaf_location location = {.path = path};
    if (!sheaf_location_is_folder(location))
        return sheaf_format_of_path(path) ? sheaf_format_of_path(path) : "csv";
    for (size_t i = 0; i < SHEAF_COUNT(extensions); i++) {
        sheaf_client_index *client_index = NULL;
        sheaf_release(sheaf_client_index_create(location, extensions[i], &client_index));
        sheaf_release(client_index);
        if (client_index)
            return sheaf_format_of_path(extensions[i]);
    }
    return "csv";
}

static sheaf_status put_text(sheaf_draft *draft, const char *key, const char *text) {
    if (!sheaf_json_can_hold(sheaf_string_of(text)))
        return sheaf_fail(SHEAF_INVALID, "%s: a job can only have names that are UTF-8; rename it",
                          text);
    draft->train = sheaf_json_put(draft->train, key, json_string(text));
    return draft->train ? SHEAF_OK : sheaf_no_memory();
}

/* MNIST and its kin call the labels after the images. */
static sheaf_status put_labels_file(sheaf_draft *draft) {
    const char *path = draft->options.data, *images = strstr(path, "images-idx3");
    char guess[PATH_MAX];
    if (draft->options.label)
        return put_text(draft, "y", draft->options.label);
    if (!images)
        return sheaf_fail(SHEAF_INVALID,
                          "%s: it holds one array; name the file of its labels as the label", path);
    snprintf(guess, sizeof guess, "%.*slabels-idx1%s", (int)(images - path), path,
             images + strlen("images-idx3"));
    return put_text(draft, "y", guess);
}

static sheaf_status start_source(sheaf_draft *draft) {
    const sheaf_draft_options *options = &draft->options;
    const char *format = guess_format(options->data);
    bool is_pair = !strcmp(sheaf_format_path_key(format), "x");
    bool is_table = !strcmp(format, "csv") || !strcmp(format, "tsv");
    if (!is_table && (options->client || (options->label && !is_pair)))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: the format %s has no columns to choose among; leave out the %s",
                          options->data, format, options->client ? "client" : "label");
    SHEAF_TRY(put_text(draft, "format", format));
    SHEAF_TRY(put_text(draft, is_pair ? "x" : "path", options->data));
    if (is_pair)
        SHEAF_TRY(put_labels_file(draft));
    else if (options->label)
        SHEAF_TRY(put_text(draft, "label", options->label));
    if (options->client)
        SHEAF_TRY(put_text(draft, "client", options->client));
    for (size_t i = 0; i < options->setting_count; i++)
        SHEAF_TRY(sheaf_override(draft->train, options->settings[i]));
    return SHEAF_OK;
}

/* The source is read from a copy, because drafting adds keys to the original. */
static sheaf_status read_source(sheaf_draft *draft) {
    json_t *copy = json_deep_copy(draft->train);
    sheaf_source source = {0};
    sheaf_status status =
        copy ? sheaf_source_read(sheaf_json_root(copy, NULL), &source) : sheaf_no_memory();
    sheaf_dialect_set_charset_option(&source.dialect, "--source 'encoding=\"NAME\"'");
    source.dialect.decimal_advice =
        "write that as --source 'decimal=\".\"' or --source 'decimal=\",\"'";
    if (!status)
        status =
            (sheaf_source_is_table(&source) ? sheaf_draft_table : draft_arrays)(draft, &source);
    sheaf_source_clear(&source);
    json_decref(copy);
    return status;
}

/* A file beneath the job's folder is named from there, and any other in full. */
static sheaf_status move_path(sheaf_draft *draft, const char *key) {
    const char *path = json_string_value(json_object_get(draft->train, key));
    const char *job = draft->options.job_path, *slash = job ? strrchr(job, '/') : NULL;
    char written[PATH_MAX], folder[PATH_MAX], real[PATH_MAX];
    if (!path || *path == '/' || !slash || !realpath(path, real))
        return SHEAF_OK;
    snprintf(written, sizeof written, "%.*s", (int)(slash - job + 1), job);
    size_t length = realpath(written, folder) ? strlen(folder) : 0;
    bool is_beneath = length && !strncmp(real, folder, length) && real[length] == '/';
    return put_text(draft, key, is_beneath ? real + length + 1 : real);
}

static void write_inline(const json_t *value, sheaf_text *text) {
    sheaf_text_json(text, value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(4));
}

/* As a person would: a line for each key of the job, of its data and model, and for each layer. */
static void lay_out(json_t *value, const char *key, int indent, sheaf_text *text) {
    bool is_list = !strcmp(key, "layers");
    if (!is_list && *key && strcmp(key, "data") != 0 && strcmp(key, "train") != 0 &&
        strcmp(key, "model") != 0) {
        write_inline(value, text);
        return;
    }
    void *entry = json_object_iter(value);
    for (size_t i = 0; entry || i < json_array_size(value);
         i++, entry = json_object_iter_next(value, entry)) {
        sheaf_text_printf(text, "%s\n%*s", i ? "," : is_list ? "[" : "{", indent + 2, "");
        if (is_list) {
            write_inline(json_array_get(value, i), text);
            continue;
        }
        sheaf_text_printf(text, "\"%s\": ", json_object_iter_key(entry));
        lay_out(json_object_iter_value(entry), json_object_iter_key(entry), indent + 2, text);
    }
    sheaf_text_printf(text, "\n%*s%s", indent, "", is_list ? "]" : "}");
}

static sheaf_status write_draft(sheaf_draft *draft, char **out) {
    json_t *job;
    if (!draft->options.data || !strcmp(draft->options.data, "-"))
        return sheaf_fail(
            SHEAF_INVALID,
            "a job must name its data, so that cannot come from standard input; save it to a file");
    SHEAF_TRY(start_source(draft));
    SHEAF_TRY(read_source(draft));
    SHEAF_TRY(move_path(draft, "path"));
    SHEAF_TRY(move_path(draft, "x"));
    SHEAF_TRY(move_path(draft, "y"));
    SHEAF_TRY(sheaf_draft_job(draft, &job));
    sheaf_text text = {0};
    lay_out(job, "", 0, &text);
    sheaf_text_put(&text, "\n");
    json_decref(job);
    return sheaf_text_finish(&text, out);
}

sheaf_status sheaf_job_draft(const sheaf_draft_options *options, char **out) {
    sheaf_draft draft = {0};
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &draft.options));
    draft.train = json_object();
    draft.data = json_object();
    sheaf_status status = write_draft(&draft, out);
    sheaf_profile_clear(&draft.profile);
    json_decref(draft.train);
    json_decref(draft.data);
    return status;
}
