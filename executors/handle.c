/* The public API of a stack: creating handles, running calls and computing results. A handle is a
 * type and future content. */
#include "computations/scope.h"
#include "executors/data/references.h"
#include "executors/executor.h"
#include "executors/runtime/context.h"
#include "executors/runtime/runtime.h"
#include "values/containers.h"

struct sheaf_handle {
    sheaf_type *type;
    sheaf_executor *executor;
    sheaf_future *content;
    const sheaf_call_options *call_options; /* of its work, or NULL; compared, never followed */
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
    SHEAF_SCOPED operation *self = sheaf_object_create(sizeof *self, destroy_operation);
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), source);
    *self = (operation){sheaf_retain(parts.executor),
                        sheaf_retain(sheaf_context_or_default(parts.context)),
                        sheaf_retain(parts.type), parts.index};
    return sheaf_future_then(source, NULL, next, self);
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

/* Cancelling this context does not end work that began under another, so it must end the wait. */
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
    SHEAF_SCOPED sheaf_type *own = NULL;
    SHEAF_TRY(sheaf_check_parsed_references(sheaf_context_or_default(context), value));
    SHEAF_TRY(type ? sheaf_value_check(value, type) : sheaf_value_type(value, &own));
    sheaf_future *content = sheaf_embed(executor, sheaf_context_or_default(context), value);
    return create_handle(executor, context, type ? type : own, content, out);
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
    SHEAF_SCOPED_MEMORY sheaf_type **types = sheaf_allocate(count, sizeof *types);
    if (!types)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        types[i] = fields[i]->type;
    return sheaf_type_struct(count, names, types, out);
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
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(type_of_fields(executor, count, names, fields, &type));
    sheaf_future *contents = gather_contents(context, count, (const sheaf_handle *const *)fields);
    return create_handle(executor, context, type,
                         sheaf_future_then(contents, NULL, pack_contents, NULL), out);
}

static sheaf_future *select_field(void *state, void *content) {
    const operation *self = state;
    return sheaf_future_ready(sheaf_value_item(content, self->index));
}

static sheaf_status build_selector(const sheaf_type *type, size_t index, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *field = sheaf_build_item(builder, sheaf_build_parameter(builder, type), index);
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, field), out);
}

static sheaf_status embed_program(sheaf_executor *executor, const sheaf_context *context,
                                  const sheaf_computation *program, sheaf_handle **out) {
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_TRY(sheaf_value_function(program, &function));
    return sheaf_executor_create_value(executor, context, function, NULL, out);
}

/* The members of a federated struct may be anywhere, so selecting from them takes a call. */
static sheaf_status select_by_call(sheaf_executor *executor, const sheaf_context *context,
                                   const sheaf_handle *source, size_t index, sheaf_handle **out) {
    SHEAF_SCOPED sheaf_computation *selector = NULL;
    SHEAF_TRY(build_selector(source->type, index, &selector));
    SHEAF_SCOPED sheaf_handle *function = NULL;
    SHEAF_TRY(embed_program(executor, context, selector, &function));
    return sheaf_executor_create_call(executor, context, function, source, out);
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

typedef struct target {
    const sheaf_type *type;
    sheaf_cohort cohort;
} target;

static sheaf_status conform(const sheaf_value *value, const sheaf_type *type, sheaf_cohort cohort,
                            sheaf_value **out);

static const sheaf_type *item_type(const sheaf_type *container, size_t index) {
    if (container->kind == SHEAF_STRUCT)
        return container->fields.types[index];
    return container->kind == SHEAF_SEQUENCE ? container->element : container->federated.member;
}

static sheaf_status conform_item(void *state, size_t index, sheaf_value *item, sheaf_value **out) {
    const target *container = state;
    return conform(item, item_type(container->type, index), container->cohort, out);
}

static sheaf_status copy_to_clients(const sheaf_value *all_equal, const sheaf_type *type,
                                    sheaf_cohort cohort, sheaf_value **out) {
    SHEAF_TRY(sheaf_cohort_expect_known(cohort));
    SHEAF_SCOPED sheaf_value *member = NULL;
    SHEAF_TRY(conform(sheaf_value_item(all_equal, 0), item_type(type, 0), cohort, &member));
    return sheaf_place_copies(item_type(type, 0), SHEAF_AT_CLIENTS, member, cohort.count, out);
}

/* `value` with the names of `type`, and with a member for each client where the type has one.
 * Inside a stack a value need only fit its type, but what leaves the stack has exactly that
 * type. */
static sheaf_status conform(const sheaf_value *value, const sheaf_type *type, sheaf_cohort cohort,
                            sheaf_value **out) {
    if (value->kind == SHEAF_FEDERATED && value->federated.placement != type->federated.placement)
        return copy_to_clients(value, type, cohort, out);
    if (value->kind == SHEAF_STRUCT || value->kind == SHEAF_FEDERATED ||
        sheaf_sequence_is_list(value))
        return sheaf_map_items(value, type, conform_item, &(target){type, cohort}, out);
    *out = sheaf_retain(value);
    return SHEAF_OK;
}

static sheaf_future *conform_result(void *state, void *value) {
    const operation *self = state;
    sheaf_value *conformed;
    SHEAF_TRY_ASYNC(conform(value, self->type, self->context->cohort, &conformed));
    return sheaf_future_of(SHEAF_OK, conformed);
}

static sheaf_future *redact_error(void *state, sheaf_status error) {
    const sheaf_runtime *runtime = state;
    return sheaf_future_failed(
        sheaf_redact(&runtime->redactions, SHEAF_WHOLE_VALUES, sheaf_retain(error)));
}

sheaf_future *sheaf_executor_compute(sheaf_executor *executor, const sheaf_context *context,
                                     const sheaf_handle *handle) {
    SHEAF_TRY_ASYNC(expect_own(executor, handle));
    sheaf_future *value = sheaf_compute_when_ready(executor, sheaf_context_or_default(context),
                                                   await_content(context, handle));
    if (executor->runtime->redactions.first)
        value = sheaf_future_catch(value, redact_error, executor->runtime);
    return after(value, conform_result,
                 (operation){.context = (sheaf_context *)context, .type = handle->type});
}

static sheaf_future *run_admitted(sheaf_executor *executor, const sheaf_context *context,
                                  const sheaf_computation *program, const sheaf_value *argument) {
    SHEAF_SCOPED sheaf_handle *function = NULL, *given = NULL, *result = NULL;
    const sheaf_type *type = sheaf_type_parameter(program->type);
    if (argument)
        SHEAF_TRY_ASYNC(
            sheaf_annotate(sheaf_executor_create_value(executor, context, argument, type, &given),
                           "the argument"));
    SHEAF_TRY_ASYNC(embed_program(executor, context, program, &function));
    SHEAF_TRY_ASYNC(sheaf_check_call(function->type, given ? given->type : NULL));
    SHEAF_TRY_ASYNC(create_handle(executor, context, function->type->function.result,
                                  start_call(context, function, given), &result));
    return sheaf_executor_compute(executor, context, result);
}

/* Admission comes first, so that a refused call fetches and compiles nothing. */
sheaf_future *sheaf_executor_run(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_computation *program, const sheaf_value *argument) {
    sheaf_permit *permit = NULL;
    SHEAF_TRY_ASYNC(sheaf_admit(executor->runtime, &permit));
    return sheaf_permit_follow(permit, run_admitted(executor, context, program, argument));
}
