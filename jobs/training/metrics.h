/* What a computation has measured, as metrics.jsonl shows it. */
#ifndef SHEAF_JOBS_TRAINING_METRICS_H
#define SHEAF_JOBS_TRAINING_METRICS_H

#include "datasets/population.h"
#include "values/fields.h"

/* Adds the fields of METRICS, but leaves out the means if they are over no examples. */
SHEAF_MUST_USE sheaf_status sheaf_fields_add_metrics(sheaf_fields *fields,
                                                     const sheaf_value *metrics);

/* `metrics` has a named struct at CLIENTS for each of `members`. Gives the sequence of those, each
 * after the fields id=int64 and, if the data names its clients, name=str. */
SHEAF_MUST_USE sheaf_status sheaf_list_clients(const sheaf_population *population,
                                               const sheaf_rows *members,
                                               const sheaf_value *metrics, sheaf_value **out);

#endif
