/* What the examples share, so that each shows its own subject alone. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <sheaf/sheaf.h>

/* Prints `value` as a line of JSON. */
sheaf_status print_value(const sheaf_value *value);

/* Runs `program` on `stack` and prints its result. `argument` is JSON, or NULL for none. Blocks. */
sheaf_status print_result(sheaf_executor *stack, const sheaf_computation *program,
                          const char *argument);

/* Takes `status`, prints it if it is an error, and gives what `main` should return. */
int exit_status(sheaf_status status);

/* Calls `example` with a runtime of its own, and gives what `main` should return. */
int run_example(sheaf_status (*example)(sheaf_runtime *runtime, char **arguments),
                char **arguments);

#endif
