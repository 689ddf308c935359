/* TensorFlow Federated's service. An executor belongs to the connection that asked for it, and goes
 * with it. Its id is random too, since callers share a connection behind a proxy. */
#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transports/grpc/group_values.h"
#include "transports/grpc/methods.h"
#include "transports/service/result.h"

enum {
    ID_DIGITS = 16
};

typedef struct id_text {
    char text[ID_DIGITS + 1];
} id_text;

static id_text spell(uint64_t id) {
    id_text spelled;
    snprintf(spelled.text, sizeof spelled.text, "%016" PRIx64, id);
    return spelled;
}

/* Nothing has the id 0. */
static uint64_t read_id(const char *text) {
    bool is_ours = strspn(text, "0123456789abcdef") == ID_DIGITS && !text[ID_DIGITS];
    return is_ours ? strtoull(text, NULL, 16) : 0;
}

static sheaf_group_executor *executor_at(const sheaf_rpc *rpc, const Sheaf__ExecutorId *id) {
    return id ? sheaf_id_map_find(&rpc->caller_session->executors, read_id(id->id)) : NULL;
}

static sheaf_status find_executor(sheaf_rpc *rpc, const Sheaf__ExecutorId *id,
                                  sheaf_group_executor **out) {
    if ((*out = executor_at(rpc, id)))
        return SHEAF_OK;
    rpc->code = SHEAF_GRPC_FAILED_PRECONDITION;
    return sheaf_fail(SHEAF_INVALID, "this connection has no executor \"%.64s\": call GetExecutor",
                      id ? id->id : "");
}

static sheaf_status find_value(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                               const Sheaf__ValueRef *reference, sheaf_group_value **out) {
    const char *id = reference ? reference->id : "";
    if ((*out = sheaf_id_map_find(&executor->values, read_id(id))))
        return SHEAF_OK;
    rpc->code = SHEAF_GRPC_NOT_FOUND;
    return sheaf_fail(
        SHEAF_INVALID,
        "the executor has no value \"%.64s\"; it was disposed of, or is another executor's", id);
}

static sheaf_status read_cardinalities(const sheaf_worker *worker,
                                       const Sheaf__GetExecutorRequest *request,
                                       sheaf_context_options *call_options) {
    for (size_t i = 0; i < request->n_cardinalities; i++) {
        const Sheaf__Cardinality *entry = request->cardinalities[i];
        const char *uri = entry->placement ? entry->placement->uri : "";
        bool is_clients = !strcmp(uri, "clients");
        if (is_clients ? entry->cardinality < 0 : strcmp(uri, "server") != 0)
            return sheaf_fail(SHEAF_INVALID, "\"%.64s\" cannot have the cardinality %d", uri,
                              entry->cardinality);
        if (is_clients)
            *call_options =
                (sheaf_context_options){.has_clients = true, .clients = (size_t)entry->cardinality};
    }
    return sheaf_worker_expect_clients(worker, call_options->clients);
}

static void destroy_executor(void *object) {
    sheaf_group_executor *executor = object;
    sheaf_id_map_clear(&executor->values);
    sheaf_release(executor->disposal);
    sheaf_release(executor->caller);
}

static sheaf_status open_executor(sheaf_caller_session *caller_session,
                                  const Sheaf__GetExecutorRequest *request,
                                  sheaf_group_executor *executor, uint64_t *id) {
    executor->caller = sheaf_retain(caller_session->caller);
    SHEAF_TRY(sheaf_caller_expect_room(caller_session->caller));
    SHEAF_TRY(read_cardinalities(caller_session->caller->worker, request, &executor->call_options));
    SHEAF_TRY(sheaf_cancellation_create(&executor->disposal));
    while (!*id || sheaf_id_map_find(&caller_session->executors, *id))
        if (RAND_bytes((unsigned char *)id, sizeof *id) != 1)
            return sheaf_fail(SHEAF_FAILED, "the system gives no random numbers");
    SHEAF_TRY(sheaf_id_map_put(&caller_session->executors, *id, executor));
    caller_session->caller->held++;
    return SHEAF_OK;
}

static sheaf_future *get_executor(sheaf_rpc *rpc, void *request) {
    sheaf_group_executor *executor = sheaf_object_create(sizeof *executor, destroy_executor);
    uint64_t id = 0;
    sheaf_status status =
        executor ? open_executor(rpc->caller_session, request, executor, &id) : sheaf_no_memory();
    sheaf_release(executor);
    SHEAF_TRY_ASYNC(status);
    id_text spelled = spell(id);
    Sheaf__ExecutorId reference = SHEAF__EXECUTOR_ID__INIT;
    Sheaf__GetExecutorResponse response = SHEAF__GET_EXECUTOR_RESPONSE__INIT;
    reference.id = spelled.text;
    response.executor = &reference;
    return sheaf_caller_reply(rpc->caller_session->caller, &response.base);
}

static void destroy_value(void *object) {
    sheaf_group_value *value = object;
    sheaf_release(value->handle);
    sheaf_release(value->source);
    sheaf_release(value->fields);
    sheaf_release(value->lineages);
}

typedef sheaf_status (*value_maker)(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                                    const void *request, sheaf_group_value *value);

/* Ids are never used twice, so another executor's is unknown rather than mistaken. */
static sheaf_future *create(sheaf_rpc *rpc, const Sheaf__ExecutorId *owner, value_maker make,
                            const void *request) {
    sheaf_caller *caller = rpc->caller_session->caller;
    sheaf_group_executor *executor;
    SHEAF_TRY_ASYNC(find_executor(rpc, owner, &executor));
    SHEAF_TRY_ASYNC(sheaf_caller_expect_room(caller));
    uint64_t id = atomic_fetch_add(&caller->worker->serial, 1) + 1;
    sheaf_group_value *value = sheaf_object_create(sizeof *value, destroy_value);
    sheaf_status status = value ? make(rpc, executor, request, value) : sheaf_no_memory();
    if (!status)
        status = sheaf_id_map_put(&executor->values, id, value);
    sheaf_release(value);
    if (status && sheaf_status_is_unsupported(status))
        rpc->code = SHEAF_GRPC_UNIMPLEMENTED;
    SHEAF_TRY_ASYNC(status);
    caller->held++;
    id_text spelled = spell(id);
    Sheaf__ValueRef reference = SHEAF__VALUE_REF__INIT;
    Sheaf__CreateResponse response = SHEAF__CREATE_RESPONSE__INIT;
    reference.id = spelled.text;
    response.value_ref = &reference;
    return sheaf_caller_reply(caller, &response.base);
}

static sheaf_status make_value(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                               const void *request, sheaf_group_value *value) {
    (void)rpc;
    return sheaf_group_embed(executor, request, value);
}

static sheaf_status make_call(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                              const void *message, sheaf_group_value *value) {
    const Sheaf__CreateCallRequest *request = message;
    sheaf_group_value *function, *argument = NULL;
    SHEAF_TRY(find_value(rpc, executor, request->function_ref, &function));
    if (request->argument_ref && *request->argument_ref->id)
        SHEAF_TRY(find_value(rpc, executor, request->argument_ref, &argument));
    return sheaf_group_call(executor, function, argument, value);
}

static sheaf_status make_struct(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                                const void *message, sheaf_group_value *value) {
    const Sheaf__CreateStructRequest *request = message;
    sheaf_list *fields = sheaf_list_create(request->n_element);
    sheaf_status status = fields ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; i < request->n_element && !status; i++) {
        sheaf_group_value *field;
        status = find_value(rpc, executor, request->element[i]->value_ref, &field);
        fields->items[i] = sheaf_retain(field);
    }
    if (!status)
        status = sheaf_group_struct(executor, request, fields, value);
    sheaf_release(fields);
    return status;
}

static sheaf_status make_selection(sheaf_rpc *rpc, const sheaf_group_executor *executor,
                                   const void *message, sheaf_group_value *value) {
    const Sheaf__CreateSelectionRequest *request = message;
    sheaf_group_value *source;
    SHEAF_TRY(find_value(rpc, executor, request->source_ref, &source));
    if (request->index < 0)
        return sheaf_fail(SHEAF_INVALID, "there is no field %d", request->index);
    return sheaf_group_select(executor, source, (size_t)request->index, value);
}

static sheaf_future *create_value(sheaf_rpc *rpc, void *request) {
    return create(rpc, ((Sheaf__CreateValueRequest *)request)->executor, make_value, request);
}

static sheaf_future *create_call(sheaf_rpc *rpc, void *request) {
    return create(rpc, ((Sheaf__CreateCallRequest *)request)->executor, make_call, request);
}

static sheaf_future *create_struct(sheaf_rpc *rpc, void *request) {
    return create(rpc, ((Sheaf__CreateStructRequest *)request)->executor, make_struct, request);
}

static sheaf_future *create_selection(sheaf_rpc *rpc, void *request) {
    return create(rpc, ((Sheaf__CreateSelectionRequest *)request)->executor, make_selection,
                  request);
}

static sheaf_future *reply_with(void *state, void *value) {
    const sheaf_caller *caller = state;
    sheaf_arena arena = {0};
    Sheaf__ComputeResponse response = SHEAF__COMPUTE_RESPONSE__INIT;
    sheaf_status status =
        sheaf_result_write(caller->worker->account, &arena, value, &response.value);
    sheaf_future *reply =
        status ? sheaf_future_failed(status) : sheaf_caller_reply(caller, &response.base);
    sheaf_arena_clear(&arena);
    return reply;
}

static sheaf_future *compute(sheaf_rpc *rpc, void *message) {
    const Sheaf__ComputeRequest *request = message;
    sheaf_group_executor *executor;
    sheaf_group_value *value;
    SHEAF_TRY_ASYNC(find_executor(rpc, request->executor, &executor));
    SHEAF_TRY_ASYNC(find_value(rpc, executor, request->value_ref, &value));
    return sheaf_future_then(sheaf_group_compute(executor, rpc->context, value),
                             executor->caller->actor, reply_with, executor->caller);
}

static sheaf_future *reply_empty(const sheaf_rpc *rpc) {
    Sheaf__DisposeResponse response = SHEAF__DISPOSE_RESPONSE__INIT;
    return sheaf_caller_reply(rpc->caller_session->caller, &response.base);
}

/* Disposing of what is gone already is no error. */
static sheaf_future *dispose(sheaf_rpc *rpc, void *message) {
    const Sheaf__DisposeRequest *request = message;
    sheaf_group_executor *executor = executor_at(rpc, request->executor);
    for (size_t i = 0; executor && i < request->n_value_ref; i++)
        executor->caller->held -=
            sheaf_id_map_remove(&executor->values, read_id(request->value_ref[i]->id));
    return reply_empty(rpc);
}

static sheaf_future *dispose_executor(sheaf_rpc *rpc, void *message) {
    const Sheaf__DisposeExecutorRequest *request = message;
    sheaf_group_executor *executor = executor_at(rpc, request->executor);
    if (executor) {
        sheaf_cancellation_fire(executor->disposal,
                                sheaf_fail(SHEAF_CANCELLED, "the executor was disposed of"));
        executor->caller->held -= executor->values.count + 1;
        sheaf_id_map_remove(&rpc->caller_session->executors, read_id(request->executor->id));
    }
    return reply_empty(rpc);
}

#define METHOD(path, name)                                                                         \
    { "/" SHEAF_GROUP_SERVICE "/" path, &sheaf__##name##_request__descriptor, name, NULL }

const sheaf_rpc_method sheaf_group_methods[] = {
    METHOD("GetExecutor", get_executor),
    METHOD("CreateValue", create_value),
    METHOD("CreateCall", create_call),
    METHOD("CreateStruct", create_struct),
    METHOD("CreateSelection", create_selection),
    METHOD("Compute", compute),
    METHOD("Dispose", dispose),
    METHOD("DisposeExecutor", dispose_executor),
    {0},
};
