/* Reads rows of numbers from JSON: any run of rows and arrays of rows. A row may be nested. */
#ifndef SHEAF_DATASETS_FORMATS_JSON_ROWS_H
#define SHEAF_DATASETS_FORMATS_JSON_ROWS_H

#include "datasets/formats/input_stream.h"
#include "datasets/formats/number_buffer.h"

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_json_rows sheaf_json_rows;

/* A row has `each` numbers. */
SHEAF_MUST_USE sheaf_status sheaf_json_rows_open(sheaf_input *input, size_t each,
                                                 sheaf_precision precision, sheaf_json_rows **out);

/* The next megabyte or so, as sheaf_numbers_finish gives it; NULL at the end. It stops only at the
 * end of a line that is inside no array. */
SHEAF_MUST_USE sheaf_status sheaf_json_rows_next(sheaf_json_rows *rows, sheaf_value **out,
                                                 sheaf_value **remainders);

#endif
