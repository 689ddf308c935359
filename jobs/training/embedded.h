/* A federated function that stays in a stack, so that it is compiled once and called often. */
#ifndef SHEAF_JOBS_TRAINING_EMBEDDED_H
#define SHEAF_JOBS_TRAINING_EMBEDDED_H

#include "learning/algorithms/task.h"
#include "sheaf/executor.h"
#include "values/fields.h"

SHEAF_MUST_USE sheaf_status sheaf_embed_computation(sheaf_executor *stack,
                                                    const sheaf_computation *function,
                                                    sheaf_handle **out);

/* The same for what sheaf_task_compose gives. */
SHEAF_MUST_USE sheaf_status sheaf_embed_task(sheaf_executor *stack, const sheaf_model *model,
                                             const sheaf_train_config *config,
                                             sheaf_task_program program, sheaf_handle **out);

/* Blocks until the result is there. The function takes a struct of placed values, and there is an
 * argument for each; for one at the server, it is the bare member. */
SHEAF_MUST_USE sheaf_status sheaf_embedded_call(sheaf_executor *stack, const sheaf_context *context,
                                                const sheaf_handle *function,
                                                sheaf_value *const *arguments, sheaf_value **out);

/* The same, where each parameter gets the argument of its name. Others are not passed. */
SHEAF_MUST_USE sheaf_status sheaf_embedded_call_named(sheaf_executor *stack,
                                                      const sheaf_context *context,
                                                      const sheaf_handle *function,
                                                      const sheaf_fields *arguments,
                                                      sheaf_value **out);

/* The member of a result's field that is at the server, borrowed; NULL if there is no such field.
 */
static inline sheaf_value *sheaf_server_part(const sheaf_value *result, const char *name) {
    const sheaf_value *placed = sheaf_value_field(result, name);
    return placed ? sheaf_value_item(placed, 0) : NULL;
}

#endif
