/* An executor of TensorFlow Federated's service, and the values that its callers make there. */
#ifndef SHEAF_TRANSPORTS_GRPC_GROUP_VALUES_H
#define SHEAF_TRANSPORTS_GRPC_GROUP_VALUES_H

#include "transports/grpc/executor.pb-c.h"
#include "transports/service/approval.h"

/* An object, which belongs to its caller's actor. */
typedef struct sheaf_group_executor {
    sheaf_caller *caller;
    sheaf_context_options call_options; /* its number of clients */
    sheaf_cancellation *disposal;
    sheaf_id_map values;
} sheaf_group_executor;

/* An object. TFF's C++ executors send functions whose type shows only when they are called, so a
 * value also keeps the messages that it was made of. */
typedef struct sheaf_group_value {
    sheaf_handle *handle;         /* with `<>` in place of each such function */
    sheaf_charged_buffer *source; /* keeps `function` alive */
    const Sheaf__Computation *function;
    bool is_untyped;
    bool has_data; /* see sheaf_worker_disclose */
    sheaf_list *lineages;
    sheaf_list *fields; /* of a struct that has untyped ones: sheaf_group_values */
} sheaf_group_value;

/* Each fills in a zeroed value, as far as it gets. */
SHEAF_MUST_USE sheaf_status sheaf_group_embed(const sheaf_group_executor *executor,
                                              const Sheaf__CreateValueRequest *request,
                                              sheaf_group_value *value);
SHEAF_MUST_USE sheaf_status sheaf_group_call(const sheaf_group_executor *executor,
                                             const sheaf_group_value *function,
                                             const sheaf_group_value *argument,
                                             sheaf_group_value *value);
SHEAF_MUST_USE sheaf_status sheaf_group_struct(const sheaf_group_executor *executor,
                                               const Sheaf__CreateStructRequest *request,
                                               const sheaf_list *fields, sheaf_group_value *value);
SHEAF_MUST_USE sheaf_status sheaf_group_select(const sheaf_group_executor *executor,
                                               const sheaf_group_value *source, size_t index,
                                               sheaf_group_value *value);

/* The future sheaf_value, within the deadline of the RPC's `context`. */
sheaf_future *sheaf_group_compute(const sheaf_group_executor *executor, sheaf_context *context,
                                  const sheaf_group_value *value);

#endif
