/* A worker's answer to one request. It uses the stack's public API, which checks types. */
#include <inttypes.h>

#include "executors/executor.h"
#include "transports/service/approval.h"
#include "transports/service/charged_buffer.h"
#include "transports/service/protocol.h"
#include "transports/service/worker.h"

enum {
    CALLERS_WITH_ROOM = 4 /* each may leave this fraction of the budget in data */
};

/* An object. */
typedef struct served_request {
    sheaf_caller *caller;
    sheaf_bytes *request; /* until it has been read */
    uint64_t number;
    bool is_whole, has_data;
    sheaf_context *context;
    sheaf_list *lineages; /* of its result */
    sheaf_handle *wanted; /* what the reply will hold */
    sheaf_status error;
} served_request;

static void destroy_served_request(void *object) {
    served_request *self = object;
    sheaf_release(self->caller);
    sheaf_release(self->request);
    sheaf_release(self->context);
    sheaf_release(self->lineages);
    sheaf_release(self->wanted);
    sheaf_release(self->error);
}

static sheaf_executor *stack_of(const served_request *self) {
    return self->caller->worker->stack;
}

/* The argument is embedded last, for that may read its data. */
static sheaf_status call_items(served_request *self, const sheaf_item *function,
                               const sheaf_item *argument, sheaf_handle **out) {
    SHEAF_SCOPED sheaf_handle *callee = NULL, *given = NULL;
    SHEAF_TRY(sheaf_item_embed(stack_of(self), self->context, function->value, &callee));
    SHEAF_TRY(sheaf_approve_call(self->caller->worker, sheaf_handle_type(callee),
                                 function->lineages, argument->lineages, &self->lineages));
    if (argument->value)
        SHEAF_TRY(sheaf_item_embed(stack_of(self), self->context, argument->value, &given));
    return sheaf_executor_create_call(stack_of(self), self->context, callee, given, out);
}

static void clear_item(sheaf_item *item) {
    sheaf_release(item->value);
    sheaf_release(item->lineages);
}

static sheaf_status start_call(served_request *self, const Sheaf__Request *request,
                               sheaf_handle **out) {
    if (!request->function && !request->argument)
        return sheaf_fail(SHEAF_INVALID, "a call has neither a function nor an argument");
    SHEAF_SCOPED_WITH(clear_item) sheaf_item function = {0}, argument = {0};
    if (request->function)
        SHEAF_TRY(sheaf_item_read(self->caller, request->function, false, &function));
    if (request->argument)
        SHEAF_TRY(sheaf_item_read(self->caller, request->argument, request->function, &argument));
    self->has_data = function.has_data || argument.has_data;
    if (request->function)
        return call_items(self, &function, &argument, out);
    self->lineages = sheaf_retain(argument.lineages);
    return sheaf_item_embed(stack_of(self), self->context, argument.value, out);
}

static sheaf_status select_leaves(sheaf_executor *stack, const sheaf_handle *whole, void **leaves) {
    const sheaf_type *type = sheaf_handle_type(whole);
    if (type->kind != SHEAF_STRUCT) {
        *leaves = sheaf_retain(whole);
        return SHEAF_OK;
    }
    for (size_t i = 0; i < type->fields.count; i++) {
        SHEAF_SCOPED sheaf_handle *field = NULL;
        SHEAF_TRY(sheaf_executor_create_selection(stack, NULL, whole, i, &field));
        SHEAF_TRY(select_leaves(stack, field, leaves + type->fields.first_leaf[i]));
    }
    return SHEAF_OK;
}

static sheaf_status choose_leaves(served_request *self, const sheaf_list *leaves) {
    SHEAF_SCOPED sheaf_handle *nothing = NULL;
    SHEAF_TRY(sheaf_executor_create_struct(stack_of(self), NULL, 0, NULL, NULL, &nothing));
    SHEAF_SCOPED_MEMORY sheaf_handle **chosen = sheaf_allocate(leaves->count, sizeof *chosen);
    for (size_t i = 0; chosen && i < leaves->count; i++)
        chosen[i] =
            sheaf_stays_at_worker(sheaf_handle_type(leaves->items[i])) ? nothing : leaves->items[i];
    if (!chosen)
        return sheaf_no_memory();
    return sheaf_executor_create_struct(stack_of(self), NULL, leaves->count, NULL, chosen,
                                        &self->wanted);
}

static sheaf_status keep_result(served_request *self, const sheaf_handle *result) {
    if (self->is_whole) {
        self->wanted = sheaf_retain(result);
        return sheaf_caller_store(self->caller, self->number,
                                  (sheaf_stored_value){.context = self->context});
    }
    SHEAF_SCOPED sheaf_list *leaves = sheaf_list_create(sheaf_handle_type(result)->leaf_count);
    if (!leaves)
        return sheaf_no_memory();
    SHEAF_TRY(select_leaves(stack_of(self), result, leaves->items));
    SHEAF_TRY(choose_leaves(self, leaves));
    return sheaf_caller_store(self->caller, self->number,
                              (sheaf_stored_value){.context = self->context,
                                                   .leaves = leaves,
                                                   .lineages = self->lineages,
                                                   .has_data = self->has_data});
}

static sheaf_future *compute_wanted(void *state, void *content) {
    (void)content;
    const served_request *self = state;
    return sheaf_executor_compute(stack_of(self), self->context, self->wanted);
}

/* The future value for the reply. */
static sheaf_future *run(served_request *self, const Sheaf__Request *request) {
    SHEAF_SCOPED sheaf_handle *result = NULL;
    SHEAF_TRY_ASYNC(sheaf_wire_context_read(self->caller->worker, request->terms, &self->context));
    self->context->call_options->caller = self->caller;
    sheaf_status status = start_call(self, request, &result);
    if (!status)
        status = keep_result(self, result);
    if (status) {
        sheaf_context_cancel(self->context);
        return sheaf_future_failed(status);
    }
    sheaf_future *value =
        sheaf_future_then(sheaf_handle_content(result), NULL, compute_wanted, self);

    return sheaf_caller_supervise(self->caller, self->context, self->has_data, value);
}

static sheaf_future *note_error(void *state, sheaf_status error) {
    ((served_request *)state)->error = sheaf_retain(error);
    return sheaf_future_ready(NULL);
}

static sheaf_future *send_reply(const served_request *self, Sheaf__Reply *reply) {
    reply->revision = SHEAF_PROTOCOL_REVISION;
    reply->room = self->caller->worker->options.memory_budget / CALLERS_WITH_ROOM;
    return sheaf_caller_reply(self->caller, &reply->base);
}

static sheaf_future *reply_with(void *state, void *value) {
    served_request *self = state;
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    Sheaf__Reply reply = SHEAF__REPLY__INIT;
    Sheaf__Failure failure;
    if (self->is_whole)
        sheaf_caller_forget(self->caller, self->number);
    if (!self->error)
        self->error = sheaf_client_failures_write(&arena, self->caller->worker, self->has_data,
                                                  self->context, &reply);
    if (!self->error)
        self->error =
            sheaf_result_write(self->caller->worker->account, &arena, value, &reply.result);
    if (self->error) {
        failure = sheaf_failure_of(self->error);
        reply = (Sheaf__Reply)SHEAF__REPLY__INIT;
        reply.failure = &failure;
        reply.lacks_item = self->error == sheaf_lacks_item();
    }
    return send_reply(self, &reply);
}

/* The future value for the reply, or NULL if the request has no call. */
static sheaf_future *start_request(served_request *self, const Sheaf__Request *request) {
    if (request->revision > SHEAF_PROTOCOL_REVISION)
        return sheaf_future_failed(
            SHEAF_FAIL_SAFE(SHEAF_FAILED,
                            "the caller needs revision %" PRIu32
                            " of the protocol, and this worker, of Sheaf " SHEAF_VERSION
                            ", has revision %d: upgrade the worker",
                            request->revision, SHEAF_PROTOCOL_REVISION));
    self->number = request->call;
    self->is_whole = request->whole;
    for (size_t i = 0; i < request->n_forget; i++)
        sheaf_caller_forget(self->caller, request->forget[i]);
    return request->call ? run(self, request) : NULL;
}

static sheaf_future *begin(void *state, void *unused) {
    (void)unused;
    served_request *self = state;
    SHEAF_SCOPED Sheaf__Request *request = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_check(self->caller->context));
    SHEAF_TRY_ASYNC(sheaf_charged_buffer_unpack(
        self->caller->worker->account, &sheaf__request__descriptor, self->request, &request));
    sheaf_release(self->request);
    self->request = NULL;
    sheaf_future *value = start_request(self, request);
    sheaf_release(SHEAF_TAKE(request)); /* the reply may need its share of the budget */
    if (!value)
        return send_reply(self, &(Sheaf__Reply)SHEAF__REPLY__INIT);
    return sheaf_future_then(sheaf_future_catch(value, note_error, self), self->caller->actor,
                             reply_with, self);
}

sheaf_future *sheaf_caller_answer(sheaf_caller *caller, const sheaf_bytes *request) {
    SHEAF_SCOPED served_request *self = sheaf_object_create(sizeof *self, destroy_served_request);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (served_request){sheaf_retain(caller), .request = sheaf_retain(request)};
    return sheaf_actor_run(caller->actor, begin, self);
}
