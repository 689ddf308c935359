/* Adapts an executor that the host defines to the built-in class. Its futures are not trusted to
 * settle, or to give a value of the right type. */
#include "sheaf/extension.h"

#include "base/options.h"
#include "executors/builtin.h"
#include "executors/data/fetch_group.h"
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

sheaf_future *sheaf_request_guard(const sheaf_request *request, sheaf_future *future) {
    return sheaf_context_guard(request->context, request->executor->runtime, future);
}

sheaf_future *sheaf_request_attempt(const sheaf_request *request, uint64_t milliseconds) {
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_attempt(request->context, milliseconds, &context));
    sheaf_request attempt = *request;
    attempt.context = context;
    sheaf_future *answer = sheaf_request_forward(&attempt, request->value, request->argument);
    return milliseconds ? sheaf_request_guard(&attempt, answer) : answer;
}

/* Content that lives elsewhere is a function value that carries the type it stands for. */
static sheaf_status check_content(const sheaf_value *content, const sheaf_type *type) {
    if (content->kind == SHEAF_FUNCTION && type->kind != SHEAF_STRUCT)
        return sheaf_type_expect(type, content->function.type);
    if (content->kind == SHEAF_DATA && type->kind == SHEAF_STRUCT)
        return sheaf_fail(SHEAF_INVALID, "expected a struct, found a reference to one");
    if (content->kind != SHEAF_STRUCT || type->kind != SHEAF_STRUCT ||
        content->fields.count != type->fields.count)
        return sheaf_value_check(content, type);
    for (size_t i = 0; i < type->fields.count; i++)
        SHEAF_TRY(sheaf_annotate(check_content(content->fields.values[i], type->fields.types[i]),
                                 "field %zu", i));
    return SHEAF_OK;
}

/* The eager executor takes its arguments as they are. Only clients' members are fetched later. */
static bool has_unfetched_data(const sheaf_value *content) {
    if (!(content->holds & SHEAF_HOLDS(SHEAF_DATA)))
        return false;
    if (content->kind == SHEAF_FEDERATED && content->federated.placement == SHEAF_AT_CLIENTS)
        return false;
    for (size_t i = 0; i < sheaf_value_count(content); i++)
        if (has_unfetched_data(sheaf_value_item(content, i)))
            return true;
    return content->kind == SHEAF_DATA;
}

static sheaf_status check_result(const sheaf_request *request, const sheaf_value *result) {
    if (!request->executor->traffic->has_remote && has_unfetched_data(result))
        return sheaf_fail(SHEAF_INVALID, "expected a value, found a reference to data");
    if (request->verb == SHEAF_CALL)
        return check_content(result, request->value->function.type->function.result);
    if (result == request->value)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_value_type(request->value, &type));
    return check_content(result, type);
}

static sheaf_future *expect_value(void *state, void *result) {
    static const char *const faults[] = {
        [SHEAF_EMBED] = "embedded a value as one of another shape or type",
        [SHEAF_CALL] = "gave a result without the shape of the function's result type",
        [SHEAF_COMPUTE] = "computed a value of another shape or type"};
    const sheaf_request *request = state;
    const char *name = request->executor->methods.name;
    if (!result)
        return sheaf_future_failed(
            sheaf_fail(SHEAF_FAILED, "the `%s` executor gave no value", name));
    SHEAF_SCOPED sheaf_status misfit = check_result(request, result);
    if (sheaf_status_code(misfit) != SHEAF_INVALID)
        return sheaf_future_of(sheaf_retain(misfit), sheaf_retain(result));
    return sheaf_future_failed(sheaf_fail(SHEAF_FAILED, "the `%s` executor %s: %s", name,
                                          faults[request->verb], misfit->message));
}

static sheaf_future *ask(sheaf_executor_method method, sheaf_request *request) {
    const sheaf_executor *executor = request->executor;
    const sheaf_executor_definition *definition = &executor->methods.definition;
    void *state = executor->methods.configure ? executor->state : definition->user_data;
    sheaf_future *answer = sheaf_future_from_host(method(state, request), "an executor");
    return sheaf_future_then(sheaf_request_guard(request, answer), NULL, expect_value, request);
}

static sheaf_future *ask_host(sheaf_request *request) {
    const sheaf_executor_definition *definition = &request->executor->methods.definition;
    const sheaf_executor_method methods[] = {[SHEAF_EMBED] = definition->embed,
                                             [SHEAF_CALL] = definition->call,
                                             [SHEAF_COMPUTE] = definition->compute};
    return ask(methods[request->verb], request);
}

static sheaf_status fetch_leaf(sheaf_request *whole, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    if (leaf->kind != SHEAF_DATA) {
        out->ready = sheaf_retain(leaf);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_request *request =
        sheaf_request_create(whole->executor, whole->context, leaf, NULL);
    if (!request)
        return sheaf_no_memory();
    request->verb = SHEAF_EMBED;
    out->later = ask(whole->executor->methods.definition.fetch, request);
    return SHEAF_OK;
}

static sheaf_future *fetch_leaves(sheaf_request *request) {
    unsigned wanted = SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS(SHEAF_FEDERATED);
    sheaf_future *fetched = sheaf_gather_leaves(request, request->value, wanted, fetch_leaf);
    return sheaf_embed_when_ready(request->executor->below, request->context, fetched);
}

/* The references go down one by one, but count against the data executor's `concurrency` as one
 * value's. */
static sheaf_future *fetch_each(sheaf_request *request) {
    size_t concurrency = sheaf_fetch_concurrency(request->executor);
    if (!concurrency || request->context->fetch_group)
        return fetch_leaves(request);
    SHEAF_SCOPED sheaf_fetch_group *group = NULL;
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(sheaf_fetch_group_create(concurrency, &group));
    SHEAF_TRY_ASYNC(sheaf_context_in_group(request->context, group, &context));
    SHEAF_SCOPED sheaf_request *grouped =
        sheaf_request_create(request->executor, context, request->value, NULL);
    return grouped ? fetch_leaves(grouped) : sheaf_future_failed(sheaf_no_memory());
}

static sheaf_status create_instance(sheaf_executor *executor, const sheaf_executor_config *config) {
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
    if ((own.create && own.configure) || (own.embed && own.fetch))
        return sheaf_fail(SHEAF_INVALID,
                          "the `%s` executor may not set both `create` and `configure`, or both "
                          "`embed` and `fetch`",
                          own.name);
    sheaf_executor_class methods = {
        .name = own.name,
        .keys = own.keys,
        .configure = own.create ? create_instance : NULL,
        .embed = ask_host,
        .embeds = own.embed ? SHEAF_HOLDS_ANYTHING : 0,
        .call = own.call ? ask_host : NULL,
        .compute = ask_host,
        .computes = own.compute ? SHEAF_HOLDS_ANYTHING : 0,
        .definition = own,
    };
    if (own.configure)
        methods.configure = sheaf_configure_shared;
    if (own.fetch) {
        methods.embed = fetch_each;
        methods.embeds = SHEAF_HOLDS(SHEAF_DATA);
    }
    return sheaf_runtime_add_class(runtime, &methods);
}
