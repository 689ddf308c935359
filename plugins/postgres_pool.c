/* A stack of connections. Those that nobody has needed for a whole period are closed. */
#include "postgres_pool.h"

#include <stdlib.h>

enum {
    MOST_IDLE = 64,
    PERIOD_MILLISECONDS = 1000
};

struct postgres_pool {
    uv_timer_t timer; /* has no loop until a connection is put */
    event_message close;
    size_t count, unneeded; /* the second is the least count in this period */
    PGconn *idle[MOST_IDLE];
};

postgres_pool *postgres_pool_create(void) {
    return calloc(1, sizeof(postgres_pool));
}

PGconn *postgres_pool_take(postgres_pool *self) {
    if (!self->count)
        return NULL;
    self->unneeded -= self->unneeded == self->count;
    return self->idle[--self->count];
}

static void close_some(postgres_pool *self, size_t count) {
    while (count--)
        PQfinish(postgres_pool_take(self));
}

static void end_period(uv_timer_t *timer) {
    postgres_pool *self = timer->data;
    close_some(self, self->unneeded);
    self->unneeded = self->count;
    if (!self->count)
        uv_timer_stop(timer);
}

void postgres_pool_put(postgres_pool *self, uv_loop_t *loop, PGconn *connection) {
    close_some(self, self->count == MOST_IDLE);
    self->idle[self->count++] = connection;
    if (!self->timer.loop)
        uv_timer_init(loop, &self->timer);
    self->timer.data = self;
    if (!uv_is_active((uv_handle_t *)&self->timer))
        uv_timer_start(&self->timer, end_period, PERIOD_MILLISECONDS, PERIOD_MILLISECONDS);
}

static void free_pool(uv_handle_t *timer) {
    free(timer->data);
}

static void on_close(void *state, uv_loop_t *loop) {
    (void)loop;
    postgres_pool *self = state;
    close_some(self, self->count);
    if (self->timer.loop)
        uv_close((uv_handle_t *)&self->timer, free_pool);
    else
        free(self);
}

void postgres_pool_destroy(postgres_pool *self, event_thread *thread) {
    self->close = (event_message){.deliver = on_close, .state = self};
    event_thread_send(thread, &self->close);
}
