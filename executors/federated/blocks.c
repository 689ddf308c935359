/* Clients form consecutive blocks, sized by their count alone. An idle lane takes the next block,
 * and partial results merge in a fixed binary tree, on the lane that finishes the second sibling.
 * So the bits depend on neither the number of lanes nor their timing, no lane waits for another,
 * and only a path's worth of partial results is alive for each lane.
 *
 * Where clients may fail, each is a block, and a lost one's partial result is `nobody`. */
#include "executors/federated/blocks.h"

#include "base/least.h"
#include "executors/items.h"
#include "executors/runtime/runtime.h"

enum {
    ENOUGH_BLOCKS = 128, /* to keep many lanes busy; beyond it, blocks grow instead */
    LARGEST_BLOCK = 1024 /* bounds the data that a lane holds at once */
};

typedef struct pass_state {
    sheaf_pass_call *call;
    size_t clients, block_size, blocks;
    bool may_lose;
    sheaf_list *kept; /* a list of members for each value; a block fills its own range */

    pthread_mutex_t lock; /* for the rest */
    size_t next_block;
    sheaf_list *waiting; /* partial results, at the block that starts the right sibling; 0: root */
    sheaf_status error;
    size_t failed_block;
} pass_state;

/* One lane's share in a sweep. */
typedef struct pass_worker {
    pass_state *pass_state;
    sheaf_executor *stack;
    size_t first, width; /* the blocks that its partial result covers */
} pass_worker;

static const struct {
    sheaf_object_header header;
    sheaf_value value;
} absence;
static sheaf_value *const nobody = (sheaf_value *)&absence.value;

static sheaf_future *then(pass_worker *self, sheaf_future *source, sheaf_continuation next) {
    return sheaf_future_then(source, self->stack->actor, next, self);
}

static const sheaf_type *kept_type(const pass_state *all, size_t index) {
    return sheaf_member_of(all->call->schedule, all->call->pass->kept.items[index]);
}

static sheaf_future *take_block(void *state, void *unused);

/* Leaves `partial` at `meeting`, unless its sibling is there already: then gives that. */
static sheaf_value *meet(pass_state *all, size_t meeting, const sheaf_value *partial) {
    pthread_mutex_lock(&all->lock);
    sheaf_value *sibling = all->waiting->items[meeting];
    all->waiting->items[meeting] = sibling ? NULL : sheaf_retain(partial);
    pthread_mutex_unlock(&all->lock);
    return sibling;
}

static sheaf_future *merge(const pass_worker *self, sheaf_value *left, sheaf_value *right) {
    if (left == nobody || right == nobody)
        return sheaf_future_ready(left == nobody ? right : left);
    const sheaf_pass_call *call = self->pass_state->call;
    sheaf_future *merged = sheaf_pass_invoke(call, self->stack, call->context, call->pass->merge, 2,
                                             (sheaf_value *[]){left, right});
    return sheaf_compute_when_ready(self->stack, call->context, merged);
}

static sheaf_future *climb(void *state, void *partial) {
    pass_worker *self = state;
    pass_state *all = self->pass_state;
    bool is_left;
    while ((is_left = self->first / self->width % 2 == 0) && self->width < all->blocks &&
           self->first + self->width >= all->blocks)
        self->width *= 2; /* it has no sibling at this level */
    bool is_root = self->width >= all->blocks;
    size_t meeting = is_left && !is_root ? self->first + self->width : self->first;
    sheaf_value *sibling = meet(all, meeting, partial);
    if (!sibling)
        return take_block(self, NULL);
    self->first = meeting - self->width;
    self->width *= 2;
    sheaf_future *merged = is_left ? merge(self, partial, sibling) : merge(self, sibling, partial);
    sheaf_release(sibling);
    return then(self, merged, climb);
}

/* Fills the place of a lost client. */
static sheaf_future *skip_block(pass_worker *self) {
    const pass_state *all = self->pass_state;
    for (size_t i = 0; i < all->kept->count; i++) {
        sheaf_value *zeros;
        SHEAF_TRY_ASYNC(sheaf_value_zeros(kept_type(all, i), &zeros));
        ((sheaf_list *)all->kept->items[i])->items[self->first] = zeros;
    }
    return climb(self, nobody);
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
    return climb(self, sheaf_value_item(result, 0));
}

static sheaf_status slice_members(void *state, size_t index, sheaf_value *all, sheaf_value **out) {
    (void)index;
    const size_t *range = state;
    return sheaf_list_slice(all->federated.members, range[0], range[1], out);
}

static sheaf_status make_inputs(const sheaf_pass_call *call, sheaf_cohort block,
                                sheaf_value **inputs) {
    int64_t numbers[] = {(int64_t)block.first, (int64_t)block.count};
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &numbers[0], &inputs[0]));
    SHEAF_TRY(sheaf_value_tensor(SHEAF_INT64, 0, NULL, &numbers[1], &inputs[1]));
    size_t range[] = {block.first - call->context->cohort.first, block.count};
    return sheaf_map_items(call->members, NULL, slice_members, range, &inputs[2]);
}

static sheaf_future *run_block(const pass_worker *self) {
    const pass_state *all = self->pass_state;
    const sheaf_pass_call *call = all->call;
    size_t first = self->first * all->block_size;
    sheaf_cohort block = {true, least(all->block_size, all->clients - first),
                          call->context->cohort.first + first, true};
    sheaf_context *context;
    SHEAF_TRY_ASYNC(sheaf_context_derive(call->context, block, &context));
    sheaf_value *inputs[3] = {0};
    sheaf_status status = make_inputs(call, block, inputs);
    sheaf_future *content =
        status ? sheaf_future_failed(status)
               : sheaf_pass_invoke(call, self->stack, context, call->pass->share, 3, inputs);
    sheaf_future *result = sheaf_compute_when_ready(self->stack, context, content);
    sheaf_values_clear(inputs, SHEAF_COUNT(inputs));
    sheaf_release(context);
    return result;
}

static sheaf_future *tolerate(void *state, sheaf_status error) {
    const pass_worker *self = state;
    const sheaf_context *context = self->pass_state->call->context;
    size_t client = context->cohort.first + self->first;
    SHEAF_TRY_ASYNC(sheaf_context_tolerate(context, client, error));
    sheaf_log(self->stack->runtime, SHEAF_LOG_WARNING, "going on without client %zu: %s", client,
              error->message);
    return sheaf_future_ready(NULL);
}

/* The future result of the block, which is NULL if its client is lost. */
static sheaf_future *try_block(const pass_worker *self) {
    const sheaf_context *context = self->pass_state->call->context;
    if (!self->pass_state->may_lose)
        return run_block(self);
    if (sheaf_client_failures_among(context->failures, context->cohort.first + self->first, 1))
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

static sheaf_status place_kept(const pass_state *all, sheaf_value **out) {
    sheaf_value *kept;
    SHEAF_TRY(sheaf_struct_begin(all->kept->count, NULL, &kept));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < all->kept->count && !status; i++)
        status = sheaf_place(kept_type(all, i), SHEAF_AT_CLIENTS, all->kept->items[i],
                             &kept->fields.values[i]);
    return sheaf_struct_finish(kept, status, out);
}

static sheaf_future *end_pass_state(void *state, void *unused) {
    (void)unused;
    const pass_state *all = state;
    SHEAF_TRY_ASYNC(sheaf_retain(all->error));
    sheaf_value *root = all->waiting->items[0], *kept = NULL;
    SHEAF_TRY_ASYNC(place_kept(all, &kept));
    sheaf_future *outputs = sheaf_pass_finish(all->call, root == nobody ? NULL : root, kept);
    sheaf_release(kept);
    return outputs;
}

static void destroy_pass_worker(void *object) {
    pass_worker *self = object;
    sheaf_release(self->pass_state);
}

static sheaf_future *lend_pass_worker(pass_state *all, sheaf_executor *stack) {
    pass_worker *self = sheaf_object_create(sizeof *self, destroy_pass_worker);
    if (!self)
        return sheaf_future_failed(sheaf_no_memory());
    *self = (pass_worker){.pass_state = sheaf_retain(all), .stack = stack};
    sheaf_future *done =
        sheaf_future_catch(sheaf_actor_run(stack->actor, take_block, self), note_failure, self);
    sheaf_release(self);
    return done;
}

static sheaf_future *start_pass_state(pass_state *all) {
    all->waiting = sheaf_list_create(all->blocks);
    all->kept = sheaf_list_create(all->call->pass->kept.count);
    bool fits = all->waiting && all->kept;
    for (size_t i = 0; fits && i < all->kept->count; i++)
        fits = (all->kept->items[i] = sheaf_list_create(all->clients)) != NULL;
    const sheaf_list *workers = sheaf_workers_of(all->call->executor);
    sheaf_list *pass_workers = fits ? sheaf_list_create(least(workers->count, all->blocks)) : NULL;
    for (size_t i = 0; pass_workers && i < pass_workers->count; i++)
        pass_workers->items[i] = lend_pass_worker(all, workers->items[i]);
    return sheaf_future_then(sheaf_future_gather_list(pass_workers), NULL, end_pass_state, all);
}

static void destroy_pass_state(void *object) {
    pass_state *all = object;
    sheaf_release(all->call);
    sheaf_release(all->kept);
    sheaf_release(all->waiting);
    sheaf_release(all->error);
}

sheaf_future *sheaf_run_blocks(sheaf_pass_call *call) {
    pass_state *all = sheaf_object_create(sizeof *all, destroy_pass_state);
    if (!all)
        return sheaf_future_failed(sheaf_no_memory());
    size_t clients = call->context->cohort.count;
    bool may_lose =
        sheaf_context_tolerated(call->context) ||
        sheaf_client_failures_among(call->context->failures, call->context->cohort.first, clients);
    bool one_by_one = clients < ENOUGH_BLOCKS || may_lose;
    size_t size = one_by_one ? 1 : least(clients / ENOUGH_BLOCKS, LARGEST_BLOCK);
    *all = (pass_state){sheaf_retain(call),          clients,  size,
                        (clients + size - 1) / size, may_lose, .lock = PTHREAD_MUTEX_INITIALIZER};
    sheaf_future *outputs = start_pass_state(all);
    sheaf_release(all);
    return outputs;
}
