/* Turns a backend's cursor into a sequence. An I/O thread reads one chunk of elements while the
 * lane works through the one before, and reads no further until it is asked: that is the
 * backpressure. An asynchronous cursor needs no thread, and each of its elements is a chunk.
 *
 * In a pass, the first reader's cursor is opened ahead of it, and reads two chunks. No reader ever
 * waits for the place that this takes: one that comes first opens its own cursor. */
#include "base/options.h"
#include "executors/data/backend.h"
#include "executors/data/fetch_group.h"
#include "executors/runtime/io_pool.h"
#include "executors/runtime/runtime.h"

/* A chunk ends at whichever of these comes first, so small elements share a trip between threads,
 * and large or slow ones do not wait for each other. */
enum {
    CHUNK_ELEMENTS = 64,
    CHUNK_BYTES = SHEAF_CURSOR_AHEAD_BYTES / 2,
    CHUNK_NANOSECONDS = 1000000
};

typedef struct stream {
    sheaf_stream_definition definition;
    sheaf_runtime *runtime;
    sheaf_value *reference;
} stream;

/* An error comes after the elements before it, so it shows only to a reader that gets that far. */
typedef struct chunk {
    size_t count;
    sheaf_value *elements[CHUNK_ELEMENTS];
    bool is_last;
    sheaf_status error;
} chunk;

/* The backend's side of a reader. A cursor that blocks is opened, read and released on the actor.
 * The reader does those itself for an asynchronous one, which has an actor only if it is opened
 * ahead, and is then released there. */
typedef struct producer {
    sheaf_message close_message;
    sheaf_actor *actor;
    stream *stream;
    sheaf_context *context;
    void *cursor;
    atomic_bool opened, is_reading, is_closed;
} producer;

typedef struct reader {
    sheaf_cursor cursor;
    stream *stream;
    producer *producer; /* made by the first read, which knows the context */
    chunk *current;
    size_t next;
    sheaf_future *coming, *following; /* chunks; the second only if it was opened ahead */
    bool is_ahead;                    /* and its reader has not yet asked for anything */
} reader;

/* An object: a stream's reader that is opened ahead, from when it is queued until it is claimed. */
typedef struct first_reader {
    stream *stream;
    sheaf_fetch_group *group;
    sheaf_context *context;
    sheaf_actor *lane;
    sheaf_limiter *places;  /* the executor's, beside the group's */
    sheaf_promise *vacated; /* gives those up */
    atomic_bool has_place;
    _Atomic(void *) reader; /* NULL until it is opened; this struct once it is claimed */
} first_reader;

/* An object: the state of the sequence. */
typedef struct sequence_state {
    stream *stream;
    first_reader *first; /* or NULL */
} sequence_state;

static void destroy_chunk(void *object) {
    chunk *self = object;
    sheaf_values_clear(self->elements, self->count);
    sheaf_release(self->error);
}

static sheaf_status expect_reader(const producer *self) {
    return self->is_closed ? sheaf_fail(SHEAF_CANCELLED, "the reader has left") : SHEAF_OK;
}

/* The reader sets `is_closed` and then looks at `is_reading`, and this does the reverse. So a read
 * either is cancelled or does not begin. */
static sheaf_status begin_read(producer *self) {
    const sheaf_stream_definition *definition = &self->stream->definition;
    SHEAF_TRY(sheaf_context_check(self->context));
    SHEAF_TRY(expect_reader(self));
    if (!self->opened)
        SHEAF_TRY(definition->open((void *)definition->source, self->context, &self->cursor));
    self->opened = true;
    self->is_reading = true;
    return expect_reader(self);
}

static sheaf_status add_element(const producer *self, chunk *into, const sheaf_value *element) {
    into->is_last = !element;
    if (!element)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_check_fetched(element, self->stream->reference->data.type->element));
    into->elements[into->count++] = sheaf_retain(element);
    return SHEAF_OK;
}

/* Takes both. */
static sheaf_future *end_read(producer *self, chunk *filled, sheaf_status status) {
    self->is_reading = false;
    if (!filled)
        return sheaf_future_failed(status ? status : sheaf_no_memory());
    filled->error = sheaf_annotate_safe(status, "%s", self->stream->reference->data.uri);
    filled->is_last = filled->is_last || filled->error;
    return sheaf_future_of(SHEAF_OK, filled);
}

static chunk *create_chunk(void) {
    return sheaf_object_create(sizeof(chunk), destroy_chunk);
}

static sheaf_status fill(producer *self, chunk *into) {
    SHEAF_ASSERT(sheaf_is_on_actor(self->actor));
    const sheaf_stream_definition *definition = &self->stream->definition;
    SHEAF_TRY(begin_read(self));
    uint64_t until = uv_hrtime() + CHUNK_NANOSECONDS, bytes = 0;
    do {
        SHEAF_SCOPED sheaf_value *element = NULL;
        SHEAF_TRY(definition->next(self->cursor, &element));
        SHEAF_TRY(add_element(self, into, element));
        bytes += element ? sheaf_value_bytes(element) : 0;
    } while (!into->is_last && !self->is_closed && into->count < CHUNK_ELEMENTS &&
             bytes < CHUNK_BYTES && uv_hrtime() < until);
    return SHEAF_OK;
}

static sheaf_future *read_chunk(void *state, void *unused) {
    (void)unused;
    producer *self = state;
    sheaf_account *account;
    SHEAF_TRY_ASYNC(sheaf_context_account(self->context, self->stream->runtime, &account));
    chunk *fresh = create_chunk();
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_status status = fresh ? fill(self, fresh) : SHEAF_OK;
    sheaf_account_enter(before);
    return end_read(self, fresh, status);
}

static sheaf_future *accept_element(void *state, void *element) {
    chunk *fresh = create_chunk();
    return end_read(state, fresh, fresh ? add_element(state, fresh, element) : SHEAF_OK);
}

static sheaf_future *accept_error(void *state, sheaf_status error) {
    return end_read(state, create_chunk(), sheaf_retain(error));
}

static sheaf_future *read_element(producer *self) {
    sheaf_status status = begin_read(self);
    sheaf_future *element =
        status ? sheaf_future_failed(status) : self->stream->definition.read(self->cursor);
    element = sheaf_future_from_host(element, "the cursor");
    return sheaf_future_catch(sheaf_future_then(element, NULL, accept_element, self), accept_error,
                              self);
}

static void destroy_producer(void *object) {
    producer *self = object;
    sheaf_release(self->actor);
    sheaf_release(self->stream);
    sheaf_release(self->context);
}

static void close_producer(sheaf_message *close_message) {
    producer *self = (producer *)close_message;
    sheaf_release(self->cursor);
    sheaf_release(self);
}

static sheaf_status open_producer(reader *self, const sheaf_context *context,
                                  const sheaf_actor *lane) {
    producer *made = self->producer = sheaf_object_create(sizeof *made, destroy_producer);
    if (!made)
        return sheaf_no_memory();
    *made = (producer){{.deliver = close_producer},
                       .stream = sheaf_retain(self->stream),
                       .context = sheaf_retain(context)};
    if (self->stream->definition.next)
        return sheaf_actor_create(self->stream->runtime->io, &made->actor);
    made->actor = sheaf_retain(lane);
    return SHEAF_OK;
}

static void leave_producer(producer *self) {
    if (atomic_exchange(&self->is_closed, true))
        return;
    if (self->is_reading && self->stream->definition.cancel)
        self->stream->definition.cancel(self->cursor);
    sheaf_retain(self);
    if (self->actor)
        sheaf_actor_post(self->actor, &self->close_message);
    else
        close_producer(&self->close_message);
}

static void drop_producer(reader *self) {
    if (self->producer)
        leave_producer(self->producer);
    sheaf_release(SHEAF_TAKE(self->producer));
    sheaf_release(SHEAF_TAKE(self->coming));
    sheaf_release(SHEAF_TAKE(self->following));
}

static sheaf_future *ask_for_chunk(producer *from) {
    sheaf_runtime *runtime = from->stream->runtime;
    return from->stream->definition.next
               ? sheaf_io_pool_run(runtime, from->context, from->actor, read_chunk, from)
               : read_element(from);
}

/* Takes `coming`. */
static void await_chunk(reader *self, const sheaf_machine *machine, sheaf_future *coming) {
    self->coming = sheaf_context_guard(machine->context, self->stream->runtime, coming);
}

/* The other cursors that were opened ahead may have been in its way. */
static bool deserves_second_try(const reader *self) {
    const chunk *first = self->coming->result;
    sheaf_code code = sheaf_status_code(first && !first->count ? first->error : SHEAF_OK);
    return !self->current && self->following &&
           (code == SHEAF_OVER_BUDGET || code == SHEAF_BUSY || code == SHEAF_UNAVAILABLE);
}

static sheaf_status take_chunk(reader *self, sheaf_machine *machine) {
    if (self->is_ahead)
        await_chunk(self, machine, self->coming);
    self->is_ahead = false;
    if (!self->coming) {
        drop_producer(self);
        SHEAF_TRY(open_producer(self, machine->context, NULL));
        await_chunk(self, machine, ask_for_chunk(self->producer));
    }
    if (!sheaf_future_is_settled(self->coming)) {
        machine->awaited = sheaf_retain(self->coming);
        return sheaf_suspended();
    }
    SHEAF_TRY(sheaf_future_outcome(self->coming, NULL));
    if (deserves_second_try(self)) {
        drop_producer(self);
        return SHEAF_OK;
    }
    sheaf_release(self->current);
    self->current = sheaf_retain(self->coming->result);
    self->next = 0;
    sheaf_release(SHEAF_TAKE(self->coming));
    if (!self->current->is_last)
        await_chunk(self, machine,
                    self->following ? SHEAF_TAKE(self->following) : ask_for_chunk(self->producer));
    return SHEAF_OK;
}

static sheaf_status next_element(sheaf_cursor *cursor, sheaf_machine *machine,
                                 sheaf_value **leaves) {
    reader *self = (reader *)cursor;
    while (!self->current || (self->next == self->current->count && !self->current->is_last))
        SHEAF_TRY(take_chunk(self, machine));
    if (self->next < self->current->count) {
        sheaf_value **element = &self->current->elements[self->next++];
        sheaf_value_share_leaves(*element, leaves);
        sheaf_values_clear(element, 1);
        return SHEAF_OK;
    }
    cursor->ended = !self->current->error;
    return sheaf_retain(self->current->error);
}

static void destroy_reader(void *object) {
    reader *self = object;
    drop_producer(self);
    sheaf_release(self->current);
    sheaf_release(self->stream);
}

/* NULL if there is no memory. */
static reader *create_reader(const stream *source) {
    reader *self = sheaf_object_create(sizeof *self, destroy_reader);
    if (self)
        *self = (reader){{.next = next_element}, .stream = sheaf_retain(source)};
    return self;
}

/* Gives the reader that was opened ahead, or NULL. None is opened afterwards. */
static reader *claim(first_reader *self) {
    void *opened = self ? atomic_exchange(&self->reader, self) : NULL;
    if (self)
        sheaf_promise_settle(self->vacated, SHEAF_OK, NULL);
    return opened == self ? NULL : opened;
}

static sheaf_status open_reader(const sheaf_value *sequence, sheaf_cursor **out) {
    const sequence_state *state = sequence->sequence.state;
    reader *self = claim(state->first);
    if (!self && !(self = create_reader(state->stream)))
        return sheaf_no_memory();
    *out = &self->cursor;
    return SHEAF_OK;
}

static sheaf_future *read_second(void *from, void *first) {
    return ((const chunk *)first)->is_last ? sheaf_future_ready(first) : ask_for_chunk(from);
}

/* A short stream needs neither its cursor nor its place any more. The state lists its producer and
 * the promise. */
static sheaf_future *close_if_short(void *state, void *second) {
    const sheaf_list *both = state;
    if (((const chunk *)second)->is_last) {
        leave_producer(both->items[0]);
        sheaf_promise_settle(both->items[1], SHEAF_OK, NULL);
    }
    return sheaf_future_ready(second);
}

static sheaf_future *open_ahead(void *state, void *unused) {
    (void)unused;
    first_reader *self = state;
    self->has_place = true;
    const sheaf_stream_definition *definition = &self->stream->definition;
    if (self->reader || !self->group->may_open_ahead ||
        (definition->has_room && !definition->has_room((void *)definition->source)))
        return sheaf_future_ready(NULL);
    SHEAF_SCOPED reader *opened = create_reader(self->stream);
    SHEAF_SCOPED sheaf_list *both = sheaf_list_create(2);
    if (!opened || !both)
        return sheaf_future_ready(NULL);
    SHEAF_TRY_ASYNC(open_producer(opened, self->context, self->lane));
    self->group->has_opened_ahead = opened->is_ahead = true;
    both->items[0] = sheaf_retain(opened->producer);
    both->items[1] = sheaf_retain(self->vacated);
    opened->coming = ask_for_chunk(opened->producer);
    sheaf_future *second =
        sheaf_future_then(sheaf_retain(opened->coming), self->lane, read_second, opened->producer);
    opened->following = sheaf_future_then(second, NULL, close_if_short, both);
    if (atomic_compare_exchange_strong(&self->reader, &(void *){NULL}, opened))
        opened = NULL;
    return sheaf_promise_future(self->vacated);
}

/* Another call may keep all the places for long, and the queue must not grow meanwhile. */
static sheaf_future *stop_waiting(void *state, void *unused) {
    (void)unused;
    const first_reader *self = state;
    if (!self->has_place)
        sheaf_limiter_withdraw(self->places, sheaf_context_tenant(self->context), self);
    return sheaf_future_ready(NULL);
}

static sheaf_future *wait_for_place(void *state, void *unused) {
    (void)unused;
    const first_reader *self = state;
    if (self->reader)
        return sheaf_future_ready(NULL);
    sheaf_future *done = sheaf_limiter_run(self->places, sheaf_context_tenant(self->context),
                                           self->lane, open_ahead, self);
    sheaf_release(sheaf_future_then(sheaf_promise_future(self->vacated), NULL, stop_waiting, self));
    return done;
}

static void destroy_first_reader(void *object) {
    first_reader *self = object;
    sheaf_release(self->stream);
    sheaf_release(self->group);
    sheaf_release(self->context);
    sheaf_release(self->lane);
    sheaf_release(self->places);
    sheaf_release(self->vacated);
}

static sheaf_status queue_first_reader(const sheaf_whole_fetch *fetch, sequence_state *state) {
    SHEAF_SCOPED first_reader *self = sheaf_object_create(sizeof *self, destroy_first_reader);
    if (!self)
        return sheaf_no_memory();
    *self = (first_reader){sheaf_retain(state->stream), sheaf_retain(fetch->grouped->fetch_group),
                           .lane = sheaf_retain(fetch->executor->actor),
                           .places = sheaf_retain(fetch->cursors)};
    SHEAF_TRY(sheaf_promise_create(&self->vacated));
    SHEAF_TRY(sheaf_context_in_group(fetch->grouped, NULL, &self->context));
    self->context->deadline = 0; /* an executor's was for the fetch; the reader has its own */
    sheaf_release(sheaf_limiter_run(self->group->cursors, NULL, NULL, wait_for_place, self));
    state->first = SHEAF_TAKE(self);
    return SHEAF_OK;
}

static void destroy_sequence_state(void *object) {
    sequence_state *state = object;
    sheaf_release(claim(state->first));
    sheaf_release(state->first);
    sheaf_release(state->stream);
}

static void destroy_stream(void *object) {
    stream *self = object;
    sheaf_release(self->definition.source);
    sheaf_release(self->runtime);
    sheaf_release(self->reference);
}

sheaf_status sheaf_fetch_stream(const sheaf_fetch *fetch, const sheaf_stream_definition *definition,
                                sheaf_value **out) {
    static const sheaf_sequence_class methods = {open_reader};
    const sheaf_whole_fetch *whole = (const sheaf_whole_fetch *)fetch;
    sheaf_stream_definition own;
    SHEAF_TRY(SHEAF_READ_OPTIONS(definition, &own));
    if (!own.open || !own.next == !own.read)
        return sheaf_fail(SHEAF_INVALID, "a stream needs `open`, and one of `next` and `read`");
    if (fetch->type->kind != SHEAF_SEQUENCE)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "expected %s, found a sequence",
                               sheaf_label(fetch->type).text);
    SHEAF_SCOPED sequence_state *state = sheaf_object_create(sizeof *state, destroy_sequence_state);
    if (!state || !(state->stream = sheaf_object_create(sizeof(stream), destroy_stream)))
        return sheaf_no_memory();
    *state->stream = (stream){own, sheaf_retain(whole->runtime), sheaf_retain(whole->reference)};
    sheaf_retain(own.source);
    const sheaf_fetch_group *group = whole->grouped->fetch_group;
    if (group && group->may_open_ahead)
        SHEAF_TRY(queue_first_reader(whole, state));
    return sheaf_sequence_create(fetch->type->element, &methods, state, 0, out);
}
