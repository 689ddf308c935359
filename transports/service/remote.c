/* The remote executor. Embedding sends no value: a value is its own content, and travels with the
 * calls that need it, so it outlives any connection. A call is one request, and gives remote
 * references to its result at once, so the next can follow it without waiting. */
#include "executors/executor.h"
#include "transports/service/peer.h"
#include "transports/service/protocol.h"
#include "values/containers.h"
#include "values/reference.h"

/* As what sheaf_gather_leaves wants, this keeps it from looking inside anything but structs. */
#define WHOLE_LEAVES                                                                               \
    (SHEAF_HOLDS_ANYTHING & ~SHEAF_HOLDS(SHEAF_TENSOR) & ~SHEAF_HOLDS(SHEAF_STRUCT))

static sheaf_peer *peer_of(const sheaf_request *request) {
    return request->executor->state;
}

static sheaf_future *ask_whole(sheaf_peer *peer, const sheaf_context *context,
                               const sheaf_value *function, const sheaf_value *argument,
                               const sheaf_type *type) {
    SHEAF_SCOPED sheaf_remote_call *remote_call = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_remote_call_start(peer, context, function, argument, type, true, &remote_call));
    return sheaf_retain(remote_call->answer);
}

/* Has the worker compute `leaf`, which is about the clients of `cohort`. */
static sheaf_future *fetch(const sheaf_request *request, const sheaf_value *leaf,
                           sheaf_cohort cohort) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(sheaf_value_type(leaf, &type));
    SHEAF_TRY_ASYNC(sheaf_context_derive(request->context, cohort, &context));
    return ask_whole(peer_of(request), context, NULL, leaf, type);
}

static sheaf_status read_sequence(sheaf_request *request, sheaf_value *leaf,
                                  sheaf_leaf_outcome *out) {
    if (sheaf_table_of(leaf))
        out->ready = sheaf_retain(leaf);
    else
        out->later = sheaf_compute(peer_of(request)->own, request->context, leaf);
    return SHEAF_OK;
}

static sheaf_status read_memory(sheaf_request *request, sheaf_value *leaf,
                                sheaf_leaf_outcome *out) {
    if (sheaf_uri_has_scheme(leaf->data.uri, "memory"))
        out->later = sheaf_embed(peer_of(request)->own, request->context, leaf);
    else
        out->ready = sheaf_retain(leaf);
    return SHEAF_OK;
}

/* The structs of content must be visible, so a reference to a struct is fetched now. */
static sheaf_status open_struct(sheaf_request *request, sheaf_value *leaf,
                                sheaf_leaf_outcome *out) {
    if (leaf->kind == SHEAF_DATA && leaf->data.type->kind == SHEAF_STRUCT)
        out->later = fetch(request, leaf, (sheaf_cohort){0});
    else
        out->ready = sheaf_retain(leaf);
    return SHEAF_OK;
}

static sheaf_future *open_structs(void *request, void *value) {
    bool refers = ((sheaf_value *)value)->holds & SHEAF_HOLDS(SHEAF_DATA);
    return sheaf_gather_leaves(request, value, refers ? WHOLE_LEAVES : 0, open_struct);
}

static sheaf_future *read_sequences(void *request, void *value) {
    return sheaf_gather_leaves(request, value, SHEAF_HOLDS_LAZY, read_sequence);
}

sheaf_future *sheaf_remote_executor_embed(sheaf_request *request) {
    sheaf_future *value =
        sheaf_gather_leaves(request, request->value, SHEAF_HOLDS(SHEAF_DATA), read_memory);
    value = sheaf_future_then(value, NULL, read_sequences, request);
    return sheaf_future_then(value, NULL, open_structs, request);
}

static sheaf_future *give_refs(void *refs, void *answer) {
    (void)answer;
    return sheaf_future_ready(refs);
}

sheaf_future *sheaf_remote_executor_call(sheaf_request *request) {
    const sheaf_type *type = request->value->function.type->function.result;
    /* All of a block's result is wanted at once, and one without leaves has no remote reference to
     * fail. */
    if (request->context->cohort.is_block || !type->leaf_count)
        return ask_whole(peer_of(request), request->context, request->value, request->argument,
                         type);
    SHEAF_SCOPED sheaf_remote_call *remote_call = NULL;
    SHEAF_SCOPED sheaf_value *refs = NULL;
    SHEAF_TRY_ASYNC(sheaf_remote_call_start(peer_of(request), request->context, request->value,
                                            request->argument, type, false, &remote_call));
    SHEAF_TRY_ASYNC(sheaf_remote_call_refs(remote_call, &refs));
    if (request->context->awaits_result)
        return sheaf_future_then(sheaf_retain(remote_call->answer), NULL, give_refs, refs);
    return sheaf_future_ready(refs);
}

/* `request` is about one remote reference, and `leaves` are what the reply to its call held. */
static sheaf_future *resolve_ref(void *state, void *leaves) {
    const sheaf_request *request = state;
    const sheaf_remote_ref *ref = sheaf_remote_ref_of(request->value);
    if (!sheaf_stays_at_worker(request->value->function.type))
        return sheaf_future_ready(sheaf_value_item(leaves, ref->index));
    sheaf_cohort cohort = ref->remote_call->context->cohort;
    return fetch(request, request->value, cohort.known ? cohort : request->context->cohort);
}

static sheaf_future *compute_remote_ref(const sheaf_request *whole, const sheaf_value *ref) {
    SHEAF_SCOPED sheaf_request *request =
        sheaf_request_create(whole->executor, whole->context, ref, NULL);
    if (!request)
        return sheaf_future_failed(sheaf_no_memory());
    const sheaf_remote_call *remote_call = sheaf_remote_ref_of(ref)->remote_call;
    sheaf_future *leaves = sheaf_retain(remote_call->answer);
    if (remote_call->context->call_options != whole->context->call_options)
        leaves = sheaf_context_guard(whole->context, whole->executor->runtime, leaves);
    return sheaf_future_then(leaves, NULL, resolve_ref, request);
}

static sheaf_cohort cohort_of(const sheaf_value *leaf) {
    bool is_placed = leaf->kind == SHEAF_FEDERATED;
    return (sheaf_cohort){.known = is_placed, .count = is_placed ? sheaf_value_count(leaf) : 0};
}

static sheaf_status compute_leaf(sheaf_request *request, sheaf_value *leaf,
                                 sheaf_leaf_outcome *out) {
    if (sheaf_remote_ref_of(leaf))
        out->later = compute_remote_ref(request, leaf);
    else if (leaf->holds & SHEAF_HOLDS(SHEAF_DATA))
        out->later = fetch(request, leaf, cohort_of(leaf));
    else
        out->later = sheaf_compute(peer_of(request)->own, request->context, leaf);
    return SHEAF_OK;
}

sheaf_future *sheaf_remote_executor_compute(sheaf_request *request) {
    return sheaf_gather_leaves(request, request->value, WHOLE_LEAVES, compute_leaf);
}
