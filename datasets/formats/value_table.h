/* Reads a value as a table. Its cells are spelled as a CSV file would have them, so that the same
 * rows give the same examples wherever they come from. */
#ifndef SHEAF_DATASETS_FORMATS_VALUE_TABLE_H
#define SHEAF_DATASETS_FORMATS_VALUE_TABLE_H

#include "datasets/formats/csv_records.h"
#include "values/decimal.h"
#include "values/value.h"

/* An object that belongs to one reader. */
typedef struct sheaf_value_table {
    sheaf_value *batches; /* a list of structs, each with a tensor for each column */
    size_t rows, columns;
    size_t batch, first_row;  /* the batch that was read last, and where it starts */
    sheaf_string *cells;      /* of the row that was read last */
    sheaf_decimal *spellings; /* of its numbers */
} sheaf_value_table;

/* `value` is a named struct of vectors or of scalars, or a sequence of such batches. */
SHEAF_MUST_USE sheaf_status sheaf_value_table_open(const sheaf_value *value,
                                                   sheaf_value_table **out);

static inline const char *sheaf_value_table_name(const sheaf_value_table *self, size_t column) {
    return sheaf_names_at(self->batches->sequence.element->fields.names, column);
}

/* A cell or a row, which lasts until the next is read. A NaN is an empty cell. */
sheaf_string sheaf_value_table_cell(sheaf_value_table *self, size_t row, size_t column);
sheaf_record sheaf_value_table_record(sheaf_value_table *self, size_t row);

#endif
