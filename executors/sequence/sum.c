/* sequence_sum. Only the total of integers must fit their dtype. */
#include <string.h>

#include "executors/sequence/steps.h"
#include "kernels/totals.h"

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

static sheaf_status begin(sheaf_step *step) {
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

static sheaf_status report_zeros(sheaf_step *step) {
    sheaf_value *zeros;
    SHEAF_TRY(sheaf_value_zeros(step->instruction->type, &zeros));
    sheaf_value_share_leaves(zeros, step->outputs);
    sheaf_release(zeros);
    return SHEAF_OK;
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
        SHEAF_TRY(begin(step));
    summation *self = step->progress;
    for (;;) {
        SHEAF_TRY(sheaf_machine_tick(step->machine));
        SHEAF_TRY(self->cursor->next(self->cursor, step->machine, self->element));
        if (self->cursor->ended)
            return self->begun ? report_totals(self, step->outputs) : report_zeros(step);
        SHEAF_TRY(add_element(self, step->machine));
    }
}
