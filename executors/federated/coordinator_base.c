/* The three methods that `federating` and `composing` share, and their helpers for a pass. A
 * coordinator keeps federated functions and the members of per-client values. All else, including a
 * member at the server, is content of the stack below. */
#include "executors/federated/coordinator_base.h"

#include "executors/builtin.h"
#include "executors/executor.h"
#include "executors/federated/per_client.h"
#include "values/containers.h"

/* The state of a federated function's content. Only the coordinator's actor touches it. */
typedef struct kept_function {
    sheaf_value *closure;
    sheaf_schedule *schedule; /* made by the first call */
} kept_function;

static const sheaf_function_class kept_class = {"federated function"};

static void destroy_kept(void *object) {
    kept_function *kept = object;
    sheaf_release(kept->closure);
    sheaf_release(kept->schedule);
}

static sheaf_status keep_function(const sheaf_value *closure, sheaf_value **out) {
    SHEAF_SCOPED kept_function *kept = sheaf_object_create(sizeof *kept, destroy_kept);
    if (!kept)
        return sheaf_no_memory();
    kept->closure = sheaf_retain(closure);
    return sheaf_function_create(closure->function.type, &kept_class, kept, out);
}

const sheaf_value *sheaf_kept_function(const sheaf_value *content) {
    const kept_function *kept = sheaf_function_state(content, &kept_class);
    return kept ? kept->closure : NULL;
}

static sheaf_future *place_again(void *state, void *member) {
    const sheaf_value *model = state;
    sheaf_value *placed;
    SHEAF_TRY_ASYNC(sheaf_place_copies(sheaf_member_type(model), model->federated.placement, member,
                                       1, &placed));
    return sheaf_future_of(SHEAF_OK, placed);
}

typedef sheaf_future *(*delegation)(sheaf_executor *, const sheaf_context *, const sheaf_value *);

/* Passes an unplaced value, or the one member of a federated one, to the stack below. */
static sheaf_future *delegate(const sheaf_request *request, delegation send, sheaf_value *value) {
    sheaf_executor *below = request->executor->below;
    if (value->kind != SHEAF_FEDERATED)
        return send(below, request->context, value);
    return sheaf_future_then(send(below, request->context, sheaf_value_item(value, 0)), NULL,
                             place_again, value);
}

static bool is_per_client(const sheaf_value *leaf) {
    return sheaf_shards_of(leaf) ||
           (leaf->kind == SHEAF_FEDERATED && leaf->federated.placement == SHEAF_AT_CLIENTS);
}

static sheaf_status embed_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    const sheaf_closure *closure = sheaf_closure_of(leaf);
    if (closure && closure->body->needs & SHEAF_NEEDS_FEDERATING)
        return keep_function(leaf, &out->ready);
    if (is_per_client(leaf) || sheaf_function_state(leaf, &kept_class))
        out->ready = sheaf_retain(leaf);
    else
        out->later = delegate(request, sheaf_embed, leaf);
    return SHEAF_OK;
}

static sheaf_status compute_leaf(sheaf_request *request, sheaf_value *leaf,
                                 sheaf_leaf_outcome *out) {
    const sheaf_coordinator *self = request->executor->state;
    const kept_function *kept = sheaf_function_state(leaf, &kept_class);
    if (kept)
        out->ready = sheaf_retain(kept->closure);
    else if (is_per_client(leaf))
        out->later = self->dispatch->fetch(request->executor, request->context, NULL, leaf);
    else
        out->later = delegate(request, sheaf_compute, leaf);
    return SHEAF_OK;
}

/* A value with nothing of ours in it goes down whole, as one message. */
static sheaf_future *share_out(sheaf_request *request, delegation send, sheaf_leaf_step step) {
    if (request->value->holds & (SHEAF_HOLDS(SHEAF_FEDERATED) | SHEAF_HOLDS(SHEAF_FUNCTION)))
        return sheaf_gather_leaves(request, request->value, SHEAF_HOLDS_ANYTHING, step);
    return send(request->executor->below, request->context, request->value);
}

sheaf_future *sheaf_coordinator_embed(sheaf_request *request) {
    return share_out(request, sheaf_embed, embed_leaf);
}

sheaf_future *sheaf_coordinator_compute(sheaf_request *request) {
    return share_out(request, sheaf_compute, compute_leaf);
}

sheaf_future *sheaf_coordinator_call(sheaf_request *request) {
    SHEAF_ASSERT(sheaf_is_on_actor(request->executor->actor));
    const sheaf_coordinator *self = request->executor->state;
    kept_function *kept = sheaf_function_state(request->value, &kept_class);
    if (!kept)
        return sheaf_call(request->executor->below, request->context, request->value,
                          request->argument);
    if (!kept->schedule)
        SHEAF_TRY_ASYNC(sheaf_schedule_create(sheaf_closure_of(kept->closure)->body,
                                              &self->dispatch->form, &kept->schedule));
    return sheaf_schedule_run(request, kept->schedule);
}

static void destroy_coordinator(void *object) {
    sheaf_coordinator *self = object;
    sheaf_release(self->workers);
    sheaf_release(self->config);
}

sheaf_status sheaf_coordinator_create(sheaf_executor *executor, const sheaf_dispatch *dispatch,
                                      size_t workers) {
    sheaf_coordinator *self = executor->state =
        sheaf_object_create(sizeof *self, destroy_coordinator);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_coordinator){dispatch, sheaf_list_create(workers), NULL};
    return self->workers ? SHEAF_OK : sheaf_no_memory();
}

sheaf_future *sheaf_pass_invoke(const sheaf_pass_call *call, sheaf_executor *stack,
                                const sheaf_context *context, const sheaf_value *function,
                                size_t count, sheaf_value *const *parts) {
    SHEAF_SCOPED sheaf_value *inputs = NULL, *argument = NULL;
    SHEAF_TRY_ASYNC(sheaf_value_struct_with(count, NULL, parts, &inputs));
    SHEAF_TRY_ASYNC(sheaf_pair_of(call->shared, inputs, &argument));
    return sheaf_invoke(stack, context, function, argument);
}

static sheaf_future *pair_up(void *kept, void *partials) {
    sheaf_value *outputs;
    SHEAF_TRY_ASYNC(sheaf_pair_of(partials, kept, &outputs));
    return sheaf_future_of(SHEAF_OK, outputs);
}

sheaf_future *sheaf_pass_finish(const sheaf_pass_call *call, const sheaf_value *partials,
                                const sheaf_list *kept) {
    SHEAF_SCOPED sheaf_value *fields = NULL;
    SHEAF_TRY_ASYNC(sheaf_struct_of(kept, &fields));
    sheaf_future *total = partials ? sheaf_future_ready(partials)
                                   : sheaf_pass_invoke(call, call->executor->below, call->context,
                                                       call->pass->empty, 0, NULL);
    return sheaf_future_then(total, NULL, pair_up, fields);
}
