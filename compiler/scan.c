/* Runs a `scan`: each step sees its rows where they lie, and its outputs are copied into stacks.
 *
 * Most steps are one plan, and the same one each time. After the first, that plan is then run
 * directly: on the addresses of the rows, and writing into the stacks. */
#include "computations/scan.h"

#include <string.h>

#include "compiler/engine.h"
#include "compiler/plan.h"
#include "compiler/steps.h"

enum {
    BYTES_PER_FUEL = 8
};

typedef struct running_scan {
    sheaf_frame *frame;
    size_t length, done;
    bool is_busy;          /* with a step, when it suspended */
    size_t carried, count; /* of the leaves of the state, and of the whole result */
    sheaf_operand *shapes; /* of each leaf of a step's result */

    /* For each leaf, where a step that runs directly puts it: the stack of an output, or a spare
     * tensor that then trades places with the state's. NULL for a state that is updated in place.
     */
    sheaf_value **homes;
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
    self->homes = self->results + count;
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
        sheaf_tensor_create(shape->dtype, shape->rank + 1, sizes, &self->homes[index]), "scan");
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
            memcpy((char *)self->homes[i]->tensor.elements + row * bytes,
                   self->results[i]->tensor.elements, bytes);
        step->machine->fuel -= (int64_t)(bytes / BYTES_PER_FUEL);
        sheaf_tensor_pool_put(&step->machine->engine->tensor_pool, SHEAF_TAKE(self->results[i]));
    }
    return SHEAF_OK;
}

/* Steps that run a plan directly. The state stays among the frame's arguments. */
typedef struct direct_run {
    const sheaf_step *step;
    running_scan *scan;
    const sheaf_routine *routine;
    const sheaf_wiring *wiring; /* of its segment */
    sheaf_plan *plan;
    sheaf_value **arguments;
    char **addresses; /* of each register's elements at this step */
    char **targets;   /* likewise, of each leaf of the result */
    size_t *sizes;    /* in bytes: of each leaf of the result, and then of each row */
} direct_run;

/* False unless the step is one brief plan. */
static bool find_plan(direct_run *run) {
    const sheaf_action *action = run->routine->actions.items;
    size_t count = run->routine->actions.count;
    if (!count || action[count - 1].kind != SHEAF_ACTION_SEGMENT ||
        (count > 1 && (count > 2 || action->kind != SHEAF_ACTION_DROP)))
        return false;
    run->wiring = &action[count - 1].wiring;
    run->plan = sheaf_segment_brief_plan(action[count - 1].segment,
                                         run->arguments - run->routine->captured_count);
    return run->plan && !run->plan->has_strings;
}

/* NULL if the plan does not write that register. */
static const sheaf_plan_result *result_in(const direct_run *run, size_t index) {
    size_t output = index - run->wiring->first_output;
    return output < run->wiring->output_count ? &run->plan->results[output] : NULL;
}

/* Whether the plan can write leaf `index` of the next state over that of this one. */
static bool works_in_place(const direct_run *run, size_t index) {
    size_t own = run->routine->captured_count + index;
    const sheaf_plan_result *result = result_in(run, run->routine->result.inputs[index].index);
    for (size_t i = 0; result && i < result->donated_count; i++)
        if (result->donated[i] == own)
            return true;
    return run->routine->result.inputs[index].index == own;
}

static sheaf_status create_like(const sheaf_operand *shape, sheaf_value **out) {
    return sheaf_tensor_create(shape->dtype, shape->rank, shape->sizes, out);
}

/* Sees that a leaf of the state and its spare are tensors that nobody else holds. */
static sheaf_status own_state(const direct_run *run, size_t index) {
    running_scan *scan = run->scan;
    sheaf_value **state = &run->arguments[index], *copy;
    if (!sheaf_tensor_is_reusable(*state)) {
        SHEAF_TRY(create_like(&scan->shapes[index], &copy));
        memcpy(copy->tensor.elements, (*state)->tensor.elements, sheaf_tensor_bytes(copy));
        sheaf_release(*state);
        *state = copy;
    }
    if (works_in_place(run, index))
        sheaf_values_clear(&scan->homes[index], 1);
    else if (!scan->homes[index])
        SHEAF_TRY(create_like(&scan->shapes[index], &scan->homes[index]));
    return SHEAF_OK;
}

/* The register that the plan takes leaf `index` of the result from. */
static size_t source_of(const direct_run *run, size_t index) {
    size_t source = run->routine->result.inputs[index].index;
    const sheaf_plan_result *result = result_in(run, source);
    return result && !result->computed && !result->constant ? result->source : source;
}

/* Outputs that differ in the program may be one at these shapes, and then need only one stack. */
static void share_stacks(const direct_run *run) {
    sheaf_value **homes = run->scan->homes;
    for (size_t i = run->scan->carried; i < run->scan->count; i++) {
        size_t first = run->scan->carried;
        while (source_of(run, first) != source_of(run, i))
            first++;
        sheaf_value *own = homes[i];
        homes[i] = sheaf_retain(homes[first]);
        sheaf_release(own);
    }
}

/* Finds this step's arguments and targets. The plan writes a result at one of its targets. */
static void locate(const direct_run *run) {
    const running_scan *scan = run->scan;
    const sheaf_wiring *wiring = run->wiring;
    size_t row = current_row(run->step, scan);
    char **argument = run->addresses + run->routine->captured_count;
    for (size_t i = 0; i < scan->carried; i++)
        *argument++ = run->arguments[i]->tensor.elements;
    for (size_t i = 0; i < run->step->starts[SHEAF_SCAN_INITIAL]; i++)
        *argument++ =
            (char *)run->step->inputs[i]->tensor.elements + row * run->sizes[scan->count + i];
    for (size_t i = scan->count; i-- > 0;) {
        const sheaf_value *home = scan->homes[i] ? scan->homes[i] : run->arguments[i];
        run->targets[i] =
            (char *)home->tensor.elements + (i < scan->carried ? 0 : row * run->sizes[i]);
        size_t source = run->routine->result.inputs[i].index;
        if (result_in(run, source))
            run->addresses[source] = run->targets[i];
    }
    char **address = run->plan->addresses.items + 1;
    for (size_t i = 0; i < wiring->input_count; i++)
        *address++ = run->addresses[wiring->inputs[i].index];
    for (size_t i = 0; i < wiring->output_count; i++) {
        const sheaf_plan_result *result = &run->plan->results[i];
        char **output = &run->addresses[wiring->first_output + i];
        if (!result->computed)
            *output = result->constant ? result->constant->tensor.elements
                                       : run->addresses[result->source];
        *address++ = *output;
    }
}

static sheaf_status take_direct_step(const direct_run *run) {
    running_scan *scan = run->scan;
    locate(run);
    SHEAF_TRY(sheaf_plan_run_briefly(run->plan, run->step->machine));
    for (size_t i = 0; i < scan->count; i++) {
        const char *result = run->addresses[run->routine->result.inputs[i].index];
        if (result != run->targets[i])
            memcpy(run->targets[i], result, run->sizes[i]);
        run->step->machine->fuel -=
            (int64_t)(result != run->targets[i] ? run->sizes[i] / BYTES_PER_FUEL : 0);
    }
    for (size_t i = 0; i < scan->carried; i++) {
        sheaf_value *next = scan->homes[i];
        if (next) {
            scan->homes[i] = run->arguments[i];
            run->arguments[i] = next;
        }
    }
    scan->done++;
    return SHEAF_OK;
}

/* Takes steps for as long as the fuel lasts. The frame has the arguments of the first of them. */
static sheaf_status run_directly(direct_run *run) {
    running_scan *scan = run->scan;
    size_t registers = run->routine->literals.count, captured = run->routine->captured_count;
    size_t rows = run->step->starts[SHEAF_SCAN_INITIAL];
    SHEAF_SCOPED_MEMORY char **addresses =
        sheaf_allocate(registers + scan->count, sizeof *addresses);
    SHEAF_SCOPED_MEMORY size_t *sizes = sheaf_allocate(scan->count + rows, sizeof *sizes);
    if (!addresses || !sizes)
        return sheaf_no_memory();
    run->addresses = addresses, run->targets = addresses + registers, run->sizes = sizes;
    for (size_t i = 0; i < registers; i++) {
        const sheaf_value *value = (run->arguments - captured)[i];
        addresses[i] = value && value->kind == SHEAF_TENSOR ? value->tensor.elements : NULL;
    }
    for (size_t i = 0; i < scan->carried; i++) {
        SHEAF_TRY(own_state(run, i));
        sizes[i] = sheaf_tensor_bytes(run->arguments[i]);
    }
    for (size_t i = scan->carried; i < scan->count; i++)
        sizes[i] = sheaf_tensor_bytes(scan->homes[i]) / scan->length;
    for (size_t i = 0; i < rows; i++)
        sizes[scan->count + i] = sheaf_tensor_bytes(run->arguments[scan->carried + i]);
    share_stacks(run);
    do
        SHEAF_TRY(take_direct_step(run));
    while (scan->done < scan->length && !sheaf_machine_tick(run->step->machine));
    sheaf_values_move(scan->results, run->arguments, scan->carried);
    sheaf_values_clear(run->arguments + scan->carried, rows);
    return SHEAF_OK;
}

/* Takes one step, or more. */
static sheaf_status advance(const sheaf_step *step, running_scan *self) {
    if (!self->is_busy) {
        SHEAF_TRY(sheaf_machine_tick(step->machine));
        SHEAF_TRY(give_arguments(step, self));
        direct_run run = {step, self, sheaf_frame_routine(self->frame),
                          .arguments = sheaf_frame_arguments(self->frame)};
        if (self->done && find_plan(&run))
            return run_directly(&run);
        self->is_busy = true;
    }
    SHEAF_TRY(sheaf_frame_run(self->frame, step->machine, self->results));
    self->is_busy = false;
    SHEAF_TRY(take_results(step, self));
    self->done++;
    return SHEAF_OK;
}

/* Without steps, a size that the type leaves open is 0. */
static sheaf_status create_empty_stacks(const sheaf_step *step, running_scan *self) {
    SHEAF_SCOPED sheaf_value *empty = NULL;
    SHEAF_TRY(sheaf_value_zeros(step->instruction->type->fields.types[1], &empty));
    sheaf_value_share_leaves(empty, self->homes + self->carried);
    return SHEAF_OK;
}

sheaf_status sheaf_run_scan(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_scan(step));
    running_scan *self = step->progress;
    if (!self->length)
        SHEAF_TRY(create_empty_stacks(step, self));
    while (self->done < self->length)
        SHEAF_TRY(advance(step, self));
    sheaf_values_move(step->outputs, self->results, self->carried);
    sheaf_values_move(step->outputs + self->carried, self->homes + self->carried,
                      self->count - self->carried);
    return SHEAF_OK;
}
