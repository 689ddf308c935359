/* What all lanes share: queueing turns, closing, and starting a thread. */
#include "actors/lane.h"

#include <fenv.h>
#include <signal.h>

/* Room for recursion to SHEAF_MAX_DEPTH, whatever stack limit the host runs under. */
enum {
    STACK_BYTES = 8 << 20
};

_Thread_local sheaf_lane *sheaf_running_lane;

void sheaf_lane_init(sheaf_lane *lane, const sheaf_lane_class *methods) {
    lane->methods = methods;
    pthread_mutex_init(&lane->lock, NULL);
}

static bool offer_under_lock(sheaf_lane *lane, sheaf_message *turn) {
    pthread_mutex_lock(&lane->lock);
    bool open = !atomic_load_explicit(&lane->closed, memory_order_relaxed);
    if (open) {
        sheaf_queue_push(&lane->turns, turn);
        sheaf_count_add(&lane->turn_count, 1);
        lane->methods->wake(lane);
    }
    pthread_mutex_unlock(&lane->lock);
    return open;
}

/* A lane's own thread needs neither the lock nor a wake-up, unless it would overtake a turn. */
bool sheaf_lane_offer(sheaf_lane *lane, sheaf_message *turn) {
    if (lane != sheaf_running_lane ||
        atomic_load_explicit(&lane->turn_count, memory_order_relaxed) ||
        atomic_load_explicit(&lane->closed, memory_order_relaxed))
        return offer_under_lock(lane, turn);
    sheaf_queue_push(&lane->ready, turn);
    sheaf_count_add(&lane->ready_count, 1);
    return true;
}

size_t sheaf_lane_depth(const sheaf_lane *lane) {
    return atomic_load_explicit(&lane->turn_count, memory_order_relaxed) +
           atomic_load_explicit(&lane->ready_count, memory_order_relaxed);
}

void sheaf_lane_close(sheaf_lane *lane) {
    pthread_mutex_lock(&lane->lock);
    if (!atomic_exchange(&lane->closed, true))
        lane->methods->wake(lane);
    pthread_mutex_unlock(&lane->lock);
}

void sheaf_lane_join(sheaf_lane *lane) {
    lane->methods->join(lane);
    sheaf_queue_deliver(&lane->turns);
    atomic_store(&lane->turn_count, 0);
}

/* A thread inherits its maker's signal mask and floating-point modes. With all signals blocked, the
 * host's handlers never run on our threads, and a write to a closed peer is an error rather than
 * SIGPIPE. With the default modes, the host's rounding, traps and flushing to zero change no
 * result. */
sheaf_status sheaf_thread_start(uv_thread_t *thread, void (*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    fenv_t modes;
    fegetenv(&modes);
    fesetenv(FE_DFL_ENV);
    uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = STACK_BYTES};
    int failure = uv_thread_create_ex(thread, &options, run, argument);
    fesetenv(&modes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return sheaf_fail(
            SHEAF_FAILED,
            "cannot start a thread: %s; use fewer threads, or raise `ulimit -u` or `-v`",
            uv_strerror(failure));
    return SHEAF_OK;
}
