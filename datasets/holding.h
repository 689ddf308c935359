/* One source of this process, on its way from files to clients. */
#ifndef SHEAF_DATASETS_HOLDING_H
#define SHEAF_DATASETS_HOLDING_H

#include "datasets/clients.h"

/* Starts as {0}, and is cleared whatever fails. */
typedef struct sheaf_holding {
    sheaf_reading reading;
    sheaf_client_index *client_index; /* NULL if the source is read whole */

    /* All of the source, or of a client index the first client that has examples. */
    size_t first;
    sheaf_raw_examples raw;
    sheaf_examples *encoded; /* once it is encoded */
} sheaf_holding;

SHEAF_MUST_USE sheaf_status sheaf_holding_open(const sheaf_reading *reading, sheaf_holding *out);

/* The whole encoding, whose open columns have every word of the source that `least_rows` hold. That
 * takes a pass over a client index, but only if any column is open. */
SHEAF_MUST_USE sheaf_status sheaf_holding_survey(const sheaf_holding *holding, size_t least_rows,
                                                 sheaf_encoding **out);

/* If `encoding` lacks moments, this is done again once it has them. */
SHEAF_MUST_USE sheaf_status sheaf_holding_encode(sheaf_holding *holding,
                                                 const sheaf_encoding *encoding);

/* What the source calls its clients, or NULL. */
sheaf_string_table *sheaf_holding_names(const sheaf_holding *holding);

void sheaf_holding_clear(sheaf_holding *holding);

#endif
