/* The lazy sequences that hold one element at a time: map, filter, scan, take, zip and the like. */
#include "executors/sequence/sequence.h"

static sheaf_status finish(sheaf_reader *reader) {
    reader->cursor.ended = true;
    return SHEAF_OK;
}

static sheaf_status find_frame(sheaf_reader *reader, sheaf_machine *machine, sheaf_frame **out) {
    *out = reader->helper;
    if (!*out)
        SHEAF_TRY(sheaf_frame_create(machine, reader->spec->function, out));
    reader->helper = *out;
    return SHEAF_OK;
}

/* Reads the next element into `element`, among the frame's arguments, and runs the frame. */
static sheaf_status apply(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **element,
                          sheaf_value **results) {
    if (!reader->busy) {
        SHEAF_TRY(sheaf_reader_pull(reader, machine, element));
        if (reader->source->ended)
            return finish(reader);
        reader->busy = true;
    }
    SHEAF_TRY(sheaf_frame_run(reader->helper, machine, results));
    reader->busy = false;
    return SHEAF_OK;
}

static sheaf_status next_mapped(sheaf_reader *reader, sheaf_machine *machine,
                                sheaf_value **leaves) {
    sheaf_frame *frame;
    SHEAF_TRY(find_frame(reader, machine, &frame));
    return apply(reader, machine, sheaf_frame_arguments(frame), leaves);
}

sheaf_status sheaf_sequence_map(sheaf_step *step) {
    return sheaf_give_lazy(
        step, (sheaf_lazy_spec){next_mapped, step->inputs[1], .function = step->inputs[0]});
}

/* The state waits in the frame's arguments, and what the function gives passes through `held`. */
static sheaf_status next_scanned(sheaf_reader *reader, sheaf_machine *machine,
                                 sheaf_value **leaves) {
    size_t carried = reader->spec->initial->fields.count;
    bool is_first = !reader->helper;
    SHEAF_TRY(SHEAF_RESERVE(&reader->held, carried + reader->width + 1));
    sheaf_frame *frame;
    SHEAF_TRY(find_frame(reader, machine, &frame));
    sheaf_value **state = sheaf_frame_arguments(frame);
    if (is_first)
        sheaf_value_share_leaves(reader->spec->initial, state);
    SHEAF_TRY(apply(reader, machine, state + carried, reader->held.items));
    if (reader->cursor.ended)
        return SHEAF_OK;
    sheaf_values_move(state, reader->held.items, carried);
    sheaf_reader_give(reader, carried, leaves);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_scan(sheaf_step *step) {
    sheaf_lazy_spec spec = {next_scanned, step->inputs[0],
                            .function = step->inputs[step->starts[2]]};
    SHEAF_TRY(
        sheaf_value_struct_with(step->types[1]->leaf_count, NULL, step->inputs + 1, &spec.initial));
    sheaf_status status = sheaf_give_lazy(step, spec);
    sheaf_release(spec.initial);
    return status;
}

/* Calls the predicate on the one element that is held. */
static sheaf_status test_element(sheaf_reader *reader, sheaf_machine *machine, bool *kept) {
    sheaf_frame *frame;
    SHEAF_TRY(find_frame(reader, machine, &frame));
    for (size_t i = 0; !reader->busy && i < reader->width; i++)
        sheaf_frame_arguments(frame)[i] = sheaf_retain(reader->held.items[i]);
    reader->busy = true;
    sheaf_value *result;
    SHEAF_TRY(sheaf_frame_run(frame, machine, &result));
    reader->busy = false;
    *kept = *(const bool *)result->tensor.elements;
    sheaf_release(result);
    return SHEAF_OK;
}

static sheaf_status next_kept(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **leaves) {
    for (bool kept = false; !kept;) {
        if (!reader->busy) {
            sheaf_values_clear(reader->held.items, reader->held.count);
            reader->held.count = 0;
            SHEAF_TRY(sheaf_reader_hold(reader, machine));
            if (reader->source->ended)
                return finish(reader);
        }
        SHEAF_TRY(test_element(reader, machine, &kept));
    }
    sheaf_reader_give(reader, 0, leaves);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_filter(sheaf_step *step) {
    return sheaf_give_lazy(
        step, (sheaf_lazy_spec){next_kept, step->inputs[1], .function = step->inputs[0]});
}

static sheaf_status next_passing(sheaf_reader *reader, sheaf_machine *machine,
                                 sheaf_value **leaves) {
    if (!reader->busy) {
        reader->held.count = 0;
        SHEAF_TRY(sheaf_reader_hold(reader, machine));
        if (reader->source->ended)
            return finish(reader);
    }
    bool passes;
    SHEAF_TRY(test_element(reader, machine, &passes));
    if (!passes)
        return finish(reader);
    sheaf_reader_give(reader, 0, leaves);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_take_while(sheaf_step *step) {
    return sheaf_give_lazy(
        step, (sheaf_lazy_spec){next_passing, step->inputs[1], .function = step->inputs[0]});
}

/* The helper is the cursor of the part that is being read. */
static sheaf_status open_next_part(sheaf_reader *reader, sheaf_machine *machine) {
    sheaf_value *part;
    SHEAF_TRY(sheaf_machine_tick(machine));
    SHEAF_TRY(sheaf_reader_pull(reader, machine, &part));
    if (reader->source->ended)
        return finish(reader);
    sheaf_cursor *cursor = NULL;
    sheaf_status status = sheaf_sequence_open(part, &cursor);
    sheaf_release(part);
    reader->helper = cursor;
    return status;
}

static sheaf_status next_flattened(sheaf_reader *reader, sheaf_machine *machine,
                                   sheaf_value **leaves) {
    for (;;) {
        if (!reader->helper)
            SHEAF_TRY(open_next_part(reader, machine));
        sheaf_cursor *part = reader->helper;
        if (!part)
            return SHEAF_OK;
        SHEAF_TRY(part->next(part, machine, leaves));
        if (!part->ended)
            return SHEAF_OK;
        sheaf_release(part);
        reader->helper = NULL;
    }
}

sheaf_status sheaf_sequence_flatten(sheaf_step *step) {
    return sheaf_give_lazy(step,
                           (sheaf_lazy_spec){.next = next_flattened, .source = step->inputs[0]});
}

static sheaf_status next_taken(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **leaves) {
    if (reader->position == reader->spec->number)
        return finish(reader);
    SHEAF_TRY(sheaf_reader_pull(reader, machine, leaves));
    reader->position++;
    return reader->source->ended ? finish(reader) : SHEAF_OK;
}

sheaf_status sheaf_sequence_take(sheaf_step *step) {
    sheaf_lazy_spec spec = {.next = next_taken, .source = step->inputs[0]};
    SHEAF_TRY(sheaf_read_count(step, 1, 0, &spec.number));
    return sheaf_give_lazy(step, spec);
}

/* `position` counts whole passes. An empty source ends it at once, however many are asked for. */
static sheaf_status next_repeated(sheaf_reader *reader, sheaf_machine *machine,
                                  sheaf_value **leaves) {
    while (reader->position < reader->spec->number) {
        if (!reader->source)
            SHEAF_TRY(
                sheaf_machine_step(machine, "sequence_repeat", reader->position, &reader->start));
        SHEAF_TRY(sheaf_reader_pull(reader, machine, leaves));
        if (!reader->source->ended) {
            reader->busy = true;
            return SHEAF_OK;
        }
        if (!reader->busy || ++reader->position == reader->spec->number)
            break;
        sheaf_release(reader->source);
        reader->source = NULL;
        reader->busy = false;
    }
    return finish(reader);
}

sheaf_status sheaf_sequence_repeat(sheaf_step *step) {
    sheaf_lazy_spec spec = {.next = next_repeated, .source = step->inputs[0]};
    SHEAF_TRY(sheaf_read_count(step, 1, 0, &spec.number));
    return sheaf_give_lazy(step, spec);
}

static sheaf_status next_number(sheaf_reader *reader, sheaf_machine *machine,
                                sheaf_value **leaves) {
    if (reader->position == reader->spec->number)
        return finish(reader);
    SHEAF_TRY(sheaf_machine_step(machine, "sequence_range", reader->position, &reader->start));
    sheaf_dtype dtype = reader->sequence->sequence.element->tensor.dtype;
    sheaf_value *number;
    SHEAF_TRY(sheaf_tensor_create(dtype, 0, NULL, &number));
    sheaf_status status = sheaf_number_store(sheaf_number_of_integer((int64_t)reader->position++),
                                             dtype, number->tensor.elements);
    return sheaf_value_finish(number, status, leaves);
}

sheaf_status sheaf_sequence_range(sheaf_step *step) {
    sheaf_lazy_spec spec = {.next = next_number};
    SHEAF_TRY(sheaf_read_count(step, 0, 0, &spec.number));
    return sheaf_give_lazy(step, spec);
}

/* Adds the next element of source `position` to what is held. The helper lists their cursors. */
static sheaf_status hold_part(sheaf_reader *reader, sheaf_machine *machine) {
    const sheaf_value *source = sheaf_value_item(reader->spec->source, reader->position);
    void **slot = &((sheaf_list *)reader->helper)->items[reader->position];
    sheaf_cursor *cursor = *slot;
    if (!cursor)
        SHEAF_TRY(sheaf_sequence_open(source, &cursor));
    *slot = cursor;
    SHEAF_TRY(cursor->next(cursor, machine, reader->held.items + reader->held.count));
    if (cursor->ended)
        return finish(reader);
    reader->held.count += source->sequence.element->leaf_count;
    return SHEAF_OK;
}

static sheaf_status next_zipped(sheaf_reader *reader, sheaf_machine *machine,
                                sheaf_value **leaves) {
    size_t sources = reader->spec->source->fields.count;
    if (!reader->helper) {
        SHEAF_TRY(SHEAF_RESERVE(&reader->held, reader->width + 1));
        if (!(reader->helper = sheaf_list_create(sources)))
            return sheaf_no_memory();
    }
    for (; reader->position < sources; reader->position++) {
        SHEAF_TRY(hold_part(reader, machine));
        if (reader->cursor.ended)
            return SHEAF_OK;
    }
    sheaf_reader_give(reader, 0, leaves);
    reader->position = reader->held.count = 0;
    return sources ? SHEAF_OK : finish(reader);
}

sheaf_status sheaf_sequence_zip(sheaf_step *step) {
    SHEAF_SCOPED sheaf_value *sources = NULL;
    SHEAF_TRY(sheaf_value_struct_with(step->types[0]->leaf_count, NULL, step->inputs, &sources));
    return sheaf_give_lazy(step, (sheaf_lazy_spec){.next = next_zipped, .source = sources});
}
