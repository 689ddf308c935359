/* Sending requests down a stack. */
#include "executors/executor.h"

#include "executors/runtime/runtime.h"
#include "values/containers.h"

static void destroy_request(void *object) {
    sheaf_request *request = object;
    sheaf_release(request->executor);
    sheaf_release(request->context);
    sheaf_release(request->value);
    sheaf_release(request->argument);
}

sheaf_request *sheaf_request_create(sheaf_executor *executor, const sheaf_context *context,
                                    const sheaf_value *value, const sheaf_value *argument) {
    sheaf_request *request = sheaf_object_create_raw(sizeof *request, destroy_request);
    if (request)
        *request = (sheaf_request){sheaf_retain(executor), sheaf_retain(context),
                                   sheaf_retain(value), .argument = sheaf_retain(argument)};
    return request;
}

static sheaf_future *serve(void *state, void *unused) {
    (void)unused;
    static const char *const verbs[] = {"embed", "call", "compute"};
    sheaf_request *request = state;
    const sheaf_executor_class *methods = &request->executor->methods;
    const sheaf_method by_verb[] = {methods->embed, methods->call, methods->compute};
    SHEAF_TRY_ASYNC(sheaf_context_check(request->context));
    sheaf_trace *trace = request->executor->runtime->trace;
    uint64_t began = sheaf_trace_now(trace);
    sheaf_future *answer = by_verb[request->verb](request);
    return sheaf_trace_follow(trace, methods->name, verbs[request->verb], began, answer);
}

/* Takes `request`. */
static sheaf_future *post(sheaf_request *request, sheaf_verb verb) {
    if (!request)
        return sheaf_future_failed(sheaf_no_memory());
    request->verb = verb;
    sheaf_future *answer = sheaf_actor_run(request->executor->actor, serve, request);
    sheaf_release(request);
    return answer;
}

/* Takes `source` and `request`. */
static sheaf_future *resume(sheaf_future *source, sheaf_request *request, sheaf_continuation next) {
    if (!request)
        return sheaf_future_of(sheaf_no_memory(), source);
    sheaf_future *answer = sheaf_future_then(source, NULL, next, request);
    sheaf_release(request);
    return answer;
}

sheaf_future *sheaf_embed(sheaf_executor *executor, const sheaf_context *context,
                          const sheaf_value *value) {
    while (executor && !(executor->methods.embeds & value->holds))
        executor = executor->below;
    if (!executor)
        return sheaf_future_ready(value);
    return post(sheaf_request_create(executor, context, value, NULL), SHEAF_EMBED);
}

sheaf_future *sheaf_call(sheaf_executor *executor, const sheaf_context *context,
                         const sheaf_value *function, const sheaf_value *argument) {
    while (!executor->methods.call)
        executor = executor->below;
    return post(sheaf_request_create(executor, context, function, argument), SHEAF_CALL);
}

sheaf_future *sheaf_compute(sheaf_executor *executor, const sheaf_context *context,
                            const sheaf_value *content) {
    while (executor && !(executor->methods.computes & content->holds))
        executor = executor->below;
    if (!executor)
        return sheaf_future_ready(content);
    return post(sheaf_request_create(executor, context, content, NULL), SHEAF_COMPUTE);
}

void sheaf_announce(sheaf_executor *executor, const char *replica, bool at_clients) {
    while (executor && !executor->methods.announce)
        executor = executor->below;
    if (executor)
        executor->methods.announce(executor, replica, at_clients);
}

static sheaf_future *embed_ready(void *state, void *value) {
    sheaf_request *request = state;
    return sheaf_embed(request->executor, request->context, value);
}

sheaf_future *sheaf_embed_when_ready(sheaf_executor *executor, const sheaf_context *context,
                                     sheaf_future *value) {
    return resume(value, sheaf_request_create(executor, context, NULL, NULL), embed_ready);
}

static sheaf_future *compute_ready(void *state, void *content) {
    sheaf_request *request = state;
    return sheaf_compute(request->executor, request->context, content);
}

sheaf_future *sheaf_compute_when_ready(sheaf_executor *executor, const sheaf_context *context,
                                       sheaf_future *content) {
    return resume(content, sheaf_request_create(executor, context, NULL, NULL), compute_ready);
}

static sheaf_future *call_embedded(void *state, void *both) {
    sheaf_request *request = state;
    return sheaf_call(request->executor, request->context, sheaf_value_item(both, 0),
                      sheaf_value_item(both, 1));
}

sheaf_future *sheaf_invoke(sheaf_executor *executor, const sheaf_context *context,
                           const sheaf_value *function, const sheaf_value *argument) {

    SHEAF_SCOPED sheaf_value *both = NULL;
    SHEAF_TRY_ASYNC(sheaf_pair_of(function, argument, &both));
    sheaf_future *embedded = sheaf_embed(executor, context, both);
    return resume(embedded, sheaf_request_create(executor, context, NULL, NULL), call_embedded);
}

static void destroy_handler(void *object) {
    sheaf_handler *handler = object;
    sheaf_release(handler->state);
    sheaf_release(handler->next);
}

sheaf_status sheaf_attach_handler(const sheaf_value *function, sheaf_capability capability,
                                  sheaf_status (*run)(sheaf_step *step), const void *state,
                                  sheaf_value **out) {
    const sheaf_closure *closure = sheaf_closure_of(function);
    if (!closure || (capability && !(closure->body->needs & capability))) {
        *out = sheaf_retain(function);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_handler *handler = sheaf_object_create(sizeof *handler, destroy_handler);
    if (!handler)
        return sheaf_no_memory();
    *handler =
        (sheaf_handler){capability, run, sheaf_retain(state), sheaf_retain(closure->handlers)};
    sheaf_closure extended = *closure;
    extended.handlers = handler;
    return sheaf_closure_create(&extended, out);
}
