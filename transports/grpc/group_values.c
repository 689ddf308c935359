#include "transports/grpc/group_values.h"

#include "executors/federated/members.h"
#include "executors/handle.h"
#include "importers/tff/convert.h"

static sheaf_worker *worker_of(const sheaf_group_executor *executor) {
    return executor->caller->worker;
}

static sheaf_cohort cohort_of(const sheaf_group_executor *executor) {
    return (sheaf_cohort){.known = executor->call_options.has_clients,
                          .count = executor->call_options.clients};
}

static sheaf_future *supervise(const sheaf_group_executor *executor, sheaf_context *context,
                               const sheaf_group_value *value, sheaf_future *work) {
    return sheaf_caller_supervise(executor->caller, context, value->has_data,
                                  sheaf_cancellation_guard(executor->disposal, work));
}

/* Takes `context` and the `status` of making the value's handle under it. */
static sheaf_status leave_running(const sheaf_group_executor *executor, sheaf_context *context,
                                  sheaf_status status, const sheaf_group_value *value) {
    if (!status)
        sheaf_release(supervise(executor, context, value, sheaf_handle_content(value->handle)));
    sheaf_release(context);
    return status;
}

/* Takes `value`. */
static sheaf_status embed(const sheaf_group_executor *executor, sheaf_value *value,
                          sheaf_group_value *out) {
    const sheaf_worker *worker = worker_of(executor);
    sheaf_cohort cohort = cohort_of(executor);
    sheaf_context *context = NULL;
    sheaf_status status = sheaf_worker_admit(worker, value, false, &out->has_data);
    if (!status)
        status = sheaf_approve_value(worker, value, NULL, &out->lineages);
    if (!status)
        status = sheaf_count_clients(value, &cohort);
    if (!status)
        status = sheaf_worker_context(worker, executor->call_options, &context);
    if (!status)
        status = sheaf_executor_create_value(worker->stack, context, value, NULL, &out->handle);
    sheaf_release(value);
    return leave_running(executor, context, status, out);
}

static sheaf_future *count_out(void *caller, void *unused) {
    (void)unused;
    atomic_fetch_sub(&((sheaf_caller *)caller)->running, 1);
    return sheaf_future_ready(NULL);
}

static sheaf_future *overlook(void *unused, sheaf_status error) {
    (void)unused, (void)error;
    return sheaf_future_ready(NULL);
}

/* Disposing of a call's value cannot cancel it, as later calls may need it. So it counts until it
 * ends. */
static void count_in(sheaf_caller *caller, const sheaf_handle *result) {
    atomic_fetch_add(&caller->running, 1);
    sheaf_future *end = sheaf_future_catch(sheaf_handle_content(result), overlook, NULL);
    sheaf_release(sheaf_future_then(end, NULL, count_out, caller));
}

static sheaf_status call(const sheaf_group_executor *executor, const sheaf_group_value *function,
                         const sheaf_group_value *argument, sheaf_group_value *out) {
    const sheaf_worker *worker = worker_of(executor);
    if (atomic_load(&executor->caller->running) >= worker->options.max_values)
        return sheaf_fail(SHEAF_OVER_BUDGET,
                          "the caller has the worker's limit of %zu calls in progress; wait for "
                          "some, or raise its --max-values",
                          worker->options.max_values);
    SHEAF_TRY(sheaf_approve_call(worker, sheaf_handle_type(function->handle), function->lineages,
                                 argument ? argument->lineages : NULL, &out->lineages));
    sheaf_context *context;
    SHEAF_TRY(sheaf_worker_context(worker, executor->call_options, &context));
    out->has_data = function->has_data || (argument && argument->has_data);
    sheaf_status status = sheaf_executor_create_call(
        worker->stack, context, function->handle, argument ? argument->handle : NULL, &out->handle);
    if (!status)
        count_in(executor->caller, out->handle);
    return leave_running(executor, context, status, out);
}

/* Takes `function`. */
static sheaf_status invoke(const sheaf_group_executor *executor, sheaf_value *function,
                           const sheaf_group_value *argument, sheaf_group_value *out) {
    sheaf_group_value embedded = {0};
    sheaf_status status = embed(executor, function, &embedded);
    if (!status)
        status = call(executor, &embedded, argument, out);
    sheaf_release(embedded.lineages);
    sheaf_release(embedded.handle);
    return status;
}

sheaf_status sheaf_group_embed(const sheaf_group_executor *executor,
                               const Sheaf__CreateValueRequest *request, sheaf_group_value *value) {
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
    sheaf_value *read;
    SHEAF_TRY(sheaf_value_from_proto(worker->options.library, message, &read));
    const Sheaf__Type *type = value->function ? value->function->type : NULL;
    if (type && type->kind_case != SHEAF__TYPE__KIND_FUNCTION && read->kind == SHEAF_FUNCTION) {
        value->function = NULL; /* it was an expression, which is read as a function of nothing */
        return invoke(executor, read, NULL, value);
    }
    return embed(executor, read, value);
}

static sheaf_status no_type(void) {
    return sheaf_fail(SHEAF_INVALID, "a function without a type can only be called, or be a field "
                                     "of the argument of a computation");
}

/* Reads `function` again, now that the types of what it is called on are known. */
static sheaf_status specialise(const sheaf_group_executor *executor,
                               const sheaf_group_value *function, const sheaf_group_value *argument,
                               sheaf_value **out) {
    size_t count = argument && argument->fields ? argument->fields->count : 0;
    const Sheaf__Computation **untyped = sheaf_allocate(count, sizeof *untyped);
    if (!untyped)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        const sheaf_group_value *field = argument->fields->items[i];
        untyped[i] = field->is_untyped ? field->function : NULL;
    }
    sheaf_status status = sheaf_function_from_proto(
        worker_of(executor)->options.library, function->function,
        argument ? sheaf_handle_type(argument->handle) : NULL, count ? untyped : NULL, out);
    sheaf_free(untyped);
    return status;
}

sheaf_status sheaf_group_call(const sheaf_group_executor *executor,
                              const sheaf_group_value *function, const sheaf_group_value *argument,
                              sheaf_group_value *value) {
    if (argument && (argument->is_untyped || (argument->fields && !function->function)))
        return no_type();
    if (!function->is_untyped && !(argument && argument->fields))
        return call(executor, function, argument, value);
    sheaf_value *typed;
    SHEAF_TRY(specialise(executor, function, argument, &typed));
    return invoke(executor, typed, argument, value);
}

static sheaf_status join_lineages(const sheaf_list *fields, sheaf_group_value *whole) {
    if (!(whole->lineages = sheaf_list_create(sheaf_handle_type(whole->handle)->leaf_count)))
        return sheaf_no_memory();
    for (size_t i = 0, next = 0; i < fields->count; i++) {
        const sheaf_list *part = ((const sheaf_group_value *)fields->items[i])->lineages;
        for (size_t j = 0; part && j < part->count; j++)
            whole->lineages->items[next++] = sheaf_retain(part->items[j]);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_group_struct(const sheaf_group_executor *executor,
                                const Sheaf__CreateStructRequest *request, const sheaf_list *fields,
                                sheaf_group_value *value) {
    sheaf_arena arena = {0};
    const char **names = sheaf_arena_allocate(&arena, fields->count, sizeof *names);
    sheaf_handle **handles = sheaf_arena_allocate(&arena, fields->count, sizeof *handles);
    sheaf_status status = names && handles ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; i < fields->count && !status; i++) {
        const sheaf_group_value *field = fields->items[i];
        names[i] = *request->element[i]->name ? request->element[i]->name : NULL;
        handles[i] = field->handle;
        value->has_data |= field->has_data;
        if (field->is_untyped && !value->fields)
            value->fields = sheaf_retain(fields);
        status = field->fields ? no_type() : SHEAF_OK;
    }
    if (!status)
        status = sheaf_executor_create_struct(worker_of(executor)->stack, NULL, fields->count,
                                              names, handles, &value->handle);
    sheaf_arena_clear(&arena);
    return status || !worker_of(executor)->options.approve ? status : join_lineages(fields, value);
}

sheaf_status sheaf_group_select(const sheaf_group_executor *executor,
                                const sheaf_group_value *source, size_t index,
                                sheaf_group_value *value) {
    const sheaf_group_value *field = source->fields ? sheaf_list_item(source->fields, index) : NULL;
    if (field)
        *value = (sheaf_group_value){.source = sheaf_retain(field->source),
                                     .function = field->function,
                                     .is_untyped = field->is_untyped};
    value->has_data = source->has_data;
    sheaf_context *context; /* selecting from a federated value is a call */
    SHEAF_TRY(sheaf_worker_context(worker_of(executor), executor->call_options, &context));
    sheaf_status status = sheaf_executor_create_selection(worker_of(executor)->stack, context,
                                                          source->handle, index, &value->handle);
    SHEAF_TRY(leave_running(executor, context, status, value));
    return sheaf_select_lineages(source->lineages, sheaf_handle_type(source->handle), index,
                                 &value->lineages);
}

sheaf_future *sheaf_group_compute(const sheaf_group_executor *executor, sheaf_context *context,
                                  const sheaf_group_value *value) {
    SHEAF_TRY_ASYNC(value->is_untyped || value->fields ? no_type() : SHEAF_OK);
    sheaf_context *own;
    SHEAF_TRY_ASYNC(sheaf_context_derive(context, cohort_of(executor), &own));
    sheaf_future *result = sheaf_executor_compute(worker_of(executor)->stack, own, value->handle);
    sheaf_release(own);
    return supervise(executor, context, value, result);
}
