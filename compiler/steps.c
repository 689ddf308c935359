/* Runs calls, conditionals and loops, and passes other intrinsics to their handlers. */
#include "compiler/steps.h"

#include <inttypes.h>

#include "base/text.h"
#include "compiler/engine.h"
#include "computations/intrinsic.h"

/* Calls tick like loops do: functions that each call the next one twice can run as long. */
static sheaf_status call(sheaf_step *step, const sheaf_value *function, size_t argument_count) {
    if (!step->progress) {
        sheaf_frame *frame;
        SHEAF_TRY(sheaf_machine_tick(step->machine));
        SHEAF_TRY(sheaf_frame_create(step->machine, function, &frame));
        sheaf_values_move(sheaf_frame_arguments(frame), step->inputs + 1, argument_count);
        step->progress = frame;
    }
    return sheaf_frame_run(step->progress, step->machine, step->outputs);
}

static sheaf_status run_call(sheaf_step *step) {
    bool has_argument = step->instruction->operand_count > 1;
    return call(step, step->inputs[0], has_argument ? step->types[1]->leaf_count : 0);
}

static bool is_true(const sheaf_value *flag) {
    return *(const uint8_t *)flag->tensor.elements;
}

static sheaf_status run_cond(sheaf_step *step) {
    return call(step, step->inputs[is_true(step->inputs[0]) ? 1 : 2], 0);
}

/* It leaves out the count, which may come from data that the caller must not see. */
sheaf_status sheaf_too_many_steps(const sheaf_machine *machine, const char *name) {
    return SHEAF_FAIL_SAFE(SHEAF_OVER_BUDGET,
                           "%s: goes beyond the limit of %" PRIu64
                           " steps for a loop and those within it (--max-loop-steps)",
                           name, machine->step_limit);
}

/* The operands of both loops. Between iterations, the state is kept among the step's inputs. */
enum {
    LIMIT,
    STATE,
    FIRST_FUNCTION
};

typedef struct loop {
    sheaf_frame *test, *body;
    sheaf_frame *running; /* which of them has its arguments, if either */
    uint64_t iteration, limit, start;
} loop;

static void destroy_loop(void *object) {
    loop *self = object;
    sheaf_release(self->test);
    sheaf_release(self->body);
}

static sheaf_status begin_loop(sheaf_step *step, const char *name, bool has_test) {
    loop *self = step->progress = sheaf_object_create(sizeof *self, destroy_loop);
    if (!self)
        return sheaf_no_memory();
    const sheaf_value *limit = step->inputs[LIMIT];
    int64_t count = sheaf_integer_at(limit->tensor.dtype, limit->tensor.elements, 0);
    if (count < 0 && sheaf_dtype_in(limit->tensor.dtype, SHEAF_SIGNED))
        return sheaf_fail(SHEAF_FAILED, "%s: cannot take %" PRId64 " steps", name, count);
    self->limit = (uint64_t)count;
    sheaf_value **functions = sheaf_step_operand(step, FIRST_FUNCTION);
    if (has_test)
        SHEAF_TRY(sheaf_frame_create(step->machine, *functions++, &self->test));
    return sheaf_frame_create(step->machine, *functions, &self->body);
}

static size_t state_count(const sheaf_step *step) {
    return step->types[STATE]->leaf_count;
}

static void begin_iteration(sheaf_step *step, loop *self) {
    sheaf_values_move(sheaf_frame_arguments(self->body), sheaf_step_operand(step, STATE),
                      state_count(step));
    self->running = self->body;
}

static sheaf_status finish_iteration(sheaf_step *step, loop *self) {
    SHEAF_TRY(sheaf_frame_run(self->body, step->machine, sheaf_step_operand(step, STATE)));
    self->running = NULL;
    self->iteration++;
    return SHEAF_OK;
}

static sheaf_status finish_loop(sheaf_step *step) {
    sheaf_values_move(step->outputs, sheaf_step_operand(step, STATE), state_count(step));
    return SHEAF_OK;
}

/* The iteration's number, in the dtype of the limit. */
static sheaf_status iteration_number(const sheaf_step *step, const loop *self, sheaf_value **out) {
    sheaf_dtype dtype = step->types[LIMIT]->tensor.dtype;
    SHEAF_TRY(sheaf_tensor_create(dtype, 0, NULL, out));
    sheaf_cast_find(step->machine->engine->kernels, SHEAF_UINT64,
                    dtype)(1, (*out)->tensor.elements, (const void *[]){&self->iteration}, 0);
    return SHEAF_OK;
}

static sheaf_status run_iterate(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_loop(step, "iterate", false));
    loop *self = step->progress;
    if (step->machine->step_limit && self->limit > step->machine->step_limit)
        return sheaf_too_many_steps(step->machine, "iterate");
    while (self->iteration < self->limit) {
        if (!self->running) {
            SHEAF_TRY(sheaf_machine_tick(step->machine));
            SHEAF_TRY(sheaf_machine_step(step->machine, "iterate", self->iteration, &self->start));
            SHEAF_TRY(iteration_number(step, self,
                                       sheaf_frame_arguments(self->body) + state_count(step)));
            begin_iteration(step, self);
        }
        SHEAF_TRY(finish_iteration(step, self));
    }
    return finish_loop(step);
}

static sheaf_status run_test(sheaf_step *step, loop *self, bool *out) {
    if (!self->running) {
        SHEAF_TRY(sheaf_machine_tick(step->machine));
        sheaf_value **arguments = sheaf_frame_arguments(self->test);
        for (size_t i = 0; i < state_count(step); i++)
            arguments[i] = sheaf_retain(sheaf_step_operand(step, STATE)[i]);
        self->running = self->test;
    }
    sheaf_value *flag;
    SHEAF_TRY(sheaf_frame_run(self->test, step->machine, &flag));
    *out = is_true(flag);
    sheaf_release(flag);
    return SHEAF_OK;
}

static sheaf_status run_while_loop(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_loop(step, "while_loop", true));
    loop *self = step->progress;
    for (;;) {
        if (self->running != self->body) {
            bool holds;
            SHEAF_TRY(run_test(step, self, &holds));
            if (!holds)
                return finish_loop(step);
            if (self->iteration == self->limit)
                return sheaf_fail(SHEAF_FAILED,
                                  "while_loop: the condition still holds at the limit of %" PRIu64
                                  " steps",
                                  self->limit);
            SHEAF_TRY(
                sheaf_machine_step(step->machine, "while_loop", self->iteration, &self->start));
            begin_iteration(step, self);
        }
        SHEAF_TRY(finish_iteration(step, self));
    }
}

/* `blank` is a step and not an op, since a plan must know its shapes before it has any elements. */
static sheaf_status run_blank(sheaf_step *step) {
    const sheaf_value *list = step->inputs[0];
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < list->tensor.count; i++)
        sizes[i] = sheaf_integer_at(list->tensor.dtype, list->tensor.elements, i);
    sheaf_status status =
        sheaf_value_tensor(SHEAF_BOOL, list->tensor.count, sizes, NULL, step->outputs);
    return status ? sheaf_recode(sheaf_annotate(status, "blank"), SHEAF_FAILED) : SHEAF_OK;
}

static sheaf_status refuse_grad(sheaf_step *step) {
    (void)step;
    return sheaf_fail(SHEAF_INVALID, "grad: its function must be known before the program runs");
}

static sheaf_status (*const built_in_steps[SHEAF_INTRINSIC_COUNT])(sheaf_step *step) = {
    [SHEAF_GRAD] = refuse_grad,
    [SHEAF_COND] = run_cond,
    [SHEAF_ITERATE] = run_iterate,
    [SHEAF_WHILE_LOOP] = run_while_loop,
    [SHEAF_SCAN] = sheaf_run_scan,
    [SHEAF_BLANK] = run_blank,
    [SHEAF_SUM_BY_KEY] = sheaf_run_sum_by_key,
    [SHEAF_FOLD_CLIENTS] = sheaf_run_fold_clients,
};

sheaf_status sheaf_missing_executors(unsigned capabilities) {
    static const struct {
        sheaf_capability capability;
        const char *executor, *subject;
    } rows[] = {
        {SHEAF_NEEDS_RESOLVING, "resolving", "calls and gradients"},
        {SHEAF_NEEDS_FEDERATING, "federating", "federated values"},
        {SHEAF_NEEDS_SEQUENCE, "sequence", "sequence functions"},
        {SHEAF_NEEDS_DATA, "data", "data URIs"},
    };
    sheaf_text text = {0};
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++)
        if (capabilities & rows[i].capability)
            sheaf_text_printf(&text, "%s no `%s` executor, which %s need",
                              text.bytes.count ? ", and" : "the stack has", rows[i].executor,
                              rows[i].subject);
    sheaf_text_put(&text, "; add what is missing to the stack file's list");
    return sheaf_mark_safe(sheaf_text_fail(&text, SHEAF_INVALID));
}

static sheaf_status delegate(sheaf_step *step, const sheaf_handler *handlers, unsigned capability) {
    for (const sheaf_handler *handler = handlers; handler; handler = handler->next)
        if (handler->capability == capability) {
            step->handler = handler->state;
            return handler->run(step);
        }
    return sheaf_missing_executors(capability);
}

sheaf_status sheaf_step_run(sheaf_step *step, const sheaf_handler *handlers) {
    const sheaf_instruction *instruction = step->instruction;
    if (instruction->form == SHEAF_FORM_CALL)
        return run_call(step);
    if (instruction->form == SHEAF_FORM_DATA)
        return delegate(step, handlers, SHEAF_NEEDS_DATA);
    if (instruction->form != SHEAF_FORM_INTRINSIC)
        return sheaf_missing_executors(SHEAF_NEEDS_FEDERATING);
    const sheaf_intrinsic *intrinsic = instruction->detail.intrinsic;
    if (built_in_steps[intrinsic->id])
        return built_in_steps[intrinsic->id](step);
    return delegate(step, handlers, intrinsic->needs);
}
