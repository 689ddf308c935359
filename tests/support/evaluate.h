/* Runs a computation on the machine alone, without executors or lanes. */
#ifndef SHEAF_TESTS_EVALUATE_H
#define SHEAF_TESTS_EVALUATE_H

#include "compiler/machine.h"

/* Resolves `computation`, and calls it if it is a function. `argument` is NULL if it takes none. */
SHEAF_MUST_USE sheaf_status evaluate(const sheaf_computation *computation,
                                     const sheaf_value *argument, sheaf_value **out);

/* Calls a closure as it is, on a new engine with the best kernels. */
SHEAF_MUST_USE sheaf_status evaluate_function(const sheaf_value *function,
                                              const sheaf_value *argument, sheaf_value **out);

/* Calls a closure on `machine`, which gets `fuel` at the start and after each suspension. */
SHEAF_MUST_USE sheaf_status evaluate_on(sheaf_machine *machine, int64_t fuel,
                                        const sheaf_value *function, const sheaf_value *argument,
                                        sheaf_value **out);

/* An engine with the best kernels. */
SHEAF_MUST_USE sheaf_status create_engine(sheaf_engine **out);

/* `computation`, resolved, as a closure. */
SHEAF_MUST_USE sheaf_status resolve_to_function(const sheaf_computation *computation,
                                                sheaf_value **out);

#endif
