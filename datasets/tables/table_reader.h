/* Turns the rows of a CSV or TSV file into sheets. */
#ifndef SHEAF_DATASETS_TABLES_TABLE_READER_H
#define SHEAF_DATASETS_TABLES_TABLE_READER_H

#include "datasets/formats/csv.h"
#include "datasets/source_formats.h"

typedef enum sheaf_table_use {
    SHEAF_READ_EXAMPLES,

    /* Rows to predict for. No label or client is read, and no row is dropped: `y` is 1 where one
     * would have been, and else 0. */
    SHEAF_READ_INPUTS,
} sheaf_table_use;

/* An object that belongs to one reader. It borrows the parts of its reading. Its errors leave
 * naming the file to that reader. */
typedef struct sheaf_table_reader {
    sheaf_reading reading;
    sheaf_table_use use;
    sheaf_csv *csv;
    sheaf_encoding *found;

    /* Columns, by their role. */
    SHEAF_VECTOR(size_t) features, labels;
    SHEAF_VECTOR(size_t) unnamed; /* which would be features, and so must be empty */
    size_t client;                /* or SHEAF_NO_COLUMN */
} sheaf_table_reader;

SHEAF_MUST_USE sheaf_status sheaf_table_reader_open(const sheaf_reading *reading,
                                                    sheaf_input *input, sheaf_table_use use,
                                                    sheaf_table_reader **out);

/* Up to `most` more rows; fewer only at the end. The caller clears `out` even if this
 * fails. */
SHEAF_MUST_USE sheaf_status sheaf_table_reader_read(sheaf_table_reader *table_reader, size_t most,
                                                    sheaf_raw_examples *out);

#endif
