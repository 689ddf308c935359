/* Promises and races: futures that the first of several outcomes settles. */
#include "actors/future.h"

struct sheaf_promise {
    sheaf_future *future;
    atomic_bool settled;
};

void sheaf_promise_settle(sheaf_promise *promise, sheaf_status status, void *result) {
    if (!atomic_exchange(&promise->settled, true)) {
        sheaf_future_settle(promise->future, status, result);
        return;
    }
    sheaf_release(status);
    sheaf_release(result);
}

static void destroy_promise(void *object) {
    static const sheaf_constant_error broken = {
        .error = {.code = SHEAF_CANCELLED, .message = "a promise was released without an outcome"}};
    sheaf_promise *promise = object;
    sheaf_promise_settle(promise, (sheaf_status)&broken.error, NULL);
    sheaf_release(promise->future);
}

/* A promise at the start of a zeroed object of `size` bytes, or NULL without memory. */
static void *create_promise(size_t size) {
    sheaf_future *future = sheaf_future_create(sizeof *future);
    sheaf_promise *promise = future ? sheaf_object_create(size, destroy_promise) : NULL;
    if (promise)
        promise->future = future;
    else
        sheaf_release(future);
    return promise;
}

sheaf_status sheaf_promise_create(sheaf_promise **out) {
    sheaf_promise *promise = create_promise(sizeof *promise);
    if (!promise)
        return sheaf_no_memory();
    *out = promise;
    return SHEAF_OK;
}

sheaf_future *sheaf_promise_future(const sheaf_promise *promise) {
    return sheaf_retain(promise->future);
}

typedef struct contender {
    sheaf_listener listener;
    sheaf_future *future;
    struct race *race; /* a reference, until it finishes */
} contender;

typedef struct race {
    sheaf_promise promise;
    contender contenders[];
} race;

static void on_contender_settled(sheaf_message *message) {
    const contender *self = (contender *)message;
    sheaf_promise_settle(&self->race->promise, sheaf_retain(self->future->error),
                         sheaf_retain(self->future->result));
    sheaf_release(self->future);
    sheaf_release(self->race);
}

sheaf_future *sheaf_future_race(size_t count, sheaf_future *const *futures) {
    if (!count)
        return sheaf_future_failed(sheaf_fail(SHEAF_INVALID, "a race needs at least one future"));
    race *self = create_promise(sizeof *self + count * sizeof(contender));
    if (!self)
        return sheaf_futures_abandon(count, futures);
    for (size_t i = 0; i < count; i++) {
        self->contenders[i] =
            (contender){{.message.deliver = on_contender_settled}, futures[i], sheaf_retain(self)};
        sheaf_future_listen(futures[i], &self->contenders[i].listener);
    }
    sheaf_future *first = sheaf_promise_future(&self->promise);
    sheaf_release(self);
    return first;
}
