/* sequence_next, for a loop that decides for itself when to read.
 *
 * What is left of a sequence is a value like any other: its source, and a count to skip. So that a
 * loop over it takes linear time, it also keeps the cursor that has skipped as much already, for
 * whoever comes first on the same lane. */
#include "executors/sequence/sequence.h"

typedef struct remainder {
    sheaf_value *source;
    uint64_t skipped;
    const void *engine, *context; /* for which `spare` was opened; only ever compared */
    _Atomic(sheaf_cursor *) spare;
} remainder;

typedef struct reader {
    sheaf_cursor cursor;
    sheaf_value *source;
    sheaf_cursor *inner;
    uint64_t position, wanted; /* the elements that `inner` has given, and the first to pass on */
} reader;

static void destroy_remainder(void *object) {
    remainder *self = object;
    sheaf_release(atomic_load(&self->spare));
    sheaf_release(self->source);
}

static void destroy_reader(void *object) {
    reader *self = object;
    sheaf_release(self->inner);
    sheaf_release(self->source);
}

static sheaf_status read_next(sheaf_cursor *cursor, sheaf_machine *machine, sheaf_value **leaves) {
    reader *self = (reader *)cursor;
    if (!self->inner)
        SHEAF_TRY(sheaf_sequence_open(self->source, &self->inner));
    while (!self->inner->ended) {
        SHEAF_TRY(sheaf_machine_tick(machine));
        SHEAF_TRY(self->inner->next(self->inner, machine, leaves));
        if (self->inner->ended)
            break;
        if (self->position++ >= self->wanted)
            return SHEAF_OK;
        sheaf_values_clear(leaves, self->source->sequence.element->leaf_count);
    }
    cursor->ended = true;
    return SHEAF_OK;
}

static reader *create_reader(const sheaf_value *source, uint64_t wanted) {
    reader *self = sheaf_object_create_raw(sizeof *self, destroy_reader);
    if (self)
        *self = (reader){{.next = read_next}, sheaf_retain(source), .wanted = wanted};
    return self;
}

static sheaf_status open_remainder(const sheaf_value *sequence, sheaf_cursor **out) {
    const remainder *rest = sequence->sequence.state;
    reader *self = create_reader(rest->source, rest->skipped);
    if (!self)
        return sheaf_no_memory();
    *out = &self->cursor;
    return SHEAF_OK;
}

static const sheaf_sequence_class remainder_class = {open_remainder};

static reader *resume(const sheaf_value *sequence, const sheaf_machine *machine) {
    if (sequence->sequence.methods != &remainder_class)
        return create_reader(sequence, 0);
    remainder *rest = sequence->sequence.state;
    reader *self = create_reader(rest->source, rest->skipped);
    if (self && rest->engine == machine->engine && rest->context == machine->context)
        self->inner = atomic_exchange(&rest->spare, NULL);
    if (self && self->inner)
        self->position = rest->skipped;
    return self;
}

static sheaf_status give_remainder(const sheaf_step *step, reader *self, sheaf_value **out) {
    SHEAF_SCOPED remainder *rest = sheaf_object_create_raw(sizeof *rest, destroy_remainder);
    if (!rest)
        return sheaf_no_memory();
    *rest = (remainder){sheaf_retain(self->source), self->position, step->machine->engine,
                        step->machine->context, self->inner};
    self->inner = NULL;
    return sheaf_sequence_create(step->types[0]->element, &remainder_class, rest,
                                 self->source->depth, out);
}

sheaf_status sheaf_sequence_next(sheaf_step *step) {
    if (!step->progress && !(step->progress = resume(step->inputs[0], step->machine)))
        return sheaf_no_memory();
    reader *self = step->progress;
    const sheaf_type *element = step->types[0]->element;
    sheaf_value **flag = step->outputs, **leaves = flag + 1, **rest = leaves + element->leaf_count;
    SHEAF_TRY(read_next(&self->cursor, step->machine, leaves));
    if (self->cursor.ended)
        SHEAF_TRY(sheaf_zero_leaves(element, leaves));
    *flag = NULL;
    sheaf_status status =
        sheaf_value_tensor(SHEAF_BOOL, 0, NULL, &(uint8_t){!self->cursor.ended}, flag);
    if (!status)
        status = give_remainder(step, self, rest);
    if (status)
        sheaf_values_clear(flag, 1 + element->leaf_count);
    return status;
}
