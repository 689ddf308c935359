/* Examples without labels, to predict for. */
#ifndef SHEAF_LEARNING_DATA_ROWS_H
#define SHEAF_LEARNING_DATA_ROWS_H

#include "sheaf/value.h"

/* The tensor in an npy, IDX or JSON file, plain or gzipped, told apart by content; "-" is standard
 * input. JSON is any run of rows and arrays of rows, where a row has `each` numbers, nested in any
 * way; it gives float64[?,each]. Of an npz file, it is the array `x`. An error names the file. */
SHEAF_MUST_USE sheaf_status sheaf_rows_load(const char *path, size_t each, sheaf_value **out);

#endif
