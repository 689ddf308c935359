#include "jobs/training/embedded.h"

#include "actors/future.h"
#include "values/value.h"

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

sheaf_future *sheaf_embedded_call(sheaf_executor *stack, const sheaf_context *context,
                                  const sheaf_handle *function, const sheaf_fields *arguments) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    SHEAF_SCOPED sheaf_value *placed = NULL;
    SHEAF_SCOPED sheaf_handle *argument = NULL, *call = NULL;
    SHEAF_TRY_ASYNC(place_all(parameter, arguments, &placed));
    SHEAF_TRY_ASYNC(sheaf_executor_create_value(stack, context, placed, parameter, &argument));
    sheaf_release(SHEAF_TAKE(placed));
    SHEAF_TRY_ASYNC(sheaf_executor_create_call(stack, context, function, argument, &call));
    return sheaf_executor_compute(stack, context, call);
}
