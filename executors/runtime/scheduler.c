/* Start-time fair queueing. A context's `service` is the time it has had, divided by its share, on
 * a scale whose `now` is the start of the latest slice. The slice with the earliest start goes
 * next, and a context that was idle starts at `now`: it has earned no credit, but waits for no
 * backlog. The clock chooses only the order of slices, which no result depends on. */
#include "executors/runtime/scheduler.h"

/* Messages are brief, and most of a short call consists of them, so they go before the next slice.
 * This many times at most, or an actor that talks to itself would stop all work. */
enum {
    MOST_DEFERRALS = 64
};

/* Merges two skew heaps. */
static sheaf_shift *merge(sheaf_shift *a, sheaf_shift *b) {
    sheaf_shift *root = NULL, **place = &root;
    while (a && b) {
        sheaf_shift *earlier = b->start < a->start ? b : a;
        b = earlier == a ? b : a;
        a = earlier->children[1];
        *place = earlier;
        earlier->children[1] = earlier->children[0];
        place = &earlier->children[0];
    }
    *place = a ? a : b;
    return root;
}

static atomic_int_least64_t *service_of(sheaf_shared_timeline *timeline, sheaf_terms *terms) {
    return terms ? &terms->service : &timeline->default_service;
}

static int64_t weighted(const sheaf_terms *terms, int64_t nanoseconds) {
    return terms ? nanoseconds * SHEAF_DEFAULT_SHARE / (int64_t)terms->share : nanoseconds;
}

/* Raises `*cell` to at least `least`, then adds `more`. Returns it as it was between the two. */
static int64_t raise_and_add(atomic_int_least64_t *cell, int64_t least, int64_t more) {
    int64_t seen = atomic_load_explicit(cell, memory_order_relaxed), raised;
    do
        raised = seen > least ? seen : least;
    while (!atomic_compare_exchange_weak_explicit(cell, &seen, raised + more, memory_order_relaxed,
                                                  memory_order_relaxed));
    return raised;
}

static void run_first(sheaf_rota *rota) {
    sheaf_shift *shift = rota->heap;
    rota->heap = merge(shift->children[0], shift->children[1]);
    atomic_fetch_sub_explicit(&rota->waiting, 1, memory_order_relaxed);
    raise_and_add(&rota->timeline->now, shift->start, 0);
    sheaf_terms *terms = sheaf_retain(shift->terms);
    uint64_t began = uv_hrtime();
    shift->work(shift);
    int64_t correction = (int64_t)(uv_hrtime() - began) - SHEAF_SLICE_FUEL;
    atomic_fetch_add_explicit(service_of(rota->timeline, terms), weighted(terms, correction),
                              memory_order_relaxed);
    sheaf_release(terms);
}

static void take_turn(sheaf_message *turn) {
    sheaf_rota *rota = (sheaf_rota *)turn;
    if (!sheaf_lane_depth(rota->lane) || ++rota->deferrals > MOST_DEFERRALS) {
        rota->deferrals = 0;
        run_first(rota);
    }
    rota->has_turn = rota->heap != NULL;
    if (rota->has_turn)
        sheaf_actor_post(rota->actor, turn);
    else
        sheaf_release(rota);
}

/* A whole slice is charged now, which spaces out a context's shifts, and corrected after it. */
void sheaf_rota_sign_on(sheaf_rota *rota, sheaf_shift *shift) {
    int64_t now = atomic_load_explicit(&rota->timeline->now, memory_order_relaxed);
    shift->start = raise_and_add(service_of(rota->timeline, shift->terms), now,
                                 weighted(shift->terms, SHEAF_SLICE_FUEL));
    shift->children[0] = shift->children[1] = NULL;
    rota->heap = merge(rota->heap, shift);
    atomic_fetch_add_explicit(&rota->waiting, 1, memory_order_relaxed);
    if (rota->has_turn)
        return;
    rota->has_turn = true;
    sheaf_retain(rota);
    sheaf_actor_post(rota->actor, &rota->turn);
}

static void destroy_rota(void *object) {
    sheaf_rota *rota = object;
    sheaf_release(rota->lane);
    sheaf_release(rota->actor);
    sheaf_release(rota->engine);
    sheaf_release(rota->timeline);
}

sheaf_status sheaf_rota_create(const sheaf_kernels *kernels, sheaf_lane *lane,
                               sheaf_shared_timeline *timeline, sheaf_rota **out) {
    sheaf_rota *rota = sheaf_object_create(sizeof *rota, destroy_rota);
    if (!rota)
        return sheaf_no_memory();
    rota->turn.deliver = take_turn;
    rota->lane = sheaf_retain(lane);
    rota->timeline = sheaf_retain(timeline);
    sheaf_status status = sheaf_actor_create(lane, &rota->actor);
    if (!status)
        status = sheaf_engine_create(kernels, &rota->engine);
    if (status)
        sheaf_release(rota);
    else
        *out = rota;
    return status;
}
