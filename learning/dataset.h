/* A source's examples, checked against a model and shaped for it, in their stored dtypes. */
#ifndef SHEAF_LEARNING_DATASET_H
#define SHEAF_LEARNING_DATASET_H

#include "learning/model.h"
#include "learning/source.h"

/* An object. */
typedef struct sheaf_dataset {
    size_t count;
    sheaf_value *columns; /* <x, y>, with a row for each example */
    sheaf_type *row_type, *batch_type;
    sheaf_type *client_type; /* <id=int64, examples=ROW*> */
} sheaf_dataset;

SHEAF_MUST_USE sheaf_status sheaf_dataset_load(const sheaf_source *source, const sheaf_model *model,
                                               sheaf_dataset **out);

#endif
