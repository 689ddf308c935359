/* Reads a CSV or TSV file, as spreadsheets save it, a row at a time. See docs/data.md. A value
 * can stand in for the file. */
#ifndef SHEAF_DATASETS_FORMATS_CSV_H
#define SHEAF_DATASETS_FORMATS_CSV_H

#include "base/index.h"
#include "datasets/formats/cell.h"
#include "datasets/formats/csv_dialect.h"
#include "datasets/formats/input_stream.h"
#include "datasets/formats/value_table.h"
#include "serialization/charset.h"

#define SHEAF_NO_COLUMN SIZE_MAX

/* An object that belongs to one reader. Its errors leave naming the file to that reader. */
typedef struct sheaf_csv {
    sheaf_dialect dialect;
    sheaf_list *names; /* of the columns; "" for one that has none. Without a header, "1", "2"... */
    bool has_sure_names;     /* they are not the cells of a row that was taken for the header */
    sheaf_numerals numerals; /* set by sheaf_csv_detect_numerals */

    sheaf_value_table *values; /* or else `input` */
    sheaf_input *input;
    sheaf_decoder *decoder;
    bool has_mark;            /* of byte order */
    sheaf_text stored, piece; /* before and after decoding */
    sheaf_status undecodable; /* why the text ends after `piece`, if the file does not */
    bool has_ended;
    sheaf_sniffed sample;
    size_t next; /* among the sample's records */
    size_t rows; /* that have been read */
    sheaf_index columns;
} sheaf_csv;

/* Reads as far as the header. */
SHEAF_MUST_USE sheaf_status sheaf_csv_open(sheaf_input *input, const sheaf_dialect *dialect,
                                           const sheaf_hints *hints, sheaf_csv **out);

/* `value` is as sheaf_value_table_open takes it. */
SHEAF_MUST_USE sheaf_status sheaf_csv_of_value(const sheaf_value *value, sheaf_csv **out);

/* Before any row is read: if the file starts with a row of numbers, which lacks one of the hints,
 * that is data and not a header. */
SHEAF_MUST_USE sheaf_status sheaf_csv_allow_no_header(sheaf_csv *csv, const sheaf_hints *hints);

/* The column of that name, or else the one that differs only in case, or SHEAF_NO_COLUMN. Fails if
 * there are two. */
SHEAF_MUST_USE sheaf_status sheaf_csv_find(const sheaf_csv *csv, const char *name, size_t *out);

/* The same, but it must be there. */
SHEAF_MUST_USE sheaf_status sheaf_csv_require(const sheaf_csv *csv, const char *name, size_t *out);

/* These two go by the first rows, so they come before any is read. */
bool sheaf_csv_holds_text(const sheaf_csv *csv, size_t column);
SHEAF_MUST_USE sheaf_status sheaf_csv_detect_numerals(sheaf_csv *csv, const size_t *columns,
                                                      size_t count);

/* The next row, which lasts until the one after it is read. At the end, it has no cells. */
SHEAF_MUST_USE sheaf_status sheaf_csv_next(sheaf_csv *csv, sheaf_record *out);

/* sheaf_locate_cell for a cell of this table. Inline, since every cell's status passes through. */
SHEAF_MUST_USE static inline sheaf_status sheaf_csv_locate(const sheaf_csv *csv,
                                                           const sheaf_record *record,
                                                           size_t column, sheaf_status status) {
    if (!status)
        return SHEAF_OK;
    const char *name =
        csv->names && !csv->dialect.has_no_header ? sheaf_list_item(csv->names, column) : NULL;
    return sheaf_locate_cell(status, record->number, column, name, csv->has_sure_names);
}

/* Why a cell is not a number, and what to do; `advice` is for text that is no number at all. */
SHEAF_MUST_USE sheaf_status sheaf_csv_not_a_number(const sheaf_csv *csv, sheaf_string cell,
                                                   const char *advice);

#endif
