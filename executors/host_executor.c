/* Adapts an executor that the host defines to the built-in class. Its futures are not trusted to
 * settle, or to give a value of the right shape. */
#include "sheaf/extension.h"

#include "base/options.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "serialization/json/text.h"

sheaf_context *sheaf_request_context(const sheaf_request *request) {
    return request->context;
}

sheaf_value *sheaf_request_value(const sheaf_request *request) {
    return request->value;
}

sheaf_value *sheaf_request_argument(const sheaf_request *request) {
    return request->argument;
}

sheaf_actor *sheaf_request_actor(const sheaf_request *request) {
    return request->executor->actor;
}

sheaf_future *sheaf_request_forward(const sheaf_request *request, const sheaf_value *value,
                                    const sheaf_value *argument) {
    sheaf_executor *below = request->executor->below;
    if (request->verb == SHEAF_CALL)
        return sheaf_call(below, request->context, value, argument);
    return (request->verb == SHEAF_EMBED ? sheaf_embed : sheaf_compute)(below, request->context,
                                                                        value);
}

/* Only the structs of content are visible, so only they can be checked. */
static bool has_structs_of(const sheaf_value *content, const sheaf_type *type) {
    if (type->kind != SHEAF_STRUCT)
        return content->kind != SHEAF_STRUCT;
    bool fits = content->kind == SHEAF_STRUCT && sheaf_value_count(content) == type->fields.count;
    for (size_t i = 0; fits && i < type->fields.count; i++)
        fits = has_structs_of(sheaf_value_item(content, i), type->fields.types[i]);
    return fits;
}

/* Embedding keeps structs as they are and functions callable. Data can have any shape. */
static bool can_stand_for(const sheaf_value *content, const sheaf_value *value) {
    if (value->kind != SHEAF_STRUCT && value->kind != SHEAF_FUNCTION)
        return value->kind == SHEAF_DATA || content->kind != SHEAF_STRUCT;
    bool fits =
        content->kind == value->kind && sheaf_value_count(content) == sheaf_value_count(value);
    for (size_t i = 0; fits && i < sheaf_value_count(value); i++)
        fits = can_stand_for(sheaf_value_item(content, i), sheaf_value_item(value, i));
    return fits;
}

static sheaf_future *expect_value(void *state, void *result) {
    const sheaf_request *request = state;
    const char *name = request->executor->methods.name;
    if (!result)
        return sheaf_future_failed(
            sheaf_fail(SHEAF_FAILED, "the `%s` executor gave no value", name));
    if (request->verb == SHEAF_EMBED && !can_stand_for(result, request->value))
        return sheaf_future_failed(sheaf_fail(
            SHEAF_FAILED, "the `%s` executor embedded a value as one of another shape", name));
    if (request->verb == SHEAF_CALL && request->value->kind == SHEAF_FUNCTION) {
        const sheaf_type *type = request->value->function.type->function.result;
        if (!has_structs_of(result, type))
            return sheaf_future_failed(
                sheaf_fail(SHEAF_FAILED, "the `%s` executor gave a result without the shape of %s",
                           name, sheaf_label(type).text));
    }
    return sheaf_future_ready(result);
}

static sheaf_future *ask_host(sheaf_request *request) {
    const sheaf_executor *executor = request->executor;
    const sheaf_executor_definition *definition = &executor->methods.definition;
    const sheaf_executor_method methods[] = {[SHEAF_EMBED] = definition->embed,
                                             [SHEAF_CALL] = definition->call,
                                             [SHEAF_COMPUTE] = definition->compute};
    sheaf_future *answer = methods[request->verb](
        definition->create ? executor->state : definition->user_data, request);
    answer = sheaf_future_from_host(answer, "an executor");
    return sheaf_future_then(sheaf_context_guard(request->context, executor->runtime, answer), NULL,
                             expect_value, request);
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    const sheaf_executor_definition *definition = &executor->methods.definition;
    sheaf_text text = {0};
    if (config->entry.value)
        sheaf_text_json(&text, config->entry.value, JSON_COMPACT);
    else
        sheaf_text_put(&text, "{}");
    SHEAF_SCOPED char *entry = NULL;
    SHEAF_TRY(sheaf_text_finish(&text, &entry));
    sheaf_status status = definition->create(definition->user_data, entry, &executor->state);
    return sheaf_json_annotate(config->entry, status);
}

sheaf_status sheaf_runtime_add_executor(sheaf_runtime *runtime,
                                        const sheaf_executor_definition *definition) {
    sheaf_executor_definition own;
    SHEAF_TRY(SHEAF_READ_OPTIONS(definition, &own));
    if (!own.name || !*own.name)
        return sheaf_fail(SHEAF_INVALID, "an executor needs a name: set its definition's `name`");
    sheaf_executor_class methods = {
        .name = own.name,
        .configure = own.create ? configure : NULL,
        .embed = ask_host,
        .embeds = own.embed ? SHEAF_HOLDS_ANYTHING : 0,
        .call = own.call ? ask_host : NULL,
        .compute = ask_host,
        .computes = own.compute ? SHEAF_HOLDS_ANYTHING : 0,
        .definition = own,
    };
    return sheaf_runtime_add_class(runtime, &methods);
}
