/* Shares a large kernel among idle lanes.
 *
 * The lane that owns a parallel loop divides it into parts, invites idle lanes, and starts on the
 * parts itself. When none is left it withdraws the invitations, and waits only for the lanes that
 * are inside the loop. A lane that is busy, asleep, descheduled or closed simply never accepts. */
#include "executors/runtime/scheduler.h"

#include <sched.h>
#include <time.h>

#include "base/least.h"
#include "compiler/engine.h"

enum {
    MOST_PARTS = 64, /* the bits of a word */
    LEAST_PART_COST = SHEAF_LEAST_SHARED_COST / 2,
    MOST_PART_COST = SHEAF_SLICE_FUEL, /* so that a helper soon gets back to its own messages */
    CACHE_LINE = 64
};

/* In nanoseconds. Waking a lane takes as long as a small product, so a waiting one stays awake. */
enum {
    SPIN_TIME = 20000,   /* before it offers its core to other threads */
    AWAKE_TIME = 200000, /* before it sleeps */
    SLEEP_TIME = 20000
};

typedef struct member member;

/* On the owner's stack. */
typedef struct shared_loop {
    sheaf_parallel_for parallel;
    size_t parts, slots; /* the owner has slot 0 */
    atomic_uint_least64_t unclaimed;
    member *helpers;
} shared_loop;

/* Only an owner leaves FREE or returns to it, and only the helper enters or leaves HELPING. */
typedef enum helper_state {
    FREE,
    RESERVED, /* by an owner, with nothing to do: not yet, or no longer */
    INVITED,
    HELPING
} helper_state;

struct member {
    sheaf_parallel_pool pool;
    sheaf_message wake_message;
    sheaf_parallel_pools *all;
    sheaf_scheduler *scheduler;
    atomic_bool is_working; /* on something of its own */
    atomic_bool is_woken;   /* `wake_message` is queued on the lane, or running */
    _Atomic helper_state state;
    shared_loop *shared; /* these three belong to the owner that reserved it */
    size_t slot;
    member *next_helper;
    char gap[CACHE_LINE];
    atomic_uint_least64_t parts_helped;
    char last_gap[CACHE_LINE];
};

struct sheaf_parallel_pools {
    size_t count, cores; /* no more cores than lanes */
    atomic_size_t working;
    member members[];
};

/* One step of a busy wait that began at `since`. False once it is time to sleep. */
static bool spin_once(uint64_t since) {
    uint64_t waited = uv_hrtime() - since;
    if (waited > SPIN_TIME)
        sched_yield();
    return waited < AWAKE_TIME;
}

/* Each slot starts at its own range of parts, so it touches the same memory in one loop after
 * another. Then it takes from the end, which the others reach last. */
static bool claim(shared_loop *shared, size_t slot, size_t *part) {
    size_t first = slot * shared->parts / shared->slots;
    size_t end = (slot + 1) * shared->parts / shared->slots;
    uint64_t left = atomic_load_explicit(&shared->unclaimed, memory_order_relaxed);
    while (left) {
        *part = left >> first ? first + (size_t)__builtin_ctzll(left >> first) : end;
        if (*part >= end)
            *part = MOST_PARTS - 1 - (size_t)__builtin_clzll(left);
        if (atomic_compare_exchange_weak_explicit(&shared->unclaimed, &left,
                                                  left & ~(UINT64_C(1) << *part),
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    }
    return false;
}

static void run_part(const shared_loop *shared, size_t part, void *scratch) {
    const sheaf_parallel_for *parallel = &shared->parallel;
    parallel->run(parallel->state, part * parallel->pieces / shared->parts,
                  (part + 1) * parallel->pieces / shared->parts, scratch);
}

static bool has_own_work(const member *self) {
    sheaf_lane *lane = self->scheduler->lane;
    return atomic_load_explicit(&self->scheduler->waiting, memory_order_relaxed) ||
           sheaf_lane_depth(lane) || atomic_load_explicit(&lane->closed, memory_order_relaxed);
}

/* No plan is running on this lane, and a paused one has its own scratch, so the engine's is free.
 * Without memory for more, the work is left to the owner. Gives the state to go to. */
static helper_state help(member *self) {
    sheaf_engine *engine = self->scheduler->engine;
    sheaf_status refusal = sheaf_engine_use_scratch(engine, self->shared->parallel.scratch_size);
    sheaf_release(refusal);
    for (size_t part; !refusal && claim(self->shared, self->slot, &part);) {
        atomic_fetch_add_explicit(&self->parts_helped, 1, memory_order_relaxed);
        run_part(self->shared, part, engine->scratch);
        if (has_own_work(self))
            return INVITED;
    }
    return RESERVED;
}

static bool change(member *self, helper_state from, helper_state to) {
    return atomic_load_explicit(&self->state, memory_order_relaxed) == from &&
           atomic_compare_exchange_strong_explicit(&self->state, &from, to, memory_order_acq_rel,
                                                   memory_order_relaxed);
}

static void serve(sheaf_message *wake_message) {
    member *self = SHEAF_CONTAINER(wake_message, member, wake_message);
    for (uint64_t since = uv_hrtime(); !has_own_work(self);) {
        if (change(self, INVITED, HELPING)) {
            atomic_store_explicit(&self->state, help(self), memory_order_release);
            since = uv_hrtime();
        } else if (!spin_once(since)) {
            break;
        }
    }
    sheaf_engine_trim(self->scheduler->engine);
    sheaf_scheduler_watch_scratch(self->scheduler);
    atomic_store_explicit(&self->is_woken, false, memory_order_release);
}

static bool is_working(const member *self) {
    return atomic_load_explicit(&self->is_working, memory_order_relaxed);
}

/* An owner calls this before each part, since a helper may have left to handle its messages. A
 * closed lane refuses the message, and so is never woken again. */
static void wake_helpers(member *helpers) {
    for (member *helper = helpers; helper; helper = helper->next_helper)
        if (!atomic_load_explicit(&helper->is_woken, memory_order_relaxed) && !is_working(helper) &&
            !atomic_exchange_explicit(&helper->is_woken, true, memory_order_acquire))
            sheaf_lane_offer(helper->scheduler->lane, &helper->wake_message);
}

/* The first idle lanes, one for each spare core, are shared round-robin among the working ones. So
 * an owner keeps the same helpers, and lanes beyond the cores stay asleep. */
static void reserve_helpers(member *owner, size_t working, shared_loop *shared) {
    sheaf_parallel_pools *all = owner->all;
    size_t most_slots =
        least(least(shared->parallel.pieces, MOST_PARTS), shared->parallel.cost / LEAST_PART_COST);
    size_t turn = 0, idle = 0;
    for (const member *other = all->members; other < owner; other++)
        turn += is_working(other);
    for (member *other = all->members; other < all->members + all->count; other++) {
        if (idle == all->cores - working || shared->slots == most_slots)
            return;
        if (is_working(other) || idle++ % working != turn || !change(other, FREE, RESERVED))
            continue;
        other->shared = shared;
        other->slot = shared->slots++;
        other->next_helper = shared->helpers;
        shared->helpers = other;
    }
}

static void invite(shared_loop *shared) {
    size_t each = 1 + shared->parallel.cost / shared->slots / MOST_PART_COST;
    each = least(each, least(shared->parallel.pieces, MOST_PARTS) / shared->slots);
    shared->parts = each * shared->slots;
    atomic_init(&shared->unclaimed, UINT64_MAX >> (MOST_PARTS - shared->parts));
    for (member *helper = shared->helpers; helper; helper = helper->next_helper)
        atomic_store_explicit(&helper->state, INVITED, memory_order_release);
}

/* A slow helper may have been descheduled, and sleeping lets it have this core. */
static void release_helper(member *helper) {
    uint64_t since = uv_hrtime();
    while (!change(helper, RESERVED, FREE) && !change(helper, INVITED, FREE))
        if (!spin_once(since))
            nanosleep(&(struct timespec){.tv_nsec = SLEEP_TIME}, NULL);
}

static void share(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel, void *scratch) {
    member *owner = (member *)pool;
    SHEAF_ASSERT(is_working(owner));
    shared_loop shared = {.parallel = *parallel, .slots = 1};
    size_t working = atomic_load_explicit(&owner->all->working, memory_order_relaxed);
    if (working < owner->all->cores)
        reserve_helpers(owner, working, &shared);
    if (!shared.helpers) {
        parallel->run(parallel->state, 0, parallel->pieces, scratch);
        return;
    }
    sheaf_pacer *pacer = sheaf_pacer_enter(NULL); /* the helpers depend on this thread's stack */
    invite(&shared);
    for (size_t part; claim(&shared, 0, &part);) {
        wake_helpers(shared.helpers);
        run_part(&shared, part, scratch);
    }
    for (member *helper = shared.helpers, *next; helper; helper = next) {
        next = helper->next_helper;
        release_helper(helper);
    }
    sheaf_pacer_enter(pacer);
}

static size_t count_threads(sheaf_parallel_pool *pool) {
    const sheaf_parallel_pools *all = ((member *)pool)->all;
    size_t working = atomic_load_explicit(&all->working, memory_order_relaxed);
    return working < all->cores ? (all->cores + working - 1) / working : 1;
}

void sheaf_parallel_pools_begin_work(sheaf_parallel_pools *pools, size_t lane) {
    atomic_store_explicit(&pools->members[lane].is_working, true, memory_order_relaxed);
    atomic_fetch_add_explicit(&pools->working, 1, memory_order_relaxed);
}

void sheaf_parallel_pools_end_work(sheaf_parallel_pools *pools, size_t lane) {
    atomic_fetch_sub_explicit(&pools->working, 1, memory_order_relaxed);
    atomic_store_explicit(&pools->members[lane].is_working, false, memory_order_relaxed);
}

uint64_t sheaf_parallel_pools_shared_runs(const sheaf_parallel_pools *pools) {
    uint64_t total = 0;
    for (size_t i = 0; i < pools->count; i++)
        total += atomic_load_explicit(&pools->members[i].parts_helped, memory_order_relaxed);
    return total;
}

static void destroy_parallel_pools(void *object) {
    sheaf_parallel_pools *pools = object;
    for (size_t i = 0; i < pools->count; i++)
        sheaf_release(pools->members[i].scheduler);
}

sheaf_status sheaf_parallel_pools_create(const sheaf_list *schedulers, size_t cores,
                                         sheaf_parallel_pools **out) {
    sheaf_parallel_pools *pools = sheaf_object_create(
        sizeof *pools + schedulers->count * sizeof(member), destroy_parallel_pools);
    if (!pools)
        return sheaf_no_memory();
    pools->count = schedulers->count;
    pools->cores = least(cores, schedulers->count);
    for (size_t i = 0; i < schedulers->count; i++) {
        member *self = &pools->members[i];
        self->pool = (sheaf_parallel_pool){share, count_threads};
        self->wake_message.deliver = serve;
        self->all = pools;
        self->scheduler = sheaf_retain(schedulers->items[i]);
        self->scheduler->engine->pool = &self->pool;
    }
    *out = pools;
    return SHEAF_OK;
}
