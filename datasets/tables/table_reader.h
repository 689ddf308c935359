/* Reads the rows of a CSV or TSV file, or of a value, as raw examples. */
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

/* `value` is as sheaf_value_table_open takes it. */
SHEAF_MUST_USE sheaf_status sheaf_table_reader_of_value(const sheaf_reading *reading,
                                                        const sheaf_value *value,
                                                        sheaf_table_use use,
                                                        sheaf_table_reader **out);

/* Up to `most` more rows; fewer only at the end. The caller clears `out` even if this
 * fails. */
SHEAF_MUST_USE sheaf_status sheaf_table_reader_read(sheaf_table_reader *table, size_t most,
                                                    sheaf_raw_examples *out);

/* The loop over a table's rows, which `file:` URIs use too. It groups the rows by client, and
 * leaves the other cells to `read_row`. */
typedef struct sheaf_row_loop {
    sheaf_csv *csv;
    size_t client_column; /* or SHEAF_NO_COLUMN */

    /* It must refuse or drop a row whose client's cell is empty. */
    sheaf_status (*read_row)(void *user_data, const sheaf_record *record, bool *is_kept);
    void *user_data;
} sheaf_row_loop;

/* Keeps up to `most` more rows, and counts them in `rows`. With a column of clients, it also gives
 * their names and the int32 client of each row. The caller releases those even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_row_loop_run(sheaf_row_loop loop, size_t most, size_t *rows,
                                               sheaf_string_table **clients, sheaf_value **owners);

#endif
