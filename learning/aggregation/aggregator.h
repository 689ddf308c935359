/* From what each client reports to one update at the server. A kind of stage is a row of the table
 * in aggregator.c. */
#ifndef SHEAF_LEARNING_AGGREGATION_AGGREGATOR_H
#define SHEAF_LEARNING_AGGREGATION_AGGREGATOR_H

#include "learning/building.h"
#include "learning/catalog.h"

/* What each update passes through before the weighted mean. */
typedef struct sheaf_aggregator {
    size_t count;
    struct sheaf_aggregator_stage *stages;
} sheaf_aggregator;

/* The caller frees `stages` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_aggregator_read(sheaf_json place, sheaf_aggregator *out);

/* The function ({<update, statistics, totals>}@CLIENTS
 *     -> <update, statistics, totals, kept=int64>@SERVER).
 *
 * It keeps the clients that saw examples and whose updates and statistics are finite. It gives the
 * means of those, weighted by examples, which are not numbers if it keeps none; and their totals.
 * Statistics bypass the stages. */
sheaf_node *sheaf_define_aggregator(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                    const sheaf_type *report_type);

#endif
