/* Metrics client by client, as metrics.jsonl lists them. */
#ifndef SHEAF_LEARNING_TRAINING_CLIENT_LIST_H
#define SHEAF_LEARNING_TRAINING_CLIENT_LIST_H

#include "learning/data/population.h"

/* `metrics` has a named struct at CLIENTS for each of `members`. Gives the sequence of those, each
 * after the fields id=int64 and, if the data names its clients, name=str. */
SHEAF_MUST_USE sheaf_status sheaf_list_clients(const sheaf_population *population,
                                               const sheaf_rows *members,
                                               const sheaf_value *metrics, sheaf_value **out);

#endif
