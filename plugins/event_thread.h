/* A thread with a libuv loop, for a plug-in whose library has sockets of its own. */
#ifndef SHEAF_PLUGINS_EVENT_THREAD_H
#define SHEAF_PLUGINS_EVENT_THREAD_H

#include <sheaf/base.h>
#include <uv.h>

typedef struct event_thread event_thread;

/* It lives in its sender's memory, so that sending cannot fail. */
typedef struct event_message {
    void (*deliver)(void *state, uv_loop_t *loop);
    void *state;
    struct event_message *next;
} event_message;

sheaf_status event_thread_start(event_thread **out);

/* On any thread. Messages arrive in order. One may be sent again once its delivery has begun. */
void event_thread_send(event_thread *self, event_message *message);

/* Waits until the messages that were sent before have been delivered, unless it is on the thread.
 */
void event_thread_flush(event_thread *self);

/* On any thread, its own too, once its users have closed their handles. It may be NULL. */
void event_thread_stop(event_thread *self);

#endif
