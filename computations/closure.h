/* The function values that computations become. */
#ifndef SHEAF_COMPUTATIONS_CLOSURE_H
#define SHEAF_COMPUTATIONS_CLOSURE_H

#include "computations/computation.h"

typedef struct sheaf_handler sheaf_handler; /* an object: see compiler/machine.h */

typedef struct sheaf_closure {
    sheaf_computation *body; /* never an expression */
    sheaf_handler *handlers; /* attached by the executors it has passed through; or NULL */
    size_t count;
    sheaf_value **captured; /* the leaves of its captures, in order */
} sheaf_closure;

/* Retains the closure's parts. */
SHEAF_MUST_USE sheaf_status sheaf_closure_create(const sheaf_closure *closure, sheaf_value **out);

/* NULL if `value` is anything else. */
const sheaf_closure *sheaf_closure_of(const sheaf_value *value);

#endif
