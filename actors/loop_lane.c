/* A lane that is one thread running a libuv loop. */
#include "actors/lane.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* A poll of the loop costs system calls, and even reading the time costs as much as a turn. */
enum {
    NANOSECONDS_PER_POLL = 500000,
    TURNS_PER_READING = 32
};

/* Those of a loop, and the pipe that libuv opens along with the first loop of a process. */
enum {
    LOOP_DESCRIPTORS = 4,
    FIRST_LOOP_DESCRIPTORS = LOOP_DESCRIPTORS + 2
};

typedef struct loop_lane {
    sheaf_lane lane;
    uv_loop_t loop;
    uv_async_t wakeup;
    uv_timer_t timer;
    sheaf_message *alarm; /* or NULL */
    uv_thread_t thread;
    bool awake; /* under the lock: the thread will look at the queue again without a wake-up */
} loop_lane;

/* The wake-up is sent only under the lock of an open lane, or by closing it. So it cannot be sent
 * after the thread has seen `closed` under that lock and closed the handle. */
static void wake(sheaf_lane *lane) {
    loop_lane *self = (loop_lane *)lane;
    if (!self->awake)
        uv_async_send(&self->wakeup);
    self->awake = true;
}

static void on_timer(uv_timer_t *timer) {
    loop_lane *self = timer->data;
    sheaf_message *alarm = SHEAF_TAKE(self->alarm);
    sheaf_lane *before = sheaf_running_lane;
    sheaf_running_lane = &self->lane;
    if (alarm)
        alarm->deliver(alarm);
    sheaf_running_lane = before;
}

bool sheaf_loop_lane_set_alarm(sheaf_lane *lane, sheaf_message *message, uint64_t milliseconds) {
    loop_lane *self = (loop_lane *)lane;
    if (lane != sheaf_running_lane || atomic_load_explicit(&lane->closed, memory_order_relaxed))
        return false;
    SHEAF_ASSERT(!self->alarm);
    self->alarm = message;
    uv_timer_start(&self->timer, on_timer, milliseconds, 0);
    return true;
}

static void close_handles(loop_lane *self) {
    on_timer(&self->timer);
    uv_close((uv_handle_t *)&self->timer, NULL);
    uv_close((uv_handle_t *)&self->wakeup, NULL);
}

/* Makes the queued turns ready, and returns whether there were any. */
static bool refill(loop_lane *self) {
    sheaf_lane *lane = &self->lane;
    pthread_mutex_lock(&lane->lock);
    bool closed = atomic_load_explicit(&lane->closed, memory_order_relaxed);
    lane->ready = sheaf_queue_take(&lane->turns);
    sheaf_count_add(&lane->ready_count, (ptrdiff_t)atomic_exchange(&lane->turn_count, 0));
    bool busy = self->awake = lane->ready.first != NULL;
    pthread_mutex_unlock(&lane->lock);
    if (closed && !busy)
        close_handles(self);
    return busy;
}

/* Returns whether there may be more. */
static bool take_turns(loop_lane *self) {
    for (int i = 0; i < TURNS_PER_READING; i++) {
        if (!self->lane.ready.first && !refill(self))
            return false;
        sheaf_message *turn = sheaf_queue_pop(&self->lane.ready);
        sheaf_count_add(&self->lane.ready_count, -1);
        turn->deliver(turn);
    }
    return true;
}

static void on_wakeup(uv_async_t *wakeup) {
    loop_lane *self = wakeup->data;
    uint64_t next_poll = uv_hrtime() + NANOSECONDS_PER_POLL;
    sheaf_running_lane = &self->lane;
    bool busy;
    do
        busy = take_turns(self);
    while (busy && uv_hrtime() < next_poll);
    sheaf_running_lane = NULL;
    if (busy)
        uv_async_send(wakeup);
}

static void finish_loop(loop_lane *self) {
    uv_run(&self->loop, UV_RUN_DEFAULT);
    uv_loop_close(&self->loop);
}

static void run_loop(void *argument) {
    pthread_setname_np(pthread_self(), "sheaf-lane");
    finish_loop(argument);
}

uv_loop_t *sheaf_lane_loop(sheaf_lane *lane) {
    return &((loop_lane *)lane)->loop;
}

bool sheaf_is_on_loop(const uv_loop_t *loop) {
    return pthread_equal(SHEAF_CONTAINER(loop, loop_lane, loop)->thread, pthread_self());
}

static void join(sheaf_lane *lane) {
    uv_thread_join(&((loop_lane *)lane)->thread);
}

size_t sheaf_loop_lane_room(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return SIZE_MAX;
    size_t room = limit.rlim_cur / 2 / LOOP_DESCRIPTORS;
    return room ? room : 1;
}

/* libuv aborts if it cannot open that pipe, and when it closes a descriptor below 3. So check that
 * enough descriptors are free, and keep any that land on a closed standard stream, where reads and
 * writes still fail as before. Returns 0, or a libuv error. */
static int check_descriptors(void) {
    int spare[FIRST_LOOP_DESCRIPTORS], count = 0, failure = 0;
    while (count < FIRST_LOOP_DESCRIPTORS && !failure) {
        int descriptor = open("/", O_PATH | O_CLOEXEC);
        if (descriptor < 0)
            failure = uv_translate_sys_error(errno);
        else if (descriptor > STDERR_FILENO)
            spare[count++] = descriptor;
    }
    while (count)
        close(spare[--count]);
    return failure;
}

static sheaf_status open_loop(loop_lane *self) {
    int failure = check_descriptors();
    if (!failure)
        failure = uv_loop_init(&self->loop);
    if (!failure) {
        failure = uv_async_init(&self->loop, &self->wakeup, on_wakeup);
        if (failure)
            uv_loop_close(&self->loop);
    }
    self->wakeup.data = self;
    if (failure)
        return sheaf_fail(SHEAF_FAILED, "cannot open an event loop: %s%s", uv_strerror(failure),
                          failure == UV_EMFILE ? "; raise `ulimit -n`, or use fewer threads" : "");
    return SHEAF_OK;
}

static sheaf_status start(loop_lane *self) {
    SHEAF_TRY(open_loop(self));
    uv_timer_init(&self->loop, &self->timer);
    self->timer.data = self;
    sheaf_status status = sheaf_thread_start(&self->thread, run_loop, self);
    if (status) {
        close_handles(self);
        finish_loop(self);
    }
    return status;
}

sheaf_status sheaf_loop_lane_create(sheaf_lane **out) {
    static const sheaf_lane_class methods = {wake, join};
    SHEAF_SCOPED loop_lane *self = sheaf_object_create(sizeof *self, NULL);
    if (!self)
        return sheaf_no_memory();
    sheaf_lane_init(&self->lane, &methods);
    SHEAF_TRY(start(self));
    *out = &SHEAF_TAKE(self)->lane;
    return SHEAF_OK;
}
