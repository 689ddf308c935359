#include "queries.h"

#include <stdlib.h>
#include <string.h>

#define SALES "type Sales = <city=str[?], amount=float64[?]>,"

/* A caller picks a program and supplies its argument, so no caller's text is ever code. */
static const struct {
    const char *name, *text;
} programs[QUERY_COUNT] = {
    {"by_city",
     "let " SALES "  type Totals = <keys=str[?], values=float64[?]>,"
     "  add = (so_far: Totals, batch: Sales -> sum_by_key("
     "    concatenate(so_far.keys, batch.city, 0), concatenate(so_far.values, batch.amount, 0))),"
     "  none = zeros(Totals),"
     "  scan = (shard: Sales* -> sequence_reduce(shard, none, add))"
     "in (shards: {Sales*}@CLIENTS ->"
     "  let totals = federated_map(scan, shards)"
     "  in federated_sum_by_key(totals.keys, totals.values))"},
    {"in_city",
     "let " SALES "  scan = (city: str, shard: Sales* -> sequence_sum(sequence_map("
     "    (batch: Sales -> sum(where(equal(batch.city, city), batch.amount, 0))), shard)))"
     "in (city: str@CLIENTS, shards: {Sales*}@CLIENTS ->"
     "  federated_sum(federated_map(scan, federated_zip(<city, shards>))))"},
};

/* A call in progress. */
typedef struct call {
    connection *caller;
    const sheaf_type *result_type;
    sheaf_context *context;
} call;

static enum http_status http_status_of(const call *self, sheaf_status error) {
    switch (sheaf_status_code(error)) {
    case SHEAF_INVALID:
        return tenant_trespassed(self->context) ? HTTP_STATUS_FORBIDDEN : HTTP_STATUS_BAD_REQUEST;
    case SHEAF_OVER_BUDGET:
        return HTTP_STATUS_UNPROCESSABLE_ENTITY;
    case SHEAF_DEADLINE_EXCEEDED:
        return HTTP_STATUS_GATEWAY_TIMEOUT;
    case SHEAF_BUSY:
    case SHEAF_CANCELLED:
    case SHEAF_NO_MEMORY:
        return HTTP_STATUS_SERVICE_UNAVAILABLE;
    default:
        return HTTP_STATUS_INTERNAL_SERVER_ERROR;
    }
}

/* Ends every call, whether or not it got to start. */
static void finish(void *user_data, sheaf_status status, void *result) {
    call *self = user_data;
    char *json = NULL;
    sheaf_status error =
        status ? sheaf_retain(status) : sheaf_value_to_json(result, self->result_type, &json);
    if (error)
        http_respond_error(self->caller, http_status_of(self, error), sheaf_status_message(error));
    else
        http_respond(self->caller, HTTP_STATUS_OK, "application/json", json);
    sheaf_release(error);
    sheaf_release(json);
    sheaf_release(self->context);
    free(self);
}

/* Nothing here waits. A full runtime shows as SHEAF_BUSY from sheaf_executor_create_call. */
static sheaf_status submit(const queries *self, const sheaf_handle *function,
                           const request *request, call *pending) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    const sheaf_context *context = pending->context;
    sheaf_value *value;
    sheaf_handle *argument = NULL, *result = NULL;
    SHEAF_TRY(sheaf_value_from_json(request->body, request->body_size, parameter, &value));
    sheaf_status status =
        sheaf_executor_create_value(self->stack, context, value, parameter, &argument);
    if (!status)
        status = sheaf_executor_create_call(self->stack, context, function, argument, &result);
    if (!status)
        status = sheaf_inbox_watch(
            self->inbox, sheaf_executor_compute(self->stack, context, result), finish, pending);
    sheaf_release(result);
    sheaf_release(argument);
    sheaf_release(value);
    return status;
}

static sheaf_status start(const queries *self, const sheaf_handle *function, const tenant *owner,
                          connection *caller, const request *request) {
    sheaf_context *context;
    SHEAF_TRY(tenant_context(owner, self->timeout_milliseconds, &context));
    call *pending = malloc(sizeof *pending);
    if (!pending) {
        sheaf_release(context);
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    }
    *pending = (call){caller, sheaf_type_result(sheaf_handle_type(function)), context};
    http_cancel_on_hang_up(caller, context);
    sheaf_status refusal = submit(self, function, request, pending);
    if (refusal)
        finish(pending, refusal, NULL);
    sheaf_release(refusal);
    return SHEAF_OK;
}

void queries_call(const queries *self, const char *name, const tenant *owner, connection *caller,
                  const request *request) {
    size_t i = 0;
    while (i < QUERY_COUNT && strcmp(name, programs[i].name) != 0)
        i++;
    if (i == QUERY_COUNT) {
        http_respond_error(caller, HTTP_STATUS_NOT_FOUND, "there is no such query");
        return;
    }
    sheaf_status status = start(self, self->functions[i], owner, caller, request);
    if (status)
        http_respond_error(caller, HTTP_STATUS_SERVICE_UNAVAILABLE, sheaf_status_message(status));
    sheaf_release(status);
}

static sheaf_status compile(sheaf_executor *stack, const char *text, sheaf_handle **out) {
    sheaf_computation *program;
    sheaf_value *function = NULL;
    SHEAF_TRY(sheaf_computation_from_text(text, &program));
    sheaf_status status = sheaf_value_function(program, &function);
    if (!status)
        status = sheaf_executor_create_value(stack, NULL, function, NULL, out);
    sheaf_release(function);
    sheaf_release(program);
    return status;
}

sheaf_status queries_open(queries *self, sheaf_runtime *runtime, uv_loop_t *loop) {
    SHEAF_TRY(sheaf_stack_create(runtime, NULL, &self->stack));
    for (size_t i = 0; i < QUERY_COUNT; i++)
        SHEAF_TRY(compile(self->stack, programs[i].text, &self->functions[i]));
    return sheaf_inbox_attach(loop, &self->inbox);
}

void queries_close(queries *self) {
    if (self->inbox)
        sheaf_inbox_close(self->inbox);
    for (size_t i = 0; i < QUERY_COUNT; i++)
        sheaf_release(self->functions[i]);
    sheaf_release(self->stack);
}
