/* Messages carry their own link, so sending one cannot fail. */
#ifndef SHEAF_ACTORS_QUEUE_H
#define SHEAF_ACTORS_QUEUE_H

#include <stddef.h>

/* A sender puts this first in a larger struct, which must last until it has been delivered. */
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

#endif
