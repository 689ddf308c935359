/* Makes function values from computations. */
#include "computations/closure.h"

#include "computations/builder.h"

static const sheaf_function_class closure_class = {"closure"};

static void destroy_closure(void *object) {
    sheaf_closure *closure = object;
    sheaf_values_clear(closure->captured, closure->count);
    sheaf_release(closure->handlers);
    sheaf_release(closure->body);
}

sheaf_status sheaf_closure_create(const sheaf_closure *closure, sheaf_value **out) {
    sheaf_closure *copy = sheaf_object_create_raw(
        sizeof *copy + closure->count * sizeof *copy->captured, destroy_closure);
    if (!copy)
        return sheaf_no_memory();
    *copy = (sheaf_closure){.body = sheaf_retain(closure->body),
                            .handlers = sheaf_retain(closure->handlers),
                            .count = closure->count,
                            .captured = (sheaf_value **)(copy + 1)};
    for (size_t i = 0; i < copy->count; i++)
        copy->captured[i] = sheaf_retain(closure->captured[i]);
    sheaf_status status = sheaf_function_create(copy->body->type, &closure_class, copy, out);
    sheaf_release(copy);
    return status;
}

const sheaf_closure *sheaf_closure_of(const sheaf_value *value) {
    return sheaf_function_state(value, &closure_class);
}

/* A function that evaluates `expression`, and calls the result if that is a function. */
static sheaf_status wrap_expression(const sheaf_computation *expression, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *parameter = sheaf_build_parameter(builder, sheaf_type_parameter(expression->type));
    sheaf_node *result = sheaf_build_computation(builder, expression);
    if (expression->type->kind == SHEAF_FUNCTION)
        result = sheaf_build_call(builder, result, parameter);
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), out);
}

sheaf_status sheaf_value_function(const sheaf_computation *computation, sheaf_value **out) {
    if (computation->capture_count)
        return sheaf_fail(SHEAF_INVALID, "a function that captures is no value on its own");
    sheaf_closure closure = {.body = (sheaf_computation *)computation};
    if (!computation->is_expression)
        return sheaf_closure_create(&closure, out);
    SHEAF_SCOPED sheaf_computation *body = NULL;
    SHEAF_TRY(wrap_expression(computation, &body));
    return sheaf_closure_create(&(sheaf_closure){.body = body}, out);
}
