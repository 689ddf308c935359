/* From the nodes of a function to its computation: pruned, ordered, and in one allocation. */
#include <string.h>

#include "base/limits.h"
#include "computations/scope.h"

/* What the walk knows of a node. The `user` links are its stack. */
typedef struct walk_state {
    sheaf_node *user;
    size_t next_operand;
    size_t number;
    bool done;
} walk_state;

typedef struct ordering {
    walk_state *states; /* by position */
    sheaf_node **nodes; /* by number */
    size_t count, operand_count, capture_count, name_bytes;
} ordering;

static void number_node(ordering *order, sheaf_node *node) {
    order->states[node->position].number = order->count;
    order->states[node->position].done = true;
    order->nodes[order->count++] = node;
    order->operand_count += node->operand_count;
    order->capture_count += node->form == SHEAF_FORM_CAPTURE;
    order->name_bytes += node->name ? strlen(node->name) + 1 : 0;
}

static void walk(ordering *order, sheaf_node *node) {
    while (node) {
        walk_state *here = &order->states[node->position];
        if (here->next_operand == node->operand_count) {
            number_node(order, node);
            node = here->user;
            continue;
        }
        sheaf_node *operand = node->operands[here->next_operand++];
        if (!order->states[operand->position].done) {
            order->states[operand->position].user = node;
            node = operand;
        }
    }
}

static void destroy_computation(void *object) {
    sheaf_computation *computation = object;
    for (size_t i = 0; i < computation->count; i++) {
        const sheaf_instruction *instruction = &computation->instructions[i];
        sheaf_release(instruction->type);
        sheaf_release(sheaf_detail_object(instruction->form, instruction->detail));
    }
    sheaf_release(computation->type);
}

/* A computation being filled in, and the parts of its allocation that are still free. */
typedef struct writer {
    sheaf_computation *computation;
    sheaf_node **captured;
    size_t *operands;
    char *names;
} writer;

static bool allocate_computation(writer *to, const ordering *order) {
    sheaf_computation *computation =
        sheaf_object_create(sizeof *computation + order->count * sizeof(sheaf_instruction) +
                                order->capture_count * sizeof(sheaf_type *) +
                                order->operand_count * sizeof(size_t) + order->name_bytes,
                            destroy_computation);
    if (!computation)
        return false;
    computation->instructions = (sheaf_instruction *)(computation + 1);
    computation->capture_types = (sheaf_type **)(computation->instructions + order->count);
    computation->depth = 1;
    to->computation = computation;
    to->operands = (size_t *)(computation->capture_types + order->capture_count);
    to->names = (char *)(to->operands + order->operand_count);
    return true;
}

static void write_capture(writer *to, const sheaf_node *node, sheaf_instruction *instruction) {
    size_t index = to->computation->capture_count++;
    to->captured[index] = node->outer;
    to->computation->capture_types[index] = node->type;
    instruction->detail.index = index;
    instruction->digest = sheaf_digest(node->form, node->type, instruction->detail);
}

static void write_instruction(writer *to, const ordering *order, const sheaf_node *node) {
    sheaf_computation *computation = to->computation;
    sheaf_instruction *instruction = &computation->instructions[computation->count++];
    *instruction = (sheaf_instruction){.form = node->form,
                                       .type = sheaf_retain(node->type),
                                       .detail = node->detail,
                                       .operand_count = node->operand_count,
                                       .operands = to->operands,
                                       .name = node->name ? to->names : NULL,
                                       .digest = node->digest};
    sheaf_retain(sheaf_detail_object(node->form, node->detail));
    if (node->name)
        to->names = stpcpy(to->names, node->name) + 1;
    if (node->form == SHEAF_FORM_CAPTURE)
        write_capture(to, node, instruction);
    if (node->form == SHEAF_FORM_LAMBDA && computation->depth <= node->detail.body->depth)
        computation->depth = node->detail.body->depth + 1;
    computation->needs |= sheaf_node_needs(node);
    computation->reads_keys |= node->form == SHEAF_FORM_LAMBDA
                                   ? node->detail.body->reads_keys
                                   : sheaf_is_new_key(node->form, node->detail);
    computation->hash = sheaf_hash_word(computation->hash, instruction->digest);
    for (size_t i = 0; i < node->operand_count; i++) {
        *to->operands = order->states[node->operands[i]->position].number;
        computation->hash = sheaf_hash_word(computation->hash, *to->operands++);
    }
}

static sheaf_status write_header(sheaf_computation *computation, const sheaf_scope *scope) {
    if (computation->depth > SHEAF_MAX_DEPTH)
        return sheaf_fail(SHEAF_INVALID,
                          "functions use each other deeper than the limit of %d levels",
                          SHEAF_MAX_DEPTH);
    const sheaf_type *result = computation->instructions[computation->count - 1].type;
    computation->is_expression = !scope->outer;
    if (computation->is_expression)
        computation->type = sheaf_retain(result);
    else
        SHEAF_TRY(
            sheaf_type_function(sheaf_node_type(scope->parameter), result, &computation->type));
    if (computation->type->holds & SHEAF_HOLDS(SHEAF_FEDERATED))
        computation->needs |= SHEAF_NEEDS_FEDERATING;
    computation->touches_placement = scope->touches_placement;
    computation->hash = sheaf_hash_word(computation->hash, computation->type->hash);
    return SHEAF_OK;
}

/* The resolver has tried the patterns on what it builds. */
static bool spells_out_ops(sheaf_builder *builder, const ordering *order) {
    for (size_t i = 0; i < order->count; i++) {
        sheaf_node *node = order->nodes[i];
        if (node->form == SHEAF_FORM_LAMBDA
                ? node->detail.body->spells_out_ops
                : !builder->is_resolving && sheaf_spells_out_op(builder, node))
            return true;
    }
    return false;
}

static sheaf_status write_computation(sheaf_builder *builder, const ordering *order,
                                      sheaf_node ***captured, sheaf_computation **out) {
    writer to = {.captured = sheaf_arena_allocate(&builder->arena, order->capture_count,
                                                  sizeof *to.captured)};
    if (!to.captured || !allocate_computation(&to, order))
        return sheaf_no_memory();
    SHEAF_SCOPED sheaf_computation *computation = to.computation;
    for (size_t i = 0; i < order->count; i++)
        write_instruction(&to, order, order->nodes[i]);
    computation->spells_out_ops = spells_out_ops(builder, order);
    SHEAF_TRY(sheaf_retain(builder->status));
    SHEAF_TRY(write_header(computation, builder->scope));
    *captured = to.captured;
    *out = SHEAF_TAKE(computation);
    return SHEAF_OK;
}

sheaf_status sheaf_emit(sheaf_builder *builder, sheaf_node *result, sheaf_node ***captured,
                        sheaf_computation **out) {
    size_t candidates = result->position + 1; /* operands are older than their users */
    SHEAF_SCOPED_MEMORY walk_state *states = sheaf_allocate(candidates, sizeof *states);
    SHEAF_SCOPED_MEMORY sheaf_node **nodes = sheaf_allocate(candidates, sizeof *nodes);
    if (!states || !nodes)
        return sheaf_no_memory();
    ordering order = {.states = states, .nodes = nodes};
    walk(&order, result);
    return write_computation(builder, &order, captured, out);
}
