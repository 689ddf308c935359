/* The one interface of every executor, and so of every stack. Any thread may use it. */
#ifndef SHEAF_EXECUTOR_H
#define SHEAF_EXECUTOR_H

#include "sheaf/computation.h"
#include "sheaf/context.h"
#include "sheaf/future.h"

typedef struct sheaf_executor sheaf_executor;

/* A value in an executor. Creation checks types and returns at once, so requests pipeline; what
 * fails later comes out of sheaf_executor_compute. Releasing a handle frees its content. It is
 * good only for the executor that made it. */
typedef struct sheaf_handle sheaf_handle;

SHEAF_API sheaf_type *sheaf_handle_type(const sheaf_handle *handle);

/* `type` may be NULL, for the value's own. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_executor_create_value(sheaf_executor *executor,
                                                                  const sheaf_context *context,
                                                                  const sheaf_value *value,
                                                                  const sheaf_type *type,
                                                                  sheaf_handle **out);

/* `argument` is NULL for a function that takes nothing. SHEAF_BUSY if the runtime is full. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_executor_create_call(sheaf_executor *executor,
                                                                 const sheaf_context *context,
                                                                 const sheaf_handle *function,
                                                                 const sheaf_handle *argument,
                                                                 sheaf_handle **out);

/* `names` may be NULL, and so may any one of them. The others must differ. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_executor_create_struct(
    sheaf_executor *executor, const sheaf_context *context, size_t count, const char *const *names,
    sheaf_handle *const *fields, sheaf_handle **out);

/* A field of a struct, or of each member of a federated struct. The latter counts as a call. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_executor_create_selection(sheaf_executor *executor,
                                                                      const sheaf_context *context,
                                                                      const sheaf_handle *source,
                                                                      size_t index,
                                                                      sheaf_handle **out);

/* A future sheaf_value: the handle's content in full, with its type's names, its data fetched and
 * its sequences read to their ends. */
SHEAF_API sheaf_future *sheaf_executor_compute(sheaf_executor *executor,
                                               const sheaf_context *context,
                                               const sheaf_handle *handle);

/* All of the above in one: the future value of `program`, called with `argument` if it is a
 * function. To call a function many times, keep its handle instead, and it is compiled once. */
SHEAF_API sheaf_future *sheaf_executor_run(sheaf_executor *executor, const sheaf_context *context,
                                           const sheaf_computation *program,
                                           const sheaf_value *argument);

#endif
