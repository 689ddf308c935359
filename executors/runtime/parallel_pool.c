/* The owner of a parallel loop deals its pieces into parts, invites idle lanes, and starts on the
 * parts itself. When none is left it withdraws the invitations, and waits only for lanes that are
 * inside the parallel loop. A lane that is busy, asleep, descheduled or closed simply never
 * accepts. */
#include "executors/runtime/parallel_pool.h"

#include <sched.h>
#include <time.h>

#include "base/least.h"
#include "compiler/engine.h"

enum {
    MOST_PARTS = 64, /* the bits of a word */
    LEAST_PART_COST = SHEAF_LEAST_SHARED_COST / 2,
    MOST_PART_COST = SHEAF_SLICE_FUEL, /* so that a helper soon gets back to its own mail */
    CACHE_LINE = 64
};

/* In nanoseconds. Waking a lane takes as long as a small product, so a waiting one stays awake. */
enum {
    SPIN_TIME = 20000,    /* before it offers its core to other threads */
    LINGER_TIME = 200000, /* before it sleeps */
    NAP_TIME = 20000
};

typedef struct member member;

/* On the owner's stack. */
typedef struct shared_parallel_for {
    sheaf_parallel_for parallel;
    size_t parts, seats; /* the owner has seat 0 */
    atomic_uint_least64_t unclaimed;
    member *helpers;
} shared_parallel_for;

/* Only an owner leaves FREE or returns to it, and only the helper enters or leaves HELPING. */
typedef enum invitation {
    FREE,
    RESERVED, /* by an owner, with nothing to do: not yet, or no longer */
    INVITED,
    HELPING
} invitation;

struct member {
    sheaf_parallel_pool pool;
    sheaf_message summons;
    sheaf_parallel_pools *all;
    sheaf_scheduler *scheduler;
    atomic_bool is_working;  /* on something of its own */
    atomic_bool is_summoned; /* the summons is in the lane's queue, or being served */
    _Atomic invitation state;
    shared_parallel_for *shared; /* these three belong to the owner that reserved it */
    size_t seat;
    member *next_helper;
    char gap[CACHE_LINE];
    atomic_uint_least64_t favours;
    char last_gap[CACHE_LINE];
};

struct sheaf_parallel_pools {
    size_t count, cores; /* no more cores than lanes */
    atomic_size_t working;
    member members[];
};

/* One turn of a wait that began at `since`. False once it has gone on too long to stay awake. */
static bool linger(uint64_t since) {
    uint64_t waited = uv_hrtime() - since;
    if (waited > SPIN_TIME)
        sched_yield();
    return waited < LINGER_TIME;
}

/* Each seat starts at its own place, so it meets the same memory in one parallel loop after
 * another. Then it takes from the end, where the others come last. */
static bool claim(shared_parallel_for *shared, size_t seat, size_t *part) {
    size_t first = seat * shared->parts / shared->seats;
    size_t end = (seat + 1) * shared->parts / shared->seats;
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

static void run_part(const shared_parallel_for *shared, size_t part, void *scratch) {
    const sheaf_parallel_for *parallel = &shared->parallel;
    parallel->run(parallel->state, part * parallel->pieces / shared->parts,
                  (part + 1) * parallel->pieces / shared->parts, scratch);
}

static bool has_own_work(const member *self) {
    sheaf_lane *lane = self->scheduler->lane;
    return atomic_load_explicit(&self->scheduler->waiting, memory_order_relaxed) ||
           sheaf_lane_depth(lane) || atomic_load_explicit(&lane->closed, memory_order_relaxed);
}

/* No plan is running on this lane, so its engine's scratch is free. Without memory for more, the
 * work is left to the owner. Gives the state to go to. */
static invitation help(member *self) {
    sheaf_engine *engine = self->scheduler->engine;
    size_t size = self->shared->parallel.scratch_size;
    sheaf_status refusal = engine->scratch && size <= engine->scratch_size
                               ? SHEAF_OK
                               : sheaf_engine_grow_scratch(engine, size);
    sheaf_release(refusal);
    for (size_t part; !refusal && claim(self->shared, self->seat, &part);) {
        atomic_fetch_add_explicit(&self->favours, 1, memory_order_relaxed);
        run_part(self->shared, part, engine->scratch);
        if (has_own_work(self))
            return INVITED;
    }
    return RESERVED;
}

static bool change(member *self, invitation from, invitation to) {
    return atomic_load_explicit(&self->state, memory_order_relaxed) == from &&
           atomic_compare_exchange_strong_explicit(&self->state, &from, to, memory_order_acq_rel,
                                                   memory_order_relaxed);
}

static void serve(sheaf_message *summons) {
    member *self = SHEAF_CONTAINER(summons, member, summons);
    for (uint64_t since = uv_hrtime(); !has_own_work(self);) {
        if (change(self, INVITED, HELPING)) {
            atomic_store_explicit(&self->state, help(self), memory_order_release);
            since = uv_hrtime();
        } else if (!linger(since)) {
            break;
        }
    }
    sheaf_engine_trim(self->scheduler->engine);
    atomic_store_explicit(&self->is_summoned, false, memory_order_release);
}

static bool is_working(const member *self) {
    return atomic_load_explicit(&self->is_working, memory_order_relaxed);
}

/* An owner calls this before each part, since a helper may have left to read its mail. A closed
 * lane refuses, and so stays summoned for good. */
static void summon(member *helpers) {
    for (member *helper = helpers; helper; helper = helper->next_helper)
        if (!atomic_load_explicit(&helper->is_summoned, memory_order_relaxed) &&
            !is_working(helper) &&
            !atomic_exchange_explicit(&helper->is_summoned, true, memory_order_acquire))
            sheaf_lane_offer(helper->scheduler->lane, &helper->summons);
}

/* The first idle lanes, one for each spare core, are dealt in turn to those at work. So an owner
 * keeps its helpers, and lanes beyond the cores stay asleep. */
static void reserve_helpers(member *owner, size_t working, shared_parallel_for *shared) {
    sheaf_parallel_pools *all = owner->all;
    size_t most_seats =
        least(least(shared->parallel.pieces, MOST_PARTS), shared->parallel.cost / LEAST_PART_COST);
    size_t turn = 0, idle = 0;
    for (const member *other = all->members; other < owner; other++)
        turn += is_working(other);
    for (member *other = all->members; other < all->members + all->count; other++) {
        if (idle == all->cores - working || shared->seats == most_seats)
            return;
        if (is_working(other) || idle++ % working != turn || !change(other, FREE, RESERVED))
            continue;
        other->shared = shared;
        other->seat = shared->seats++;
        other->next_helper = shared->helpers;
        shared->helpers = other;
    }
}

static void invite(shared_parallel_for *shared) {
    size_t each = 1 + shared->parallel.cost / shared->seats / MOST_PART_COST;
    each = least(each, least(shared->parallel.pieces, MOST_PARTS) / shared->seats);
    shared->parts = each * shared->seats;
    atomic_init(&shared->unclaimed, UINT64_MAX >> (MOST_PARTS - shared->parts));
    for (member *helper = shared->helpers; helper; helper = helper->next_helper)
        atomic_store_explicit(&helper->state, INVITED, memory_order_release);
}

/* A helper that takes long may have lost its core, and a nap lets it have this one. */
static void dismiss(member *helper) {
    uint64_t since = uv_hrtime();
    while (!change(helper, RESERVED, FREE) && !change(helper, INVITED, FREE))
        if (!linger(since))
            nanosleep(&(struct timespec){.tv_nsec = NAP_TIME}, NULL);
}

static void share(sheaf_parallel_pool *pool, const sheaf_parallel_for *parallel, void *scratch) {
    member *owner = (member *)pool;
    shared_parallel_for shared = {.parallel = *parallel, .seats = 1};
    size_t working = atomic_load_explicit(&owner->all->working, memory_order_relaxed);
    if (working < owner->all->cores)
        reserve_helpers(owner, working, &shared);
    if (!shared.helpers) {
        parallel->run(parallel->state, 0, parallel->pieces, scratch);
        return;
    }
    invite(&shared);
    for (size_t part; claim(&shared, 0, &part);) {
        summon(shared.helpers);
        run_part(&shared, part, scratch);
    }
    for (member *helper = shared.helpers, *next; helper; helper = next) {
        next = helper->next_helper;
        dismiss(helper);
    }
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
        total += atomic_load_explicit(&pools->members[i].favours, memory_order_relaxed);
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
        self->pool.share = share;
        self->summons.deliver = serve;
        self->all = pools;
        self->scheduler = sheaf_retain(schedulers->items[i]);
        self->scheduler->engine->pool = &self->pool;
    }
    *out = pools;
    return SHEAF_OK;
}
