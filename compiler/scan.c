/* Runs a `scan`: each step sees its rows where they lie, and its outputs are copied into stacks. */
#include "computations/scan.h"

#include <string.h>

#include "compiler/engine.h"
#include "compiler/steps.h"

enum {
    BYTES_PER_FUEL = 8
};

typedef struct running_scan {
    sheaf_frame *frame;
    size_t length, done;
    bool is_busy;           /* with a step, when it suspended */
    size_t carried, count;  /* of the leaves of the state, and of the whole result */
    sheaf_operand *shapes;  /* of each leaf of a step's result */
    sheaf_value **stacks;   /* likewise; NULL for the state's */
    sheaf_value *results[]; /* of the last step */
} running_scan;

static void destroy_scan(void *object) {
    running_scan *self = object;
    sheaf_release(self->frame);
    sheaf_free(self->shapes);
    sheaf_values_clear(self->results, 2 * self->count);
}

static sheaf_operand shape_of(const sheaf_value *tensor) {
    sheaf_operand shape = {.dtype = tensor->tensor.dtype, .rank = tensor->tensor.rank};
    memcpy(shape.sizes, tensor->tensor.sizes, shape.rank * sizeof *shape.sizes);
    return shape;
}

static sheaf_status check_operands(const sheaf_step *step) {
    for (size_t i = 0; i < step->starts[SHEAF_SCAN_STEP]; i++)
        if (step->inputs[i]->kind != SHEAF_TENSOR)
            return sheaf_missing_executors(SHEAF_NEEDS_DATA);
    const int64_t length = step->inputs[0]->tensor.sizes[0];
    for (size_t i = 1; i < step->starts[SHEAF_SCAN_INITIAL]; i++)
        if (step->inputs[i]->tensor.sizes[0] != length)
            return sheaf_fail(SHEAF_FAILED, "scan: one tensor has %zu rows, another %zu",
                              (size_t)length, (size_t)step->inputs[i]->tensor.sizes[0]);
    return SHEAF_OK;
}

static sheaf_status begin_scan(sheaf_step *step) {
    SHEAF_TRY(check_operands(step));
    size_t count = step->instruction->type->leaf_count;
    running_scan *self = step->progress =
        sheaf_object_create(sizeof *self + 2 * count * sizeof(sheaf_value *), destroy_scan);
    if (!self || !(self->shapes = sheaf_allocate(count, sizeof *self->shapes)))
        return sheaf_no_memory();
    self->length = (size_t)step->inputs[0]->tensor.sizes[0];
    self->carried = step->types[SHEAF_SCAN_INITIAL]->leaf_count;
    self->count = count;
    self->stacks = self->results + count;
    sheaf_values_move(self->results, sheaf_step_operand(step, SHEAF_SCAN_INITIAL), self->carried);
    for (size_t i = 0; i < self->carried; i++)
        self->shapes[i] = shape_of(self->results[i]);
    return sheaf_frame_create(step->machine, *sheaf_step_operand(step, SHEAF_SCAN_STEP),
                              &self->frame);
}

static size_t current_row(const sheaf_step *step, const running_scan *self) {
    const sheaf_value *backwards = *sheaf_step_operand(step, SHEAF_SCAN_BACKWARDS);
    return *(const uint8_t *)backwards->tensor.elements ? self->length - 1 - self->done
                                                        : self->done;
}

static sheaf_status give_arguments(const sheaf_step *step, running_scan *self) {
    sheaf_value **arguments = sheaf_frame_arguments(self->frame);
    size_t row = current_row(step, self);
    sheaf_values_move(arguments, self->results, self->carried);
    for (size_t i = 0; i < step->starts[SHEAF_SCAN_INITIAL]; i++) {
        const sheaf_value *whole = step->inputs[i];
        const char *elements = whole->tensor.elements;
        SHEAF_TRY(sheaf_tensor_view(whole->tensor.dtype, whole->tensor.rank - 1,
                                    whole->tensor.sizes + 1,
                                    elements + row * (sheaf_tensor_bytes(whole) / self->length),
                                    whole, &arguments[self->carried + i]));
    }
    return SHEAF_OK;
}

static sheaf_status check_shape(const running_scan *self, size_t index) {
    const sheaf_value *found = self->results[index];
    const sheaf_operand *first = &self->shapes[index];
    if (!memcmp(found->tensor.sizes, first->sizes, first->rank * sizeof *first->sizes))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED, "scan: %s must keep its shape, but changes from %s to %s",
                      index < self->carried ? "the state" : "an output",
                      sheaf_tensor_label(first->dtype, first->rank, first->sizes).text,
                      sheaf_tensor_label(first->dtype, first->rank, found->tensor.sizes).text);
}

static sheaf_status create_stack(running_scan *self, size_t index) {
    sheaf_operand *shape = &self->shapes[index];
    *shape = shape_of(self->results[index]);
    int64_t sizes[SHEAF_MAX_RANK + 1] = {(int64_t)self->length};
    memcpy(sizes + 1, shape->sizes, shape->rank * sizeof *sizes);
    return sheaf_annotate(
        sheaf_tensor_create(shape->dtype, shape->rank + 1, sizes, &self->stacks[index]), "scan");
}

static sheaf_status take_results(const sheaf_step *step, running_scan *self) {
    size_t row = current_row(step, self);
    for (size_t i = 0; i < self->count; i++) {
        if (self->results[i]->kind != SHEAF_TENSOR)
            return sheaf_missing_executors(SHEAF_NEEDS_DATA);
        if (i >= self->carried && !self->done)
            SHEAF_TRY(create_stack(self, i));
        SHEAF_TRY(check_shape(self, i));
        if (i < self->carried)
            continue;
        size_t bytes = sheaf_tensor_bytes(self->results[i]);
        if (bytes)
            memcpy((char *)self->stacks[i]->tensor.elements + row * bytes,
                   self->results[i]->tensor.elements, bytes);
        step->machine->fuel -= (int64_t)(bytes / BYTES_PER_FUEL);
        sheaf_tensor_pool_put(&step->machine->engine->tensor_pool, SHEAF_TAKE(self->results[i]));
    }
    return SHEAF_OK;
}

/* Without steps, a size that the type leaves open is 0. */
static sheaf_status create_empty_stacks(const sheaf_step *step, running_scan *self) {
    SHEAF_SCOPED sheaf_value *empty = NULL;
    SHEAF_TRY(sheaf_value_zeros(step->instruction->type->fields.types[1], &empty));
    sheaf_value_share_leaves(empty, self->stacks + self->carried);
    return SHEAF_OK;
}

sheaf_status sheaf_run_scan(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_scan(step));
    running_scan *self = step->progress;
    if (!self->length)
        SHEAF_TRY(create_empty_stacks(step, self));
    for (; self->done < self->length; self->done++, self->is_busy = false) {
        if (!self->is_busy) {
            SHEAF_TRY(sheaf_machine_tick(step->machine));
            SHEAF_TRY(give_arguments(step, self));
            self->is_busy = true;
        }
        SHEAF_TRY(sheaf_frame_run(self->frame, step->machine, self->results));
        SHEAF_TRY(take_results(step, self));
    }
    sheaf_values_move(step->outputs, self->results, self->carried);
    sheaf_values_move(step->outputs + self->carried, self->stacks + self->carried,
                      self->count - self->carried);
    return SHEAF_OK;
}
