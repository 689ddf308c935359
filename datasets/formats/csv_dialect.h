/* Finds a table's delimiter and header, from the job's settings and from its first rows. */
#ifndef SHEAF_DATASETS_FORMATS_CSV_DIALECT_H
#define SHEAF_DATASETS_FORMATS_CSV_DIALECT_H

#include "datasets/formats/csv_records.h"
#include "serialization/json/document.h"

/* A field that is zero is detected from the file. */
typedef struct sheaf_dialect {
    char delimiter, decimal;
    const char *charset;        /* unless there is a byte-order mark; NULL for UTF-8 */
    char charset_option[176];   /* where the user names that, for a message */
    const char *decimal_advice; /* how the user sets `decimal`, if not as a key; or NULL */
    size_t first_row;           /* the header's, or without one the data's */
    size_t rows;                /* of data, after which nothing is read */
    bool has_no_header;
    bool is_input;   /* of a prediction, which has the charset of the job unless it is given one */
    bool is_private; /* no row may decide how the others are read */
} sheaf_dialect;

/* Reads `delimiter`, `header` and the like from an object, which `out` borrows from. */
SHEAF_MUST_USE sheaf_status sheaf_dialect_read(sheaf_json place, sheaf_dialect *out);

/* For a source that is no part of a job. */
void sheaf_dialect_set_charset_option(sheaf_dialect *dialect, const char *option);

/* Whether it names a charset other than the one that 1.0 took all single-byte text for. */
bool sheaf_dialect_differs_from_1_0(const sheaf_dialect *dialect);
#define SHEAF_CHARSET_OF_1_0                                                                       \
    "Sheaf 1.0 read single-byte text as Windows-1252, so to resume a run that it began, set "      \
    "\"encoding\" to \"windows-1252\""

/* A few names that the header is expected to have. They tell it from a title. */
typedef struct sheaf_hints {
    size_t count;
    const char *names[4];
} sheaf_hints;

void sheaf_hints_add(sheaf_hints *hints, const char *name); /* which may be NULL */

/* The start of a table, under the delimiter that suits it best. */
typedef struct sheaf_sniffed {
    sheaf_records *records;
    char delimiter;
    size_t header; /* the index of the table's first record, or past the end if it has none */
} sheaf_sniffed;

/* The caller releases the records, even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_sniff(sheaf_string text, bool is_all,
                                        const sheaf_dialect *dialect, const sheaf_hints *hints,
                                        sheaf_sniffed *out);

/* Whether the row that was taken for the header is rather one of the data, which then has none. */
bool sheaf_header_is_data(const sheaf_sniffed *sample, const sheaf_dialect *dialect,
                          const sheaf_hints *hints);

/* Whether nothing suggests that the header is a row of data, so that a site may send its names. */
bool sheaf_header_is_sure(const sheaf_sniffed *sample, const sheaf_dialect *dialect,
                          const sheaf_hints *hints);

#endif
