/* Cuts a federated function into stages, and builds each stage's functions by replaying its
 * instructions without their placements. Stages are cut from last to first, so each knows which of
 * its values a later one needs. */
#include "executors/federated/schedule.h"

#include <stdlib.h>

typedef struct stage_emitter {
    const sheaf_schedule *schedule;
    const sheaf_share_form *form;
    sheaf_indexes body; /* the instructions to replay, in order */
    sheaf_node **nodes; /* scratch, with room for one for each instruction */
} stage_emitter;

/* One function under construction. */
typedef struct draft {
    const stage_emitter *emitter;
    sheaf_builder *builder;
    const sheaf_client_pass *pass;
} draft;

enum {
    FOLD_INPUT,
    FOLD_EMPTY,
    FOLD_START,
    FOLD_ADD,
    FOLD_MERGE
};

static sheaf_node *erase_intrinsic(sheaf_builder *builder, const sheaf_instruction *instruction,
                                   sheaf_node *const *operands) {
    if (operands[0]->type->kind != SHEAF_FUNCTION)
        return operands[0]; /* it only moves its operand, or zips it */
    return sheaf_build_inlined(builder, operands[0],
                               instruction->operand_count > 1 ? operands[1] : NULL);
}

/* A select at the server: from a sequence of each client's keys, one of each client's entries. */
static sheaf_node *select_for_each(sheaf_builder *builder, sheaf_node *const *operands) {
    sheaf_node *keys =
        sheaf_build_parameter(builder, operands[0] ? operands[0]->type->element : NULL);
    sheaf_node *entries = sheaf_build_entries(
        builder, SHEAF_TUPLE(builder, keys, operands[1], operands[2]), operands[3]);
    return SHEAF_APPLY(builder, "sequence_map", sheaf_build_lambda(builder, entries), operands[0]);
}

/* What the instruction does to one member. */
static sheaf_node *erase(void *unused, sheaf_builder *builder, const sheaf_instruction *instruction,
                         sheaf_node *const *operands) {
    (void)unused;
    if (instruction->type->kind != SHEAF_FEDERATED)
        return sheaf_build_copy(builder, instruction, operands);
    if (sheaf_is_intrinsic(instruction, SHEAF_FEDERATED_SELECT))
        return select_for_each(builder, operands);
    sheaf_node *member;
    if (instruction->form == SHEAF_FORM_INTRINSIC)
        member = erase_intrinsic(builder, instruction, operands);
    else if (instruction->form == SHEAF_FORM_SELECTION)
        member = sheaf_build_item(builder, operands[0], instruction->detail.index);
    else if (instruction->form == SHEAF_FORM_LITERAL)
        member = sheaf_build_literal(builder, sheaf_value_item(instruction->detail.value, 0));
    else
        member = operands[0];
    return sheaf_build_widened(builder, member, instruction->type->federated.member);
}

static void replay(const draft *self, bool in_pass) {
    const stage_emitter *emitter = self->emitter;
    for (size_t i = 0; i < emitter->body.count; i++) {
        size_t index = emitter->body.items[i];
        sheaf_stage_slot slot = emitter->schedule->slots[index];
        if (slot.role != SHEAF_ROLE_FOLD && sheaf_runs_in_pass(slot) == in_pass)
            emitter->nodes[index] =
                sheaf_apply_rule(self->builder, &emitter->schedule->function->instructions[index],
                                 emitter->nodes, erase, NULL);
    }
}

/* A struct type with a field for each of `values`. At the server, members come as a sequence. */
static const sheaf_type *type_of(const draft *self, sheaf_indexes values, bool at_server) {
    const sheaf_type **types = sheaf_builder_allocate(self->builder, values.count, sizeof *types);
    for (size_t i = 0; types && i < values.count; i++) {
        types[i] = sheaf_member_of(self->emitter->schedule, values.items[i]);
        if (at_server && self->emitter->schedule->slots[values.items[i]].at_clients)
            types[i] = sheaf_sequence_type(self->builder, types[i]);
    }
    return sheaf_tuple_type(self->builder, values.count, types);
}

static void bind(const draft *self, sheaf_indexes values, sheaf_node *fields) {
    for (size_t i = 0; i < values.count; i++)
        self->emitter->nodes[values.items[i]] = sheaf_build_item(self->builder, fields, i);
}

static sheaf_node *tuple_of(const draft *self, sheaf_indexes values) {
    sheaf_node **fields = sheaf_builder_allocate(self->builder, values.count, sizeof *fields);
    for (size_t i = 0; fields && i < values.count; i++)
        fields[i] = self->emitter->nodes[values.items[i]];
    return sheaf_build_tuple(self->builder, values.count, fields);
}

static sheaf_status finish(const draft *self, sheaf_node *result, sheaf_value **out) {
    sheaf_status status =
        sheaf_finish_function(self->builder, sheaf_build_lambda(self->builder, result), out);
    sheaf_release(self->builder);
    return status;
}

/* Each sets the functions of a part whose indexes are filled in. */
static sheaf_status emit_server_work(const stage_emitter *emitter, sheaf_server_work *work) {
    draft self = {.emitter = emitter};
    SHEAF_TRY(sheaf_builder_create(&self.builder));
    bind(&self, work->inputs,
         sheaf_build_parameter(self.builder, type_of(&self, work->inputs, true)));
    replay(&self, false);
    return finish(&self, tuple_of(&self, work->outputs), &work->function);
}

/* Operand `part` of each fold: itself if it is the input, and else called on the fold's field of
 * `a`, and of `b`, where those are given. */
static sheaf_node *each_fold(const draft *self, size_t part, sheaf_node *a, sheaf_node *b) {
    sheaf_builder *builder = self->builder;
    const sheaf_schedule *schedule = self->emitter->schedule;
    sheaf_indexes folds = self->pass->folds;
    sheaf_node **results = sheaf_builder_allocate(builder, folds.count, sizeof *results);
    for (size_t i = 0; results && i < folds.count; i++) {
        const sheaf_instruction *fold = &schedule->function->instructions[folds.items[i]];
        results[i] = self->emitter->nodes[fold->operands[part]];
        if (part == FOLD_INPUT)
            continue;
        sheaf_node *argument = a ? sheaf_build_item(builder, a, i) : NULL;
        if (b)
            argument = SHEAF_TUPLE(builder, argument, sheaf_build_item(builder, b, i));
        results[i] =
            sheaf_build_widened(builder, sheaf_build_inlined(builder, results[i], argument),
                                sheaf_unplaced(fold->type));
    }
    return sheaf_build_tuple(builder, folds.count, results);
}

/* `part` of every fold as one function, which takes values of the types that are given. */
static sheaf_node *build_part(const draft *self, size_t part, const sheaf_type *a,
                              const sheaf_type *b) {
    sheaf_node *pair[2] = {0};
    if (b)
        sheaf_build_pair_parameter(self->builder, a, b, pair);
    else
        pair[0] = sheaf_build_parameter(self->builder, a);
    return sheaf_build_lambda(self->builder, each_fold(self, part, pair[0], pair[1]));
}

/* Opens a function of the shared values and of something of type `own`, which it returns. */
static sheaf_node *open_with_shared(const draft *self, const sheaf_type *own) {
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(self->builder, type_of(self, self->pass->shared, false), own, pair);
    bind(self, self->pass->shared, pair[0]);
    replay(self, false);
    return pair[1];
}

static sheaf_node *build_share(const draft *self) {
    sheaf_builder *builder = self->builder;
    const sheaf_share_form *form = self->emitter->form;
    const sheaf_type *members = type_of(self, self->pass->members, false);
    const sheaf_type *partials = type_of(self, self->pass->folds, false);
    sheaf_node *inputs = open_with_shared(self, members ? form->inputs(builder, members) : NULL);
    bind(self, self->pass->members, sheaf_build_parameter(builder, members));
    replay(self, true);
    sheaf_node *fold_inputs = each_fold(self, FOLD_INPUT, NULL, NULL);
    sheaf_pass_parts parts;
    parts.work = sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, fold_inputs, tuple_of(self, self->pass->kept)));
    parts.start = build_part(self, FOLD_START, sheaf_node_type(fold_inputs), NULL);
    parts.add = build_part(self, FOLD_ADD, partials, sheaf_node_type(fold_inputs));
    parts.merge = build_part(self, FOLD_MERGE, partials, partials);
    return sheaf_builder_status(builder) ? NULL : form->body(builder, inputs, &parts);
}

static sheaf_node *build_merge(const draft *self) {
    const sheaf_type *partials = type_of(self, self->pass->folds, false);
    sheaf_node *both = open_with_shared(
        self, sheaf_tuple_type(self->builder, 2, (const sheaf_type *[]){partials, partials}));
    return each_fold(self, FOLD_MERGE, sheaf_build_item(self->builder, both, 0),
                     sheaf_build_item(self->builder, both, 1));
}

static sheaf_node *build_empty(const draft *self) {
    open_with_shared(self, sheaf_tuple_type(self->builder, 0, NULL));
    return each_fold(self, FOLD_EMPTY, NULL, NULL);
}

static sheaf_status emit(draft self, sheaf_node *(*build)(const draft *), sheaf_value **out) {
    SHEAF_TRY(sheaf_builder_create(&self.builder));
    return finish(&self, build(&self), out);
}

static sheaf_status emit_pass(const stage_emitter *emitter, sheaf_client_pass *pass) {
    draft self = {.emitter = emitter, .pass = pass};
    SHEAF_TRY(emit(self, build_share, &pass->share));
    SHEAF_TRY(emit(self, build_merge, &pass->merge));
    return emit(self, build_empty, &pass->empty);
}

#define NONE SIZE_MAX

typedef struct mark {
    bool wanted;       /* as a result, or by a later part */
    size_t visit;      /* the last part that reached it */
    size_t next_below; /* the next lower instruction of its stage */
} mark;

typedef struct cutter {
    sheaf_schedule *schedule;
    stage_emitter emitter;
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
        SHEAF_TRY(emit_pass(&self->emitter, pass));
    sheaf_server_work *work = &self->schedule->stages[number].server;
    SHEAF_TRY(cut(self, &(part){number, false, &work->inputs, &work->inputs, &work->outputs,
                                &work->outputs}));
    for (size_t i = 0; i < work->inputs.count; i++)
        work->collects |= self->schedule->slots[work->inputs.items[i]].at_clients;
    self->schedule->contacts += (size_t)work->collects + (pass->share != NULL);
    return self->emitter.body.count ? emit_server_work(&self->emitter, work) : SHEAF_OK;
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
    SHEAF_SCOPED_MEMORY sheaf_node **nodes = sheaf_allocate(count, sizeof *nodes);
    SHEAF_SCOPED_MEMORY mark *marks = sheaf_allocate(count, sizeof *marks);
    SHEAF_SCOPED_MEMORY size_t *highest = sheaf_allocate(stages, sizeof *highest);
    cutter self = {schedule, {schedule, form, .nodes = nodes}, .marks = marks, .highest = highest};
    sheaf_status status = nodes && marks && highest ? cut_stages(&self) : sheaf_no_memory();
    sheaf_free(self.emitter.body.items);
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
    SHEAF_SCOPED sheaf_schedule *schedule = sheaf_object_create(sizeof *schedule, destroy_schedule);
    if (!schedule)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_lower(function, form->is_distant, &schedule->function));
    SHEAF_TRY(fill(schedule, form));
    *out = SHEAF_TAKE(schedule);
    return SHEAF_OK;
}
