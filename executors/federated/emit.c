#include "executors/federated/emit.h"

/* One function under construction. */
typedef struct draft {
    const sheaf_emitter *emitter;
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
    const sheaf_emitter *emitter = self->emitter;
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

sheaf_status sheaf_emit_server_work(const sheaf_emitter *emitter, sheaf_server_work *work) {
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
    sheaf_node *call_options = each_fold(self, FOLD_INPUT, NULL, NULL);
    sheaf_pass_parts parts;
    parts.work = sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, call_options, tuple_of(self, self->pass->kept)));
    parts.start = build_part(self, FOLD_START, sheaf_node_type(call_options), NULL);
    parts.add = build_part(self, FOLD_ADD, partials, sheaf_node_type(call_options));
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

sheaf_status sheaf_emit_pass(const sheaf_emitter *emitter, sheaf_client_pass *pass) {
    draft self = {.emitter = emitter, .pass = pass};
    SHEAF_TRY(emit(self, build_share, &pass->share));
    SHEAF_TRY(emit(self, build_merge, &pass->merge));
    return emit(self, build_empty, &pass->empty);
}
