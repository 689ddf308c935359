/* An inbox runs completions on the host's thread. Its wake-up, a libuv handle or an eventfd, is
 * signalled only under the lock of an open inbox, so never after it has been closed. */
#include "sheaf/inbox.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "actors/future.h"
#include "actors/ring.h"

enum {
    COMPLETIONS_PER_DRAIN = 32
};

struct sheaf_inbox {
    uv_async_t wakeup; /* unless there is a descriptor; it holds a reference until it has closed */
    int descriptor;
    pthread_mutex_t lock;
    sheaf_ring pending, due;
    bool is_signalled; /* a drain is coming or under way, and will look at `due` */
    bool closed;
};

/* Its listener holds one reference, and the list that it is on holds another. */
typedef struct watch {
    sheaf_listener listener;
    sheaf_ring link;
    sheaf_inbox *inbox;
    sheaf_future *future;
    sheaf_completion completion;
    void *user_data;
} watch;

static sheaf_status closed_error(void) {
    static const sheaf_constant_error closed = {
        .error = {.code = SHEAF_CANCELLED, .message = "the inbox has closed"}};
    return (sheaf_status)&closed.error;
}

/* With the lock held. */
static void signal_if_due(sheaf_inbox *inbox) {
    if (inbox->is_signalled || inbox->closed || sheaf_ring_is_alone(&inbox->due))
        return;
    inbox->is_signalled = true;
    if (inbox->descriptor < 0)
        uv_async_send(&inbox->wakeup);
    else
        eventfd_write(inbox->descriptor, 1);
}

static void on_settled(sheaf_message *message) {
    watch *self = (watch *)message;
    sheaf_inbox *inbox = self->inbox;
    pthread_mutex_lock(&inbox->lock);
    if (!inbox->closed) {
        sheaf_ring_leave(&self->link);
        sheaf_ring_append(&inbox->due, &self->link);
        signal_if_due(inbox);
    }
    pthread_mutex_unlock(&inbox->lock);
    sheaf_release(self);
}

static void destroy_watch(void *object) {
    watch *self = object;
    sheaf_release(self->future);
    sheaf_release(self->inbox);
}

sheaf_status sheaf_inbox_watch(sheaf_inbox *inbox, sheaf_future *future,
                               sheaf_completion completion, void *user_data) {
    watch *self = completion ? sheaf_object_create(sizeof *self, destroy_watch) : NULL;
    if (!self) {
        sheaf_release(future);
        return completion ? sheaf_no_memory()
                          : sheaf_fail(SHEAF_INVALID, "a watch needs a completion");
    }
    *self = (watch){.listener.message.deliver = on_settled,
                    .inbox = sheaf_retain(inbox),
                    .future = future,
                    .completion = completion,
                    .user_data = user_data};
    pthread_mutex_lock(&inbox->lock);
    bool open = !inbox->closed;
    if (open)
        sheaf_ring_append(&inbox->pending, &((watch *)sheaf_retain(self))->link);
    pthread_mutex_unlock(&inbox->lock);
    if (!open) {
        sheaf_release(self);
        return closed_error();
    }
    sheaf_future_listen(future, &self->listener);
    return SHEAF_OK;
}

/* Completes the oldest of `watches`, one of the inbox's lists. False if it is empty. */
static bool complete_oldest(sheaf_inbox *inbox, sheaf_ring *watches) {
    pthread_mutex_lock(&inbox->lock);
    sheaf_ring *link = watches->next;
    sheaf_ring_leave(link);
    pthread_mutex_unlock(&inbox->lock);
    if (link == watches)
        return false;
    watch *self = SHEAF_CONTAINER(link, watch, link);
    if (sheaf_future_is_settled(self->future))
        self->completion(self->user_data, self->future->error, self->future->result);
    else
        self->completion(self->user_data, closed_error(), NULL);
    sheaf_release(self);
    return true;
}

void sheaf_inbox_drain(sheaf_inbox *inbox) {
    sheaf_retain(inbox); /* a completion may close it */
    eventfd_t count;
    if (inbox->descriptor >= 0)
        eventfd_read(inbox->descriptor, &count);
    for (int i = 0; i < COMPLETIONS_PER_DRAIN && complete_oldest(inbox, &inbox->due); i++)
        continue;
    pthread_mutex_lock(&inbox->lock);
    inbox->is_signalled = false;
    signal_if_due(inbox);
    pthread_mutex_unlock(&inbox->lock);
    sheaf_release(inbox);
}

static void on_wakeup(uv_async_t *wakeup) {
    sheaf_inbox_drain((sheaf_inbox *)wakeup);
}

static void on_wakeup_closed(uv_handle_t *wakeup) {
    sheaf_release(wakeup);
}

void sheaf_inbox_close(sheaf_inbox *inbox) {
    if (inbox->closed) /* by the call that is making this completion */
        return;
    pthread_mutex_lock(&inbox->lock);
    inbox->closed = true;
    pthread_mutex_unlock(&inbox->lock);
    while (complete_oldest(inbox, &inbox->due) || complete_oldest(inbox, &inbox->pending))
        continue;
    if (inbox->descriptor < 0)
        uv_close((uv_handle_t *)&inbox->wakeup, on_wakeup_closed);
    else
        close(inbox->descriptor);
    inbox->descriptor = -1;
    sheaf_release(inbox);
}

/* Returns 0, or an error of libuv's. */
static int open_wakeup(sheaf_inbox *inbox, uv_loop_t *loop) {
    if (!loop) {
        inbox->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        return inbox->descriptor < 0 ? uv_translate_sys_error(errno) : 0;
    }
    inbox->descriptor = -1;
    int failure = uv_async_init(loop, &inbox->wakeup, on_wakeup);
    if (!failure)
        sheaf_retain(inbox);
    return failure;
}

static sheaf_status open_inbox(uv_loop_t *loop, sheaf_inbox **out) {
    sheaf_inbox *inbox = sheaf_object_create(sizeof *inbox, NULL);
    if (!inbox)
        return sheaf_no_memory();
    pthread_mutex_init(&inbox->lock, NULL);
    sheaf_ring_init(&inbox->pending);
    sheaf_ring_init(&inbox->due);
    int failure = open_wakeup(inbox, loop);
    if (failure) {
        sheaf_release(inbox);
        return sheaf_fail(SHEAF_FAILED, "cannot open an inbox: %s", uv_strerror(failure));
    }
    *out = inbox;
    return SHEAF_OK;
}

sheaf_status sheaf_inbox_attach(uv_loop_t *loop, sheaf_inbox **out) {
    if (!loop)
        return sheaf_fail(SHEAF_INVALID, "an inbox cannot be attached to a NULL loop");
    return open_inbox(loop, out);
}

sheaf_status sheaf_inbox_create(sheaf_inbox **out) {
    return open_inbox(NULL, out);
}

int sheaf_inbox_descriptor(const sheaf_inbox *inbox) {
    return inbox->descriptor;
}
