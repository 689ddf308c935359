/* Turns a backend's cursor into a sequence. An I/O thread reads one chunk of elements while the
 * lane works through the one before, and reads no further until it is asked: that is the
 * backpressure. An asynchronous cursor needs no thread, and each of its elements is a chunk. */
#include "base/options.h"
#include "executors/data/backend.h"
#include "executors/runtime/io_pool.h"
#include "executors/runtime/runtime.h"

/* A chunk ends at whichever of these comes first, so small elements share a trip between threads,
 * and large or slow ones do not wait for each other. */
enum {
    CHUNK_ELEMENTS = 64,
    CHUNK_BYTES = 1 << 18,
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
 * An asynchronous one has no actor, and the reader does those itself. */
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
    sheaf_future *coming;
} reader;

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

static sheaf_status open_producer(reader *self, const sheaf_context *context) {
    sheaf_actor *actor = NULL;
    if (self->stream->definition.next)
        SHEAF_TRY(sheaf_actor_create(self->stream->runtime->io, &actor));
    self->producer = sheaf_object_create(sizeof *self->producer, destroy_producer);
    if (!self->producer) {
        sheaf_release(actor);
        return sheaf_no_memory();
    }
    *self->producer = (producer){{.deliver = close_producer},
                                 actor,
                                 sheaf_retain(self->stream),
                                 .context = sheaf_retain(context)};
    return SHEAF_OK;
}

static void ask_for_chunk(reader *self) {
    producer *from = self->producer;
    sheaf_runtime *runtime = self->stream->runtime;
    sheaf_future *coming =
        from->actor ? sheaf_io_pool_run(runtime, from->context, from->actor, read_chunk, from)
                    : read_element(from);
    self->coming = sheaf_context_guard(from->context, runtime, coming);
}

static sheaf_status take_chunk(reader *self, sheaf_machine *machine) {
    if (!self->producer) {
        SHEAF_TRY(open_producer(self, machine->context));
        ask_for_chunk(self);
    }
    if (!sheaf_future_is_settled(self->coming)) {
        machine->awaited = sheaf_retain(self->coming);
        return sheaf_suspended();
    }
    SHEAF_TRY(sheaf_future_outcome(self->coming, NULL));
    sheaf_release(self->current);
    self->current = sheaf_retain(self->coming->result);
    self->next = 0;
    sheaf_release(self->coming);
    self->coming = NULL;
    if (!self->current->is_last)
        ask_for_chunk(self);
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

static void leave_producer(producer *self) {
    self->is_closed = true;
    if (self->is_reading && self->stream->definition.cancel)
        self->stream->definition.cancel(self->cursor);
    if (self->actor)
        sheaf_actor_post(self->actor, &self->close_message);
    else
        close_producer(&self->close_message);
}

static void destroy_reader(void *object) {
    reader *self = object;
    if (self->producer)
        leave_producer(self->producer);
    sheaf_release(self->coming);
    sheaf_release(self->current);
    sheaf_release(self->stream);
}

static sheaf_status open_reader(const sheaf_value *sequence, sheaf_cursor **out) {
    reader *self = sheaf_object_create(sizeof *self, destroy_reader);
    if (!self)
        return sheaf_no_memory();
    self->cursor.next = next_element;
    self->stream = sheaf_retain(sequence->sequence.state);
    *out = &self->cursor;
    return SHEAF_OK;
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
    SHEAF_SCOPED stream *self = sheaf_object_create(sizeof *self, destroy_stream);
    if (!self)
        return sheaf_no_memory();
    *self = (stream){own, sheaf_retain(whole->runtime), sheaf_retain(whole->reference)};
    sheaf_retain(own.source);
    return sheaf_sequence_create(fetch->type->element, &methods, self, 0, out);
}
