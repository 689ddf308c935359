#include "actors/lane.h"

#include <signal.h>

/* Room for recursion to SHEAF_MAX_DEPTH, whatever stack limit the host runs under. */
enum {
    STACK_BYTES = 8 << 20
};

void sheaf_lane_init(sheaf_lane *lane, const sheaf_lane_class *methods) {
    lane->methods = methods;
    pthread_mutex_init(&lane->lock, NULL);
}

bool sheaf_lane_offer(sheaf_lane *lane, sheaf_message *turn) {
    pthread_mutex_lock(&lane->lock);
    bool open = !atomic_load_explicit(&lane->closed, memory_order_relaxed);
    if (open) {
        sheaf_queue_push(&lane->turns, turn);
        lane->methods->wake(lane);
    }
    pthread_mutex_unlock(&lane->lock);
    return open;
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
}

/* A thread inherits its maker's mask. With all signals blocked, the host's handlers never run on
 * our threads, and a write to a closed peer is an error rather than SIGPIPE. */
sheaf_status sheaf_thread_start(uv_thread_t *thread, void (*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    uv_thread_options_t options = {.flags = UV_THREAD_HAS_STACK_SIZE, .stack_size = STACK_BYTES};
    int failure = uv_thread_create_ex(thread, &options, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        return sheaf_fail(SHEAF_FAILED, "cannot start a thread: %s", uv_strerror(failure));
    return SHEAF_OK;
}
