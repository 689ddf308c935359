#include "tests/support/tracing.h"

#include <string.h>

#include "computations/builder.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"
#include "tests/support/check.h"

sheaf_node *written(sheaf_builder *builder, const char *expression) {
    sheaf_computation *computation;
    sheaf_status status = sheaf_computation_from_text(expression, &computation);
    if (status)
        return sheaf_builder_fail(builder, status);
    sheaf_node *node = sheaf_build_computation(builder, computation);
    sheaf_release(computation);
    return node;
}

sheaf_variable *variable_of(sheaf_tracer *tracer, const char *name, sheaf_trainability kind,
                            const char *initial) {
    sheaf_node *node = written(sheaf_tracer_builder(tracer), initial);
    return sheaf_tracer_variable(tracer, name, kind, node);
}

sheaf_node *increase(sheaf_builder *builder, sheaf_variable *variable, sheaf_node *amount) {
    sheaf_node *sum = SHEAF_APPLY(builder, "add", sheaf_variable_read(variable), amount);
    return sheaf_variable_assign(variable, sum);
}

sheaf_type *parsed_type(const char *text) {
    sheaf_type *type;
    assert_ok(sheaf_type_from_text(text, &type));
    return type;
}

sheaf_value *json_as(const sheaf_type *type, const char *json) {
    char text[1024];
    size_t size = strlen(json);
    assert_that(size < sizeof text);
    memcpy(text, json, size + 1);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    sheaf_value *value;
    assert_ok(sheaf_value_from_json(text, size, type, &value));
    return value;
}
