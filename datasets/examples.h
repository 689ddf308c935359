/* Examples that are encoded, checked against a model and shaped for it. */
#ifndef SHEAF_DATASETS_EXAMPLES_H
#define SHEAF_DATASETS_EXAMPLES_H

#include "datasets/source_formats.h"

/* An object. */
typedef struct sheaf_examples {
    size_t count;
    sheaf_value *columns; /* <x, y>, with a row for each example */
    sheaf_value *owners;  /* the int32 client of each example; or NULL */
    sheaf_type *batch_type;
} sheaf_examples;

/* Uses up the sheet's x, unless `encoding` lacks moments: then x is left raw, for measuring them.
 * `encoding` is closed, and has every word that the sheet does. Arrays
 * that need no encoding keep their dtypes. `path` is a client's file, or NULL. */
SHEAF_MUST_USE sheaf_status sheaf_examples_create(sheaf_raw_examples *raw,
                                                  const sheaf_encoding *encoding,
                                                  const sheaf_reading *reading, const char *path,
                                                  sheaf_examples **out);

/* The same for x alone. */
SHEAF_MUST_USE sheaf_status sheaf_raw_examples_inputs(sheaf_raw_examples *raw,
                                                      const sheaf_encoding *encoding,
                                                      const sheaf_input_spec *input_spec,
                                                      sheaf_value **out);

/* The type <x, y> of batches whose inputs are rows of `x`, and whose labels have the dtype `y`. */
SHEAF_MUST_USE sheaf_status sheaf_batch_type(const sheaf_input_spec *input_spec,
                                             const sheaf_value *x, sheaf_dtype y, sheaf_type **out);

#endif
