/* Copies the part of a trace that some nodes need. */
#include "computations/tracing/slice.h"

#include <string.h>

#include "computations/scope.h"

static bool is_in_place(const sheaf_slice *slice) {
    return slice->builder == slice->tracer->builder;
}

static bool is_entry_of(const void *entry, const void *node) {
    return ((const sheaf_slice_entry *)entry)->node == node;
}

static sheaf_slice_entry *find(const sheaf_slice *slice, const sheaf_node *node) {
    return sheaf_index_find(&slice->index, sheaf_hash_word(0, node->position), is_entry_of, node);
}

static sheaf_slice_entry *add(sheaf_slice *slice, sheaf_slice_entry draft) {
    sheaf_slice_entry *entry = sheaf_builder_allocate(slice->builder, 1, sizeof *entry);
    if (!entry)
        return NULL;
    *entry = draft;
    uint64_t hash = sheaf_hash_word(0, draft.node->position);
    return sheaf_builder_check(slice->builder, sheaf_index_add(&slice->index, hash, entry)) ? entry
                                                                                            : NULL;
}

void sheaf_slice_feed(sheaf_slice *slice, sheaf_node *node, sheaf_node *image) {
    add(slice, (sheaf_slice_entry){node, image, .is_fed = true});
}

/* Operand `index` of a node, or NULL past the last. That of a mark is its value. */
static sheaf_node *operand_of(const sheaf_slice *slice, const sheaf_node *node, size_t index) {
    const sheaf_mark *mark = sheaf_mark_of(slice->tracer, node);
    if (index >= node->operand_count || (mark && mark->variable && is_in_place(slice)))
        return NULL;
    return mark ? node->operands[0]->operands[0] : node->operands[index];
}

void sheaf_slice_reach(sheaf_slice *slice, sheaf_node *node) {
    if (slice->builder->status || find(slice, node))
        return;
    sheaf_slice_entry *entry = add(slice, (sheaf_slice_entry){.node = node});
    while (entry && !slice->builder->status) {
        sheaf_node *operand = operand_of(slice, entry->node, entry->next_operand++);
        if (!operand) {
            sheaf_builder_check(slice->builder, SHEAF_PUSH(&slice->reached, entry));
            entry = entry->user;
        } else if (!find(slice, operand)) {
            entry = add(slice, (sheaf_slice_entry){.node = operand, .user = entry});
        }
    }
}

static bool is_unchanged(const sheaf_slice *slice, const sheaf_node *node) {
    const sheaf_node *operand;
    for (size_t i = 0; (operand = operand_of(slice, node, i)); i++)
        if (find(slice, operand)->image != operand)
            return false;
    return true;
}

/* A gradient has its own copy of what it flows through, which a feed would not reach. */
static sheaf_node *copy_mark(const sheaf_slice *slice, const sheaf_mark *mark) {
    for (size_t i = 0; i < mark->crossed_count; i++) {
        const sheaf_slice_entry *crossed = find(slice, mark->crossed[i]->node);
        if (crossed && crossed->is_fed)
            return SHEAF_REFUSE(slice->builder,
                                "cannot feed \"%s\": a gradient that is needed flows through it",
                                mark->crossed[i]->name);
    }
    sheaf_node *value = find(slice, operand_of(slice, mark->node, 0))->image;
    if (!mark->name)
        return value;
    return sheaf_build_named(slice->builder, value, mark->name, strlen(mark->name));
}

/* A closure is built anew, since without their marks its captures may be constants, or equal. */
static sheaf_node *rebuild(sheaf_builder *builder, const sheaf_instruction *instruction,
                           sheaf_node **operands) {
    if (instruction->form != SHEAF_FORM_LAMBDA || !instruction->operand_count)
        return sheaf_build_copy(builder, instruction, operands);
    const sheaf_computation *body = instruction->detail.body;
    sheaf_node *parameter = sheaf_build_parameter(builder, body->type->function.parameter);
    if (!sheaf_builder_hold(builder, body))
        return NULL;
    return sheaf_build_lambda(builder, sheaf_replay(builder, body, parameter, operands, rebuild));
}

static sheaf_node *copy_instruction(const sheaf_slice *slice, const sheaf_node *node) {
    sheaf_builder *builder = slice->builder;
    if (node->form == SHEAF_FORM_PARAMETER)
        return SHEAF_REFUSE(builder, "it depends on the argument, which is not given");
    sheaf_node **operands = sheaf_builder_allocate(builder, node->operand_count, sizeof *operands);
    if (!operands)
        return NULL;
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = find(slice, node->operands[i])->image;
    sheaf_instruction instruction = {node->form, node->type, node->detail, node->operand_count,
                                     .digest = node->digest};
    sheaf_node *copy = rebuild(builder, &instruction, operands);
    if (node->name)
        copy = sheaf_build_named(builder, copy, node->name, strlen(node->name));
    return sheaf_build_widened(builder, copy, node->type);
}

static sheaf_node *image_of(const sheaf_slice *slice, sheaf_node *node) {
    if (is_in_place(slice) && is_unchanged(slice, node))
        return node;
    const sheaf_mark *mark = sheaf_mark_of(slice->tracer, node);
    return mark ? copy_mark(slice, mark) : copy_instruction(slice, node);
}

sheaf_node *sheaf_slice_copy(sheaf_slice *slice, sheaf_node *node) {
    sheaf_slice_reach(slice, node);
    while (slice->copied < slice->reached.count && !slice->builder->status) {
        sheaf_slice_entry *entry = slice->reached.items[slice->copied++];
        if (!entry->image)
            entry->image = image_of(slice, entry->node);
    }
    return slice->builder->status ? NULL : find(slice, node)->image;
}

void sheaf_slice_clear(sheaf_slice *slice) {
    sheaf_index_clear(&slice->index);
    sheaf_free(slice->reached.items);
}

sheaf_status sheaf_slice_compose(const sheaf_tracer *tracer, sheaf_slice_program define,
                                 void *state, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_SCOPED_WITH(sheaf_slice_clear) sheaf_slice slice = {.tracer = tracer, .builder = builder};
    return sheaf_builder_finish(builder, define(&slice, state), out);
}
