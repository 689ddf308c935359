/* Reads a job's sources of examples, in any format. To add a format, write its parser in formats/,
 * and add a row to the table in source_formats.c. */
#ifndef SHEAF_DATASETS_SOURCE_FORMATS_H
#define SHEAF_DATASETS_SOURCE_FORMATS_H

#include "datasets/encoding/encoding.h"
#include "datasets/formats/client_file_index.h"
#include "datasets/formats/csv_dialect.h"
#include "datasets/input_spec.h"
#include "sheaf/executor.h"

/* It borrows from the document that it was read from. */
typedef struct sheaf_source {
    const struct sheaf_format *format; /* NULL if the job has no such source */
    sheaf_json place;
    char *x_path, *y_path; /* one file may hold both */
    sheaf_value
        *references;   /* a list, to the data of URIs; or NULL. The paths are then the first URI */
    bool is_uri_table; /* that data is a table, and not arrays */

    /* Of a table: the names of its columns, each of which may be NULL. */
    sheaf_string_table *features, *labels;
    const char *client;
    sheaf_dialect dialect;
} sheaf_source;

/* A source, and what reading it needs to know. */
typedef struct sheaf_reading {
    const sheaf_source *source;
    const char *root; /* or NULL: see sheaf_location */
    const sheaf_encoding *known_encoding;
    const sheaf_input_spec *input_spec;
    sheaf_executor *stack; /* which fetches a URI; NULL where none may be fetched */
    const sheaf_context *context;
} sheaf_reading;

/* How text must be read, so that nothing is rounded before the model gets it. */
sheaf_precision sheaf_feature_precision(const sheaf_reading *reading);
sheaf_precision sheaf_label_precision(const sheaf_reading *reading);

/* Examples as they were stored, but with each word replaced by its number in `found`. */
typedef struct sheaf_raw_examples {
    sheaf_value *x, *y;                       /* y is NULL without labels */
    sheaf_value *x_remainders, *y_remainders; /* see SHEAF_EXACT; or NULL */
    sheaf_value *row_numbers; /* the int64 of each row in its table, if a later check may need it */
    sheaf_encoding *found;    /* a whole fork of the known encoding */
    bool x_is_text;           /* so it has no dtype of its own, and nobody else has its memory */
    bool y_is_words;          /* if so, it is float32 that may be renumbered in place */
    bool has_unsure_names;    /* its features may be called after the cells of a row of data */
    bool is_alone;            /* no other file's examples need to have the same type */
    sheaf_value *owners;      /* the int32 client of each example; or NULL */
    sheaf_string_table *clients; /* their names */
    size_t dropped;              /* rows that had an empty cell */
} sheaf_raw_examples;

/* Fills in the `rows` of every field: see uris/file_uri.h. The caller names the file in errors. */
typedef struct sheaf_typed_rows sheaf_typed_rows;
typedef sheaf_status sheaf_typed_reader(const sheaf_source *source, const char *root,
                                        const sheaf_client_file *file, sheaf_typed_rows *rows);

/* Below, a `file` is the source's own, or one client's part of a client index. */
typedef struct sheaf_format {
    const char *name;
    const char *const *extensions; /* the files of a folder must have the first */
    bool is_text;                  /* so its numbers are parsed from decimals */
    sheaf_status (*read_keys)(sheaf_json place, sheaf_source *source); /* from the job */
    sheaf_status (*load)(const sheaf_reading *reading, const sheaf_client_file *file,
                         sheaf_raw_examples *out); /* for a job */
    sheaf_typed_reader *read_typed; /* for a `file:` URI; NULL if only a job can read it */

    /* Only for a format that has one array in each file. It cannot be a folder. */
    sheaf_status (*read_array)(sheaf_input *input, sheaf_value **out);

    /* Only for a format whose files store each client's examples apart. */
    sheaf_status (*list)(sheaf_location location, sheaf_client_index **out);
} sheaf_format;

/* The caller clears `out` even if these fail. */
SHEAF_MUST_USE sheaf_status sheaf_source_read(sheaf_json place, sheaf_source *out);
SHEAF_MUST_USE sheaf_status sheaf_source_load_client(const sheaf_reading *reading,
                                                     const sheaf_client_index *client_index,
                                                     size_t client, sheaf_raw_examples *out);

/* One file of a source whose format has `read_array`. The caller names it in errors. */
SHEAF_MUST_USE sheaf_status sheaf_source_read_array(const sheaf_source *source, sheaf_location file,
                                                    sheaf_value **out);

/* The clients of a source that keeps each apart, to be read one at a time; else NULL. */
SHEAF_MUST_USE sheaf_status sheaf_source_list(const sheaf_source *source, const char *root,
                                              sheaf_client_index **out);

/* Reads all of a source; or if it keeps its clients apart, lists them and reads only the `first`
 * that has examples. Fails if there are none. The caller clears the results even then. */
SHEAF_MUST_USE sheaf_status sheaf_source_load_first(const sheaf_reading *reading,
                                                    sheaf_client_index **client_index,
                                                    size_t *first, sheaf_raw_examples *out);

/* The format that a file's name suggests, or NULL. */
const char *sheaf_format_of_path(const char *path);

/* The key of a source that has the path of its features. */
const char *sheaf_format_path_key(const char *name);

/* Whether it is a table, whose columns have names. */
bool sheaf_source_is_table(const sheaf_source *source);

void sheaf_source_clear(sheaf_source *source);
void sheaf_raw_examples_clear(sheaf_raw_examples *raw);

#endif
