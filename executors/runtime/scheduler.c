/* Chooses the next slice of work on a lane, by start-time fair queueing.
 *
 * A context's `used_time` is its virtual time: the time that it has had, divided by its share.
 * `now` is the virtual start of the latest slice. The slice with the earliest start goes next. A
 * context that was idle starts at `now`, so it has no credit, but waits for no backlog. The real
 * clock affects only the order of slices, which no result depends on. */
#include "executors/runtime/scheduler.h"

/* Messages are brief, and most of a short call consists of them, so they go before the next slice.
 * This many times at most, or an actor that talks to itself would stop all work. */
enum {
    MOST_DEFERRALS = 64
};

/* Longer than the pauses within a job, such as for a checkpoint. */
#define SCRATCH_MILLISECONDS 1000

/* Merges two skew heaps. */
static sheaf_time_slice *merge(sheaf_time_slice *a, sheaf_time_slice *b) {
    sheaf_time_slice *root = NULL, **place = &root;
    while (a && b) {
        sheaf_time_slice *earlier = b->start < a->start ? b : a;
        b = earlier == a ? b : a;
        a = earlier->children[1];
        *place = earlier;
        earlier->children[1] = earlier->children[0];
        place = &earlier->children[0];
    }
    *place = a ? a : b;
    return root;
}

static atomic_int_least64_t *used_time_of(sheaf_shared_timeline *timeline,
                                          sheaf_call_options *call_options) {
    return call_options ? &call_options->used_time : &timeline->default_used_time;
}

static int64_t weighted(const sheaf_call_options *call_options, int64_t nanoseconds) {
    return call_options ? nanoseconds * SHEAF_DEFAULT_SHARE / (int64_t)call_options->share
                        : nanoseconds;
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

static void run_first(sheaf_scheduler *scheduler) {
    SHEAF_ASSERT(sheaf_is_on_actor(scheduler->actor));
    sheaf_time_slice *slice = scheduler->heap;
    scheduler->heap = merge(slice->children[0], slice->children[1]);
    atomic_fetch_sub_explicit(&scheduler->waiting, 1, memory_order_relaxed);
    raise_and_add(&scheduler->timeline->now, slice->start, 0);
    sheaf_call_options *call_options = sheaf_retain(slice->call_options);
    uint64_t began = uv_hrtime();
    slice->work(slice);
    int64_t correction = (int64_t)(uv_hrtime() - began) - SHEAF_SLICE_FUEL;
    atomic_fetch_add_explicit(used_time_of(scheduler->timeline, call_options),
                              weighted(call_options, correction), memory_order_relaxed);
    sheaf_release(call_options);
}

static void on_alarm(sheaf_message *alarm) {
    sheaf_scheduler *scheduler = SHEAF_CONTAINER(alarm, sheaf_scheduler, alarm);
    scheduler->has_alarm = false;
    sheaf_engine_free_unused_scratch(scheduler->engine);
    sheaf_scheduler_watch_scratch(scheduler);
    sheaf_release(scheduler);
}

void sheaf_scheduler_watch_scratch(sheaf_scheduler *scheduler) {
    if (scheduler->has_alarm || !sheaf_engine_has_large_scratch(scheduler->engine))
        return;
    scheduler->alarm.deliver = on_alarm;
    scheduler->has_alarm =
        sheaf_loop_lane_set_alarm(scheduler->lane, &scheduler->alarm, SCRATCH_MILLISECONDS);
    if (scheduler->has_alarm)
        sheaf_retain(scheduler);
}

static void take_turn(sheaf_message *turn) {
    sheaf_scheduler *scheduler = (sheaf_scheduler *)turn;
    if (!sheaf_lane_depth(scheduler->lane) || ++scheduler->deferrals > MOST_DEFERRALS) {
        scheduler->deferrals = 0;
        run_first(scheduler);
        sheaf_scheduler_watch_scratch(scheduler);
    }
    scheduler->has_turn = scheduler->heap != NULL;
    if (scheduler->has_turn)
        sheaf_actor_post(scheduler->actor, turn);
    else
        sheaf_release(scheduler);
}

/* A whole slice is charged now, which spaces out a context's slices, and is corrected once it has
 * run. */
void sheaf_scheduler_add(sheaf_scheduler *scheduler, sheaf_time_slice *slice) {
    SHEAF_ASSERT(sheaf_is_on_actor(scheduler->actor));
    int64_t now = atomic_load_explicit(&scheduler->timeline->now, memory_order_relaxed);
    slice->start = raise_and_add(used_time_of(scheduler->timeline, slice->call_options), now,
                                 weighted(slice->call_options, SHEAF_SLICE_FUEL));
    slice->children[0] = slice->children[1] = NULL;
    scheduler->heap = merge(scheduler->heap, slice);
    atomic_fetch_add_explicit(&scheduler->waiting, 1, memory_order_relaxed);
    if (scheduler->has_turn)
        return;
    scheduler->has_turn = true;
    sheaf_retain(scheduler);
    sheaf_actor_post(scheduler->actor, &scheduler->turn);
}

static void destroy_scheduler(void *object) {
    sheaf_scheduler *scheduler = object;
    sheaf_release(scheduler->lane);
    sheaf_release(scheduler->actor);
    sheaf_release(scheduler->engine);
    sheaf_release(scheduler->timeline);
}

sheaf_status sheaf_scheduler_create(const sheaf_kernels *kernels, sheaf_lane *lane,
                                    sheaf_shared_timeline *timeline, sheaf_scheduler **out) {
    SHEAF_SCOPED sheaf_scheduler *scheduler =
        sheaf_object_create(sizeof *scheduler, destroy_scheduler);
    if (!scheduler)
        return sheaf_no_memory();
    scheduler->turn.deliver = take_turn;
    scheduler->lane = sheaf_retain(lane);
    scheduler->timeline = sheaf_retain(timeline);
    SHEAF_TRY(sheaf_actor_create(lane, &scheduler->actor));
    SHEAF_TRY(sheaf_engine_create(kernels, &scheduler->engine));
    *out = SHEAF_TAKE(scheduler);
    return SHEAF_OK;
}
