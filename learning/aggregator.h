/* From what each client reports to one update at the server. */
#ifndef SHEAF_LEARNING_AGGREGATOR_H
#define SHEAF_LEARNING_AGGREGATOR_H

#include "learning/building.h"
#include "learning/catalog.h"

/* A job's list of stages before the weighted mean, which must be empty. */
SHEAF_MUST_USE sheaf_status sheaf_aggregator_check(sheaf_json place);

/* The function ({<update, totals>}@CLIENTS -> <update, totals, kept=int64>@SERVER).
 *
 * It keeps the clients that saw examples and whose updates are finite. It gives the mean of their
 * updates, weighted by examples, which is not a number if it keeps none; and their totals. */
sheaf_node *sheaf_define_aggregator(sheaf_builder *builder, const sheaf_type *report_type);

#endif
