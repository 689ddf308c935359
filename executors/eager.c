/* The eager executor runs functions on its lane's machine. As the last of a stack, it also refuses
 * whatever an executor above it should have handled. */
#include "executors/builtin.h"
#include "executors/executor.h"
#include "executors/runtime/runtime.h"

static unsigned unmet_needs(const sheaf_value *leaf) {
    const sheaf_closure *closure = sheaf_closure_of(leaf);
    if (!closure)
        return leaf->kind == SHEAF_DATA ? SHEAF_NEEDS_DATA : SHEAF_NEEDS_FEDERATING;
    unsigned needs = closure->body->needs;
    for (const sheaf_handler *handler = closure->handlers; handler; handler = handler->next)
        needs &= ~handler->capability;
    return needs;
}

static sheaf_status check_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    (void)request;
    unsigned unmet = unmet_needs(leaf);
    if (unmet)
        return sheaf_missing_executors(unmet);
    out->ready = sheaf_retain(leaf);
    return SHEAF_OK;
}

static sheaf_future *embed(sheaf_request *request) {
    return sheaf_gather_leaves(request, request->value, request->executor->methods.embeds,
                               check_leaf);
}

typedef struct running_call {
    sheaf_request *request;
    sheaf_frame *frame;
    sheaf_value *results[];
} running_call;

static void destroy_call(void *object) {
    running_call *call = object;
    sheaf_release(call->request);
    sheaf_release(call->frame);
}

static const sheaf_type *result_type(const sheaf_request *request) {
    return request->value->function.type->function.result;
}

static sheaf_status enter(running_call *call, sheaf_machine *machine, sheaf_trace *trace) {
    uint64_t began = sheaf_trace_now(trace);
    SHEAF_TRY(sheaf_frame_create(machine, call->request->value, &call->frame));
    if (call->request->argument)
        sheaf_value_share_leaves(call->request->argument, sheaf_frame_arguments(call->frame));
    sheaf_trace_span(trace, "eager", "argument ingestion", began);
    return SHEAF_OK;
}

static sheaf_status leave(running_call *call, sheaf_trace *trace, sheaf_value **out) {
    uint64_t began = sheaf_trace_now(trace);
    const sheaf_type *type = result_type(call->request);
    sheaf_status status = sheaf_value_pack(type, type->leaf_count, call->results, out);
    sheaf_values_clear(call->results, type->leaf_count);
    sheaf_trace_span(trace, "eager", "result packing", began);
    return status;
}

static sheaf_status run_call(void *state, sheaf_machine *machine, sheaf_value **out) {
    running_call *call = state;
    sheaf_trace *trace = call->request->executor->runtime->trace;
    if (!call->frame)
        SHEAF_TRY(enter(call, machine, trace));
    uint64_t began = sheaf_trace_now(trace);
    sheaf_status status = sheaf_frame_run(call->frame, machine, call->results);
    sheaf_trace_span(trace, "eager", "kernel", began);
    return status ? status : leave(call, trace, out);
}

static sheaf_future *call(sheaf_request *request) {
    size_t results = result_type(request)->leaf_count * sizeof(sheaf_value *);
    running_call *state = sheaf_object_create(sizeof *state + results, destroy_call);
    if (state)
        state->request = sheaf_retain(request);
    return sheaf_task_start(request, run_call, state);
}

static sheaf_future *refuse_call(sheaf_request *request) {
    (void)request;
    return sheaf_future_failed(SHEAF_FAIL_SAFE(
        SHEAF_INVALID, "the stack has no `eager` executor, which runs functions; add it "
                       "last to the stack file's list"));
}

#define NEEDS_OTHER_EXECUTORS                                                                      \
    (SHEAF_HOLDS(SHEAF_FUNCTION) | SHEAF_HOLDS(SHEAF_FEDERATED) | SHEAF_HOLDS(SHEAF_DATA))

const sheaf_executor_class sheaf_eager_executor = {
    .name = "eager",
    .ends_stack = true,
    .embed = embed,
    .embeds = NEEDS_OTHER_EXECUTORS,
    .call = call,
};

const sheaf_executor_class sheaf_floor_executor = {
    .name = "floor",
    .ends_stack = true,
    .embed = embed,
    .embeds = NEEDS_OTHER_EXECUTORS,
    .call = refuse_call,
};
