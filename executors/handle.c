/* The public face of an executor. A handle is a type and future content. */
#include "executors/handle.h"

#include "computations/scope.h"
#include "executors/conform.h"
#include "executors/executor.h"
#include "executors/items.h"
#include "executors/references.h"
#include "executors/runtime/admission.h"

struct sheaf_handle {
    sheaf_type *type;
    sheaf_executor *executor;
    sheaf_future *content;
    const sheaf_call_options
        *call_options; /* that end its work, or NULL; only compared, so not retained */
};

/* An object: what an operation needs once the content that it waits for is there. */
typedef struct operation {
    sheaf_executor *executor;
    sheaf_context *context;
    sheaf_type *type;
    size_t index;
} operation;

static void destroy_operation(void *object) {
    operation *self = object;
    sheaf_release(self->executor);
    sheaf_release(self->context);
    sheaf_release(self->type);
}

static sheaf_future *after(sheaf_future *source, sheaf_continuation next, operation parts) {
    operation *self = sheaf_object_create(sizeof *self, destroy_operation);
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), source);
    *self = (operation){sheaf_retain(parts.executor),
                        sheaf_retain(sheaf_context_or_default(parts.context)),
                        sheaf_retain(parts.type), parts.index};
    sheaf_future *result = sheaf_future_then(source, NULL, next, self);
    sheaf_release(self);
    return result;
}

static void destroy_handle(void *object) {
    sheaf_handle *handle = object;
    sheaf_release(handle->type);
    sheaf_release(handle->executor);
    sheaf_release(handle->content);
}

/* Takes `content`. */
static sheaf_status create_handle(sheaf_executor *executor, const sheaf_context *context,
                                  const sheaf_type *type, sheaf_future *content,
                                  sheaf_handle **out) {
    sheaf_handle *handle = sheaf_object_create(sizeof *handle, destroy_handle);
    if (!handle) {
        sheaf_release(content);
        return sheaf_no_memory();
    }
    *handle = (sheaf_handle){sheaf_retain(type), sheaf_retain(executor), content,
                             sheaf_context_or_default(context)->call_options};
    *out = handle;
    return SHEAF_OK;
}

static sheaf_status expect_own(const sheaf_executor *executor, const sheaf_handle *handle) {
    if (handle->executor == executor)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the handle belongs to another stack: compute it there first");
}

/* Work under another context does not end with this one, so the wait for it must. */
static sheaf_future *await_content(const sheaf_context *context, const sheaf_handle *handle) {
    sheaf_future *content = sheaf_retain(handle->content);
    if (!context || context->call_options == handle->call_options)
        return content;
    return sheaf_context_guard(context, handle->executor->runtime, content);
}

static sheaf_future *gather_contents(const sheaf_context *context, size_t count,
                                     const sheaf_handle *const *handles) {
    sheaf_list *contents = sheaf_list_create(count);
    for (size_t i = 0; contents && i < count; i++)
        contents->items[i] = await_content(context, handles[i]);
    return sheaf_future_gather_list(contents);
}

sheaf_type *sheaf_handle_type(const sheaf_handle *handle) {
    return handle->type;
}

sheaf_future *sheaf_handle_content(const sheaf_handle *handle) {
    return sheaf_retain(handle->content);
}

sheaf_status sheaf_executor_create_value(sheaf_executor *executor, const sheaf_context *context,
                                         const sheaf_value *value, const sheaf_type *type,
                                         sheaf_handle **out) {
    sheaf_type *own = NULL;
    SHEAF_TRY(sheaf_check_parsed_references(sheaf_context_or_default(context), value));
    SHEAF_TRY(type ? sheaf_value_check(value, type) : sheaf_value_type(value, &own));
    sheaf_future *content = sheaf_embed(executor, sheaf_context_or_default(context), value);
    sheaf_status status = create_handle(executor, context, type ? type : own, content, out);
    sheaf_release(own);
    return status;
}

static sheaf_future *call_contents(void *state, void *result) {
    const operation *self = state;
    const sheaf_list *contents = result;
    return sheaf_call(self->executor, self->context, contents->items[0],
                      contents->count > 1 ? contents->items[1] : NULL);
}

static sheaf_future *start_call(const sheaf_context *context, const sheaf_handle *function,
                                const sheaf_handle *argument) {
    const sheaf_handle *parts[] = {function, argument};
    return after(gather_contents(context, argument ? 2 : 1, parts), call_contents,
                 (operation){.executor = function->executor, .context = (sheaf_context *)context});
}

sheaf_status sheaf_executor_create_call(sheaf_executor *executor, const sheaf_context *context,
                                        const sheaf_handle *function, const sheaf_handle *argument,
                                        sheaf_handle **out) {
    SHEAF_TRY(expect_own(executor, function));
    SHEAF_TRY(argument ? expect_own(executor, argument) : SHEAF_OK);
    SHEAF_TRY(sheaf_check_call(function->type, argument ? argument->type : NULL));
    sheaf_permit *permit = NULL;
    SHEAF_TRY(sheaf_admit(executor->runtime, &permit));
    sheaf_future *content = sheaf_permit_follow(permit, start_call(context, function, argument));
    return create_handle(executor, context, function->type->function.result, content, out);
}

static sheaf_status type_of_fields(const sheaf_executor *executor, size_t count,
                                   const char *const *names, sheaf_handle *const *fields,
                                   sheaf_type **out) {
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(expect_own(executor, fields[i]));
    sheaf_type **types = sheaf_allocate(count, sizeof *types);
    if (!types)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        types[i] = fields[i]->type;
    sheaf_status status = sheaf_type_struct(count, names, types, out);
    sheaf_free(types);
    return status;
}

static sheaf_future *pack_contents(void *unused, void *result) {
    (void)unused;
    sheaf_value *packed;
    SHEAF_TRY_ASYNC(sheaf_struct_of(result, &packed));
    return sheaf_future_of(SHEAF_OK, packed);
}

sheaf_status sheaf_executor_create_struct(sheaf_executor *executor, const sheaf_context *context,
                                          size_t count, const char *const *names,
                                          sheaf_handle *const *fields, sheaf_handle **out) {
    sheaf_type *type;
    SHEAF_TRY(type_of_fields(executor, count, names, fields, &type));
    sheaf_future *contents = gather_contents(context, count, (const sheaf_handle *const *)fields);
    sheaf_status status = create_handle(
        executor, context, type, sheaf_future_then(contents, NULL, pack_contents, NULL), out);
    sheaf_release(type);
    return status;
}

static sheaf_future *select_field(void *state, void *content) {
    const operation *self = state;
    return sheaf_future_ready(sheaf_value_item(content, self->index));
}

static sheaf_status build_selector(const sheaf_type *type, size_t index, sheaf_computation **out) {
    sheaf_builder *builder;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *field = sheaf_build_item(builder, sheaf_build_parameter(builder, type), index);
    sheaf_status status = sheaf_builder_finish(builder, sheaf_build_lambda(builder, field), out);
    sheaf_release(builder);
    return status;
}

static sheaf_status embed_program(sheaf_executor *executor, const sheaf_context *context,
                                  const sheaf_computation *program, sheaf_handle **out) {
    sheaf_value *function;
    SHEAF_TRY(sheaf_value_function(program, &function));
    sheaf_status status = sheaf_executor_create_value(executor, context, function, NULL, out);
    sheaf_release(function);
    return status;
}

/* The members of a federated struct may be anywhere, so selecting from them takes a call. */
static sheaf_status select_by_call(sheaf_executor *executor, const sheaf_context *context,
                                   const sheaf_handle *source, size_t index, sheaf_handle **out) {
    sheaf_computation *selector;
    SHEAF_TRY(build_selector(source->type, index, &selector));
    sheaf_handle *function = NULL;
    sheaf_status status = embed_program(executor, context, selector, &function);
    if (!status)
        status = sheaf_executor_create_call(executor, context, function, source, out);
    sheaf_release(function);
    sheaf_release(selector);
    return status;
}

sheaf_status sheaf_executor_create_selection(sheaf_executor *executor, const sheaf_context *context,
                                             const sheaf_handle *source, size_t index,
                                             sheaf_handle **out) {
    SHEAF_TRY(expect_own(executor, source));
    const sheaf_type *type = source->type;
    if (type->kind == SHEAF_FEDERATED)
        return select_by_call(executor, context, source, index, out);
    if (type->kind != SHEAF_STRUCT || index >= type->fields.count)
        return sheaf_fail(SHEAF_INVALID, "%s has no field %zu", sheaf_label(type).text, index);
    sheaf_future *field =
        after(await_content(context, source), select_field, (operation){.index = index});
    return create_handle(executor, context, type->fields.types[index], field, out);
}

static sheaf_future *conform_result(void *state, void *value) {
    const operation *self = state;
    sheaf_value *conformed;
    SHEAF_TRY_ASYNC(sheaf_conform(value, self->type, self->context->cohort, &conformed));
    return sheaf_future_of(SHEAF_OK, conformed);
}

sheaf_future *sheaf_executor_compute(sheaf_executor *executor, const sheaf_context *context,
                                     const sheaf_handle *handle) {
    SHEAF_TRY_ASYNC(expect_own(executor, handle));
    sheaf_future *value = sheaf_compute_when_ready(executor, sheaf_context_or_default(context),
                                                   await_content(context, handle));
    return after(value, conform_result,
                 (operation){.context = (sheaf_context *)context, .type = handle->type});
}

/* Sets the function's handle, and the argument's if there is one. */
static sheaf_status embed_call(sheaf_executor *executor, const sheaf_context *context,
                               const sheaf_computation *program, const sheaf_value *argument,
                               sheaf_handle **parts) {
    const sheaf_type *type = sheaf_type_parameter(program->type);
    sheaf_status status =
        argument ? sheaf_executor_create_value(executor, context, argument, type, &parts[1])
                 : SHEAF_OK;
    SHEAF_TRY(sheaf_annotate(status, "the argument"));
    SHEAF_TRY(embed_program(executor, context, program, &parts[0]));
    return sheaf_check_call(parts[0]->type, parts[1] ? parts[1]->type : NULL);
}

/* Admission comes first, so that a refused call fetches and compiles nothing. */
sheaf_future *sheaf_executor_run(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_computation *program, const sheaf_value *argument) {
    sheaf_permit *permit = NULL;
    SHEAF_TRY_ASYNC(sheaf_admit(executor->runtime, &permit));
    sheaf_handle *parts[2] = {0}, *result = NULL;
    sheaf_status status = embed_call(executor, context, program, argument, parts);
    if (!status)
        status = create_handle(executor, context, parts[0]->type->function.result,
                               start_call(context, parts[0], parts[1]), &result);
    sheaf_future *value =
        status ? sheaf_future_failed(status) : sheaf_executor_compute(executor, context, result);
    sheaf_release(result);
    sheaf_release(parts[0]);
    sheaf_release(parts[1]);
    return sheaf_permit_follow(permit, value);
}
