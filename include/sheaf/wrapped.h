/* Wrapped functions: traced functions that own their variables, and keep them between calls.
 *
 * Any thread may use one, and nothing here blocks. Calls, reads and writes take effect in the order
 * they were made, across all functions that share variables. One that fails changes nothing,
 * and one that finds 65,536 in line gets SHEAF_BUSY. */
#ifndef SHEAF_WRAPPED_H
#define SHEAF_WRAPPED_H

#include "sheaf/executor.h"
#include "sheaf/tracing.h"

typedef struct sheaf_wrapped sheaf_wrapped;

/* Traces `body` as sheaf_computation_trace does, into a function that runs on `stack`. Initial
 * values are computed once, and may not depend on the argument. If that fails, so does whatever
 * uses those variables until they are written. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_wrapped_trace(sheaf_executor *stack,
                                                          const sheaf_type *parameter,
                                                          sheaf_trace_body body, void *user_data,
                                                          sheaf_wrapped **out);

/* The same on the stack of `other`. A name means one variable to both functions, and to all that
 * either shares with; one that exists keeps its value. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_wrapped_trace_sharing(const sheaf_wrapped *other,
                                                                  const sheaf_type *parameter,
                                                                  sheaf_trace_body body,
                                                                  void *user_data,
                                                                  sheaf_wrapped **out);

/* A function over the same variables, from the struct of the tensors named in `feeds` to the struct
 * of those in `fetches`: see sheaf_tracer_name. Without feeds it takes nothing. An assignment runs
 * only if it is fetched, or something fetched depends on it. */
SHEAF_API SHEAF_MUST_USE sheaf_status
sheaf_wrapped_prune(const sheaf_wrapped *function, size_t feed_count, const char *const *feeds,
                    size_t fetch_count, const char *const *fetches, sheaf_wrapped **out);

SHEAF_API sheaf_type *sheaf_wrapped_type(const sheaf_wrapped *function);

/* A future sheaf_value. `argument` is NULL for a function that takes nothing. */
SHEAF_API sheaf_future *sheaf_wrapped_call(const sheaf_wrapped *function,
                                           const sheaf_context *context,
                                           const sheaf_value *argument);

/* The variables that its body named, in order; NULL past the last. */
SHEAF_API const sheaf_variable *sheaf_wrapped_variable(const sheaf_wrapped *function, size_t index);

/* Each gives the future sheaf_value of one of them. */
SHEAF_API sheaf_future *sheaf_wrapped_read(const sheaf_wrapped *function, const char *name);
SHEAF_API sheaf_future *sheaf_wrapped_write(const sheaf_wrapped *function, const char *name,
                                            const sheaf_value *value);

#endif
