/* Cuts delimited text into rows of cells, with libcsv: bytes in, records out. */
#ifndef SHEAF_DATASETS_FORMATS_CSV_RECORDS_H
#define SHEAF_DATASETS_FORMATS_CSV_RECORDS_H

#include "base/status.h"
#include "sheaf/type.h"

/* A row that is not blank, or the "" of a table with one column. It lasts until more is fed. */
typedef struct sheaf_record {
    size_t number; /* from 1, counting blank rows too, as a spreadsheet does */
    size_t count;  /* of its cells, which are trimmed */
    const sheaf_string *cells;
} sheaf_record;

/* Those past the end of a short row are empty. */
static inline sheaf_string sheaf_record_cell(const sheaf_record *record, size_t column) {
    return column < record->count ? record->cells[column] : (sheaf_string){"", 0};
}

/* An object that belongs to one reader. */
typedef struct sheaf_records sheaf_records;

SHEAF_MUST_USE sheaf_status sheaf_records_create(char delimiter, sheaf_records **out);

/* Replaces the records with those that end in the next piece of the text. */
void sheaf_records_feed(sheaf_records *records, sheaf_string piece, bool is_last);

size_t sheaf_records_count(const sheaf_records *records);
sheaf_record sheaf_records_at(const sheaf_records *records, size_t index);

/* The number of the row in progress, and the count of its cells that have ended; but no cells. */
sheaf_record sheaf_records_unfinished(const sheaf_records *records);

/* What went wrong after the last of the records, if anything did. Nothing more is read then. */
SHEAF_MUST_USE sheaf_status sheaf_records_error(const sheaf_records *records);

#endif
