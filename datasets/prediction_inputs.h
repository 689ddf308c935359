/* Reads the rows to predict for, from a table, an array or JSON, which it tells apart by content.
 */
#ifndef SHEAF_DATASETS_PREDICTION_INPUTS_H
#define SHEAF_DATASETS_PREDICTION_INPUTS_H

#include "datasets/source_formats.h"

/* An object that belongs to one reader. It borrows `path`, and the parts of its reading, whose
 * source is the one that the model was trained on. Errors name the file. */
typedef struct sheaf_inputs sheaf_inputs;

/* "-" is standard input. Of an npz file, the rows are the array `x`. */
SHEAF_MUST_USE sheaf_status sheaf_inputs_open(const char *path, const sheaf_reading *reading,
                                              sheaf_inputs **out);

/* Some more rows, encoded and in the shape of the model's input; NULL at the end. `dropped` is
 * NULL, or a float32 for each row, which is not zero if data.missing drops that row. */
SHEAF_MUST_USE sheaf_status sheaf_inputs_next(sheaf_inputs *inputs, sheaf_value **x,
                                              sheaf_value **dropped);

/* The same for all the rows of a tensor, or of a table as sheaf_value_table_open takes it. */
SHEAF_MUST_USE sheaf_status sheaf_inputs_of_value(const sheaf_value *rows,
                                                  const sheaf_reading *reading, sheaf_value **x,
                                                  sheaf_value **dropped);

#endif
