/* What the columns of a table hold, found before anyone has said what they are for. */
#ifndef SHEAF_JOBS_INIT_PROFILE_H
#define SHEAF_JOBS_INIT_PROFILE_H

#include "datasets/source_formats.h"

/* Different values are counted no further than this. */
#define SHEAF_MANY_VALUES 1000

typedef struct sheaf_column_profile {
    char *name;
    size_t gaps;    /* cells that are empty, or say NA or the like */
    size_t numbers; /* cells */
    size_t dates;   /* cells, or times */
    size_t amounts; /* cells such as 12% and $5 */
    size_t texts;   /* the other cells */
    bool has_fractions, has_empty_cells;
    double mean, squares;       /* of the numbers, and of their distances from that */
    sheaf_string_table *values; /* as they are spelled, which is how categories go */
    sheaf_string_table *wholes; /* the numbers, until one has a fraction */
} sheaf_column_profile;

/* The cells that are neither numbers nor missing. */
static inline size_t sheaf_column_words(const sheaf_column_profile *column) {
    return column->dates + column->amounts + column->texts;
}

/* Starts as {0}, and is cleared whatever fails. */
typedef struct sheaf_profile {
    SHEAF_VECTOR(sheaf_column_profile) columns;
    size_t rows;
    bool has_no_header;
    size_t files; /* 0 unless the source keeps each client's examples apart */
} sheaf_profile;

SHEAF_MUST_USE sheaf_status sheaf_profile_table(const sheaf_source *source, sheaf_profile *out);

SHEAF_MUST_USE sheaf_status sheaf_profile_add_column(sheaf_profile *profile, const char *name);
SHEAF_MUST_USE sheaf_status sheaf_column_add_number(sheaf_column_profile *column,
                                                    sheaf_number number);
SHEAF_MUST_USE sheaf_status sheaf_column_add_value(sheaf_column_profile *column,
                                                   sheaf_string value);

/* The column of that name, in either case; or NULL. */
const sheaf_column_profile *sheaf_profile_find(const sheaf_profile *profile, const char *name);

void sheaf_profile_clear(sheaf_profile *profile);

#endif
