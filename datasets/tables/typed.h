/* A source's rows in the type that a program names, and not encoded for a model. */
#ifndef SHEAF_DATASETS_TABLES_TYPED_H
#define SHEAF_DATASETS_TABLES_TYPED_H

#include "datasets/source.h"

/* A tensor of the type, which gets one column or several. */
typedef struct sheaf_typed_field {
    const char *name; /* or NULL */
    sheaf_dtype dtype;
    sheaf_shape row;
    sheaf_value *rows; /* once they are read, with one more axis than `row` */
} sheaf_typed_field;

typedef struct sheaf_typed_rows {
    size_t count;
    sheaf_typed_field *fields;
    sheaf_value *owners; /* as in a sheet */
    sheaf_string_table *clients;
} sheaf_typed_rows;

/* Each fills in the `rows` of every field. The caller names the file in errors. */
SHEAF_MUST_USE sheaf_status sheaf_read_typed_table(const sheaf_source *source, const char *root,
                                                   sheaf_typed_rows *rows);
SHEAF_MUST_USE sheaf_status sheaf_read_typed_arrays(const sheaf_source *source, const char *root,
                                                    sheaf_typed_rows *rows);
SHEAF_MUST_USE sheaf_status sheaf_read_typed_user(const char *root, const sheaf_slot *user,
                                                  sheaf_typed_rows *rows);

/* A view of `stored`, which has the field's dtype, as its `rows`. */
SHEAF_MUST_USE sheaf_status sheaf_typed_field_shape(sheaf_typed_field *field,
                                                    const sheaf_value *stored);

#endif
