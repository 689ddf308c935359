/* The model that has tested best so far, and stopping once none gets better. */
#ifndef SHEAF_JOBS_TRAINING_BEST_H
#define SHEAF_JOBS_TRAINING_BEST_H

#include "jobs/best_config.h"
#include "jobs/training/client_states.h"

/* An immutable object. */
typedef struct sheaf_best {
    size_t round;         /* 0 while no evaluation has given a number, and then there is no model */
    double value;         /* of the metric */
    size_t waited;        /* the evaluations since */
    bool stops;           /* they have used up the patience */
    sheaf_value *summary; /* those four, as a line of metrics has them */

    sheaf_value *weights;
    sheaf_state_record *trainable;      /* that part of them */
    sheaf_client_states *client_states; /* NULL without personal layers */
} sheaf_best;

/* Retains what `parts` has, and works out `stops` and `summary`. */
SHEAF_MUST_USE sheaf_status sheaf_best_create(const sheaf_best_config *config, sheaf_best parts,
                                              sheaf_best **out);

/* What follows `earlier`, which may be NULL, once a model has been tested with these `metrics`.
 * `tested` has its round, its weights and its client_states. */
SHEAF_MUST_USE sheaf_status sheaf_best_after(const sheaf_best_config *config,
                                             const sheaf_best *earlier, sheaf_best tested,
                                             const sheaf_value *metrics, sheaf_best **out);

#endif
