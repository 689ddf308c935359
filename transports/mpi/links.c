/* Links over MPI: matches replies to requests, and serves the rank above. */
#include "transports/mpi/links.h"

#include <stdio.h>
#include <string.h>

#include "executors/executor.h"
#include "executors/stack.h"

/* An object, which lasts as long as a call does. */
typedef struct busy_marker {
    sheaf_progress_thread *progress;
} busy_marker;

static void destroy_busy_marker(void *object) {
    busy_marker *self = object;
    sheaf_progress_thread_end_work(self->progress);
    sheaf_release(self->progress);
}

static sheaf_future *pass_on(void *unused, void *content) {
    (void)unused;
    return sheaf_future_ready(content);
}

static sheaf_future *call_while_busy(sheaf_request *request) {
    SHEAF_SCOPED busy_marker *self = sheaf_object_create(sizeof *self, destroy_busy_marker);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    self->progress = sheaf_retain(request->executor->state);
    sheaf_progress_thread_begin_work(self->progress);
    return sheaf_future_then(
        sheaf_call(request->executor->below, request->context, request->value, request->argument),
        NULL, pass_on, self);
}

static sheaf_status configure_busy_marker(sheaf_executor *executor,
                                          const sheaf_executor_config *unused) {
    (void)unused;
    executor->state = sheaf_retain(executor->methods.definition.user_data);
    return SHEAF_OK;
}

enum {
    CONFIG = SHEAF_MPI_CLOSE + 1,
    REQUEST,
    REPLY /* if its code is not 0, the body is an error's message */
};

typedef struct received {
    sheaf_envelope envelope;
    sheaf_bytes *body;
} received;

typedef struct pending_request {
    uint64_t number;
    sheaf_promise *reply;
} pending_request;

struct sheaf_links {
    sheaf_tree tree;
    sheaf_progress_thread *progress;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_arrived;
    SHEAF_VECTOR(received) from_above;
    SHEAF_VECTOR(pending_request) unanswered;
    uint64_t asked;
};

static void must(sheaf_status status) {
    if (status)
        sheaf_progress_thread_abort(status);
}

static void take_reply(sheaf_links *links, int sender, sheaf_envelope envelope, sheaf_bytes *body) {
    sheaf_promise *reply = NULL;
    pthread_mutex_lock(&links->lock);
    for (size_t i = 0; i < links->unanswered.count && !reply; i++)
        if (links->unanswered.items[i].number == envelope.number) {
            reply = links->unanswered.items[i].reply;
            links->unanswered.items[i] = links->unanswered.items[--links->unanswered.count];
        }
    pthread_mutex_unlock(&links->lock);
    if (reply && envelope.code)
        sheaf_promise_settle(
            reply, sheaf_fail((sheaf_code)envelope.code, "rank %d: %s", sender, body->data), NULL);
    else if (reply)
        sheaf_promise_settle(reply, SHEAF_OK, sheaf_retain(body));
    sheaf_release(reply);
}

static void on_message(void *state, int sender, sheaf_envelope envelope, sheaf_bytes *body) {
    sheaf_links *links = state;
    if (envelope.kind == REPLY)
        take_reply(links, sender, envelope, body);
    if (sender != links->tree.parent)
        return;
    pthread_mutex_lock(&links->lock);
    must(SHEAF_PUSH(&links->from_above, ((received){envelope, sheaf_retain(body)})));
    pthread_cond_signal(&links->has_arrived);
    pthread_mutex_unlock(&links->lock);
}

static received await_message(sheaf_links *links) {
    pthread_mutex_lock(&links->lock);
    while (!links->from_above.count)
        pthread_cond_wait(&links->has_arrived, &links->lock);
    received *all = links->from_above.items, first = all[0];
    memmove(all, all + 1, --links->from_above.count * sizeof *all);
    pthread_mutex_unlock(&links->lock);
    return first;
}

static void destroy_links(void *object) {
    sheaf_links *links = object;
    for (size_t i = 0; i < links->unanswered.count; i++)
        sheaf_release(links->unanswered.items[i].reply);
    sheaf_free(links->unanswered.items);
    sheaf_free(links->from_above.items);
    sheaf_release(links->progress);
}

sheaf_status sheaf_links_open(const sheaf_tree *tree, sheaf_links **out) {
    SHEAF_SCOPED sheaf_links *links = sheaf_object_create(sizeof *links, destroy_links);
    if (!links)
        return sheaf_no_memory();
    *links = (sheaf_links){*tree, .lock = PTHREAD_MUTEX_INITIALIZER,
                           .has_arrived = PTHREAD_COND_INITIALIZER};
    int neighbours[SHEAF_MAX_BRANCHES + 1];
    memcpy(neighbours, tree->branches, sizeof tree->branches);
    neighbours[tree->count] = tree->parent;
    SHEAF_TRY(sheaf_progress_thread_open(tree->count + (tree->rank > 0), neighbours, on_message,
                                         links, &links->progress));
    *out = SHEAF_TAKE(links);
    return SHEAF_OK;
}

/* Whoever waits for a reply that never came may hold a link, and so these links. */
void sheaf_links_close(sheaf_links *links) {
    sheaf_progress_thread_close(links->progress);
    while (links->unanswered.count)
        sheaf_release(links->unanswered.items[--links->unanswered.count].reply);
}

/* An object: the way to another rank, or back to one request of the rank above. */
typedef struct route {
    sheaf_link link;
    sheaf_links *links;
    int rank;
    uint64_t number;
    char name[24];
} route;

static void destroy_route(void *object) {
    route *self = object;
    sheaf_release(self->links);
}

/* A rank that dies ends all the others, so there is never a lost link to wait for. */
static sheaf_future *ask(sheaf_link *link, const sheaf_bytes *request,
                         const sheaf_context *context) {
    (void)context;
    const route *self = (route *)link;
    sheaf_links *links = self->links;
    sheaf_promise *reply;
    SHEAF_TRY_ASYNC(sheaf_promise_create(&reply));
    sheaf_future *future = sheaf_promise_future(reply);
    pthread_mutex_lock(&links->lock);
    must(SHEAF_PUSH(&links->unanswered, ((pending_request){++links->asked, reply})));
    sheaf_progress_thread_send(links->progress, self->rank,
                               (sheaf_envelope){REQUEST, links->asked, 0}, request);
    pthread_mutex_unlock(&links->lock);
    return future;
}

static route *create_route(sheaf_links *links, int rank, uint64_t number) {
    route *self = sheaf_object_create(sizeof *self, destroy_route);
    if (!self)
        sheaf_progress_thread_abort(sheaf_no_memory());
    *self = (route){{.name = self->name, .ask = ask, .is_named_by_parent = true},
                    sheaf_retain(links),
                    rank,
                    .number = number};
    snprintf(self->name, sizeof self->name, "rank %d", rank);
    return self;
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    sheaf_links *links = executor->methods.definition.user_data;
    int64_t rank;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_required(config->entry, "number"), 1,
                                 links->tree.ranks - 1, &rank));
    SHEAF_SCOPED route *link_to_rank = create_route(links, (int)rank, 0);
    return sheaf_remote_attach(executor, &link_to_rank->link);
}

sheaf_status sheaf_links_add_executors(sheaf_links *links, sheaf_runtime *runtime) {
    sheaf_executor_class methods = {.name = "rank",
                                    .configure = configure,
                                    SHEAF_REMOTE_METHODS,
                                    .definition.user_data = links};
    SHEAF_TRY(sheaf_runtime_add_class(runtime, &methods));
    sheaf_executor_class marker = {.name = SHEAF_BUSY_MARKER_EXECUTOR,
                                   .configure = configure_busy_marker,
                                   .call = call_while_busy,
                                   .definition.user_data = links->progress};
    return sheaf_runtime_add_class(runtime, &marker);
}

void sheaf_links_send_config(sheaf_links *links, const sheaf_bytes *config) {
    for (size_t i = 0; i < links->tree.count; i++)
        sheaf_progress_thread_send(links->progress, links->tree.branches[i],
                                   (sheaf_envelope){.kind = CONFIG}, config);
}

sheaf_bytes *sheaf_links_await_config(sheaf_links *links) {
    received first = await_message(links);
    if (first.envelope.kind == CONFIG)
        return first.body;
    sheaf_release(first.body);
    return NULL;
}

static sheaf_future *send_reply(void *state, void *reply) {
    const route *back = state;
    sheaf_progress_thread_send(back->links->progress, back->rank,
                               (sheaf_envelope){REPLY, back->number, 0}, reply);
    return sheaf_future_ready(NULL);
}

static sheaf_future *send_error(void *state, sheaf_status error) {
    const route *back = state;
    sheaf_bytes *message = sheaf_bytes_create(strlen(error->message));
    if (message)
        memcpy(message->data, error->message, message->size);
    sheaf_progress_thread_send(back->links->progress, back->rank,
                               (sheaf_envelope){REPLY, back->number, error->code}, message);
    sheaf_release(message);
    return sheaf_future_ready(NULL);
}

void sheaf_links_serve(sheaf_links *links, sheaf_caller *caller, sheaf_status failure) {
    received next;
    while ((next = await_message(links)).envelope.kind == REQUEST) {
        route *back = create_route(links, links->tree.parent, next.envelope.number);
        sheaf_future *reply = caller ? sheaf_caller_answer(caller, next.body)
                                     : sheaf_future_failed(sheaf_retain(failure));
        sheaf_release(
            sheaf_future_catch(sheaf_future_then(reply, NULL, send_reply, back), send_error, back));
        sheaf_release(back);
        sheaf_release(next.body);
    }
    sheaf_release(next.body);
}
