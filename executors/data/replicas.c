/* The replicas executor, which is inserted above each link. It replaces a `memory:` URI with that
 * of its replica if the far end can read it, so that the data need not be sent. */
#include "executors/data/replicas.h"

#include <stdio.h>
#include <string.h>

#include "executors/builtin.h"
#include "executors/executor.h"
#include "executors/rewrite_function.h"
#include "executors/runtime/runtime.h"
#include "values/reference.h"

#define MEMORY "memory:"

enum {
    KNOWN_REPLICAS = 8,
    LONGEST_NAME = 96,
    PROBING_CLIENTS = 256 /* so that the question reaches all of a tree of workers */
};

/* A replica's URI is published beside its data, under a name that no host can choose. */
typedef struct key {
    char text[LONGEST_NAME + sizeof "/origin"];
} key;

static key key_of(sheaf_string name) {
    key own = {{0}};
    if (name.size <= LONGEST_NAME)
        snprintf(own.text, sizeof own.text, "%.*s/origin", (int)name.size, name.bytes);
    return own;
}

sheaf_status sheaf_runtime_publish_replica(sheaf_runtime *runtime, const char *name,
                                           const char *replica) {
    key own = key_of(sheaf_string_of(name));
    SHEAF_SCOPED char *copy = replica ? sheaf_text_copy(replica, strlen(replica)) : NULL;
    if (replica && !copy)
        return sheaf_no_memory();
    return *own.text ? sheaf_registry_put(&runtime->published, own.text, copy) : SHEAF_OK;
}

/* A new reference to the replica of `uri`, or NULL if it has none. */
static char *find_replica(sheaf_runtime *runtime, const char *uri) {
    const char *slash = strchr(uri, '/'), *name = uri + strlen(MEMORY);
    if (!sheaf_uri_has_scheme(uri, "memory") || !slash)
        return NULL;
    key own = key_of((sheaf_string){name, (size_t)(slash - name)});
    char *replica = NULL;
    sheaf_release(
        sheaf_registry_find(&runtime->published, "origin", sheaf_string_of(own.text), &replica));
    return replica;
}

/* The executor's state: the far end's answers, as futures of the replica or of NULL. */
typedef struct probe_cache {
    char *replicas[KNOWN_REPLICAS];
    sheaf_future *answers[KNOWN_REPLICAS];
    size_t oldest;
    atomic_bool is_stale; /* the link was lost, and another process may be there now */

    /* A shortcut for one embedding, whose thousands of clients share one name: the last URI up to
     * its slash, and the far end's answer for it. Both are borrowed. */
    sheaf_string last_start;
    const char *last_answer;
} probe_cache;

static void forget(probe_cache *self, size_t index) {
    sheaf_release(self->replicas[index]);
    sheaf_release(self->answers[index]);
    self->replicas[index] = NULL;
    self->answers[index] = NULL;
}

static void forget_all(void *object) {
    for (size_t i = 0; i < KNOWN_REPLICAS; i++)
        forget(object, i);
}

static sheaf_node *build_probe(sheaf_builder *builder, const char *replica, bool at_clients) {
    const sheaf_type *type = sheaf_scalar_type(builder, SHEAF_INT32);
    sheaf_value *reference;
    sheaf_status status = type ? sheaf_data_joined(replica, "check", type, &reference) : SHEAF_OK;
    if (!type || status)
        return status ? sheaf_builder_fail(builder, status) : NULL;
    if (at_clients)
        sheaf_build_parameter(builder, NULL);
    sheaf_build_parameter(builder, NULL);
    sheaf_node *check = sheaf_build_lambda(builder, sheaf_build_literal(builder, reference));
    sheaf_release(reference);
    if (!at_clients)
        return check;
    sheaf_node *each = SHEAF_APPLY(builder, "federated_eval_at_clients", check);
    return sheaf_build_lambda(builder, SHEAF_APPLY(builder, "federated_sum", each));
}

static sheaf_future *on_found(void *replica, void *unused) {
    (void)unused;
    return sheaf_future_ready(replica);
}

static sheaf_future *on_not_found(void *unused, sheaf_status error) {
    (void)unused;
    sheaf_code code = sheaf_status_code(error);
    bool is_answer = code == SHEAF_INVALID || code == SHEAF_FAILED;
    return is_answer ? sheaf_future_ready(NULL) : sheaf_future_failed(sheaf_retain(error));
}

/* The probe's clients are not the call's, so it has neither their failures nor their tolerance. */
static sheaf_future *send_probe(sheaf_executor *link, const char *replica, bool at_clients,
                                bool is_dispensable) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_SCOPED sheaf_context *context = NULL;
    sheaf_context model = {.dispensable = is_dispensable};
    SHEAF_TRY_ASYNC(sheaf_builder_create(&builder));
    SHEAF_TRY_ASYNC(
        sheaf_finish_function(builder, build_probe(builder, replica, at_clients), &function));
    SHEAF_TRY_ASYNC(sheaf_context_derive(
        &model, (sheaf_cohort){.known = true, .count = PROBING_CLIENTS}, &context));
    return sheaf_compute_when_ready(link, context, sheaf_invoke(link, context, function, NULL));
}

/* A future of `replica` if the far end can read it, or else of NULL. */
static sheaf_future *probe(sheaf_executor *link, const char *replica, bool at_clients,
                           bool is_dispensable) {
    sheaf_future *found = send_probe(link, replica, at_clients, is_dispensable);
    return sheaf_future_catch(sheaf_future_then(found, NULL, on_found, replica), on_not_found,
                              NULL);
}

/* Nobody waits for the answer: the probe only makes the far end start reading. */
static void announce(sheaf_executor *executor, const char *replica, bool at_clients) {
    sheaf_release(probe(executor->below, replica, at_clients, true));
}

void sheaf_stack_announce_replica(sheaf_executor *stack, const char *replica) {
    sheaf_announce(stack, replica, true);
}

static sheaf_future *ask_about(const sheaf_request *request, const char *replica) {
    SHEAF_ASSERT(sheaf_is_on_actor(request->executor->actor));
    probe_cache *self = request->executor->state;
    if (atomic_exchange(&self->is_stale, false))
        forget_all(self);
    size_t index = 0;
    while (index < KNOWN_REPLICAS && self->replicas[index] != replica)
        index++;
    if (index == KNOWN_REPLICAS)
        index = self->oldest++ % KNOWN_REPLICAS;
    else if (!sheaf_future_is_settled(self->answers[index]) || !self->answers[index]->error)
        return sheaf_retain(self->answers[index]);
    forget(self, index);
    self->replicas[index] = sheaf_retain(replica);
    self->answers[index] = probe(request->executor->below, replica,
                                 !request->context->cohort.is_block, request->context->dispensable);
    return sheaf_retain(self->answers[index]);
}

static sheaf_status substitute(const sheaf_value *reference, const char *replica,
                               sheaf_value **out) {
    if (replica)
        return sheaf_data_joined(replica, strchr(reference->data.uri, '/') + 1,
                                 reference->data.type, out);
    *out = sheaf_retain(reference);
    return SHEAF_OK;
}

static sheaf_future *substitute_later(void *reference, void *replica) {
    sheaf_value *other;
    SHEAF_TRY_ASYNC(substitute(reference, replica, &other));
    return sheaf_future_of(SHEAF_OK, other);
}

static sheaf_status embed_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    probe_cache *self = request->executor->state;
    const char *uri = leaf->data.uri;
    if (self->last_start.size && !strncmp(uri, self->last_start.bytes, self->last_start.size))
        return substitute(leaf, self->last_answer, &out->ready);
    self->last_start.size = 0;
    SHEAF_SCOPED char *replica = find_replica(request->executor->runtime, uri);
    if (!replica)
        return substitute(leaf, NULL, &out->ready);
    sheaf_status refusal = sheaf_context_expect_scheme(request->context, sheaf_string_of("memory"));
    SHEAF_SCOPED sheaf_future *answer =
        refusal ? sheaf_future_failed(refusal) : ask_about(request, replica);
    if (sheaf_future_is_settled(answer) && !answer->error) {
        self->last_start = (sheaf_string){uri, strcspn(uri, "/") + 1};
        self->last_answer = answer->result;
        return substitute(leaf, answer->result, &out->ready);
    }
    sheaf_future *guarded =
        sheaf_context_guard(request->context, request->executor->runtime, SHEAF_TAKE(answer));
    out->later = sheaf_future_then(guarded, NULL, substitute_later, leaf);
    return SHEAF_OK;
}

static sheaf_future *embed(sheaf_request *request) {
    ((probe_cache *)request->executor->state)->last_start.size = 0;
    return sheaf_embed_leaves(request, embed_leaf);
}

static sheaf_future *note_loss(void *state, sheaf_status error) {
    probe_cache *self = state;
    if (sheaf_status_code(error) == SHEAF_UNAVAILABLE)
        atomic_store(&self->is_stale, true);
    return sheaf_future_failed(sheaf_retain(error));
}

static sheaf_future *compute(sheaf_request *request) {
    return sheaf_future_catch(
        sheaf_compute(request->executor->below, request->context, request->value), note_loss,
        request->executor->state);
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *unused) {
    (void)unused;
    executor->state = sheaf_object_create(sizeof(probe_cache), forget_all);
    return executor->state ? SHEAF_OK : sheaf_no_memory();
}

const sheaf_executor_class sheaf_replicas_executor = {
    .name = "origins", /* traces show this name */
    .configure = configure,
    .announce = announce,
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_DATA),
    .compute = compute,
    .computes = SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS(SHEAF_FUNCTION),
};
