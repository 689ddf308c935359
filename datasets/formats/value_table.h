/* Reads a value as a table. Its cells are spelled as a CSV file would have them, so that the same
 * rows give the same examples wherever they come from. */
#ifndef SHEAF_DATASETS_FORMATS_VALUE_TABLE_H
#define SHEAF_DATASETS_FORMATS_VALUE_TABLE_H

#include "datasets/formats/csv_records.h"
#include "values/decimal.h"
#include "values/value.h"

/* An object that belongs to one reader. */
typedef struct sheaf_value_table {
    sheaf_value *value;
    sheaf_type *type; /* a struct with a named field for each column */
    size_t rows, columns;
    sheaf_string *cells;      /* of the row that was read last */
    sheaf_decimal *spellings; /* of its numbers */
} sheaf_value_table;

/* `value` is a named struct of vectors, one of scalars, or a sequence of the latter. */
SHEAF_MUST_USE sheaf_status sheaf_value_table_open(const sheaf_value *value,
                                                   sheaf_value_table **out);

/* A cell or a row, which lasts until the next is read. A NaN is an empty cell. */
sheaf_string sheaf_value_table_cell(sheaf_value_table *self, size_t row, size_t column);
sheaf_record sheaf_value_table_record(sheaf_value_table *self, size_t row);

#endif
