/* Printing predictions, one a line. Neither form has text that a spreadsheet takes for a formula.
 */
#ifndef SHEAF_CLI_PREDICTIONS_H
#define SHEAF_CLI_PREDICTIONS_H

#include "sheaf/value.h"

/* Starts as {0}. */
typedef struct sheaf_prediction_table {
    bool has_header;
    size_t blank_rows; /* that wait for the header, which takes a prediction to write */
} sheaf_prediction_table;

/* These are sheaf_prediction_sinks. The first has no state, and the second has such a table. */
sheaf_status sheaf_print_json_line(void *unused, const sheaf_value *value);
sheaf_status sheaf_print_csv_row(void *state, const sheaf_value *value);

void sheaf_finish_csv(sheaf_prediction_table *table);

#endif
