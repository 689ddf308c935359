/* Chooses a segment's plan, and runs it on the registers: at once if it is known to be brief, and
 * else on a fiber, in as many slices as it takes. */
#include "compiler/engine.h"
#include "compiler/plan.h"
#include "values/account.h"

enum {
    PLANNED_NODES = 1 << 14, /* that a segment's plans may have between them, beyond two plans */
    FUEL_PER_PLANNED_NODE = 500,

    /* An estimate can be hundreds of times too low, so a plan of this cost is timed. */
    LEAST_TIMED_COST = 1000,
    TIMED_RUNS = 2 /* the first finds the caches cold */
};

void sheaf_segment_forget_plans(sheaf_segment *segment) {
    while (segment->plan_count)
        sheaf_release(segment->plans[--segment->plan_count]);
}

/* Takes the plan and puts it last, in place of the least recently used if there is no room. */
static void keep_plan(sheaf_segment *segment, sheaf_plan *plan) {
    if (segment->plan_count == SHEAF_MAX_PLANS ||
        segment->plan_count == 2 + PLANNED_NODES / segment->node_count)
        sheaf_release(segment->plans[--segment->plan_count]);
    segment->plans[segment->plan_count++] = plan;
}

static sheaf_status add_plan(sheaf_segment *segment, sheaf_machine *machine,
                             sheaf_value *const *registers) {
    sheaf_plan *plan;
    machine->fuel -= (int64_t)segment->node_count * FUEL_PER_PLANNED_NODE;
    /* A plan's constants outlive the call that happens to make them. */
    sheaf_account *account = sheaf_account_enter(NULL);
    sheaf_status status = sheaf_plan_create(segment, machine->engine->kernels, registers, &plan);
    sheaf_account_enter(account);
    SHEAF_TRY(status);
    keep_plan(segment, plan);
    return SHEAF_OK;
}

/* Brings a plan that fits to the front. */
static sheaf_status choose_plan(sheaf_segment *segment, sheaf_machine *machine,
                                sheaf_value *const *registers) {
    size_t index = 0;
    while (index < segment->plan_count &&
           !sheaf_plan_fits(segment->plans[index], segment, registers))
        index++;
    if (index == segment->plan_count) {
        SHEAF_TRY(add_plan(segment, machine, registers));
        index = segment->plan_count - 1;
    }
    sheaf_plan *plan = segment->plans[index];
    for (; index > 0; index--)
        segment->plans[index] = segment->plans[index - 1];
    segment->plans[0] = plan;
    return SHEAF_OK;
}

static sheaf_status provide_result(const sheaf_plan_result *result, sheaf_tensor_pool *tensor_pool,
                                   sheaf_value **registers, sheaf_value **out) {
    for (size_t i = 0; i < result->donated_count; i++) {
        sheaf_value **donated = &registers[result->donated[i]];
        if (*donated && sheaf_tensor_is_reusable(*donated)) {
            *out = *donated;
            *donated = NULL;
            return SHEAF_OK;
        }
    }
    if (result->computed)
        return sheaf_tensor_pool_take(tensor_pool, result->tensor.dtype, result->tensor.rank,
                                      result->tensor.sizes, result->count, out);
    *out = sheaf_retain(result->constant ? result->constant : registers[result->source]);
    return SHEAF_OK;
}

static sheaf_status bind_scratch(sheaf_plan *plan, sheaf_engine *engine) {
    SHEAF_TRY(sheaf_engine_use_scratch(engine, plan->scratch_size));
    plan->addresses.items[0] = engine->scratch;
    return SHEAF_OK;
}

static sheaf_status bind(sheaf_plan *plan, const sheaf_wiring *wiring, sheaf_engine *engine,
                         sheaf_value **registers) {
    char **address = plan->addresses.items + 1;
    for (size_t i = 0; i < wiring->input_count; i++)
        *address++ = registers[wiring->inputs[i].index]->tensor.elements;
    sheaf_value **outputs = registers + wiring->first_output;
    for (size_t i = 0; i < wiring->output_count; i++) {
        SHEAF_TRY(provide_result(&plan->results[i], &engine->tensor_pool, registers, &outputs[i]));
        *address++ = outputs[i]->tensor.elements;
    }
    return SHEAF_OK;
}

static sheaf_status finish(const sheaf_plan *plan, const sheaf_wiring *wiring, sheaf_engine *engine,
                           sheaf_value **registers) {
    for (size_t i = 0; plan->has_strings && i < wiring->output_count; i++)
        if (plan->results[i].computed)
            SHEAF_TRY(sheaf_tensor_own_strings(registers[wiring->first_output + i]));
    for (size_t i = 0; i < wiring->input_count; i++) {
        sheaf_value **input = &registers[wiring->inputs[i].index];
        if (wiring->inputs[i].last && *input) {
            sheaf_tensor_pool_put(&engine->tensor_pool, *input);
            *input = NULL;
        }
    }
    return SHEAF_OK;
}

static sheaf_status run_plan(sheaf_plan *plan, sheaf_engine *engine) {
    SHEAF_TRY(bind_scratch(plan, engine));
    for (sheaf_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        sheaf_prefetch_advance(&engine->prefetch);
        SHEAF_TRY(task->run(task, plan->addresses.items, engine->pool));
    }
    return SHEAF_OK;
}

/* The scratch is the engine's, but counts against a call for as long as the call uses it. */
sheaf_status sheaf_plan_run_briefly(sheaf_plan *plan, sheaf_machine *machine) {
    sheaf_account *account = sheaf_entered_account;
    machine->fuel -= plan->cost;
    if (!account || !plan->scratch_size)
        return run_plan(plan, machine->engine);
    SHEAF_TRY(sheaf_account_charge(account, 0, plan->scratch_size));
    sheaf_status status = run_plan(plan, machine->engine);
    sheaf_account_credit(account, 0, plan->scratch_size);
    return status;
}

static bool is_brief(const sheaf_plan *plan) {
    return plan->cost < LEAST_TIMED_COST || plan->brief_runs >= TIMED_RUNS;
}

sheaf_plan *sheaf_segment_brief_plan(const sheaf_segment *segment, sheaf_value *const *registers) {
    sheaf_plan *plan = segment->plan_count ? segment->plans[0] : NULL;
    return plan && is_brief(plan) && sheaf_plan_fits(plan, segment, registers) ? plan : NULL;
}

struct sheaf_plan_run {
    sheaf_plan *plan;
    sheaf_engine *engine;
    sheaf_plan_task *next;
    sheaf_fiber *fiber;
    sheaf_account *account; /* that is charged for the scratch, or NULL */
    void *scratch_block;    /* once it has been paused */
    size_t scratch_size;    /* of that block, which may be more than the plan needs */
};

static void destroy_run(void *object) {
    sheaf_plan_run *run = object;
    sheaf_account_credit(run->account, 0, run->plan->scratch_size);
    sheaf_release(run->account);
    sheaf_release(run->fiber);
    sheaf_release(run->plan);
    sheaf_free(run->scratch_block);
}

/* A host's op may be written in a language that must know the stack it runs on. */
static bool is_hosts(const sheaf_plan_task *task) {
    return task->run == sheaf_run_kernel && task->kernel.call.op->library;
}

static bool has_next(const sheaf_plan_run *run) {
    return run->next < run->plan->tasks + run->plan->task_count;
}

static sheaf_status run_next(sheaf_plan_run *run) {
    sheaf_prefetch_advance(&run->engine->prefetch);
    SHEAF_TRY(run->next->run(run->next, run->plan->addresses.items, run->engine->pool));
    run->next++;
    return SHEAF_OK;
}

static sheaf_status run_own_tasks(void *state) {
    sheaf_plan_run *run = state;
    if (run->next == run->plan->tasks)
        sheaf_touch_scratch(run->plan->addresses.items[0], run->plan->scratch_size);
    while (has_next(run) && !is_hosts(run->next)) {
        sheaf_spend(SHEAF_PACE_WORK / 8);
        SHEAF_TRY(run_next(run));
    }
    return SHEAF_OK;
}

static sheaf_status run_tasks(sheaf_plan_run *run, sheaf_machine *machine) {
    while (has_next(run))
        SHEAF_TRY(is_hosts(run->next) ? run_next(run)
                                      : sheaf_fiber_run(&run->fiber, machine, run_own_tasks, run));
    return SHEAF_OK;
}

static sheaf_status continue_run(sheaf_segment *segment, sheaf_machine *machine,
                                 sheaf_value **registers, sheaf_plan_run **paused) {
    sheaf_status status = run_tasks(*paused, machine);
    if (status == sheaf_suspended())
        return status;
    SHEAF_SCOPED sheaf_plan_run *run = SHEAF_TAKE(*paused);
    keep_plan(segment, sheaf_retain(run->plan));
    sheaf_engine *engine = machine->engine;
    if (!engine->scratch || engine->scratch_size < run->scratch_size) {
        void *smaller = engine->scratch_block;
        engine->scratch_block = run->scratch_block;
        engine->scratch = run->plan->addresses.items[0];
        engine->scratch_size = run->scratch_size;
        run->scratch_block = smaller;
    }
    return status ? status : finish(run->plan, &segment->wiring, engine, registers);
}

/* A plan holds the addresses of its run, so a paused one is kept from other calls, like its
 * scratch. They make their own. */
static void set_aside(sheaf_plan_run *run, sheaf_segment *segment) {
    sheaf_release(segment->plans[0]);
    segment->plan_count--;
    for (size_t i = 0; i < segment->plan_count; i++)
        segment->plans[i] = segment->plans[i + 1];
    run->scratch_block = SHEAF_TAKE(run->engine->scratch_block);
    run->scratch_size = run->engine->scratch_size;
    run->engine->scratch = NULL;
    run->engine->scratch_size = 0;
}

/* The time also mends an estimate that is far too low, or a loop of the plan would hold its lane.
 */
static void note_time(sheaf_plan *plan, int64_t time) {
    /* A plan with a high estimate may have been quick only because many lanes shared it. */
    if (time > (plan->cost > SHEAF_SLICE_FUEL ? SHEAF_SLICE_FUEL / 16 : SHEAF_SLICE_FUEL))
        return;
    if (!plan->brief_runs++ || time < plan->least_time)
        plan->least_time = time;
    if (plan->brief_runs == TIMED_RUNS && plan->cost < plan->least_time / 2)
        plan->cost = plan->least_time / 2;
}

static sheaf_status begin_run(sheaf_segment *segment, sheaf_machine *machine,
                              sheaf_value **registers, sheaf_plan_run **paused) {
    sheaf_plan *plan = segment->plans[0];
    SHEAF_SCOPED sheaf_plan_run *run = sheaf_object_create(sizeof *run, destroy_run);
    if (!run)
        return sheaf_no_memory();
    *run = (sheaf_plan_run){sheaf_retain(plan), machine->engine, .next = plan->tasks};
    SHEAF_TRY(sheaf_account_charge(sheaf_entered_account, 0, plan->scratch_size));
    run->account = sheaf_retain(sheaf_entered_account);
    SHEAF_TRY(bind_scratch(plan, run->engine));
    SHEAF_TRY(bind(plan, &segment->wiring, run->engine, registers));
    int64_t fuel = machine->fuel;
    sheaf_status status = run_tasks(run, machine);
    if (status == sheaf_suspended()) {
        set_aside(run, segment);
        *paused = SHEAF_TAKE(run);
    }
    SHEAF_TRY(status);
    note_time(plan, fuel - machine->fuel);
    return finish(plan, &segment->wiring, machine->engine, registers);
}

sheaf_status sheaf_segment_run(sheaf_segment *segment, sheaf_machine *machine,
                               sheaf_value **registers, sheaf_plan_run **run) {
    if (*run)
        return continue_run(segment, machine, registers, run);
    const sheaf_wiring *wiring = &segment->wiring;
    for (size_t i = 0; i < wiring->input_count; i++)
        if (registers[wiring->inputs[i].index]->kind != SHEAF_TENSOR)
            return sheaf_missing_executors(SHEAF_NEEDS_DATA);
    if (!segment->plan_count || segment->varying_count)
        SHEAF_TRY(choose_plan(segment, machine, registers));
    sheaf_plan *plan = segment->plans[0];
    if (!is_brief(plan))
        return begin_run(segment, machine, registers, run);
    SHEAF_TRY(bind(plan, wiring, machine->engine, registers));
    SHEAF_TRY(sheaf_plan_run_briefly(plan, machine));
    return finish(plan, wiring, machine->engine, registers);
}
