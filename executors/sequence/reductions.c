/* The intrinsics that read a sequence to its end: sequence_reduce and the sums. */
#include <string.h>

#include "compiler/engine.h"
#include "compiler/steps.h"
#include "executors/sequence/sequence.h"
#include "kernels/totals.h"

/* sequence_reduce: the state stays in the function's frame, where it is updated in place. */

typedef struct reduction {
    sheaf_cursor *cursor;
    sheaf_frame *frame;
    bool busy; /* with an element, when it suspended */
} reduction;

static void destroy_reduction(void *object) {
    reduction *self = object;
    sheaf_release(self->cursor);
    sheaf_release(self->frame);
}

static sheaf_status begin_reduction(sheaf_step *step, size_t width) {
    reduction *self = step->progress = sheaf_object_create(sizeof *self, destroy_reduction);
    if (!self)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_sequence_open(step->inputs[0], &self->cursor));
    self->cursor->tensor_pool = &step->machine->engine->tensor_pool;
    SHEAF_TRY(sheaf_frame_create(step->machine, step->inputs[step->starts[2]], &self->frame));
    sheaf_values_move(sheaf_frame_arguments(self->frame), step->inputs + step->starts[1], width);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_reduce(sheaf_step *step) {
    size_t width = step->instruction->type->leaf_count;
    if (!step->progress)
        SHEAF_TRY(begin_reduction(step, width));
    reduction *self = step->progress;
    sheaf_value **state = sheaf_frame_arguments(self->frame);
    for (;; self->busy = false) {
        if (!self->busy) {
            SHEAF_TRY(sheaf_machine_tick(step->machine));
            SHEAF_TRY(self->cursor->next(self->cursor, step->machine, state + width));
            if (self->cursor->ended)
                break;
            sheaf_machine_look_ahead(step->machine, self->cursor);
            self->busy = true;
        }
        SHEAF_TRY(sheaf_frame_run(self->frame, step->machine, state));
    }
    sheaf_values_move(step->outputs, state, width);
    return SHEAF_OK;
}

/* sequence_sum: only the total of integers must fit their dtype. */

typedef struct total {
    sheaf_value *first; /* which gives the shape */
    sheaf_total *cells;
} total;

typedef struct summation {
    sheaf_cursor *cursor;
    size_t width;
    bool begun;
    sheaf_value **element;
    total totals[];
} summation;

static void destroy_summation(void *object) {
    summation *self = object;
    for (size_t i = 0; i < self->width; i++) {
        sheaf_release(self->totals[i].first);
        sheaf_free(self->totals[i].cells);
    }
    sheaf_free(self->element);
    sheaf_release(self->cursor);
}

static sheaf_status begin_summation(sheaf_step *step) {
    size_t width = step->instruction->type->leaf_count;
    summation *self = step->progress =
        sheaf_object_create(sizeof *self + width * sizeof(total), destroy_summation);
    if (!self || !(self->element = sheaf_allocate(width, sizeof *self->element)))
        return sheaf_no_memory();
    self->width = width;
    return sheaf_sequence_open(step->inputs[0], &self->cursor);
}

static sheaf_status admit(total *sum, sheaf_value *term) {
    if (!sum->first) {
        sum->first = sheaf_retain(term);
        sum->cells = sheaf_allocate(term->tensor.count, sizeof *sum->cells);
        return sum->cells ? SHEAF_OK : sheaf_no_memory();
    }
    size_t rank = term->tensor.rank;
    const int64_t *sizes = sum->first->tensor.sizes;
    if (!rank || !memcmp(sizes, term->tensor.sizes, rank * sizeof *sizes))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "sequence_sum: cannot add %s to %s",
                      sheaf_tensor_label(term->tensor.dtype, rank, term->tensor.sizes).text,
                      sheaf_tensor_label(term->tensor.dtype, rank, sizes).text);
}

static sheaf_status add_element(summation *self, sheaf_machine *machine) {
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < self->width && !status; i++) {
        sheaf_value *term = self->element[i];
        status = admit(&self->totals[i], term);
        if (!status)
            (self->begun ? sheaf_totals_add
                         : sheaf_totals_start)(term->tensor.dtype, term->tensor.count,
                                               self->totals[i].cells, term->tensor.elements);
        machine->fuel -= (int64_t)term->tensor.count;
    }
    sheaf_values_clear(self->element, self->width);
    self->begun = true;
    return status;
}

static sheaf_status report(const total *sum, sheaf_value **out) {
    const sheaf_value *model = sum->first;
    sheaf_dtype dtype = model->tensor.dtype;
    sheaf_value *result;
    SHEAF_TRY(sheaf_tensor_create(dtype, model->tensor.rank, model->tensor.sizes, &result));
    sheaf_status status = SHEAF_OK;
    if (!sheaf_totals_read(dtype, result->tensor.count, sum->cells, result->tensor.elements))
        status = sheaf_fail(SHEAF_FAILED, "sequence_sum: the sum overflows %s",
                            sheaf_dtypes[dtype].name);
    return sheaf_value_finish(result, status, out);
}

static sheaf_status report_totals(const summation *self, sheaf_value **outputs) {
    for (size_t i = 0; i < self->width; i++) {
        sheaf_status status = report(&self->totals[i], &outputs[i]);
        if (status) {
            sheaf_values_clear(outputs, i);
            return status;
        }
    }
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_sum(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_summation(step));
    summation *self = step->progress;
    for (;;) {
        SHEAF_TRY(sheaf_machine_tick(step->machine));
        SHEAF_TRY(self->cursor->next(self->cursor, step->machine, self->element));
        if (self->cursor->ended)
            return self->begun ? report_totals(self, step->outputs)
                               : sheaf_zero_leaves(step->instruction->type, step->outputs);
        SHEAF_TRY(add_element(self, step->machine));
    }
}

/* sequence_sum_by_key: batches wait until they have as many rows as the sums so far have keys. So
 * no merge costs more than twice the rows that it adds, and memory grows only with the keys. */

enum {
    LEAST_MERGED_ROWS = 8192
};

typedef struct keyed_sum {
    sheaf_cursor *cursor;
    SHEAF_VECTOR(sheaf_value *) leaves; /* of the sums so far, and then of each batch that waits */
    size_t key_count, waiting_rows;
    void *merge; /* in progress */
} keyed_sum;

static void destroy_keyed_sum(void *object) {
    keyed_sum *self = object;
    sheaf_release(self->merge);
    sheaf_values_clear(self->leaves.items, self->leaves.count);
    sheaf_free(self->leaves.items);
    sheaf_release(self->cursor);
}

/* The sums pass through the room after the last leaf. */
static sheaf_status merge_batches(keyed_sum *self, sheaf_machine *machine, size_t width) {
    sheaf_value **leaves = self->leaves.items, **sums = leaves + self->leaves.count;
    SHEAF_TRY(sheaf_sum_batches_by_key(machine, &self->merge, width,
                                       (sheaf_items){leaves, self->leaves.count}, sums));
    sheaf_release(SHEAF_TAKE(self->merge));
    sheaf_values_clear(leaves, self->leaves.count);
    sheaf_values_move(leaves, sums, width);
    self->leaves.count = width;
    self->key_count = leaves[0]->tensor.count;
    self->waiting_rows = 0;
    return SHEAF_OK;
}

static sheaf_status hold_batch(keyed_sum *self, sheaf_machine *machine, size_t width) {
    SHEAF_TRY(sheaf_machine_tick(machine));
    SHEAF_TRY(SHEAF_RESERVE(&self->leaves, 2 * width));
    sheaf_value **batch = self->leaves.items + self->leaves.count;
    SHEAF_TRY(self->cursor->next(self->cursor, machine, batch));
    if (self->cursor->ended)
        return SHEAF_OK;
    self->leaves.count += width;
    self->waiting_rows += batch[0]->tensor.count + 1; /* empty batches take memory too */
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_sum_by_key(sheaf_step *step) {
    size_t width = step->instruction->type->leaf_count;
    if (!step->progress)
        step->progress = sheaf_object_create(sizeof(keyed_sum), destroy_keyed_sum);
    keyed_sum *self = step->progress;
    if (!self)
        return sheaf_no_memory();
    if (!self->cursor)
        SHEAF_TRY(sheaf_sequence_open(step->inputs[0], &self->cursor));
    while (!self->cursor->ended || self->waiting_rows) {
        bool is_due = self->cursor->ended || (self->waiting_rows >= self->key_count &&
                                              self->waiting_rows >= LEAST_MERGED_ROWS);
        SHEAF_TRY((is_due ? merge_batches : hold_batch)(self, step->machine, width));
    }
    if (!self->leaves.count)
        return sheaf_zero_leaves(step->instruction->type, step->outputs);
    sheaf_values_move(step->outputs, self->leaves.items, width);
    return SHEAF_OK;
}
