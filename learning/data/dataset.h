/* Examples that are encoded, checked against a model and shaped for it. */
#ifndef SHEAF_LEARNING_DATA_DATASET_H
#define SHEAF_LEARNING_DATA_DATASET_H

#include "learning/data/source.h"

/* An object. */
typedef struct sheaf_dataset {
    size_t count;
    sheaf_value *columns; /* <x, y>, with a row for each example */
    sheaf_value *owners;  /* the int32 client of each example; or NULL */
    sheaf_type *batch_type;
} sheaf_dataset;

/* Uses up the sheet's scratch. `encoding` is closed, and has every word that the sheet does. Arrays
 * that need no encoding keep their dtypes. Errors call the files `x_path` and `y_path`. */
SHEAF_MUST_USE sheaf_status sheaf_dataset_create(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                                 const sheaf_needs *needs, const char *x_path,
                                                 const char *y_path, sheaf_dataset **out);

/* The same for x alone. */
SHEAF_MUST_USE sheaf_status sheaf_sheet_inputs(sheaf_sheet *sheet, const sheaf_encoding *encoding,
                                               const sheaf_needs *needs, sheaf_value **out);

/* The type <x, y> of the model's batches, if they are stored in these dtypes. */
SHEAF_MUST_USE sheaf_status sheaf_batch_type(const sheaf_network *model, sheaf_dtype x,
                                             sheaf_dtype y, sheaf_type **out);

#endif
