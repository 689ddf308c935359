/* A lane runs the turns of the actors that have messages. Its driver, a libuv loop or a pool of
 * threads, has the lane as its first member. */
#ifndef SHEAF_ACTORS_LANE_H
#define SHEAF_ACTORS_LANE_H

#include <stddef.h>
#include <uv.h>

#include "base/assert.h"
#include "base/status.h"

/* Messages carry their own link, so sending one cannot fail. */

/* The first member of a larger struct, which must last until it has been delivered. */
typedef struct sheaf_message sheaf_message;
struct sheaf_message {
    void (*deliver)(sheaf_message *message);
    sheaf_message *next;
};

/* The struct of `type` whose `member` is at `pointer`. */
#define SHEAF_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* First in, first out. Starts as {0}. */
typedef struct sheaf_queue {
    sheaf_message *first, *last;
} sheaf_queue;

static inline void sheaf_queue_push(sheaf_queue *queue, sheaf_message *message) {
    message->next = NULL;
    if (queue->first)
        queue->last->next = message;
    else
        queue->first = message;
    queue->last = message;
}

static inline sheaf_message *sheaf_queue_pop(sheaf_queue *queue) {
    sheaf_message *message = queue->first;
    if (message)
        queue->first = message->next;
    return message;
}

static inline sheaf_queue sheaf_queue_take(sheaf_queue *queue) {
    sheaf_queue taken = *queue;
    queue->first = NULL;
    return taken;
}

/* The messages that are linked from `newest` back, oldest first. */
static inline sheaf_queue sheaf_queue_of_stack(sheaf_message *newest) {
    sheaf_queue queue = {.last = newest};
    while (newest) {
        sheaf_message *older = newest->next;
        newest->next = queue.first;
        queue.first = newest;
        newest = older;
    }
    return queue;
}

/* Also delivers what is pushed meanwhile. */
static inline void sheaf_queue_deliver(sheaf_queue *queue) {
    for (sheaf_message *message; (message = sheaf_queue_pop(queue));)
        message->deliver(message);
}

typedef struct sheaf_lane sheaf_lane;

typedef struct sheaf_lane_class {
    /* Called with the lock held, when a turn is queued or the lane closes. */
    void (*wake)(sheaf_lane *lane);
    /* Returns once the closed lane's threads have ended. */
    void (*join)(sheaf_lane *lane);
} sheaf_lane_class;

struct sheaf_lane {
    const sheaf_lane_class *methods;
    pthread_mutex_t lock;
    sheaf_queue turns;
    atomic_size_t turn_count; /* written under the lock, like `closed` */
    atomic_bool closed;

    /* Turns that come before those, and that only a loop's own thread touches. */
    sheaf_queue ready;
    atomic_size_t ready_count;
};

/* One thread with its own libuv loop, for work that never blocks. */
SHEAF_MUST_USE sheaf_status sheaf_loop_lane_create(sheaf_lane **out);

/* How many of them fit in half of the descriptors that the process may open. At least 1. */
size_t sheaf_loop_lane_room(void);

/* The loop of such a lane, for its own turns. They must close their handles before it can end. */
uv_loop_t *sheaf_lane_loop(sheaf_lane *lane);

/* Has `message` delivered on such a lane after a time, or when it closes. A lane has one alarm.
 * False, with nothing done, unless this is a turn of that lane and the lane is open. */
bool sheaf_loop_lane_set_alarm(sheaf_lane *lane, sheaf_message *message, uint64_t milliseconds);

/* Whether this is the thread of the loop lane that owns `loop`. For assertions. */
bool sheaf_is_on_loop(const uv_loop_t *loop);

/* Up to `threads` threads, started as they are needed, for work that may block. */
SHEAF_MUST_USE sheaf_status sheaf_pool_lane_create(size_t threads, sheaf_lane **out);

/* Says that this thread's turn will not block again. It then takes the next turn that it queues on
 * its own pool, which saves waking another thread. */
void sheaf_pool_lane_end_turn(void);

/* Queues a turn. False if the lane has closed, which leaves the turn to the caller. */
bool sheaf_lane_offer(sheaf_lane *lane, sheaf_message *turn);

/* The turns that wait. Any thread. */
size_t sheaf_lane_depth(const sheaf_lane *lane);

/* From now on the lane's actors refuse their messages. Close every lane before joining any, so that
 * none keeps working for one that has stopped. */
void sheaf_lane_close(sheaf_lane *lane);

/* Waits for a closed lane's threads, then takes the turns that they left. */
void sheaf_lane_join(sheaf_lane *lane);

/* For implementations. */

/* The loop lane whose turns this thread is taking, or NULL. */
extern _Thread_local sheaf_lane *sheaf_running_lane;

/* For a count that has one writer at a time, and so needs no locked instruction. */
static inline void sheaf_count_add(atomic_size_t *count, ptrdiff_t change) {
    size_t before = atomic_load_explicit(count, memory_order_relaxed);
    atomic_store_explicit(count, before + (size_t)change, memory_order_release);
}

void sheaf_lane_init(sheaf_lane *lane, const sheaf_lane_class *methods);
SHEAF_MUST_USE sheaf_status sheaf_thread_start(uv_thread_t *thread, void (*run)(void *),
                                               void *argument);

#endif
