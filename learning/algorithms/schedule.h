/* A learning rate that may change from round to round. A kind of schedule is a row of the table in
 * schedule.c. None depends on the job's count of rounds, so a run can be resumed with more. */
#ifndef SHEAF_LEARNING_ALGORITHMS_SCHEDULE_H
#define SHEAF_LEARNING_ALGORITHMS_SCHEDULE_H

#include "serialization/json/catalog.h"
#include "sheaf/computation.h"

typedef struct sheaf_rate {
    const struct sheaf_rate_kind *kind; /* NULL for a constant */
    double initial, final, decay_rate;
    size_t warmup_rounds, decay_rounds;
    bool staircase;
    json_t *boundaries, *values; /* checked, and borrowed from the job */
} sheaf_rate;

/* A number or a schedule. */
SHEAF_MUST_USE sheaf_status sheaf_rate_read(sheaf_json place, sheaf_rate *out);

/* The rate in round `number`, which counts from 1: a float64 scalar. */
sheaf_node *sheaf_build_rate(sheaf_builder *builder, const sheaf_rate *rate, sheaf_node *number);

#endif
