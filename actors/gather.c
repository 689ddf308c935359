/* Waiting for many futures. They run concurrently; one listener goes from each to the next. */
#include "actors/future.h"

typedef struct gathering {
    sheaf_future future;
    sheaf_listener listener; /* holds a reference to the whole while it waits */
    sheaf_list *items;
    size_t done;
    sheaf_status error;
} gathering;

static void collect(gathering *self, void **item) {
    void *result = NULL;
    sheaf_status status = sheaf_future_outcome(*item, &result);
    sheaf_release(*item);
    *item = result;
    if (self->error)
        sheaf_release(status);
    else
        self->error = status;
}

static void advance(sheaf_message *message) {
    gathering *self = SHEAF_CONTAINER(message, gathering, listener);
    for (; self->done < self->items->count; self->done++) {
        void **item = &self->items->items[self->done];
        if (!sheaf_is_future(*item))
            continue;
        if (!sheaf_future_is_settled(*item)) {
            sheaf_future_listen(*item, &self->listener);
            return;
        }
        collect(self, item);
    }
    sheaf_future_settle(&self->future, self->error, self->items);
    sheaf_release(self);
}

sheaf_future *sheaf_future_gather_list(sheaf_list *items) {
    gathering *self = items ? (gathering *)sheaf_future_create(sizeof *self) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), items);
    self->listener.message.deliver = advance;
    self->items = items;
    sheaf_retain(self);
    advance(&self->listener.message);
    return &self->future;
}

sheaf_future *sheaf_futures_abandon(size_t count, sheaf_future *const *futures) {
    for (size_t i = 0; i < count; i++)
        sheaf_release(futures[i]);
    return sheaf_future_failed(sheaf_no_memory());
}

sheaf_future *sheaf_future_gather(size_t count, sheaf_future *const *futures) {
    sheaf_list *items = sheaf_list_create(count);
    if (!items)
        return sheaf_futures_abandon(count, futures);
    for (size_t i = 0; i < count; i++)
        items->items[i] = futures[i];
    return sheaf_future_gather_list(items);
}
