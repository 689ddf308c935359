/* Chooses a segment's plan, and runs it on the registers. */
#include "compiler/engine.h"
#include "compiler/plan.h"
#include "values/account.h"

enum {
    PLANNED_NODES = 1 << 14, /* that a segment's plans may have between them, beyond two plans */
    FUEL_PER_PLANNED_NODE = 500
};

void sheaf_segment_forget_plans(sheaf_segment *segment) {
    while (segment->plan_count)
        sheaf_release(segment->plans[--segment->plan_count]);
}

/* Puts a new plan last, in place of the least recently used if there is no room. */
static sheaf_status add_plan(sheaf_segment *segment, sheaf_machine *machine,
                             sheaf_value *const *registers) {
    sheaf_plan *plan;
    machine->fuel -= (int64_t)segment->node_count * FUEL_PER_PLANNED_NODE;
    /* A plan's constants outlive the call that happens to make them. */
    sheaf_account *account = sheaf_account_enter(NULL);
    sheaf_status status = sheaf_plan_create(segment, machine->engine->kernels, registers, &plan);
    sheaf_account_enter(account);
    SHEAF_TRY(status);
    if (segment->plan_count == SHEAF_MAX_PLANS ||
        segment->plan_count == 2 + PLANNED_NODES / segment->node_count)
        sheaf_release(segment->plans[--segment->plan_count]);
    segment->plans[segment->plan_count++] = plan;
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
        return sheaf_tensor_pool_take(tensor_pool, &result->tensor, result->count, out);
    *out = sheaf_retain(result->constant ? result->constant : registers[result->source]);
    return SHEAF_OK;
}

static sheaf_status bind(sheaf_plan *plan, const sheaf_wiring *wiring, sheaf_engine *engine,
                         sheaf_value **registers) {
    char **address = plan->addresses.items;
    *address++ = engine->scratch;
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

static sheaf_status run_plan(sheaf_plan *plan, const sheaf_wiring *wiring, sheaf_engine *engine,
                             sheaf_value **registers) {
    if (!engine->scratch || plan->scratch_size > engine->scratch_size)
        SHEAF_TRY(sheaf_engine_grow_scratch(engine, plan->scratch_size));
    SHEAF_TRY(bind(plan, wiring, engine, registers));
    for (sheaf_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        sheaf_prefetch_advance(&engine->prefetch);
        SHEAF_TRY(task->run(task, plan->addresses.items, engine->pool));
    }
    return finish(plan, wiring, engine, registers);
}

/* The scratch is the engine's, but counts against a call for as long as the call uses it. */
static sheaf_status run_charged(sheaf_plan *plan, const sheaf_wiring *wiring, sheaf_engine *engine,
                                sheaf_value **registers) {
    sheaf_account *account = sheaf_entered_account;
    if (!account || !plan->scratch_size)
        return run_plan(plan, wiring, engine, registers);
    SHEAF_TRY(sheaf_account_charge(account, 0, plan->scratch_size));
    sheaf_status status = run_plan(plan, wiring, engine, registers);
    sheaf_account_credit(account, 0, plan->scratch_size);
    return status;
}

sheaf_status sheaf_segment_run(sheaf_segment *segment, sheaf_machine *machine,
                               sheaf_value **registers) {
    const sheaf_wiring *wiring = &segment->wiring;
    for (size_t i = 0; i < wiring->input_count; i++)
        if (registers[wiring->inputs[i].index]->kind != SHEAF_TENSOR)
            return sheaf_missing_executors(SHEAF_NEEDS_DATA);
    if (!segment->plan_count || segment->varying_count)
        SHEAF_TRY(choose_plan(segment, machine, registers));
    sheaf_plan *plan = segment->plans[0];
    machine->fuel -= plan->cost;
    return run_charged(plan, wiring, machine->engine, registers);
}
