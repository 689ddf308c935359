/* Fetches `file:PATH?OPTION=VALUE&...#CLIENT`: a data file, as whatever type a program asks for. */
#ifndef SHEAF_DATASETS_URIS_FILE_URI_H
#define SHEAF_DATASETS_URIS_FILE_URI_H

#include "datasets/source_formats.h"
#include "datasets/uris/dataset_cache.h"
#include "sheaf/extension.h"

/* False for the JSON values and lone tensors that `file:` reads in any runtime. */
bool sheaf_is_data_file(const sheaf_fetch *fetch);

/* Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_read_data_file(const sheaf_fetch *fetch, sheaf_cache *cache,
                                                 sheaf_value **out);

/* A tensor of the type, which gets one column or several. */
typedef struct sheaf_typed_field {
    const char *name; /* or NULL */
    sheaf_dtype dtype;
    sheaf_shape row;
    sheaf_value *rows; /* once they are read, with one more axis than `row` */
} sheaf_typed_field;

/* A file's rows in the type that a program names, and not encoded for a model. */
struct sheaf_typed_rows {
    size_t count;
    sheaf_typed_field *fields;
    sheaf_value *owners; /* as in sheaf_raw_examples */
    sheaf_string_table *clients;
};

/* The `read_typed` of each format. */
sheaf_typed_reader sheaf_read_typed_table, sheaf_read_typed_array, sheaf_read_typed_npz,
    sheaf_read_typed_leaf;

/* A view of `stored`, which has the field's dtype, as its `rows`. */
SHEAF_MUST_USE sheaf_status sheaf_typed_field_shape(sheaf_typed_field *field,
                                                    const sheaf_value *stored);

#endif
