/* The data executor. It fetches the URIs in a value as that is embedded, and gives each function a
 * handler that fetches the function's own URIs as it runs. */
#include <string.h>

#include "executors/builtin.h"
#include "executors/data/backend.h"
#include "executors/data/fetch_group.h"
#include "executors/data/references.h"
#include "executors/executor.h"
#include "executors/runtime/io_pool.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "serialization/file.h"
#include "serialization/open_beneath_root.h"

sheaf_status sheaf_check_fetched(const sheaf_value *value, const sheaf_type *type) {
    if (!value)
        return SHEAF_FAIL_SAFE(SHEAF_FAILED, "the backend gave no value");
    if (value->holds & SHEAF_HOLDS(SHEAF_DATA))
        return SHEAF_FAIL_SAFE(
            SHEAF_INVALID,
            "data may not refer to other data; put the value itself in place of \"$data\"");
    return sheaf_with_expected_type(sheaf_value_check(value, type), type);
}

sheaf_status sheaf_with_expected_type(sheaf_status status, const sheaf_type *type) {
    if (sheaf_status_code(status) != SHEAF_INVALID || status->safe)
        return status;
    return sheaf_with_safe_message(status, "expected %s, found something else",
                                   sheaf_label(type).text);
}

enum {
    DEFAULT_CONCURRENCY = 64,
    MOST_CONCURRENCY = 1 << 20,
    TENANTS_AHEAD = 4 /* that can each have `concurrency` cursors open ahead */
};

/* An object: the executor's state. */
typedef struct data_options {
    size_t concurrency;
    sheaf_limiter *cursors; /* shared with its instances on the other lanes */
    char *root;
    bool is_named; /* by the stack file; a worker's callers never get the default */
} data_options;

static const char *root_for(const sheaf_executor *executor, const sheaf_context *context) {
    const data_options *own = executor->state;
    const char *served = sheaf_context_served_root(context);
    return served && !own->is_named ? served : own->root;
}

/* An object: a fetch that waits for its turn, or for an I/O thread. */
typedef struct queued_fetch {
    sheaf_request *request; /* its value is the data reference */
    sheaf_backend_definition *backend;
} queued_fetch;

static void destroy_queued_fetch(void *object) {
    queued_fetch *self = object;
    sheaf_release(self->request);
    sheaf_release(self->backend);
}

/* NULL if there is no memory. */
static queued_fetch *queue_fetch(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_value *reference,
                                 const sheaf_backend_definition *backend) {
    SHEAF_SCOPED queued_fetch *self = sheaf_object_create(sizeof *self, destroy_queued_fetch);
    if (!self || !(self->request = sheaf_request_create(executor, context, reference, NULL)))
        return NULL;
    self->backend = sheaf_retain(backend);
    return SHEAF_TAKE(self);
}

static sheaf_future *ask_backend(const sheaf_backend_definition *backend, sheaf_executor *executor,
                                 const sheaf_context *context, const sheaf_value *reference) {
    SHEAF_TRY_ASYNC(sheaf_fetch_check(context));
    /* A call that the backend makes itself must not wait for a place in this fetch's group. */
    SHEAF_SCOPED sheaf_context *ungrouped = NULL;
    if (context->fetch_group || backend->blocks) {
        SHEAF_TRY_ASYNC(sheaf_context_in_group(context, NULL, &ungrouped));
        ungrouped->fetch_depth += backend->blocks;
    }
    sheaf_account *account;
    SHEAF_TRY_ASYNC(sheaf_context_account(context, executor->runtime, &account));
    const char *path = strchr(reference->data.uri, ':') + 1;
    sheaf_whole_fetch wanted = {
        {ungrouped ? ungrouped : context, path, root_for(executor, context), reference->data.type},
        executor->runtime,
        executor,
        reference,
        .grouped = context,
        .cursors = ((const data_options *)executor->state)->cursors};
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_future *fetched = backend->fetch(backend->user_data, &wanted.visible);
    sheaf_account_enter(before);
    fetched = sheaf_future_from_host(fetched, "the backend");
    return sheaf_fetch_answered(&wanted, fetched);
}

static sheaf_future *ask_blocking_backend(void *state, void *unused) {
    (void)unused;
    const queued_fetch *self = state;
    const sheaf_request *request = self->request;
    sheaf_future *fetched =
        ask_backend(self->backend, request->executor, request->context, request->value);
    sheaf_pool_lane_end_turn();
    return fetched;
}

/* An actor of its own lets each read run beside the others. */
static sheaf_future *start_blocking(const queued_fetch *self) {
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    const sheaf_runtime *runtime = self->request->executor->runtime;
    SHEAF_SCOPED sheaf_actor *reader = NULL;
    SHEAF_TRY_ASYNC(sheaf_actor_create(runtime->io, &reader));
    return sheaf_io_pool_run(runtime, self->request->context, reader, ask_blocking_backend, self);
}

sheaf_future *sheaf_fetch_blocking(const sheaf_fetch *fetch,
                                   const sheaf_backend_definition *backend) {
    const sheaf_whole_fetch *whole = (const sheaf_whole_fetch *)fetch;
    SHEAF_SCOPED queued_fetch *queued =
        queue_fetch(whole->executor, whole->grouped, whole->reference, backend);
    return start_blocking(queued);
}

sheaf_status sheaf_runtime_hold_backend(sheaf_runtime *runtime,
                                        const sheaf_backend_definition *backend) {
    return sheaf_registry_put(&runtime->backends, backend->scheme, backend);
}

static sheaf_status expect_allowed(const sheaf_executor *executor, const sheaf_context *context,
                                   const sheaf_value *reference, sheaf_string scheme) {
    const char *uri = reference->data.uri;
    if (!uri[scheme.size])
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "a URI starts with a scheme, as in file:%s", uri);
    if (!reference->data.is_own)
        SHEAF_TRY(sheaf_context_expect_scheme(context, scheme));
    if (!strcmp(root_for(executor, context), SHEAF_NO_ROOT) && sheaf_uri_reads_files(uri))
        return sheaf_serves_no_files();
    return SHEAF_OK;
}

/* The guard frees the fetch's place in its group even if the backend never answers. */
static sheaf_future *start_queued(void *state, void *unused) {
    (void)unused;
    const queued_fetch *self = state;
    const sheaf_request *request = self->request;
    SHEAF_TRY_ASYNC(sheaf_fetch_check(request->context));
    sheaf_future *fetched = self->backend->blocks ? start_blocking(self)
                                                  : ask_backend(self->backend, request->executor,
                                                                request->context, request->value);
    return sheaf_fetch_guard(request->context, request->executor->runtime, fetched);
}

/* The future that a backend gives for `reference`, guarded but not yet checked. */
static sheaf_future *start_fetch(sheaf_executor *executor, const sheaf_context *context,
                                 const sheaf_value *reference) {
    sheaf_string scheme = {reference->data.uri, strcspn(reference->data.uri, ":")};
    SHEAF_TRY_ASYNC(expect_allowed(executor, context, reference, scheme));
    SHEAF_SCOPED sheaf_backend_definition *backend = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_registry_find(&executor->runtime->backends, "URI scheme", scheme, &backend));
    const sheaf_fetch_group *group =
        reference->holds & SHEAF_HOLDS_EXTERNAL ? context->fetch_group : NULL;
    if (!group && !backend->blocks)
        return sheaf_fetch_guard(context, executor->runtime,
                                 ask_backend(backend, executor, context, reference));
    SHEAF_SCOPED queued_fetch *queued = queue_fetch(executor, context, reference, backend);
    if (!queued)
        return sheaf_future_failed(sheaf_no_memory());
    /* One blocking read hands its place to the next without a trip to the lane. */
    sheaf_actor *actor = backend->blocks ? NULL : executor->actor;
    return group ? sheaf_limiter_run(group->limiter, NULL, actor, start_queued, queued)
                 : start_queued(queued, NULL);
}

static sheaf_future *accept_value(void *state, void *value) {
    const sheaf_value *reference = state;
    SHEAF_TRY_ASYNC(sheaf_check_fetched(value, reference->data.type));
    return sheaf_future_ready(value);
}

/* Prefixes the error with the URI. One that holds a JSON document is cut to its scheme and
 * fragment. */
static sheaf_future *name_uri(void *state, sheaf_status error) {
    const char *uri = ((const sheaf_value *)state)->data.uri;
    const char *colon = strchr(uri, ':'), *fragment = strrchr(uri, '#');
    if (colon && colon[1] == '{' && fragment)
        return sheaf_future_failed(sheaf_annotate_safe(sheaf_retain(error), "%.*s:{...}%s",
                                                       (int)(colon - uri), uri, fragment));
    return sheaf_future_failed(sheaf_annotate_safe(sheaf_retain(error), "%s", uri));
}

static bool is_good_already(const sheaf_value *reference, const sheaf_future *fetched) {
    if (!sheaf_future_is_settled(fetched) || fetched->error)
        return false;
    sheaf_status status = sheaf_check_fetched(fetched->result, reference->data.type);
    sheaf_release(status);
    return !status;
}

/* The future value of `reference`, checked against its type. */
static sheaf_future *fetch(sheaf_executor *executor, const sheaf_context *context,
                           const sheaf_value *reference) {
    sheaf_future *fetched = start_fetch(executor, context, reference);
    if (is_good_already(reference, fetched))
        return fetched;
    sheaf_future *checked = sheaf_future_then(fetched, NULL, accept_value, reference);
    return sheaf_future_catch(checked, name_uri, reference);
}

/* A DATA instruction. */
static sheaf_status run_data(sheaf_step *step) {
    const sheaf_value *reference = step->instruction->detail.value;
    if (!step->progress)
        step->progress = fetch(step->handler, step->machine->context, reference);
    sheaf_future *fetched = step->progress;
    if (!sheaf_future_is_settled(fetched)) {
        step->machine->awaited = sheaf_retain(fetched);
        return sheaf_suspended();
    }
    SHEAF_TRY(sheaf_future_outcome(fetched, NULL));
    sheaf_value_share_leaves(fetched->result, step->outputs);
    return SHEAF_OK;
}

static sheaf_status embed_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    if (leaf->kind == SHEAF_FUNCTION)
        return sheaf_attach_handler(leaf, SHEAF_NEEDS_DATA, run_data, request->executor,
                                    &out->ready);
    out->later = fetch(request->executor, request->context, leaf);
    return SHEAF_OK;
}

static sheaf_future *embed(sheaf_request *request) {
    if (request->context->fetch_group || !(request->value->holds & SHEAF_HOLDS_EXTERNAL))
        return sheaf_embed_leaves(request, embed_leaf);
    SHEAF_SCOPED sheaf_fetch_group *group = NULL;
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(sheaf_fetch_group_create(sheaf_fetch_concurrency(request->executor), &group));
    SHEAF_TRY_ASYNC(sheaf_context_in_group(request->context, group, &context));
    SHEAF_SCOPED sheaf_request *grouped =
        sheaf_request_create(request->executor, context, request->value, NULL);
    return grouped ? sheaf_embed_leaves(grouped, embed_leaf)
                   : sheaf_future_failed(sheaf_no_memory());
}

/* The executors that take announcements are those that fetch references or send them elsewhere. */
size_t sheaf_fetch_concurrency(const sheaf_executor *stack) {
    while (stack && !stack->methods.announce)
        stack = stack->below;
    bool is_data = stack && stack->methods.embed == embed;
    return is_data ? ((const data_options *)stack->state)->concurrency : 0;
}

/* This executor fetches every reference, so no link below it needs the replica. */
static void announce(sheaf_executor *executor, const char *replica, bool at_clients) {
    (void)executor, (void)replica, (void)at_clients;
}

static void destroy_options(void *object) {
    data_options *own = object;
    sheaf_release(own->cursors);
    sheaf_release(own->root);
}

static sheaf_status share_cursors(const sheaf_executor_config *config, data_options *own) {
    void **shared = sheaf_executor_config_shared(config);
    if (!shared)
        return sheaf_no_memory();
    if (*shared)
        own->cursors = sheaf_retain(*shared);
    else
        SHEAF_TRY(
            sheaf_limiter_create((sheaf_limiter_options){.total = TENANTS_AHEAD * own->concurrency,
                                                         .each = own->concurrency},
                                 &own->cursors));
    if (!*shared)
        *shared = sheaf_retain(own->cursors);
    return SHEAF_OK;
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    sheaf_json place = sheaf_json_optional(config->entry, "root");
    const char *written = ".";
    SHEAF_TRY(sheaf_json_string(place, &written));
    int64_t concurrency = DEFAULT_CONCURRENCY;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_optional(config->entry, "concurrency"), 1,
                                 MOST_CONCURRENCY, &concurrency));
    data_options *own = executor->state = sheaf_object_create(sizeof *own, destroy_options);
    if (!own)
        return sheaf_no_memory();
    own->concurrency = (size_t)concurrency;
    own->is_named = place.value;
    SHEAF_TRY(share_cursors(config, own));
    SHEAF_SCOPED char *path = NULL;
    SHEAF_TRY(sheaf_file_resolve(config->file, written, &path));
    return sheaf_json_annotate(place, sheaf_find_root(path, &own->root));
}

const sheaf_executor_class sheaf_data_executor = {
    .name = "data",
    .keys = SHEAF_WORDS("executor", "root", "concurrency"),
    .configure = configure,
    .announce = announce,
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS(SHEAF_FUNCTION),
};
