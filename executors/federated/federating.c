/* The federating executor: a client stack on every lane, which gets a block of clients as one
 * call. */
#include "base/least.h"
#include "executors/builtin.h"
#include "executors/federated/coordinator_base.h"
#include "executors/federated/fetch_ahead.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "values/containers.h"

/* Clients form consecutive blocks, whose size depends only on their count. An idle lane takes the
 * next block. Partial results merge in a fixed binary tree, on the lane that finishes the second
 * sibling. So the result does not depend on the number of lanes or their timing, no lane waits for
 * another, and each lane keeps at most one path of the tree alive.
 *
 * Where clients may fail, each is its own block, and a failed one gives `no_partial`. */

enum {
    ENOUGH_BLOCKS = 128, /* to keep many lanes busy; beyond it, blocks grow instead */
    LARGEST_BLOCK = 1024 /* bounds the data that a lane holds at once */
};

typedef struct pass_state {
    sheaf_pass_call *call;
    size_t clients, block_size, blocks;
    bool may_lose;
    sheaf_fetch_ahead *ahead; /* NULL unless there is data to wait for */
    sheaf_list *kept;         /* a list of members for each value; a block fills its own range */

    pthread_mutex_t lock; /* for the rest */
    size_t next_block;
    sheaf_list *waiting; /* partial results, at the block that starts the right sibling; 0: root */
    sheaf_status error;
    size_t failed_block;
} pass_state;

/* One lane's part in a pass. */
typedef struct pass_worker {
    pass_state *pass_state;
    sheaf_executor *stack;
    size_t first, width; /* the blocks that its partial result covers */
} pass_worker;

static const struct {
    sheaf_object_header header;
    sheaf_value value;
} sentinel;
static sheaf_value *const no_partial = (sheaf_value *)&sentinel.value;

static sheaf_future *then(pass_worker *self, sheaf_future *source, sheaf_continuation next) {
    return sheaf_future_then(source, self->stack->actor, next, self);
}

static const sheaf_type *kept_type(const pass_state *all, size_t index) {
    return sheaf_member_of(all->call->schedule, all->call->pass->kept.items[index]);
}

static sheaf_future *take_block(void *state, void *unused);

/* Stores `partial` at `slot` and returns NULL, or returns its sibling if that is there already. */
static sheaf_value *pair_with_sibling(pass_state *all, size_t slot, const sheaf_value *partial) {
    pthread_mutex_lock(&all->lock);
    sheaf_value *sibling = all->waiting->items[slot];
    all->waiting->items[slot] = sibling ? NULL : sheaf_retain(partial);
    pthread_mutex_unlock(&all->lock);
    return sibling;
}

/* Work that lacked memory while later blocks' data held some gets one more try without that. Gives
 * the future to wait for first, which for any other `error` fails with it. */
static sheaf_future *make_room(const pass_state *all, sheaf_status error) {
    sheaf_future *room =
        error->code == SHEAF_OVER_BUDGET ? sheaf_fetch_ahead_give_way(all->ahead) : NULL;
    return room ? room : sheaf_future_failed(sheaf_retain(error));
}

static sheaf_future *run_merge(const pass_worker *self, sheaf_value *left, sheaf_value *right) {
    const sheaf_pass_call *call = self->pass_state->call;
    sheaf_future *merged = sheaf_pass_invoke(call, self->stack, call->context, call->pass->merge, 2,
                                             (sheaf_value *[]){left, right});
    return sheaf_compute_when_ready(self->stack, call->context, merged);
}

/* The state of these two is a list of the worker and the two partial results. */
static sheaf_future *merge_again(void *state, void *unused) {
    (void)unused;
    const sheaf_list *merging = state;
    return run_merge(merging->items[0], merging->items[1], merging->items[2]);
}

static sheaf_future *retry_merge(void *state, sheaf_status error) {
    const pass_worker *self = ((const sheaf_list *)state)->items[0];
    return sheaf_future_then(make_room(self->pass_state, error), self->stack->actor, merge_again,
                             state);
}

static sheaf_future *merge(const pass_worker *self, sheaf_value *left, sheaf_value *right) {
    if (left == no_partial || right == no_partial)
        return sheaf_future_ready(left == no_partial ? right : left);
    if (!self->pass_state->ahead)
        return run_merge(self, left, right);
    SHEAF_SCOPED sheaf_list *merging = sheaf_list_create(3);
    if (!merging)
        return sheaf_future_failed(sheaf_no_memory());
    merging->items[0] = sheaf_retain(self);
    merging->items[1] = sheaf_retain(left);
    merging->items[2] = sheaf_retain(right);
    return sheaf_future_catch(merge_again(merging, NULL), retry_merge, merging);
}

static sheaf_future *merge_upwards(void *state, void *partial) {
    pass_worker *self = state;
    pass_state *all = self->pass_state;
    bool is_left;
    while ((is_left = self->first / self->width % 2 == 0) && self->width < all->blocks &&
           self->first + self->width >= all->blocks)
        self->width *= 2; /* it has no sibling at this level */
    bool is_root = self->width >= all->blocks;
    size_t slot = is_left && !is_root ? self->first + self->width : self->first;
    sheaf_value *sibling = pair_with_sibling(all, slot, partial);
    if (!sibling)
        return take_block(self, NULL);
    self->first = slot - self->width;
    self->width *= 2;
    sheaf_future *merged = is_left ? merge(self, partial, sibling) : merge(self, sibling, partial);
    sheaf_release(sibling);
    return then(self, merged, merge_upwards);
}

/* Fills the place of a lost client. */
static sheaf_future *skip_block(pass_worker *self) {
    const pass_state *all = self->pass_state;
    for (size_t i = 0; i < all->kept->count; i++) {
        sheaf_value *zeros;
        SHEAF_TRY_ASYNC(sheaf_value_zeros(kept_type(all, i), &zeros));
        ((sheaf_list *)all->kept->items[i])->items[self->first] = zeros;
    }
    return merge_upwards(self, no_partial);
}

static sheaf_future *end_block(void *state, void *result) {
    pass_worker *self = state;
    const pass_state *all = self->pass_state;
    if (!result)
        return skip_block(self);
    for (size_t i = 0; i < all->kept->count; i++) {
        sheaf_items members = sheaf_list_items(sheaf_value_item(sheaf_value_item(result, 1), i));
        void **own = ((sheaf_list *)all->kept->items[i])->items + self->first * all->block_size;
        for (size_t j = 0; j < members.count; j++)
            own[j] = sheaf_retain(members.values[j]);
    }
    return merge_upwards(self, sheaf_value_item(result, 0));
}

static sheaf_status slice_members(void *state, size_t index, sheaf_value *all, sheaf_value **out) {
    (void)index;
    const size_t *range = state;
    return sheaf_list_slice(all->federated.members, range[0], range[1], out);
}

static sheaf_cohort cohort_of(const pass_state *all, size_t block) {
    size_t first = block * all->block_size;
    return (sheaf_cohort){.known = true,
                          .count = least(all->block_size, all->clients - first),
                          .first = all->call->context->cohort.first + first,
                          .is_block = true};
}

static sheaf_status members_of(const pass_state *all, size_t block, sheaf_value **out) {
    size_t range[] = {block * all->block_size, cohort_of(all, block).count};
    return sheaf_map_items(all->call->members, NULL, slice_members, range, out);
}

static bool is_lost(const pass_state *all, size_t block) {
    const sheaf_context *context = all->call->context;
    return all->may_lose &&
           sheaf_client_failures_among(context->failures, context->cohort.first + block, 1);
}

/* The request goes down the whole client stack, so executors above `data` have their say in it. The
 * client stacks are alike, so any of them can then run the block. */
static sheaf_future *fetch_block(void *state, sheaf_executor *stack, size_t block,
                                 const sheaf_fetch_group *group) {
    const pass_state *all = state;
    if (is_lost(all, block))
        return sheaf_future_ready(NULL);
    SHEAF_SCOPED sheaf_context *own = NULL, *grouped = NULL;
    SHEAF_SCOPED sheaf_value *members = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_derive(all->call->context, cohort_of(all, block), &own));
    SHEAF_TRY_ASYNC(sheaf_context_in_group(own, group, &grouped));
    SHEAF_TRY_ASYNC(members_of(all, block, &members));
    return sheaf_embed(stack, grouped, members);
}

static sheaf_future *run_members(void *state, void *members) {
    const pass_worker *self = state;
    const sheaf_pass_call *call = self->pass_state->call;
    sheaf_cohort block = cohort_of(self->pass_state, self->first);
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_derive(call->context, block, &context));
    SHEAF_SCOPED sheaf_value *start = NULL, *count = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_value_tensor(SHEAF_INT64, 0, NULL, &(int64_t){(int64_t)block.first}, &start));
    SHEAF_TRY_ASYNC(
        sheaf_value_tensor(SHEAF_INT64, 0, NULL, &(int64_t){(int64_t)block.count}, &count));
    sheaf_future *content = sheaf_pass_invoke(call, self->stack, context, call->pass->share, 3,
                                              (sheaf_value *[]){start, count, members});
    return sheaf_compute_when_ready(self->stack, context, content);
}

static sheaf_future *fetch_and_run(void *state, void *unused) {
    (void)unused;
    pass_worker *self = state;
    return then(self, sheaf_fetch_ahead_take(self->pass_state->ahead, self->stack, self->first),
                run_members);
}

static sheaf_future *retry_block(void *state, sheaf_status error) {
    pass_worker *self = state;
    return then(self, make_room(self->pass_state, error), fetch_and_run);
}

static sheaf_future *run_block(pass_worker *self) {
    if (self->pass_state->ahead)
        return sheaf_future_catch(fetch_and_run(self, NULL), retry_block, self);
    SHEAF_SCOPED sheaf_value *members = NULL;
    SHEAF_TRY_ASYNC(members_of(self->pass_state, self->first, &members));
    return run_members(self, members);
}

static sheaf_future *tolerate(void *state, sheaf_status error) {
    const pass_worker *self = state;
    const sheaf_context *context = self->pass_state->call->context;
    size_t client = context->cohort.first + self->first;
    SHEAF_SCOPED sheaf_status shown =
        sheaf_redact(&self->stack->runtime->redactions, SHEAF_WHOLE_VALUES, sheaf_retain(error));
    SHEAF_TRY_ASYNC(sheaf_context_tolerate(context, client, shown));
    sheaf_log(self->stack->runtime, SHEAF_LOG_WARNING, "going on without client %zu: %s", client,
              error->message);
    return sheaf_future_ready(NULL);
}

/* The future result of the block, which is NULL if its client is lost. */
static sheaf_future *try_block(pass_worker *self) {
    if (!self->pass_state->may_lose)
        return run_block(self);
    if (is_lost(self->pass_state, self->first))
        return sheaf_future_ready(NULL);
    return sheaf_future_catch(run_block(self), tolerate, self);
}

static sheaf_future *take_block(void *state, void *unused) {
    (void)unused;
    pass_worker *self = state;
    pass_state *all = self->pass_state;
    pthread_mutex_lock(&all->lock);
    self->first = all->error ? all->blocks : all->next_block++;
    pthread_mutex_unlock(&all->lock);
    self->width = 1;
    return self->first < all->blocks ? then(self, try_block(self), end_block)
                                     : sheaf_future_ready(NULL);
}

/* Blocks are taken in order and those begun are finished, so the lowest to fail is always seen. */
static sheaf_future *note_failure(void *state, sheaf_status error) {
    const pass_worker *self = state;
    pass_state *all = self->pass_state;
    sheaf_status dropped = sheaf_retain(error);
    pthread_mutex_lock(&all->lock);
    if (!all->error || self->first < all->failed_block) {
        dropped = all->error;
        all->error = error;
        all->failed_block = self->first;
    }
    pthread_mutex_unlock(&all->lock);
    sheaf_release(dropped);
    return sheaf_future_ready(NULL);
}

static sheaf_future *finish_pass(void *state, void *unused) {
    (void)unused;
    const pass_state *all = state;
    SHEAF_TRY_ASYNC(sheaf_retain(all->error));
    sheaf_value *root = all->waiting->items[0];
    SHEAF_SCOPED sheaf_list *parts = sheaf_list_create(all->kept->count);
    for (size_t i = 0; parts && i < parts->count; i++)
        SHEAF_TRY_ASYNC(sheaf_place_at_clients(kept_type(all, i), all->kept->items[i],
                                               (sheaf_value **)&parts->items[i]));
    return sheaf_pass_finish(all->call, root == no_partial ? NULL : root, parts);
}

static void destroy_pass_worker(void *object) {
    pass_worker *self = object;
    sheaf_release(self->pass_state);
}

static sheaf_future *start_worker(pass_state *all, sheaf_executor *stack) {
    SHEAF_SCOPED pass_worker *self = sheaf_object_create(sizeof *self, destroy_pass_worker);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (pass_worker){.pass_state = sheaf_retain(all), .stack = stack};
    return sheaf_future_catch(sheaf_actor_run(stack->actor, take_block, self), note_failure, self);
}

static sheaf_status plan_fetches(pass_state *all) {
    const sheaf_pass_call *call = all->call;
    if (!(call->members->holds & SHEAF_HOLDS_EXTERNAL))
        return SHEAF_OK;
    sheaf_fetch_plan plan = {all->blocks, all->block_size,
                             sheaf_fetch_concurrency(sheaf_workers_of(call->executor)->items[0]),
                             .fetch = fetch_block, .user_data = all};
    SHEAF_TRY(sheaf_context_account(call->context, call->executor->runtime, &plan.account));
    if (plan.account && !plan.account->limit)
        plan.account = NULL;
    return plan.concurrency ? sheaf_fetch_ahead_create(plan, &all->ahead) : SHEAF_OK;
}

static sheaf_future *start_pass(pass_state *all) {
    SHEAF_TRY_ASYNC(plan_fetches(all));
    all->waiting = sheaf_list_create(all->blocks);
    all->kept = sheaf_list_create(all->call->pass->kept.count);
    bool fits = all->waiting && all->kept;
    for (size_t i = 0; fits && i < all->kept->count; i++)
        fits = (all->kept->items[i] = sheaf_list_create(all->clients)) != NULL;
    const sheaf_list *workers = sheaf_workers_of(all->call->executor);
    sheaf_list *pass_workers = fits ? sheaf_list_create(least(workers->count, all->blocks)) : NULL;
    for (size_t i = 0; pass_workers && i < pass_workers->count; i++)
        pass_workers->items[i] = start_worker(all, workers->items[i]);
    return sheaf_future_then(sheaf_future_gather_list(pass_workers), NULL, finish_pass, all);
}

static void destroy_pass_state(void *object) {
    pass_state *all = object;
    sheaf_fetch_ahead_destroy(all->ahead);
    sheaf_release(all->call);
    sheaf_release(all->kept);
    sheaf_release(all->waiting);
    sheaf_release(all->error);
}

/* The `run_pass` of a coordinator that has a worker on each lane. The pass's `share` takes the
 * inputs <first client, clients, <a list for each member>>, and gives what it keeps as lists. */
static sheaf_future *run_blocks(sheaf_pass_call *call) {
    SHEAF_SCOPED pass_state *all = sheaf_object_create(sizeof *all, destroy_pass_state);
    if (!all)
        return sheaf_future_failed(sheaf_no_memory());
    size_t clients = call->context->cohort.count;
    bool may_lose =
        sheaf_context_tolerated(call->context) ||
        sheaf_client_failures_among(call->context->failures, call->context->cohort.first, clients);
    bool one_by_one = clients < ENOUGH_BLOCKS || may_lose;
    size_t size = one_by_one ? 1 : least(clients / ENOUGH_BLOCKS, LARGEST_BLOCK);
    *all = (pass_state){.call = sheaf_retain(call),
                        .clients = clients,
                        .block_size = size,
                        .blocks = (clients + size - 1) / size,
                        .may_lose = may_lose,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    return start_pass(all);
}

static const sheaf_type *block_inputs(sheaf_builder *builder, const sheaf_type *members) {
    size_t count = members->fields.count;
    const sheaf_type **lists = sheaf_builder_allocate(builder, count, sizeof *lists);
    for (size_t i = 0; lists && i < count; i++)
        lists[i] = sheaf_sequence_type(builder, members->fields.types[i]);
    const sheaf_type *number = sheaf_scalar_type(builder, SHEAF_INT64);
    const sheaf_type *fields[] = {number, number, sheaf_tuple_type(builder, count, lists)};
    return sheaf_tuple_type(builder, SHEAF_COUNT(fields), fields);
}

/* One client's work and its addition to `partials`, or the start of them, as one function: so the
 * compiler fuses the two, and what the client sends is never stored. */
static sheaf_node *build_client_step(sheaf_builder *builder, const sheaf_pass_parts *parts,
                                     sheaf_node *partials, sheaf_node *members) {
    sheaf_node *done = sheaf_build_inlined(builder, parts->work, members);
    sheaf_node *fold_inputs = sheaf_build_item(builder, done, 0);
    partials = partials ? sheaf_build_inlined(builder, parts->add,
                                              SHEAF_TUPLE(builder, partials, fold_inputs))
                        : sheaf_build_inlined(builder, parts->start, fold_inputs);
    return sheaf_build_lambda(builder,
                              SHEAF_TUPLE(builder, partials, sheaf_build_item(builder, done, 1)));
}

static sheaf_node *build_block(sheaf_builder *builder, sheaf_node *inputs,
                               const sheaf_pass_parts *parts) {
    const sheaf_type *members = parts->work->type->function.parameter;
    sheaf_node *first =
        build_client_step(builder, parts, NULL, sheaf_build_parameter(builder, members));
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, parts->start->type->function.result, members, pair);
    sheaf_node *next = build_client_step(builder, parts, pair[0], pair[1]);
    return SHEAF_APPLY(builder, "fold_clients", sheaf_build_item(builder, inputs, 0),
                       sheaf_build_item(builder, inputs, 1), sheaf_build_item(builder, inputs, 2),
                       first, next);
}

static sheaf_future *place_at_clients(void *unused, void *members) {
    (void)unused;
    sheaf_value *placed;
    SHEAF_TRY_ASYNC(sheaf_federated_of(SHEAF_AT_CLIENTS, members, &placed));
    return sheaf_future_of(SHEAF_OK, placed);
}

static sheaf_future *fetch(sheaf_executor *executor, const sheaf_context *context,
                           sheaf_fanout *unused, const sheaf_value *content) {
    (void)unused;
    sheaf_executor *stack = sheaf_workers_of(executor)->items[0];
    sheaf_future *embedded = sheaf_embed(stack, context, content->federated.members);
    return sheaf_future_then(sheaf_compute_when_ready(stack, context, embedded), NULL,
                             place_at_clients, NULL);
}

/* The client stacks are alike and share their links, so it is enough to tell one. */
static void announce(sheaf_executor *executor, const char *replica, bool at_clients) {
    (void)at_clients;
    sheaf_announce(sheaf_workers_of(executor)->items[0], replica, false);
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    static const sheaf_dispatch dispatch = {
        .form = {block_inputs, build_block, .is_distant = false},
        .run_pass = run_blocks,
        .fetch = fetch};
    sheaf_json own = sheaf_json_optional(config->entry, "clients");
    size_t lanes = executor->runtime->lanes->count;
    SHEAF_TRY(sheaf_coordinator_create(executor, &dispatch, lanes));
    for (size_t i = 0; i < lanes; i++) {
        sheaf_executor *stack;
        SHEAF_TRY(sheaf_stack_assemble(config, own.value ? own : config->list,
                                       own.value ? 0 : config->position + 1,
                                       (executor->lane + i) % lanes, &stack));
        sheaf_workers_of(executor)->items[i] = stack;
    }
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_federating_executor = {
    .name = "federating",
    .keys = SHEAF_WORDS("executor", "clients"),
    .configure = configure,
    .announce = announce,
    SHEAF_COORDINATOR_METHODS,
};
