/* Runs a routine's actions, and keeps its place across suspensions. */
#include "base/limits.h"
#include "compiler/engine.h"
#include "compiler/steps.h"

struct sheaf_frame {
    sheaf_value *function;
    sheaf_handler *handlers; /* the function's */
    sheaf_routine *routine;
    size_t next_action;
    sheaf_plan_run *paused; /* or NULL */
    sheaf_step step;        /* its `instruction` is NULL unless it has begun and not ended */
    sheaf_value **staging;  /* after the registers: the inputs of a step, side by side */
    sheaf_value *registers[];
};

sheaf_status sheaf_suspended(void) {
    static const sheaf_constant_error suspended = {
        .error = {.code = SHEAF_FAILED, .message = "suspended"}};
    return (sheaf_status)&suspended.error;
}

/* Releases all that the frame's runs have left in it, so that the next one starts afresh. */
static void reset(sheaf_frame *frame) {
    const sheaf_routine *routine = frame->routine;
    sheaf_release(SHEAF_TAKE(frame->paused));
    for (size_t i = routine->captured_count; i < routine->literals.count; i++)
        if (frame->registers[i] && !routine->literals.items[i])
            sheaf_values_clear(&frame->registers[i], 1);
    if (frame->step.instruction) {
        sheaf_values_clear(frame->staging,
                           routine->actions.items[frame->next_action].wiring.input_count);
        sheaf_release(frame->step.progress);
    }
    frame->step.instruction = NULL;
    frame->next_action = 0;
}

static void destroy_frame(void *object) {
    sheaf_frame *frame = object;
    reset(frame);
    sheaf_release(frame->routine);
    sheaf_release(frame->function);
}

sheaf_status sheaf_frame_create(sheaf_machine *machine, const sheaf_value *function,
                                sheaf_frame **out) {
    const sheaf_closure *closure = sheaf_closure_of(function);
    if (!closure)
        return sheaf_fail(SHEAF_INVALID, "a function that another executor made cannot run here");
    sheaf_routine *routine;
    SHEAF_TRY(sheaf_engine_routine(machine->engine, closure->body, &routine));
    size_t count = routine->literals.count;
    sheaf_frame *frame = sheaf_object_create_raw(
        sizeof *frame + (count + routine->widest) * sizeof(sheaf_value *), destroy_frame);
    if (!frame) {
        sheaf_release(routine);
        return sheaf_no_memory();
    }
    *frame = (sheaf_frame){sheaf_retain(function), closure->handlers, routine,
                           .staging = frame->registers + count};
    for (size_t i = 0; i < count; i++)
        frame->registers[i] =
            i < closure->count ? closure->captured[i] : routine->literals.items[i];
    *out = frame;
    return SHEAF_OK;
}

sheaf_value **sheaf_frame_arguments(sheaf_frame *frame) {
    return frame->registers + frame->routine->captured_count;
}

const sheaf_routine *sheaf_frame_routine(const sheaf_frame *frame) {
    return frame->routine;
}

/* Puts a reference to each input in the staging area. */
static void stage(sheaf_frame *frame, const sheaf_wiring *wiring) {
    for (size_t i = 0; i < wiring->input_count; i++) {
        sheaf_value **source = &frame->registers[wiring->inputs[i].index];
        frame->staging[i] = *source;
        if (wiring->inputs[i].last)
            *source = NULL;
        else
            sheaf_retain(*source);
    }
}

static sheaf_status run_drop(sheaf_frame *frame, const sheaf_action *action,
                             sheaf_machine *machine) {
    (void)machine;
    for (size_t i = 0; i < action->wiring.input_count; i++)
        if (action->wiring.inputs[i].last)
            sheaf_values_clear(&frame->registers[action->wiring.inputs[i].index], 1);
    return SHEAF_OK;
}

static sheaf_status run_segment(sheaf_frame *frame, const sheaf_action *action,
                                sheaf_machine *machine) {
    return sheaf_segment_run(action->segment, machine, frame->registers, &frame->paused);
}

static sheaf_status run_closure(sheaf_frame *frame, const sheaf_action *action,
                                sheaf_machine *machine) {
    const sheaf_wiring *wiring = &action->wiring;
    sheaf_value **output = &frame->registers[wiring->first_output];
    if (*output) /* it has lasted from an earlier run */
        return SHEAF_OK;
    for (size_t i = 0; i < wiring->input_count; i++)
        frame->staging[i] = frame->registers[wiring->inputs[i].index];
    sheaf_closure closure = {action->instruction->detail.body, frame->handlers, wiring->input_count,
                             frame->staging};
    SHEAF_TRY(sheaf_closure_create(&closure, output));
    return run_drop(frame, action, machine);
}

static sheaf_status run_step(sheaf_frame *frame, const sheaf_action *action,
                             sheaf_machine *machine) {
    sheaf_step *step = &frame->step;
    if (!step->instruction) {
        stage(frame, &action->wiring);
        *step = (sheaf_step){
            action->instruction,        .inputs = frame->staging,
            .starts = action->starts,   .types = action->types,
            .element = action->element, .outputs = frame->registers + action->wiring.first_output};
    }
    step->machine = machine;
    SHEAF_TRY(sheaf_step_run(step, frame->handlers));
    sheaf_values_clear(frame->staging, action->wiring.input_count);
    sheaf_release(step->progress);
    step->instruction = NULL;
    return SHEAF_OK;
}

static sheaf_status (*const runners[])(sheaf_frame *, const sheaf_action *, sheaf_machine *) = {
    [SHEAF_ACTION_SEGMENT] = run_segment,
    [SHEAF_ACTION_CLOSURE] = run_closure,
    [SHEAF_ACTION_STEP] = run_step,
    [SHEAF_ACTION_DROP] = run_drop,
};

static sheaf_status run_actions(sheaf_frame *frame, sheaf_machine *machine) {
    if (machine->depth > SHEAF_MAX_DEPTH)
        return sheaf_fail(SHEAF_FAILED, "calls are nested more than %d deep", SHEAF_MAX_DEPTH);
    for (; frame->next_action < frame->routine->actions.count; frame->next_action++) {
        const sheaf_action *action = &frame->routine->actions.items[frame->next_action];
        SHEAF_TRY(runners[action->kind](frame, action, machine));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_frame_run(sheaf_frame *frame, sheaf_machine *machine, sheaf_value **results) {
    machine->depth++;
    sheaf_status status = run_actions(frame, machine);
    if (!--machine->depth && status != sheaf_suspended())
        sheaf_engine_trim(machine->engine);
    if (status) {
        if (status != sheaf_suspended())
            reset(frame);
        return status;
    }
    /* By way of the staging area, since the results may go where some of them now are. */
    stage(frame, &frame->routine->result);
    sheaf_values_move(results, frame->staging, frame->routine->result.input_count);
    frame->next_action = 0;
    return SHEAF_OK;
}
