/* TensorFlow Federated's ExecutorGroup service. An executor belongs to the connection that asked
 * for it, and ends with it. Its id is also random, since callers behind a proxy share a
 * connection. */
#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executors/executor.h"
#include "executors/federated/per_client.h"
#include "importers/tff/older_values.h"
#include "transports/grpc/executor.pb-c.h"
#include "transports/grpc/methods.h"
#include "transports/service/approval.h"
#include "transports/service/charged_buffer.h"

/* An object, which belongs to its caller's actor. */
typedef struct group_executor {
    sheaf_caller *caller;
    sheaf_context_options context_options; /* its number of clients */
    sheaf_cancellation *disposal;
    sheaf_id_map values;
    unsigned forms; /* the sheaf_value_form bits of what it has been sent */
} group_executor;

/* An object. TFF's C++ executors send functions whose type shows only when they are called, so a
 * value also keeps the messages that it was made of. */
typedef struct group_value {
    sheaf_handle *handle;         /* with `<>` in place of each such function */
    sheaf_charged_buffer *source; /* keeps `function` alive */
    const Sheaf__Computation *function;
    bool is_untyped;
    bool has_data; /* see sheaf_worker_disclose */
    sheaf_list *lineages;
    sheaf_list *fields; /* of a struct that has untyped ones: each a group_value */
} group_value;

static void destroy_value(void *object) {
    group_value *value = object;
    sheaf_release(value->handle);
    sheaf_release(value->source);
    sheaf_release(value->fields);
    sheaf_release(value->lineages);
}

static sheaf_worker *worker_of(const group_executor *executor) {
    return executor->caller->worker;
}

static sheaf_cohort cohort_of(const group_executor *executor) {
    return (sheaf_cohort){.known = executor->context_options.has_clients,
                          .count = executor->context_options.clients};
}

static sheaf_future *supervise(const group_executor *executor, sheaf_context *context,
                               const group_value *value, sheaf_future *work) {
    return sheaf_caller_supervise(executor->caller, context, value->has_data,
                                  sheaf_cancellation_guard(executor->disposal, work));
}

/* Supervises the work that makes `value`, which no RPC waits for. */
static void leave_running(const group_executor *executor, sheaf_context *context,
                          const group_value *value) {
    sheaf_release(supervise(executor, context, value, sheaf_handle_content(value->handle)));
}

static sheaf_status embed_value(const group_executor *executor, sheaf_value *value,
                                group_value *out) {
    const sheaf_worker *worker = worker_of(executor);
    sheaf_cohort cohort = cohort_of(executor);
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY(sheaf_worker_admit(worker, value, false, &out->has_data));
    SHEAF_TRY(sheaf_approve_value(worker, value, NULL, &out->lineages));
    SHEAF_TRY(sheaf_count_clients(value, &cohort));
    SHEAF_TRY(sheaf_worker_context(worker, executor->context_options, &context));
    SHEAF_TRY(sheaf_executor_create_value(worker->stack, context, value, NULL, &out->handle));
    leave_running(executor, context, out);
    return SHEAF_OK;
}

static sheaf_future *untrack_call(void *caller, void *unused) {
    (void)unused;
    atomic_fetch_sub(&((sheaf_caller *)caller)->running, 1);
    return sheaf_future_ready(NULL);
}

static sheaf_future *ignore_error(void *unused, sheaf_status error) {
    (void)unused, (void)error;
    return sheaf_future_ready(NULL);
}

/* Disposing of a call's value cannot cancel it, as later calls may need it. So it counts until it
 * ends. */
static void track_call(sheaf_caller *caller, const sheaf_handle *result) {
    atomic_fetch_add(&caller->running, 1);
    sheaf_future *end = sheaf_future_catch(sheaf_handle_content(result), ignore_error, NULL);
    sheaf_release(sheaf_future_then(end, NULL, untrack_call, caller));
}

static sheaf_status call_function(const group_executor *executor, const group_value *function,
                                  const group_value *argument, group_value *out) {
    const sheaf_worker *worker = worker_of(executor);
    if (atomic_load(&executor->caller->running) >= worker->options.max_values)
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "the caller has the worker's limit of %zu calls in progress; wait for "
                          "some, or raise its --max-values",
                          worker->options.max_values);
    SHEAF_TRY(sheaf_approve_call(worker, sheaf_handle_type(function->handle), function->lineages,
                                 argument ? argument->lineages : NULL, &out->lineages));
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY(sheaf_worker_context(worker, executor->context_options, &context));
    out->has_data = function->has_data || (argument && argument->has_data);
    SHEAF_TRY(sheaf_executor_create_call(worker->stack, context, function->handle,
                                         argument ? argument->handle : NULL, &out->handle));
    track_call(executor->caller, out->handle);
    leave_running(executor, context, out);
    return SHEAF_OK;
}

static sheaf_status invoke(const group_executor *executor, sheaf_value *function,
                           const group_value *argument, group_value *out) {
    SHEAF_SCOPED_WITH(destroy_value) group_value embedded = {0};
    SHEAF_TRY(embed_value(executor, function, &embedded));
    return call_function(executor, &embedded, argument, out);
}

/* Each fills in a zeroed value, as far as it gets. */
static sheaf_status group_embed(const group_executor *executor,
                                const Sheaf__CreateValueRequest *request, const sheaf_list *made,
                                group_value *value) {
    const sheaf_worker *worker = worker_of(executor);
    const Sheaf__Value *message = request->value;
    if (message && message->kind_case == SHEAF__VALUE__KIND_COMPUTATION) {
        SHEAF_TRY(sheaf_charged_buffer_declare(worker->account,
                                               protobuf_c_message_get_packed_size(&request->base),
                                               request, &value->source));
        value->function = message->computation;
    }
    if ((value->is_untyped = sheaf_untyped_function(message)))
        return sheaf_executor_create_struct(worker->stack, NULL, 0, NULL, NULL, &value->handle);
    SHEAF_SCOPED sheaf_value *read = NULL;
    SHEAF_TRY(sheaf_value_from_parts(worker->options.library, message, made, &read));
    const Sheaf__Type *type = value->function ? value->function->type : NULL;
    if (type && type->kind_case != SHEAF__TYPE__KIND_FUNCTION && read->kind == SHEAF_FUNCTION) {
        value->function = NULL; /* it was an expression, which is read as a function of nothing */
        return invoke(executor, read, NULL, value);
    }
    return embed_value(executor, read, value);
}

static sheaf_status no_type(void) {
    return sheaf_fail(SHEAF_INVALID, "a function without a type can only be called, or be a field "
                                     "of the argument of a computation");
}

/* Reads `function` again, now that the types of what it is called on are known. */
static sheaf_status specialise(const group_executor *executor, const group_value *function,
                               const group_value *argument, sheaf_value **out) {
    size_t count = argument && argument->fields ? argument->fields->count : 0;
    SHEAF_SCOPED_MEMORY const Sheaf__Computation **untyped = sheaf_allocate(count, sizeof *untyped);
    if (!untyped)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        const group_value *field = argument->fields->items[i];
        untyped[i] = field->is_untyped ? field->function : NULL;
    }
    return sheaf_function_from_proto(worker_of(executor)->options.library, function->function,
                                     argument ? sheaf_handle_type(argument->handle) : NULL,
                                     count ? untyped : NULL, out);
}

static sheaf_status group_call(const group_executor *executor, const group_value *function,
                               const group_value *argument, group_value *value) {
    if (argument && (argument->is_untyped || (argument->fields && !function->function)))
        return no_type();
    if (!function->is_untyped && !(argument && argument->fields))
        return call_function(executor, function, argument, value);
    SHEAF_SCOPED sheaf_value *typed = NULL;
    SHEAF_TRY(specialise(executor, function, argument, &typed));
    return invoke(executor, typed, argument, value);
}

static sheaf_status join_lineages(const sheaf_list *fields, group_value *whole) {
    if (!(whole->lineages = sheaf_list_create(sheaf_handle_type(whole->handle)->leaf_count)))
        return sheaf_no_memory();
    for (size_t i = 0, next = 0; i < fields->count; i++) {
        const sheaf_list *part = ((const group_value *)fields->items[i])->lineages;
        for (size_t j = 0; part && j < part->count; j++)
            whole->lineages->items[next++] = sheaf_retain(part->items[j]);
    }
    return SHEAF_OK;
}

static sheaf_status group_struct(const group_executor *executor,
                                 const Sheaf__CreateStructRequest *request,
                                 const sheaf_list *fields, group_value *value) {
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    const char **names = sheaf_arena_allocate(&arena, fields->count, sizeof *names);
    sheaf_handle **handles = sheaf_arena_allocate(&arena, fields->count, sizeof *handles);
    if (!names || !handles)
        return sheaf_no_memory();
    for (size_t i = 0; i < fields->count; i++) {
        const group_value *field = fields->items[i];
        names[i] = *request->element[i]->name ? request->element[i]->name : NULL;
        handles[i] = field->handle;
        value->has_data |= field->has_data;
        if (field->is_untyped && !value->fields)
            value->fields = sheaf_retain(fields);
        if (field->fields)
            return no_type();
    }
    SHEAF_TRY(sheaf_executor_create_struct(worker_of(executor)->stack, NULL, fields->count, names,
                                           handles, &value->handle));
    return worker_of(executor)->options.approve ? join_lineages(fields, value) : SHEAF_OK;
}

static sheaf_status group_select(const group_executor *executor, const group_value *source,
                                 size_t index, group_value *value) {
    const group_value *field = source->fields ? sheaf_list_item(source->fields, index) : NULL;
    if (field)
        *value = (group_value){.source = sheaf_retain(field->source),
                               .function = field->function,
                               .is_untyped = field->is_untyped};
    value->has_data = source->has_data;
    SHEAF_SCOPED sheaf_context *context = NULL; /* selecting from a federated value is a call */
    SHEAF_TRY(sheaf_worker_context(worker_of(executor), executor->context_options, &context));
    SHEAF_TRY(sheaf_executor_create_selection(worker_of(executor)->stack, context, source->handle,
                                              index, &value->handle));
    leave_running(executor, context, value);
    return sheaf_select_lineages(source->lineages, sheaf_handle_type(source->handle), index,
                                 &value->lineages);
}

/* The future sheaf_value, within the deadline of the RPC's `context`. */
static sheaf_future *group_compute(const group_executor *executor, sheaf_context *context,
                                   const group_value *value) {
    SHEAF_TRY_ASYNC(value->is_untyped || value->fields ? no_type() : SHEAF_OK);
    SHEAF_SCOPED sheaf_context *own = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_derive(context, cohort_of(executor), &own));
    sheaf_future *result = sheaf_executor_compute(worker_of(executor)->stack, own, value->handle);
    return supervise(executor, context, value, result);
}

enum {
    ID_DIGITS = 16
};

typedef struct id_text {
    char text[ID_DIGITS + 1];
} id_text;

static id_text format_id(uint64_t id) {
    id_text formatted;
    snprintf(formatted.text, sizeof formatted.text, "%016" PRIx64, id);
    return formatted;
}

/* Nothing has the id 0. */
static uint64_t read_id(const char *text) {
    bool is_ours = strspn(text, "0123456789abcdef") == ID_DIGITS && !text[ID_DIGITS];
    return is_ours ? strtoull(text, NULL, 16) : 0;
}

static group_executor *executor_at(const sheaf_rpc *rpc, const Sheaf__ExecutorId *id) {
    SHEAF_ASSERT(sheaf_is_on_actor(rpc->session->caller->actor));
    return id ? sheaf_id_map_find(&rpc->session->executors, read_id(id->id)) : NULL;
}

static sheaf_status find_executor(sheaf_rpc *rpc, const Sheaf__ExecutorId *id,
                                  group_executor **out) {
    if ((*out = executor_at(rpc, id)))
        return SHEAF_OK;
    rpc->code = SHEAF_GRPC_FAILED_PRECONDITION;
    return sheaf_fail(SHEAF_INVALID, "this connection has no executor \"%.64s\": call GetExecutor",
                      id ? id->id : "");
}

static sheaf_status find_value(sheaf_rpc *rpc, const group_executor *executor,
                               const Sheaf__ValueRef *reference, group_value **out) {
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
                                       sheaf_context_options *context_options) {
    for (size_t i = 0; i < request->n_cardinalities; i++) {
        const Sheaf__Cardinality *entry = request->cardinalities[i];
        const char *uri = entry->placement ? entry->placement->uri : "";
        bool is_clients = !strcmp(uri, "clients");
        if (is_clients ? entry->cardinality < 0 : strcmp(uri, "server") != 0)
            return sheaf_fail(SHEAF_INVALID, "\"%.64s\" cannot have the cardinality %d", uri,
                              entry->cardinality);
        if (is_clients)
            *context_options =
                (sheaf_context_options){.has_clients = true, .clients = (size_t)entry->cardinality};
    }
    return sheaf_worker_expect_clients(worker, context_options->clients);
}

static void destroy_executor(void *object) {
    group_executor *executor = object;
    sheaf_id_map_clear(&executor->values);
    sheaf_release(executor->disposal);
    sheaf_release(executor->caller);
}

static sheaf_status open_executor(sheaf_caller_session *session,
                                  const Sheaf__GetExecutorRequest *request,
                                  group_executor *executor, uint64_t *id) {
    executor->caller = sheaf_retain(session->caller);
    SHEAF_TRY(sheaf_caller_expect_room(session->caller));
    SHEAF_TRY(read_cardinalities(session->caller->worker, request, &executor->context_options));
    SHEAF_TRY(sheaf_cancellation_create(&executor->disposal));
    while (!*id || sheaf_id_map_find(&session->executors, *id))
        if (RAND_bytes((unsigned char *)id, sizeof *id) != 1)
            return sheaf_fail(SHEAF_FAILED, "the system gives no random numbers");
    SHEAF_TRY(sheaf_id_map_put(&session->executors, *id, executor));
    session->caller->held++;
    return SHEAF_OK;
}

static sheaf_future *get_executor(sheaf_rpc *rpc, void *request) {
    SHEAF_SCOPED group_executor *executor = sheaf_object_create(sizeof *executor, destroy_executor);
    uint64_t id = 0;
    if (!executor)
        return sheaf_future_failed(sheaf_no_memory());
    SHEAF_TRY_ASYNC(open_executor(rpc->session, request, executor, &id));
    id_text formatted = format_id(id);
    Sheaf__ExecutorId reference = SHEAF__EXECUTOR_ID__INIT;
    Sheaf__GetExecutorResponse response = SHEAF__GET_EXECUTOR_RESPONSE__INIT;
    reference.id = formatted.text;
    response.executor = &reference;
    return sheaf_caller_reply(rpc->session->caller, &response.base);
}

static sheaf_status with_code(sheaf_rpc *rpc, sheaf_status status) {
    if (status && sheaf_status_is_unsupported(status))
        rpc->code = SHEAF_GRPC_UNIMPLEMENTED;
    return status;
}

typedef sheaf_status (*value_maker)(sheaf_rpc *rpc, const group_executor *executor,
                                    const void *request, group_value *value);

/* Ids are never used twice, so another executor's is unknown rather than mistaken. */
static sheaf_future *create(sheaf_rpc *rpc, const Sheaf__ExecutorId *owner, value_maker make,
                            const void *request) {
    sheaf_caller *caller = rpc->session->caller;
    group_executor *executor;
    SHEAF_TRY_ASYNC(find_executor(rpc, owner, &executor));
    SHEAF_TRY_ASYNC(sheaf_caller_expect_room(caller));
    uint64_t id = atomic_fetch_add(&caller->worker->serial, 1) + 1;
    SHEAF_SCOPED group_value *value = sheaf_object_create(sizeof *value, destroy_value);
    sheaf_status status = value ? make(rpc, executor, request, value) : sheaf_no_memory();
    if (!status)
        status = sheaf_id_map_put(&executor->values, id, value);
    SHEAF_TRY_ASYNC(with_code(rpc, status));
    caller->held++;
    id_text formatted = format_id(id);
    Sheaf__ValueRef reference = SHEAF__VALUE_REF__INIT;
    Sheaf__CreateResponse response = SHEAF__CREATE_RESPONSE__INIT;
    reference.id = formatted.text;
    response.value_ref = &reference;
    return sheaf_caller_reply(caller, &response.base);
}

/* An object: a request for a value, parts of which must be computed first. */
typedef struct pending_value {
    sheaf_rpc *rpc;
    Sheaf__CreateValueRequest *request;
    const sheaf_list *made; /* borrowed */
} pending_value;

static void destroy_pending(void *object) {
    pending_value *pending = object;
    sheaf_release(pending->rpc);
    sheaf_release(pending->request);
}

static sheaf_status make_value(sheaf_rpc *rpc, const group_executor *executor, const void *state,
                               group_value *value) {
    (void)rpc;
    const pending_value *pending = state;
    return group_embed(executor, pending->request, pending->made, value);
}

static sheaf_status make_call(sheaf_rpc *rpc, const group_executor *executor, const void *message,
                              group_value *value) {
    const Sheaf__CreateCallRequest *request = message;
    group_value *function, *argument = NULL;
    SHEAF_TRY(find_value(rpc, executor, request->function_ref, &function));
    if (request->argument_ref && *request->argument_ref->id)
        SHEAF_TRY(find_value(rpc, executor, request->argument_ref, &argument));
    return group_call(executor, function, argument, value);
}

static sheaf_status make_struct(sheaf_rpc *rpc, const group_executor *executor, const void *message,
                                group_value *value) {
    const Sheaf__CreateStructRequest *request = message;
    SHEAF_SCOPED sheaf_list *fields = sheaf_list_create(request->n_element);
    if (!fields)
        return sheaf_no_memory();
    for (size_t i = 0; i < request->n_element; i++) {
        group_value *field;
        SHEAF_TRY(find_value(rpc, executor, request->element[i]->value_ref, &field));
        fields->items[i] = sheaf_retain(field);
    }
    return group_struct(executor, request, fields, value);
}

static sheaf_status make_selection(sheaf_rpc *rpc, const group_executor *executor,
                                   const void *message, group_value *value) {
    const Sheaf__CreateSelectionRequest *request = message;
    group_value *source;
    SHEAF_TRY(find_value(rpc, executor, request->source_ref, &source));
    if (request->index < 0)
        return sheaf_fail(SHEAF_INVALID, "there is no field %d", request->index);
    return group_select(executor, source, (size_t)request->index, value);
}

static sheaf_future *create_from_parts(void *state, void *made) {
    pending_value *pending = state;
    pending->made = made;
    return create(pending->rpc, pending->request->executor, make_value, pending);
}

/* A maker runs like any other program of the caller's, under its limits and approval. The result is
 * the list of what they all give. */
static sheaf_future *run_makers(const group_executor *executor, sheaf_context *context,
                                const sheaf_list *makers) {
    SHEAF_SCOPED_MEMORY sheaf_future **results = sheaf_allocate(makers->count, sizeof *results);
    SHEAF_TRY_ASYNC(results ? SHEAF_OK : sheaf_no_memory());
    for (size_t i = 0; i < makers->count; i++) {
        SHEAF_SCOPED_WITH(destroy_value) group_value call = {0};
        sheaf_status status = invoke(executor, makers->items[i], NULL, &call);
        results[i] = status ? sheaf_future_failed(status) : group_compute(executor, context, &call);
    }
    return sheaf_future_gather(makers->count, results);
}

static sheaf_future *create_value(sheaf_rpc *rpc, void *message) {
    Sheaf__CreateValueRequest *request = message;
    group_executor *executor;
    SHEAF_SCOPED sheaf_list *makers = NULL;
    SHEAF_TRY_ASYNC(find_executor(rpc, request->executor, &executor));
    SHEAF_TRY_ASYNC(with_code(rpc, sheaf_value_makers(request->value, &executor->forms, &makers)));
    if (!makers->count)
        return create_from_parts(&(pending_value){rpc, .request = request}, NULL);
    SHEAF_SCOPED pending_value *pending = sheaf_object_create(sizeof *pending, destroy_pending);
    SHEAF_TRY_ASYNC(pending ? SHEAF_OK : sheaf_no_memory());
    *pending = (pending_value){sheaf_retain(rpc), .request = sheaf_retain(request)};
    return sheaf_future_then(run_makers(executor, rpc->context, makers), executor->caller->actor,
                             create_from_parts, pending);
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

static sheaf_status write_result(const group_executor *executor, sheaf_arena *arena,
                                 const sheaf_value *value, Sheaf__Value **out) {
    sheaf_account *account = worker_of(executor)->account;
    SHEAF_TRY(sheaf_result_write(account, arena, value, out));
    if (account) {
        sheaf_charged_buffer *charge;
        size_t size = sheaf_older_forms_size(value, executor->forms, account->limit);
        SHEAF_TRY(sheaf_charged_buffer_declare(account, size, NULL, &charge));
        SHEAF_TRY(sheaf_arena_hold(arena, charge));
    }
    return sheaf_older_forms_write(arena, value, executor->forms, *out);
}

static sheaf_future *reply_with(void *state, void *value) {
    const group_executor *executor = state;
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    Sheaf__ComputeResponse response = SHEAF__COMPUTE_RESPONSE__INIT;
    SHEAF_TRY_ASYNC(write_result(executor, &arena, value, &response.value));
    return sheaf_caller_reply(executor->caller, &response.base);
}

static sheaf_future *compute(sheaf_rpc *rpc, void *message) {
    const Sheaf__ComputeRequest *request = message;
    group_executor *executor;
    group_value *value;
    SHEAF_TRY_ASYNC(find_executor(rpc, request->executor, &executor));
    SHEAF_TRY_ASYNC(find_value(rpc, executor, request->value_ref, &value));
    return sheaf_future_then(group_compute(executor, rpc->context, value), executor->caller->actor,
                             reply_with, executor);
}

static sheaf_future *reply_empty(const sheaf_rpc *rpc) {
    Sheaf__DisposeResponse response = SHEAF__DISPOSE_RESPONSE__INIT;
    return sheaf_caller_reply(rpc->session->caller, &response.base);
}

/* Disposing of what is gone already is no error. */
static sheaf_future *dispose(sheaf_rpc *rpc, void *message) {
    const Sheaf__DisposeRequest *request = message;
    group_executor *executor = executor_at(rpc, request->executor);
    for (size_t i = 0; executor && i < request->n_value_ref; i++)
        executor->caller->held -=
            sheaf_id_map_remove(&executor->values, read_id(request->value_ref[i]->id));
    return reply_empty(rpc);
}

static sheaf_future *dispose_executor(sheaf_rpc *rpc, void *message) {
    const Sheaf__DisposeExecutorRequest *request = message;
    group_executor *executor = executor_at(rpc, request->executor);
    if (executor) {
        sheaf_cancellation_fire(executor->disposal,
                                sheaf_fail(SHEAF_CANCELLED, "the executor was disposed of"));
        executor->caller->held -= executor->values.count + 1;
        sheaf_id_map_remove(&rpc->session->executors, read_id(request->executor->id));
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
