/* A federated function that stays in a stack, so that it is compiled once and called often. */
#ifndef SHEAF_JOBS_TRAINING_EMBEDDED_H
#define SHEAF_JOBS_TRAINING_EMBEDDED_H

#include "sheaf/executor.h"
#include "values/fields.h"

SHEAF_MUST_USE sheaf_status sheaf_embed_computation(sheaf_executor *stack,
                                                    const sheaf_computation *function,
                                                    sheaf_handle **out);

/* The future result. The function takes a struct of placed values, and each parameter gets the
 * argument of its name; for one at the server, that is the bare member. Others are not passed.
 * If a worker restarts, and so loses what one pass left for the next, the call is made again. */
sheaf_future *sheaf_embedded_call(sheaf_executor *stack, const sheaf_context *context,
                                  const sheaf_handle *function, const sheaf_fields *arguments);

/* The member of a result's field that is at the server, borrowed; NULL if there is no such field.
 */
static inline sheaf_value *sheaf_server_part(const sheaf_value *result, const char *name) {
    const sheaf_value *placed = sheaf_value_field(result, name);
    return placed ? sheaf_value_item(placed, 0) : NULL;
}

#endif
