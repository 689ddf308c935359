/* A source's examples, checked against a model and shaped for it, in their stored dtypes. */
#ifndef SHEAF_LEARNING_DATA_DATASET_H
#define SHEAF_LEARNING_DATA_DATASET_H

#include "learning/data/source.h"
#include "learning/models/network.h"

/* An object. */
typedef struct sheaf_dataset {
    size_t count;
    sheaf_value *columns; /* <x, y>, with a row for each example */
    sheaf_value *owners;  /* the client of each example, as numbers or text; or NULL */
    sheaf_type *row_type, *batch_type;
    sheaf_type *client_type; /* <id=int64, examples=ROW*> */
} sheaf_dataset;

SHEAF_MUST_USE sheaf_status sheaf_dataset_load(const sheaf_source *source,
                                               const sheaf_network *model, sheaf_dataset **out);

/* A view of `stored` with each row in the shape of the model's input, which it must suit. */
SHEAF_MUST_USE sheaf_status sheaf_dataset_shape_x(const sheaf_value *stored,
                                                  const sheaf_network *model, sheaf_value **out);

/* The type <x, y> of the model's batches, if they are stored in these dtypes. */
SHEAF_MUST_USE sheaf_status sheaf_batch_type(const sheaf_network *model, sheaf_dtype x,
                                             sheaf_dtype y, sheaf_type **out);

#endif
