/* Stages are cut from last to first, so each knows which of its values a later one wants. */
#include "executors/federated/schedule.h"

#include <stdlib.h>

#include "executors/federated/emit.h"

#define NONE SIZE_MAX

typedef struct mark {
    bool wanted;       /* as a result, or by a later part */
    size_t visit;      /* the last part that reached it */
    size_t next_below; /* the next lower instruction of its stage */
} mark;

typedef struct cutter {
    sheaf_schedule *schedule;
    sheaf_emitter emitter;
    mark *marks;
    size_t *highest; /* instruction of each stage */
    size_t visit;
} cutter;

/* The part of a stage that is being cut. */
typedef struct part {
    size_t stage;
    bool is_pass;
    sheaf_indexes *from_server, *from_clients, *to_server, *to_clients;
} part;

static bool belongs(sheaf_stage_slot slot, const part *where) {
    return slot.role != SHEAF_ROLE_SOURCE && slot.stage == where->stage &&
           sheaf_runs_in_pass(slot) == where->is_pass;
}

static bool is_replayed(sheaf_stage_slot slot, const part *where) {
    if (slot.role == SHEAF_ROLE_FLOATING)
        return where->is_pass || !slot.at_clients;
    return belongs(slot, where);
}

static sheaf_status reach(cutter *self, const part *where, size_t index) {
    mark *own = &self->marks[index];
    sheaf_stage_slot slot = self->schedule->slots[index];
    if (own->visit == self->visit)
        return SHEAF_OK;
    own->visit = self->visit;
    if (is_replayed(slot, where))
        return SHEAF_PUSH(&self->emitter.body, index);
    if (!own->wanted)
        SHEAF_TRY(SHEAF_PUSH(&self->schedule->stages[where->stage].spent, index));
    own->wanted = true;
    self->schedule->uses[index].passes += where->is_pass;
    self->schedule->uses[index].at_server |= !where->is_pass;
    sheaf_indexes *inputs = slot.at_clients ? where->from_clients : where->from_server;
    return SHEAF_PUSH(inputs, index);
}

static int compare_indexes(const void *a, const void *b) {
    size_t x = *(const size_t *)a, y = *(const size_t *)b;
    return (x > y) - (x < y);
}

/* Finds the part's outputs, and from them its body and its inputs. */
static sheaf_status cut(cutter *self, const part *where) {
    sheaf_indexes *body = &self->emitter.body;
    body->count = 0;
    self->visit++;
    for (size_t i = self->highest[where->stage]; i != NONE; i = self->marks[i].next_below) {
        sheaf_stage_slot slot = self->schedule->slots[i];
        if (!self->marks[i].wanted || !belongs(slot, where))
            continue;
        sheaf_indexes *outputs = slot.at_clients ? where->to_clients : where->to_server;
        SHEAF_TRY(SHEAF_PUSH(outputs, i));
        SHEAF_TRY(reach(self, where, i));
    }
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *instruction =
            &self->schedule->function->instructions[body->items[i]];
        for (size_t j = 0; j < instruction->operand_count; j++)
            SHEAF_TRY(reach(self, where, instruction->operands[j]));
    }
    if (body->count)
        qsort(body->items, body->count, sizeof *body->items, compare_indexes);
    return SHEAF_OK;
}

static sheaf_status cut_stage(cutter *self, size_t number) {
    sheaf_client_pass *pass = &self->schedule->stages[number].pass;
    SHEAF_TRY(
        cut(self, &(part){number, true, &pass->shared, &pass->members, &pass->folds, &pass->kept}));
    if (self->emitter.body.count)
        SHEAF_TRY(sheaf_emit_pass(&self->emitter, pass));
    sheaf_server_work *work = &self->schedule->stages[number].server;
    SHEAF_TRY(cut(self, &(part){number, false, &work->inputs, &work->inputs, &work->outputs,
                                &work->outputs}));
    for (size_t i = 0; i < work->inputs.count; i++)
        work->collects |= self->schedule->slots[work->inputs.items[i]].at_clients;
    self->schedule->contacts += (size_t)work->collects + (pass->share != NULL);
    return self->emitter.body.count ? sheaf_emit_server_work(&self->emitter, work) : SHEAF_OK;
}

static sheaf_status cut_stages(cutter *self) {
    const sheaf_schedule *schedule = self->schedule;
    for (size_t i = 0; i < schedule->stage_count; i++)
        self->highest[i] = NONE;
    for (size_t i = 0; i + 1 < schedule->function->count; i++) {
        size_t *highest = &self->highest[schedule->slots[i].stage];
        self->marks[i].next_below = *highest;
        *highest = i;
    }
    const sheaf_instruction *results = sheaf_results_of(schedule);
    for (size_t i = 0; i < results->operand_count; i++) {
        self->marks[results->operands[i]].wanted = true;
        schedule->uses[results->operands[i]].is_result = true;
    }
    for (size_t number = schedule->stage_count; number--;)
        SHEAF_TRY(cut_stage(self, number));
    return SHEAF_OK;
}

static sheaf_status fill(sheaf_schedule *schedule, const sheaf_share_form *form) {
    size_t count = schedule->function->count;
    schedule->slots = sheaf_allocate(count, sizeof *schedule->slots);
    schedule->uses = sheaf_allocate(count, sizeof *schedule->uses);
    if (!schedule->slots || !schedule->uses)
        return sheaf_no_memory();
    size_t stages = sheaf_assign_stages(schedule->function, schedule->slots);
    if (!(schedule->stages = sheaf_allocate(stages, sizeof *schedule->stages)))
        return sheaf_no_memory();
    schedule->stage_count = stages;
    cutter self = {
        .schedule = schedule,
        .emitter = {schedule, form, .nodes = sheaf_allocate(count, sizeof(sheaf_node *))},
        .marks = sheaf_allocate(count, sizeof(mark)),
        .highest = sheaf_allocate(stages, sizeof(size_t)),
    };
    sheaf_status status =
        self.emitter.nodes && self.marks && self.highest ? cut_stages(&self) : sheaf_no_memory();
    sheaf_free(self.emitter.body.items);
    sheaf_free(self.emitter.nodes);
    sheaf_free(self.marks);
    sheaf_free(self.highest);
    return status;
}

static void clear_stage(sheaf_stage *stage) {
    sheaf_client_pass *pass = &stage->pass;
    sheaf_indexes lists[] = {stage->server.inputs, stage->server.outputs, pass->shared,
                             pass->members,        pass->folds,           pass->kept,
                             stage->spent};
    for (size_t i = 0; i < SHEAF_COUNT(lists); i++)
        sheaf_free(lists[i].items);
    sheaf_value *functions[] = {stage->server.function, pass->share, pass->merge, pass->empty};
    sheaf_values_clear(functions, SHEAF_COUNT(functions));
    sheaf_release(pass->embedded);
}

static void destroy_schedule(void *object) {
    sheaf_schedule *schedule = object;
    for (size_t i = 0; i < schedule->stage_count; i++)
        clear_stage(&schedule->stages[i]);
    sheaf_free(schedule->stages);
    sheaf_free(schedule->slots);
    sheaf_free(schedule->uses);
    sheaf_release(schedule->function);
}

sheaf_status sheaf_schedule_create(const sheaf_computation *function, const sheaf_share_form *form,
                                   sheaf_schedule **out) {
    sheaf_schedule *schedule = sheaf_object_create(sizeof *schedule, destroy_schedule);
    if (!schedule)
        return sheaf_no_memory();
    sheaf_status status = sheaf_lower(function, form->is_distant, &schedule->function);
    if (!status)
        status = fill(schedule, form);
    if (status)
        sheaf_release(schedule);
    else
        *out = schedule;
    return status;
}
