/* The variables that wrapped functions share, and the order in which they are used. */
#ifndef SHEAF_EXECUTORS_WRAPPED_STORE_H
#define SHEAF_EXECUTORS_WRAPPED_STORE_H

#include "actors/future.h"
#include "computations/tracing/tracer.h"

/* An object. Any thread may use it. */
typedef struct sheaf_store sheaf_store;

/* An object: one variable of a store. Only the turn in progress touches `value` and `failure`. */
typedef struct sheaf_cell {
    sheaf_trainability kind;
    sheaf_type *type;
    sheaf_value *value;
    sheaf_status failure; /* why there is no value */
    char name[];
} sheaf_cell;

SHEAF_MUST_USE sheaf_status sheaf_store_create(sheaf_store **out);

/* The list of the cells for a tracer's variables. Those that are new have no value. */
SHEAF_MUST_USE sheaf_status sheaf_store_declare(sheaf_store *store, const sheaf_tracer *tracer,
                                                sheaf_list **out);

/* One use of the variables. Both functions run on any thread, and take only a moment. */
typedef struct sheaf_turn_class {
    sheaf_future *(*start)(void *state);

    /* Is given what `start` led to, once that has settled, and gives the turn's outcome. */
    sheaf_status (*finish)(void *state, const sheaf_future *work, void **result);
} sheaf_turn_class;

#define SHEAF_MAX_TURNS 65536 /* in line at once; more get SHEAF_BUSY */

/* Starts when every earlier turn has finished. Takes `state`, where NULL is an object that there
 * was no memory for. */
sheaf_future *sheaf_store_take_turn(sheaf_store *store, const sheaf_turn_class *methods,
                                    void *state);

#endif
