/* The lazy sequences that buffer many elements: batch, shuffle and reverse, and also rows. On a
 * table, batch and shuffle only change the table, and give the same elements as on any other
 * sequence. */
#include <string.h>

#include "base/philox.h"
#include "base/random.h"
#include "executors/sequence/sequence.h"

static const sheaf_table *rows_of(const sheaf_value *sequence) {
    const sheaf_table *table = sheaf_table_of(sequence);
    return table && !table->batch ? table : NULL;
}

sheaf_status sheaf_sequence_rows(sheaf_step *step) {
    const sheaf_type *type = step->types[0];
    sheaf_table table = {.count = type->leaf_count ? (size_t)step->inputs[0]->tensor.sizes[0] : 0};
    for (size_t i = 1; i < type->leaf_count; i++)
        if ((size_t)step->inputs[i]->tensor.sizes[0] != table.count)
            return sheaf_fail(SHEAF_FAILED, "sequence_rows: one tensor has %zu rows, another %zu",
                              table.count, (size_t)step->inputs[i]->tensor.sizes[0]);
    SHEAF_TRY(sheaf_value_pack(type, type->leaf_count, step->inputs, &table.columns));
    sheaf_status status = sheaf_sequence_table(step->element, &table, step->outputs);
    sheaf_release(table.columns);
    return status;
}

static sheaf_status expect_alike(const sheaf_value *first, const sheaf_value *other) {
    size_t rank = first->tensor.rank;
    if (!rank || !memcmp(first->tensor.sizes, other->tensor.sizes, rank * sizeof(int64_t)))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "sequence_batch: cannot stack %s on %s",
                      sheaf_tensor_label(other->tensor.dtype, rank, other->tensor.sizes).text,
                      sheaf_tensor_label(first->tensor.dtype, rank, first->tensor.sizes).text);
}

/* Stacks `count` tensors that lie `stride` apart. */
static sheaf_status stack(sheaf_value *const *rows, size_t count, size_t stride,
                          sheaf_value **out) {
    const sheaf_value *first = rows[0];
    for (size_t i = 1; i < count; i++)
        SHEAF_TRY(expect_alike(first, rows[i * stride]));
    int64_t sizes[SHEAF_MAX_RANK + 1] = {(int64_t)count};
    for (size_t i = 0; i < first->tensor.rank; i++)
        sizes[i + 1] = first->tensor.sizes[i];
    sheaf_value *batch;
    SHEAF_TRY(sheaf_tensor_create(first->tensor.dtype, first->tensor.rank + 1, sizes, &batch));
    size_t bytes = sheaf_tensor_bytes(first);
    for (size_t i = 0; bytes && i < count; i++)
        memcpy((char *)batch->tensor.elements + i * bytes, rows[i * stride]->tensor.elements,
               bytes);
    return sheaf_value_finish(batch, sheaf_tensor_own_strings(batch), out);
}

/* `position` counts the elements that are held. */
static sheaf_status hold_up_to(sheaf_reader *reader, sheaf_machine *machine, uint64_t count) {
    for (; reader->position < count; reader->position++) {
        SHEAF_TRY(sheaf_reader_hold(reader, machine));
        if (reader->source->ended)
            break;
    }
    return SHEAF_OK;
}

static sheaf_status next_batch(sheaf_reader *reader, sheaf_machine *machine, sheaf_value **leaves) {
    SHEAF_TRY(hold_up_to(reader, machine, reader->spec->number));
    reader->cursor.ended = !reader->position;
    for (size_t i = 0; reader->position && i < reader->width; i++) {
        sheaf_status status =
            stack(reader->held.items + i, reader->position, reader->width, &leaves[i]);
        if (status) {
            sheaf_values_clear(leaves, i);
            return status;
        }
    }
    sheaf_values_clear(reader->held.items, reader->held.count);
    reader->position = reader->held.count = 0;
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_batch(sheaf_step *step) {
    sheaf_lazy_spec spec = {.next = next_batch, .source = step->inputs[0]};
    SHEAF_TRY(sheaf_read_count(step, 1, 1, &spec.number));
    return rows_of(spec.source)
               ? sheaf_table_batch(step->inputs, step->element, spec.number, step->outputs)
               : sheaf_give_lazy(step, spec);
}

/* Holds the whole source, and then gives it up from the end. */
static sheaf_status next_reversed(sheaf_reader *reader, sheaf_machine *machine,
                                  sheaf_value **leaves) {
    SHEAF_TRY(hold_up_to(reader, machine, UINT64_MAX));
    reader->cursor.ended = !reader->position;
    if (reader->position)
        sheaf_reader_give(reader, --reader->position * reader->width, leaves);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_reverse(sheaf_step *step) {
    return sheaf_give_lazy(step,
                           (sheaf_lazy_spec){.next = next_reversed, .source = step->inputs[0]});
}

static sheaf_rows *shuffled_rows(uint64_t seed, size_t count) {
    sheaf_rows *rows = sheaf_rows_create(count);
    if (rows)
        sheaf_shuffle(seed, rows->numbers, count, count);
    return rows;
}

/* Holds the whole source. Then the helper is the order, and `position` counts what was given. */
static sheaf_status next_shuffled(sheaf_reader *reader, sheaf_machine *machine,
                                  sheaf_value **leaves) {
    if (!reader->helper) {
        SHEAF_TRY(hold_up_to(reader, machine, UINT64_MAX));
        if (!(reader->helper = shuffled_rows(reader->spec->number, reader->position)))
            return sheaf_no_memory();
        reader->position = 0;
    }
    const sheaf_rows *order = reader->helper;
    reader->cursor.ended = reader->position == order->count;
    if (!reader->cursor.ended)
        sheaf_reader_give(reader, order->numbers[reader->position++] * reader->width, leaves);
    return SHEAF_OK;
}

/* Takes `made`, an order of the rows, which is NULL if there was no memory for it. */
static sheaf_status reorder_table(sheaf_step *step, const sheaf_table *rows, sheaf_rows *made) {
    SHEAF_SCOPED sheaf_rows *order = made;
    if (!order)
        return sheaf_no_memory();
    for (size_t i = 0; i < order->count; i++) {
        size_t row = rows->first + order->numbers[i];
        order->numbers[i] = rows->order ? rows->order->numbers[row] : row;
    }
    return sheaf_table_reorder(step->inputs, step->element, &order, step->outputs);
}

sheaf_status sheaf_sequence_shuffle(sheaf_step *step) {
    const sheaf_value *given = step->inputs[1];
    uint64_t seed = (uint64_t)sheaf_integer_at(given->tensor.dtype, given->tensor.elements, 0);
    const sheaf_table *rows = rows_of(step->inputs[0]);
    if (rows)
        return reorder_table(step, rows, shuffled_rows(seed, rows->count));
    return sheaf_give_lazy(step, (sheaf_lazy_spec){next_shuffled, step->inputs[0], .number = seed});
}

/* Which of the `count` elements in the buffer is given as element `position`. The oldest then takes
 * its place. This is TensorFlow's order. */
static uint64_t choose_buffered(const sheaf_value *seeds, uint64_t position, uint64_t count) {
    const uint64_t *halves = seeds->tensor.elements;
    __uint128_t counter = (__uint128_t)halves[1] << 64 | position / SHEAF_PHILOX_WORDS;
    return sheaf_philox(halves[0], counter).words[position % SHEAF_PHILOX_WORDS] % count;
}

/* `held` is a ring. `position` counts the elements that were read, and the helper those given. */
static sheaf_status next_buffered(sheaf_reader *reader, sheaf_machine *machine,
                                  sheaf_value **leaves) {
    if (!reader->helper && !(reader->helper = sheaf_object_create(sizeof(uint64_t), NULL)))
        return sheaf_no_memory();
    uint64_t size = reader->spec->number, *given = reader->helper;
    SHEAF_TRY(hold_up_to(reader, machine, size));
    if (reader->position - *given < size && !reader->source->ended) {
        SHEAF_TRY(sheaf_reader_pull(reader, machine,
                                    reader->held.items + reader->position % size * reader->width));
        reader->position += !reader->source->ended;
    }
    if ((reader->cursor.ended = reader->position == *given))
        return SHEAF_OK;
    uint64_t offset = choose_buffered(reader->spec->initial, *given, reader->position - *given);
    size_t chosen = (*given + offset) % size * reader->width;
    sheaf_reader_give(reader, chosen, leaves);
    if (offset)
        sheaf_reader_give(reader, *given % size * reader->width, reader->held.items + chosen);
    ++*given;
    return SHEAF_OK;
}

static sheaf_rows *buffered_rows(const sheaf_lazy_spec *spec, size_t count) {
    sheaf_rows *rows = sheaf_rows_create(count);
    for (size_t i = 0; rows && i < count; i++)
        rows->numbers[i] = i;
    for (size_t i = 0; rows && i < count; i++) {
        uint64_t held = count - i < spec->number ? count - i : spec->number;
        size_t chosen = i + choose_buffered(spec->initial, i, held), row = rows->numbers[chosen];
        rows->numbers[chosen] = rows->numbers[i];
        rows->numbers[i] = row;
    }
    return rows;
}

sheaf_status sheaf_sequence_shuffle_buffer(sheaf_step *step) {
    sheaf_lazy_spec spec = {next_buffered, step->inputs[0], .initial = step->inputs[2]};
    SHEAF_TRY(sheaf_read_count(step, 1, 1, &spec.number));
    const sheaf_table *rows = rows_of(spec.source);
    return rows ? reorder_table(step, rows, buffered_rows(&spec, rows->count))
                : sheaf_give_lazy(step, spec);
}
