/* A window of blocks beyond the last that a lane took. It covers `concurrency` clients, rounded up
 * to whole blocks, so memory does not grow with the cohort. Blocks are still taken in order, so
 * neither the sums nor the error that is reported depend on which fetch ends first. */
#include "executors/federated/fetch_ahead.h"

#include "base/least.h"

/* The window may have one part in this many of what is left of a budget. */
enum {
    BUDGET_PARTS = 4
};

struct sheaf_fetch_ahead {
    sheaf_fetch_plan plan;
    sheaf_fetch_group *group;
    atomic_uint_least64_t largest; /* bytes of a block, plus 1; 0 until one has come */

    pthread_mutex_t lock; /* for the rest */
    sheaf_list *coming;   /* a future for each block in the window */
    size_t first, end;    /* the window */
    bool went_ahead;
    sheaf_future *emptied; /* once it has given way */
};

static void destroy_ahead(void *object) {
    sheaf_fetch_ahead *self = object;
    sheaf_release(self->plan.account);
    sheaf_release(self->group);
    sheaf_release(self->coming);
    sheaf_release(self->emptied);
}

static size_t room_of(const sheaf_account *account) {
    return (account->limit - atomic_load(&account->bytes)) / BUDGET_PARTS;
}

sheaf_status sheaf_fetch_ahead_create(sheaf_fetch_plan plan, sheaf_fetch_ahead **out) {
    SHEAF_SCOPED sheaf_fetch_ahead *self = sheaf_object_create(sizeof *self, destroy_ahead);
    if (!self || !(self->coming = sheaf_list_create(plan.blocks)))
        return sheaf_no_memory();
    self->plan = plan;
    sheaf_retain(plan.account);
    pthread_mutex_init(&self->lock, NULL);
    SHEAF_TRY(sheaf_fetch_group_create(plan.concurrency, &self->group));
    size_t cursors = plan.account
                         ? least(room_of(plan.account) / SHEAF_CURSOR_AHEAD_BYTES, plan.concurrency)
                         : plan.concurrency;
    if (cursors)
        SHEAF_TRY(sheaf_limiter_of_places(cursors, &self->group->cursors));
    self->group->may_open_ahead = cursors > 0;
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

static sheaf_future *measure(void *state, void *members) {
    sheaf_fetch_ahead *self = state;
    uint64_t size = members ? sheaf_value_bytes(members) + 1 : 0;
    uint_least64_t known = atomic_load(&self->largest);
    while (known < size && !atomic_compare_exchange_weak(&self->largest, &known, size))
        continue;
    return sheaf_future_ready(members);
}

static sheaf_future *start(sheaf_fetch_ahead *self, sheaf_executor *stack, size_t block) {
    sheaf_future *members = self->plan.fetch(self->plan.user_data, stack, block, self->group);
    return self->plan.account ? sheaf_future_then(members, NULL, measure, self) : members;
}

/* A block's size is known only once it has come, so the largest so far stands for the others. */
static bool has_room(const sheaf_fetch_ahead *self) {
    const sheaf_fetch_plan *plan = &self->plan;
    size_t count = self->end - self->first;
    if (self->emptied || self->end == plan->blocks || count * plan->block_size >= plan->concurrency)
        return false;
    if (!plan->account)
        return true;
    uint64_t largest = atomic_load(&self->largest);
    return largest && largest <= room_of(plan->account) / (count + 1);
}

sheaf_future *sheaf_fetch_ahead_take(sheaf_fetch_ahead *self, sheaf_executor *stack, size_t block) {
    pthread_mutex_lock(&self->lock);
    sheaf_future *members = self->coming->items[block];
    self->coming->items[block] = NULL;
    if (!members)
        members = start(self, stack, block);
    self->first = block < self->first ? self->first : block + 1;
    self->end = block < self->end ? self->end : block + 1;
    for (; has_room(self); self->end++) {
        self->coming->items[self->end] = start(self, stack, self->end);
        self->went_ahead = true;
    }
    pthread_mutex_unlock(&self->lock);
    return members;
}

static sheaf_future *drop_result(void *unused, void *result) {
    (void)unused, (void)result;
    return sheaf_future_ready(NULL);
}

static sheaf_future *drop_error(void *unused, sheaf_status error) {
    (void)unused, (void)error;
    return sheaf_future_ready(NULL);
}

static sheaf_future *empty_window(sheaf_fetch_ahead *self) {
    sheaf_list *dropped = sheaf_list_create(self->end);
    for (size_t i = 0; dropped && i < self->end; i++) {
        sheaf_future *members = self->coming->items[i];
        self->coming->items[i] = NULL;
        dropped->items[i] = members ? sheaf_future_then(members, NULL, drop_result, NULL)
                                    : sheaf_future_ready(NULL);
    }
    return sheaf_future_catch(sheaf_future_gather_list(dropped), drop_error, NULL);
}

sheaf_future *sheaf_fetch_ahead_give_way(sheaf_fetch_ahead *self) {
    pthread_mutex_lock(&self->lock);
    self->group->may_open_ahead = false;
    if ((self->went_ahead || self->group->has_opened_ahead) && !self->emptied)
        self->emptied = empty_window(self);
    sheaf_future *emptied = sheaf_retain(self->emptied);
    pthread_mutex_unlock(&self->lock);
    return emptied;
}

void sheaf_fetch_ahead_destroy(sheaf_fetch_ahead *self) {
    if (self)
        sheaf_fetch_group_abandon(self->group);
    sheaf_release(self);
}
