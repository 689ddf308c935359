/* sequence_sum. Integers add up exactly in 128 bits, so only the total must fit its dtype. Floats
 * add up in float64, since a float32 total stops growing after 2^24 like terms. */
#include <string.h>

#include "executors/sequence/steps.h"

typedef union cell {
    __int128_t whole;
    double real;
} cell;

typedef struct total {
    sheaf_value *first; /* which gives the shape */
    cell *cells;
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

static void add(cell *cells, const sheaf_value *term) {
    sheaf_dtype dtype = term->tensor.dtype;
    const void *elements = term->tensor.elements;
    for (size_t i = 0; i < term->tensor.count; i++) {
        if (dtype == SHEAF_FLOAT32)
            cells[i].real += ((const float *)elements)[i];
        else if (dtype == SHEAF_FLOAT64)
            cells[i].real += ((const double *)elements)[i];
        else if (dtype == SHEAF_UINT64)
            cells[i].whole += ((const uint64_t *)elements)[i];
        else
            cells[i].whole += sheaf_integer_at(dtype, elements, i);
    }
}

static sheaf_status add_element(summation *self, sheaf_machine *machine) {
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < self->width && !status; i++) {
        status = admit(&self->totals[i], self->element[i]);
        if (!status)
            add(self->totals[i].cells, self->element[i]);
        machine->fuel -= (int64_t)self->element[i]->tensor.count;
    }
    sheaf_values_clear(self->element, self->width);
    self->begun = true;
    return status;
}

static sheaf_status store(cell sum, sheaf_dtype dtype, void *element) {
    if (dtype == SHEAF_FLOAT32)
        *(float *)element = (float)sum.real;
    else if (dtype == SHEAF_FLOAT64)
        *(double *)element = sum.real;
    if (sheaf_dtype_in(dtype, SHEAF_FLOATS))
        return SHEAF_OK;
    __int128_t bound = (__int128_t)1 << 8 * sheaf_dtypes[dtype].size;
    __int128_t least = sheaf_dtype_in(dtype, SHEAF_SIGNED) ? -bound / 2 : 0;
    if (sum.whole < least || sum.whole >= least + bound)
        return sheaf_fail(SHEAF_FAILED, "sequence_sum: the sum overflows %s",
                          sheaf_dtypes[dtype].name);
    sheaf_number number = {.written_whole = true, .exact = true, .negative = sum.whole < 0};
    number.magnitude = (uint64_t)(number.negative ? -sum.whole : sum.whole);
    return sheaf_number_store(number, dtype, element);
}

static sheaf_status report(const total *sum, sheaf_value **out) {
    const sheaf_value *model = sum->first;
    sheaf_dtype dtype = model->tensor.dtype;
    sheaf_value *result;
    SHEAF_TRY(sheaf_tensor_create(dtype, model->tensor.rank, model->tensor.sizes, &result));
    sheaf_status status = SHEAF_OK;
    char *element = result->tensor.elements;
    for (size_t i = 0; i < result->tensor.count && !status; i++)
        status = store(sum->cells[i], dtype, element + i * sheaf_dtypes[dtype].size);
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
