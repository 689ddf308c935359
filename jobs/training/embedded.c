#include "jobs/training/embedded.h"

#include "values/value.h"

sheaf_status sheaf_embed_computation(sheaf_executor *stack, const sheaf_computation *function,
                                     sheaf_handle **out) {
    sheaf_value *value;
    SHEAF_TRY(sheaf_value_function(function, &value));
    sheaf_status status = sheaf_executor_create_value(stack, NULL, value, NULL, out);
    sheaf_release(value);
    return status;
}

sheaf_status sheaf_embed_task(sheaf_executor *stack, const sheaf_model *model,
                              const sheaf_train_config *config, sheaf_task_program program,
                              sheaf_handle **out) {
    sheaf_computation *computation;
    SHEAF_TRY(sheaf_task_compose(model, config, program, &computation));
    sheaf_status status = sheaf_embed_computation(stack, computation, out);
    sheaf_release(computation);
    return status;
}

static sheaf_status place(const sheaf_type *type, sheaf_value *argument, sheaf_value **out) {
    if (type->federated.placement == SHEAF_AT_SERVER)
        return sheaf_value_federated(type->federated.member, SHEAF_AT_SERVER, 1, &argument, out);
    *out = sheaf_retain(argument);
    return SHEAF_OK;
}

static sheaf_status embed_arguments(sheaf_executor *stack, const sheaf_context *context,
                                    const sheaf_type *type, sheaf_value *const *arguments,
                                    sheaf_handle **out) {
    sheaf_value *begun, *placed;
    sheaf_status status = SHEAF_OK;
    SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &begun));
    for (size_t i = 0; i < type->fields.count && !status; i++)
        status = place(type->fields.types[i], arguments[i], &begun->fields.values[i]);
    SHEAF_TRY(sheaf_struct_finish(begun, status, &placed));
    status = sheaf_executor_create_value(stack, context, placed, type, out);
    sheaf_release(placed);
    return status;
}

sheaf_status sheaf_embedded_call(sheaf_executor *stack, const sheaf_context *context,
                                 const sheaf_handle *function, sheaf_value *const *arguments,
                                 sheaf_value **out) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_handle *argument = NULL, *call = NULL;
    SHEAF_TRY(embed_arguments(stack, context, parameter, arguments, &argument));
    sheaf_status status = sheaf_executor_create_call(stack, context, function, argument, &call);
    sheaf_release(argument);
    SHEAF_TRY(status);
    status = sheaf_future_wait(sheaf_executor_compute(stack, context, call), out);
    sheaf_release(call);
    return status;
}

sheaf_status sheaf_embedded_call_named(sheaf_executor *stack, const sheaf_context *context,
                                       const sheaf_handle *function, const sheaf_fields *arguments,
                                       sheaf_value **out) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_value **ordered = sheaf_allocate(parameter->fields.count, sizeof *ordered);
    if (!ordered)
        return sheaf_no_memory();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < parameter->fields.count && !status; i++) {
        ordered[i] = sheaf_fields_find(arguments, sheaf_names_at(parameter->fields.names, i));
        if (!ordered[i])
            status = sheaf_fail(SHEAF_INVALID, "there is nothing to pass as parameter %zu of %s", i,
                                sheaf_label(parameter).text);
    }
    if (!status)
        status = sheaf_embedded_call(stack, context, function, ordered, out);
    sheaf_free(ordered);
    return status;
}
