#include "event_thread.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

/* The thread frees it. */
struct event_thread {
    pthread_t id;
    uv_loop_t loop;
    uv_async_t wake;
    event_message stop;
    pthread_mutex_t lock; /* for the rest */
    event_message *first, **last;
};

static void deliver_all(uv_async_t *wake) {
    event_thread *self = wake->data;
    pthread_mutex_lock(&self->lock);
    event_message *next = self->first;
    self->first = NULL;
    self->last = &self->first;
    pthread_mutex_unlock(&self->lock);
    while (next) {
        event_message message = *next;
        next = message.next;
        message.deliver(message.state, &self->loop);
    }
}

/* The lock covers the wake-up too, or the thread could end in the middle of it. */
void event_thread_send(event_thread *self, event_message *message) {
    pthread_mutex_lock(&self->lock);
    message->next = NULL;
    *self->last = message;
    self->last = &message->next;
    uv_async_send(&self->wake);
    pthread_mutex_unlock(&self->lock);
}

static void post(void *semaphore, uv_loop_t *loop) {
    (void)loop;
    sem_post(semaphore);
}

void event_thread_flush(event_thread *self) {
    if (pthread_equal(self->id, pthread_self()))
        return;
    sem_t reached;
    sem_init(&reached, 0, 0);
    event_message last = {.deliver = post, .state = &reached};
    event_thread_send(self, &last);
    while (sem_wait(&reached))
        continue;
    sem_destroy(&reached);
}

static void close_wake(void *state, uv_loop_t *loop) {
    (void)loop;
    uv_close((uv_handle_t *)&((event_thread *)state)->wake, NULL);
}

static void *run(void *state) {
    event_thread *self = state;
    uv_run(&self->loop, UV_RUN_DEFAULT);
    uv_loop_close(&self->loop);
    pthread_mutex_destroy(&self->lock);
    free(self);
    return NULL;
}

/* Signals are the host's business, so the thread takes none. */
static int create_thread(event_thread *self) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&self->id, NULL, run, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return uv_translate_sys_error(error);
}

static sheaf_status cannot_start(int error) {
    return sheaf_fail(SHEAF_FAILED, "cannot start a thread: %s", uv_strerror(error));
}

sheaf_status event_thread_start(event_thread **out) {
    event_thread *self = calloc(1, sizeof *self);
    int error = self ? uv_loop_init(&self->loop) : UV_ENOMEM;
    if (error) {
        free(self);
        return cannot_start(error);
    }
    pthread_mutex_init(&self->lock, NULL);
    self->last = &self->first;
    self->wake.data = self;
    self->stop = (event_message){.deliver = close_wake, .state = self};
    if (!(error = uv_async_init(&self->loop, &self->wake, deliver_all)) &&
        (error = create_thread(self)))
        close_wake(self, &self->loop);
    if (!error) {
        *out = self;
        return SHEAF_OK;
    }
    run(self);
    return cannot_start(error);
}

void event_thread_stop(event_thread *self) {
    if (!self)
        return;
    pthread_t id = self->id;
    event_thread_send(self, &self->stop);
    if (pthread_equal(id, pthread_self()))
        pthread_detach(id);
    else
        pthread_join(id, NULL);
}
