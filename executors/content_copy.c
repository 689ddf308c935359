/* Copies a result for an executor to keep, at once or as it is read. */
#include "sheaf/extension.h"
#include "values/account.h"
#include "values/containers.h"
#include "values/sequence.h"

enum {
    VALUE_BYTES = 128 /* a value without its elements */
};

/* Takes the size of `value` from `room`. False if it is not enough. */
static bool make_room(const sheaf_value *value, size_t *room) {
    uint64_t size = VALUE_BYTES;
    if (value->kind == SHEAF_TENSOR)
        size += sheaf_tensor_bytes(value) +
                (value->tensor.dtype == SHEAF_STR ? sheaf_value_bytes(value) : 0);
    bool fits = size <= *room;
    *room -= fits ? size : 0;
    sheaf_items items = sheaf_items_of(value);
    for (size_t i = 0; fits && i < items.count; i++)
        fits = make_room(items.values[i], room);
    return fits;
}

static sheaf_status copy_item(void *state, size_t index, sheaf_value *item, sheaf_value **out) {
    (void)index;
    if (item->kind != SHEAF_TENSOR)
        return sheaf_map_items(item, NULL, copy_item, state, out);
    return sheaf_value_tensor(item->tensor.dtype, item->tensor.rank, item->tensor.sizes,
                              item->tensor.elements, out);
}

/* Takes its size from `room`. Gives NULL if it cannot be kept, for lack of memory too. */
static sheaf_value *copy_of(const sheaf_value *content, size_t *room) {
    unsigned live = SHEAF_HOLDS(SHEAF_FUNCTION) | SHEAF_HOLDS(SHEAF_DATA) | SHEAF_HOLDS_LAZY;
    sheaf_value *copy = NULL;
    if (content->holds & live || !make_room(content, room))
        return NULL;
    sheaf_account *before = sheaf_account_enter(NULL);
    sheaf_release(copy_item(NULL, 0, (sheaf_value *)content, &copy));
    sheaf_account_enter(before);
    return copy;
}

/* An object: the state of a sequence that passes on another's elements. */
typedef struct recorded {
    sheaf_value *source;
    size_t most;
    sheaf_content_keeper keep;
    void *state;
    atomic_bool has_reader; /* only the first records, so that `keep` runs once */
} recorded;

typedef struct recorder {
    sheaf_cursor cursor;
    recorded *sequence;
    sheaf_cursor *source;
    bool is_recording;
    size_t room;
    SHEAF_VECTOR(sheaf_value *) copies;
} recorder;

static void stop_recording(recorder *self) {
    sheaf_values_clear(self->copies.items, self->copies.count);
    self->copies.count = 0;
    self->is_recording = false;
}

static sheaf_status record(recorder *self, sheaf_value *const *leaves) {
    const recorded *sequence = self->sequence;
    const sheaf_type *type = sequence->source->sequence.element;
    SHEAF_SCOPED sheaf_value *whole = NULL;
    if (self->source->ended) {
        SHEAF_TRY(sheaf_value_sequence(type, self->copies.count, self->copies.items, &whole));
        sequence->keep(sequence->state, whole, sequence->most - self->room);
        return SHEAF_OK;
    }
    SHEAF_TRY(SHEAF_RESERVE(&self->copies, 1));
    SHEAF_TRY(sheaf_value_pack(type, type->leaf_count, leaves, &whole));
    self->is_recording = (self->copies.items[self->copies.count++] = copy_of(whole, &self->room));
    return SHEAF_OK;
}

static sheaf_status next_recorded(sheaf_cursor *cursor, sheaf_machine *machine,
                                  sheaf_value **leaves) {
    recorder *self = (recorder *)cursor;
    SHEAF_TRY(self->source->next(self->source, machine, leaves));
    cursor->ended = self->source->ended;
    SHEAF_SCOPED sheaf_status failure = self->is_recording ? record(self, leaves) : SHEAF_OK;
    if (failure || cursor->ended || !self->is_recording)
        stop_recording(self);
    return SHEAF_OK;
}

static void destroy_recorder(void *object) {
    recorder *self = object;
    stop_recording(self);
    sheaf_free(self->copies.items);
    sheaf_release(self->source);
    sheaf_release(self->sequence);
}

static sheaf_status open_recorder(const sheaf_value *value, sheaf_cursor **out) {
    recorded *sequence = value->sequence.state;
    if (atomic_exchange(&sequence->has_reader, true))
        return sheaf_sequence_open(sequence->source, out);
    SHEAF_SCOPED recorder *self = sheaf_object_create(sizeof *self, destroy_recorder);
    if (!self)
        return sheaf_no_memory();
    *self = (recorder){{.next = next_recorded},
                       sheaf_retain(sequence),
                       .is_recording = true,
                       .room = sequence->most};
    SHEAF_TRY(sheaf_sequence_open(sequence->source, &self->source));
    *out = &SHEAF_TAKE(self)->cursor;
    return SHEAF_OK;
}

static void destroy_recorded(void *object) {
    recorded *self = object;
    sheaf_release(self->source);
    sheaf_release(self->state);
}

sheaf_status sheaf_content_copy(const sheaf_value *content, size_t most, sheaf_content_keeper keep,
                                const void *state, sheaf_value **out) {
    static const sheaf_sequence_class methods = {open_recorder};
    if (content->kind == SHEAF_SEQUENCE && !sheaf_sequence_is_list(content) &&
        !sheaf_table_of(content)) {
        SHEAF_SCOPED recorded *self = sheaf_object_create(sizeof *self, destroy_recorded);
        if (!self)
            return sheaf_no_memory();
        *self = (recorded){sheaf_retain(content), most, keep, .state = sheaf_retain(state)};
        return sheaf_sequence_create(content->sequence.element, &methods, self, content->depth,
                                     out);
    }
    size_t room = most;
    SHEAF_SCOPED sheaf_value *copy = copy_of(content, &room);
    if (copy)
        keep((void *)state, copy, most - room);
    *out = sheaf_retain(content);
    return SHEAF_OK;
}
