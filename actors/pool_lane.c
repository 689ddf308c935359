/* A lane whose turns may block. libuv's own pool is shared with the host, so we keep ours. */
#include "actors/lane.h"

typedef struct pool_lane {
    sheaf_lane lane;
    pthread_cond_t work;
    size_t idle, started, limit; /* threads */
    uv_thread_t threads[];
} pool_lane;

/* The pool of this thread, and whether its turn is about to end. */
static _Thread_local struct {
    const pool_lane *pool;
    bool is_ending;
} this_thread;

void sheaf_pool_lane_end_turn(void) {
    this_thread.is_ending = true;
}

static void serve(void *argument) {
    pool_lane *self = argument;
    pthread_setname_np(pthread_self(), "sheaf-io");
    this_thread.pool = self;
    pthread_mutex_lock(&self->lane.lock);
    while (!atomic_load_explicit(&self->lane.closed, memory_order_relaxed)) {
        sheaf_message *turn = sheaf_queue_pop(&self->lane.turns);
        if (!turn) {
            pthread_cond_wait(&self->work, &self->lane.lock);
            continue;
        }
        sheaf_count_add(&self->lane.turn_count, -1);
        self->idle--;
        pthread_mutex_unlock(&self->lane.lock);
        this_thread.is_ending = false;
        turn->deliver(turn);
        pthread_mutex_lock(&self->lane.lock);
        self->idle++;
    }
    pthread_mutex_unlock(&self->lane.lock);
}

static sheaf_status add_thread(pool_lane *self) {
    SHEAF_TRY(sheaf_thread_start(&self->threads[self->started], serve, self));
    self->started++;
    self->idle++;
    return SHEAF_OK;
}

static void wake(sheaf_lane *lane) {
    pool_lane *self = (pool_lane *)lane;
    if (atomic_load_explicit(&lane->closed, memory_order_relaxed)) {
        pthread_cond_broadcast(&self->work);
        return;
    }
    if (this_thread.pool == self && this_thread.is_ending) {
        this_thread.is_ending = false;
        return;
    }
    /* Failing to grow loses nothing: the threads there are will get to the turn. */
    if (sheaf_lane_depth(lane) > self->idle && self->started < self->limit)
        sheaf_release(add_thread(self));
    pthread_cond_signal(&self->work);
}

static void join(sheaf_lane *lane) {
    pool_lane *self = (pool_lane *)lane;
    for (size_t i = 0; i < self->started; i++)
        uv_thread_join(&self->threads[i]);
    pthread_cond_destroy(&self->work);
}

sheaf_status sheaf_pool_lane_create(size_t threads, sheaf_lane **out) {
    static const sheaf_lane_class methods = {wake, join};
    SHEAF_SCOPED pool_lane *self =
        sheaf_object_create(sizeof *self + threads * sizeof(uv_thread_t), NULL);
    if (!self)
        return sheaf_no_memory();
    sheaf_lane_init(&self->lane, &methods);
    pthread_cond_init(&self->work, NULL);
    self->limit = threads;
    SHEAF_TRY(add_thread(self));
    *out = &SHEAF_TAKE(self)->lane;
    return SHEAF_OK;
}
