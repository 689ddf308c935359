/* Turns raw examples into a model's examples: encoded, checked against its input spec, and shaped
 * for it. They are the struct <x, y> of two tensors, with a row for each example. */
#ifndef SHEAF_DATASETS_MODEL_EXAMPLES_H
#define SHEAF_DATASETS_MODEL_EXAMPLES_H

#include "datasets/source_formats.h"
#include "values/sequence.h"

/* Uses up `raw->x`, unless `encoding` lacks moments: then x is left raw, for measuring them.
 * `encoding` is closed, and has every word that `raw` does. Arrays that need no encoding keep their
 * dtypes. `path` is a client's file, or NULL. */
SHEAF_MUST_USE sheaf_status sheaf_examples_create(sheaf_raw_examples *raw,
                                                  const sheaf_encoding *encoding,
                                                  const sheaf_reading *reading, const char *path,
                                                  sheaf_value **out);

/* The same for x alone. */
SHEAF_MUST_USE sheaf_status sheaf_raw_examples_inputs(sheaf_raw_examples *raw,
                                                      const sheaf_encoding *encoding,
                                                      const sheaf_input_spec *input_spec,
                                                      sheaf_value **out);

/* The type <x, y> of batches whose inputs are rows of `x`, and whose labels have the dtype `y`. */
SHEAF_MUST_USE sheaf_status sheaf_batch_type(const sheaf_input_spec *input_spec,
                                             const sheaf_value *x, sheaf_dtype y, sheaf_type **out);

SHEAF_MUST_USE sheaf_status sheaf_examples_batch_type(const sheaf_value *examples,
                                                      const sheaf_input_spec *input_spec,
                                                      sheaf_type **out);

/* All of their rows. The table borrows them. */
static inline sheaf_table sheaf_examples_table(sheaf_value *examples) {
    return (sheaf_table){examples, .count = (size_t)examples->fields.values[0]->tensor.sizes[0]};
}

#endif
