/* The cursor that all lazy sequences share. */
#include <inttypes.h>

#include "computations/intrinsic.h"
#include "executors/sequence/sequence.h"

enum {
    CHARGE_STEP_BYTES = 4096 /* a short list is not charged */
};

sheaf_status sheaf_memory_charge_add(sheaf_memory_charge *charge, size_t bytes) {
    if (bytes < charge->bytes + CHARGE_STEP_BYTES)
        return SHEAF_OK;
    if (!charge->bytes && !charge->account)
        charge->account = sheaf_retain(sheaf_entered_account);
    SHEAF_TRY(sheaf_account_charge(charge->account, 0, bytes - charge->bytes));
    charge->bytes = bytes;
    return SHEAF_OK;
}

void sheaf_memory_charge_release(sheaf_memory_charge *charge) {
    sheaf_account_credit(charge->account, 0, charge->bytes);
    sheaf_release(charge->account);
}

static void destroy_spec(void *object) {
    sheaf_lazy_spec *spec = object;
    sheaf_release(spec->source);
    sheaf_release(spec->function);
    sheaf_release(spec->initial);
}

static void destroy_reader(void *object) {
    sheaf_reader *reader = object;
    sheaf_values_clear(reader->held.items, reader->held.count);
    sheaf_free(reader->held.items);
    sheaf_memory_charge_release(&reader->charge);
    sheaf_release(reader->helper);
    sheaf_release(reader->source);
    sheaf_release(reader->sequence);
}

static sheaf_status read_next(sheaf_cursor *cursor, sheaf_machine *machine, sheaf_value **leaves) {
    sheaf_reader *reader = (sheaf_reader *)cursor;
    return reader->spec->next(reader, machine, leaves);
}

static sheaf_status open_reader(const sheaf_value *sequence, sheaf_cursor **out) {
    sheaf_reader *reader = sheaf_object_create(sizeof *reader, destroy_reader);
    if (!reader)
        return sheaf_no_memory();
    reader->cursor.next = read_next;
    reader->sequence = sheaf_retain(sequence);
    reader->spec = sequence->sequence.state;
    reader->width = sequence->sequence.element->leaf_count;
    *out = &reader->cursor;
    return SHEAF_OK;
}

sheaf_status sheaf_give_lazy(sheaf_step *step, sheaf_lazy_spec spec) {
    static const sheaf_sequence_class methods = {open_reader};
    SHEAF_SCOPED sheaf_lazy_spec *state = sheaf_object_create_raw(sizeof *state, destroy_spec);
    if (!state)
        return sheaf_no_memory();
    *state = spec;
    sheaf_retain(spec.source);
    sheaf_retain(spec.function);
    sheaf_retain(spec.initial);
    return sheaf_sequence_create(step->instruction->type->element, &methods, state,
                                 spec.source ? spec.source->depth : 0, step->outputs);
}

sheaf_status sheaf_reader_pull(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **leaves) {
    if (!reader->source)
        SHEAF_TRY(sheaf_sequence_open(reader->spec->source, &reader->source));
    return reader->source->ended ? SHEAF_OK : reader->source->next(reader->source, machine, leaves);
}

sheaf_status sheaf_reader_hold(sheaf_reader *reader, sheaf_machine *machine) {
    SHEAF_TRY(sheaf_machine_tick(machine));
    SHEAF_TRY(sheaf_memory_charge_add(&reader->charge, reader->held.count * sizeof(sheaf_value *)));
    SHEAF_TRY(SHEAF_RESERVE(&reader->held, reader->width + 1));
    SHEAF_TRY(sheaf_reader_pull(reader, machine, reader->held.items + reader->held.count));
    if (!reader->source->ended)
        reader->held.count += reader->width;
    return SHEAF_OK;
}

void sheaf_reader_give(sheaf_reader *reader, size_t first, sheaf_value **leaves) {
    sheaf_values_move(leaves, reader->held.items + first, reader->width);
}

sheaf_status sheaf_read_count(const sheaf_step *step, size_t index, int64_t least, uint64_t *out) {
    const sheaf_value *scalar = step->inputs[step->starts[index]];
    int64_t count = sheaf_integer_at(scalar->tensor.dtype, scalar->tensor.elements, 0);
    bool is_huge = count < 0 && scalar->tensor.dtype == SHEAF_UINT64;
    if (count < least && !is_huge)
        return sheaf_fail(SHEAF_FAILED,
                          "%s: expected a count of at least %" PRId64 ", found %" PRId64,
                          step->instruction->detail.intrinsic->name, least, count);
    *out = (uint64_t)count;
    return SHEAF_OK;
}

sheaf_status sheaf_zero_leaves(const sheaf_type *element, sheaf_value **leaves) {
    SHEAF_SCOPED sheaf_value *zeros = NULL;
    SHEAF_TRY(sheaf_value_zeros(element, &zeros));
    sheaf_value_share_leaves(zeros, leaves);
    return SHEAF_OK;
}
