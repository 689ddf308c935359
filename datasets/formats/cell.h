/* Interprets the text in one cell of a table: as a number, a missing value or a name. */
#ifndef SHEAF_DATASETS_FORMATS_CELL_H
#define SHEAF_DATASETS_FORMATS_CELL_H

#include "base/text.h"
#include "datasets/formats/number_buffer.h"
#include "values/decimal.h"

/* How a file writes numbers. Spaces and apostrophes may always group digits in threes. */
typedef struct sheaf_numerals {
    char decimal;  /* '.' or ',' */
    char grouping; /* the other one, or 0 if that would be a guess */
} sheaf_numerals;

/* Without the spaces around it, of which no-break spaces and NULs are two kinds. */
sheaf_string sheaf_cell_trim(sheaf_string cell);

/* Each of the rest takes a trimmed cell. These two give the nearest number, whatever the locale;
 * or false if the cell is none, or too large. */
bool sheaf_cell_number(sheaf_string cell, sheaf_numerals numerals, sheaf_number *out);
bool sheaf_cell_float(sheaf_string cell, sheaf_numerals numerals, float *out);

/* The same, into room that `numbers` has, whose precision is not single. */
bool sheaf_cell_store_double(sheaf_string cell, sheaf_numerals numerals, sheaf_numbers *numbers,
                             size_t index);

/* Empty, or a word for no number, such as NA. */
bool sheaf_cell_is_missing(sheaf_string cell);

/* A number, or something like 12%, $5 or a date: a digit, and no letter but an exponent's. */
bool sheaf_cell_looks_numeric(sheaf_string cell);

/* A name, a class or a category must be UTF-8 without NULs. */
SHEAF_MUST_USE sheaf_status sheaf_check_word(sheaf_string word);

/* Takes `status`, and puts the place of a cell before it. `name` is its column's, or NULL. The safe
 * message gets only the column, and by its number unless the name `is_sure` not to be data. */
SHEAF_MUST_USE sheaf_status sheaf_locate_cell(sheaf_status status, size_t row, size_t column,
                                              const char *name, bool is_sure);

/* One spelling for each number, in which a whole one has no point. */
sheaf_decimal sheaf_number_word(sheaf_number number);

/* Columns' names are UTF-8, and match in any case and spacing. Equal names have equal hashes. */
bool sheaf_same_name(sheaf_string a, sheaf_string b);
uint64_t sheaf_name_hash(sheaf_string name);

#endif
