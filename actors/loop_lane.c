/* A lane that is one thread running a libuv loop. */
#include "actors/lane.h"

/* Batches of turns between two polls of the loop, each of which costs two system calls. */
enum {
    BATCHES_PER_POLL = 128
};

typedef struct loop_lane {
    sheaf_lane lane;
    uv_loop_t loop;
    uv_async_t alarm;
    uv_thread_t thread;
    bool awake; /* under the lock: the thread will look at the queue again without an alarm */
} loop_lane;

/* The alarm is only ever sent under the lock of an open lane, or by closing it, so it cannot be
 * sent after the thread has seen `closed` under that lock and closed the handle. */
static void wake(sheaf_lane *lane) {
    loop_lane *self = (loop_lane *)lane;
    if (!self->awake)
        uv_async_send(&self->alarm);
    self->awake = true;
}

/* Returns whether there may be more. */
static bool run_batch(loop_lane *self) {
    pthread_mutex_lock(&self->lane.lock);
    bool closed = atomic_load_explicit(&self->lane.closed, memory_order_relaxed);
    sheaf_queue batch = sheaf_queue_take(&self->lane.turns);
    bool busy = self->awake = batch.first != NULL;
    pthread_mutex_unlock(&self->lane.lock);
    sheaf_queue_deliver(&batch);
    if (closed)
        uv_close((uv_handle_t *)&self->alarm, NULL);
    return busy && !closed;
}

static void on_alarm(uv_async_t *alarm) {
    for (int i = 0; i < BATCHES_PER_POLL; i++)
        if (!run_batch(alarm->data))
            return;
    uv_async_send(alarm);
}

static void run_loop(void *argument) {
    loop_lane *self = argument;
    uv_run(&self->loop, UV_RUN_DEFAULT);
    uv_loop_close(&self->loop);
}

static void join(sheaf_lane *lane) {
    uv_thread_join(&((loop_lane *)lane)->thread);
}

static sheaf_status open_loop(loop_lane *self) {
    int failure = uv_loop_init(&self->loop);
    if (!failure) {
        failure = uv_async_init(&self->loop, &self->alarm, on_alarm);
        if (failure)
            uv_loop_close(&self->loop);
    }
    self->alarm.data = self;
    if (failure)
        return sheaf_fail(SHEAF_FAILED, "cannot open an event loop: %s", uv_strerror(failure));
    return SHEAF_OK;
}

static sheaf_status start(loop_lane *self) {
    SHEAF_TRY(open_loop(self));
    sheaf_status status = sheaf_thread_start(&self->thread, run_loop, self);
    if (status) {
        uv_close((uv_handle_t *)&self->alarm, NULL);
        run_loop(self);
    }
    return status;
}

sheaf_status sheaf_loop_lane_create(sheaf_lane **out) {
    static const sheaf_lane_class methods = {wake, join};
    loop_lane *self = sheaf_object_create(sizeof *self, NULL);
    if (!self)
        return sheaf_no_memory();
    sheaf_lane_init(&self->lane, &methods);
    sheaf_status status = start(self);
    if (status)
        sheaf_release(self);
    else
        *out = &self->lane;
    return status;
}
