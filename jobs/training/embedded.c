#include "jobs/training/embedded.h"

#include "actors/future.h"
#include "executors/runtime/context.h"
#include "values/value.h"

enum {
    MOST_ATTEMPTS = 4 /* as for a request over a link */
};

sheaf_status sheaf_embed_computation(sheaf_executor *stack, const sheaf_computation *function,
                                     sheaf_handle **out) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_value_function(function, &value));
    return sheaf_executor_create_value(stack, NULL, value, NULL, out);
}

static sheaf_status place(const sheaf_type *parameter, size_t index, const sheaf_fields *arguments,
                          sheaf_value **out) {
    const sheaf_type *type = parameter->fields.types[index];
    sheaf_value *argument =
        sheaf_fields_find(arguments, sheaf_names_at(parameter->fields.names, index));
    if (!argument)
        return sheaf_fail(SHEAF_INVALID, "there is nothing to pass as parameter %zu of %s", index,
                          sheaf_label(parameter).text);
    if (type->federated.placement == SHEAF_AT_SERVER)
        return sheaf_value_federated(type->federated.member, SHEAF_AT_SERVER, 1, &argument, out);
    *out = sheaf_retain(argument);
    return SHEAF_OK;
}

static sheaf_status place_all(const sheaf_type *parameter, const sheaf_fields *arguments,
                              sheaf_value **out) {
    sheaf_value *begun;
    sheaf_status status = SHEAF_OK;
    SHEAF_TRY(sheaf_struct_begin(parameter->fields.count, parameter->fields.names, &begun));
    for (size_t i = 0; i < parameter->fields.count && !status; i++)
        status = place(parameter, i, arguments, &begun->fields.values[i]);
    return sheaf_struct_finish(begun, status, out);
}

/* An object: what it takes to make a call again. */
typedef struct call {
    sheaf_executor *stack;
    sheaf_context *context;
    sheaf_handle *function;
    sheaf_value *argument;
    unsigned attempts;
} call;

static void destroy_call(void *object) {
    call *self = object;
    sheaf_release(self->stack);
    sheaf_release(self->context);
    sheaf_release(self->function);
    sheaf_release(self->argument);
}

/* Fresh noise must be counted, so the round itself decides on repeating that. */
static bool may_repeat(const sheaf_context *context) {
    return !context || (!context->privacy.sends_once && !sheaf_context_has_failures(context));
}

static sheaf_future *attempt(call *self);

static sheaf_future *repeat_if_stale(void *state, sheaf_status error) {
    call *self = state;
    if (error->is_stale && self->attempts < MOST_ATTEMPTS && may_repeat(self->context))
        return attempt(self);
    return sheaf_future_failed(sheaf_retain(error));
}

static sheaf_future *attempt(call *self) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(self->function));
    SHEAF_SCOPED sheaf_handle *argument = NULL, *result = NULL;
    self->attempts++;
    SHEAF_TRY_ASYNC(sheaf_executor_create_value(self->stack, self->context, self->argument,
                                                parameter, &argument));
    SHEAF_TRY_ASYNC(
        sheaf_executor_create_call(self->stack, self->context, self->function, argument, &result));
    return sheaf_future_catch(sheaf_executor_compute(self->stack, self->context, result),
                              repeat_if_stale, self);
}

sheaf_future *sheaf_embedded_call(sheaf_executor *stack, const sheaf_context *context,
                                  const sheaf_handle *function, const sheaf_fields *arguments) {
    SHEAF_SCOPED call *self = sheaf_object_create(sizeof *self, destroy_call);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (call){.stack = sheaf_retain(stack),
                   .context = sheaf_retain(context),
                   .function = sheaf_retain(function)};
    SHEAF_TRY_ASYNC(
        place_all(sheaf_type_parameter(sheaf_handle_type(function)), arguments, &self->argument));
    return attempt(self);
}
