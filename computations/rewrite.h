/* Builds chosen instructions of a function again, in the open function, with some of them replaced.
 * This is how the step of a `scan` is taken apart. */
#ifndef SHEAF_COMPUTATIONS_REWRITE_H
#define SHEAF_COMPUTATIONS_REWRITE_H

#include "computations/builder.h"

/* Its arrays are the builder's, and have an item for each instruction. The caller sets `nodes`
 * where it has a replacement. Tensors are not widened, so a node may have a narrower type than its
 * instruction. */
typedef struct sheaf_rewrite {
    sheaf_builder *builder;
    const sheaf_computation *body;
    sheaf_node *const *captures;
    sheaf_node *argument;
    sheaf_node **nodes;
    bool *wanted;
} sheaf_rewrite;

/* False if the builder has failed. */
bool sheaf_rewrite_begin(sheaf_builder *builder, const sheaf_computation *body,
                         sheaf_node *const *captures, sheaf_node *argument, sheaf_rewrite *out);

/* The nodes of an instruction's operands, in a new array; or NULL. */
sheaf_node **sheaf_rewrite_operands(const sheaf_rewrite *self, size_t index);

/* Builds one instruction, whose operands have their nodes. */
void sheaf_rewrite_one(sheaf_rewrite *self, size_t index);

/* Marks as wanted what the wanted instructions need, short of replacements; and builds all those.
 */
void sheaf_rewrite_mark(sheaf_rewrite *self);
void sheaf_rewrite_wanted(sheaf_rewrite *self);

/* Builds the function's result. */
sheaf_node *sheaf_rewrite_result(sheaf_rewrite *self);

/* An instruction's value, as the leaves from `first_leaf` on of one that is no selection. */
typedef struct sheaf_part {
    size_t whole, first_leaf;
} sheaf_part;

/* One for each instruction; or NULL. */
sheaf_part *sheaf_find_parts(sheaf_builder *builder, const sheaf_computation *body);

static inline bool sheaf_is_of_parameter(const sheaf_computation *body, sheaf_part part) {
    return body->instructions[part.whole].form == SHEAF_FORM_PARAMETER;
}

/* What an instruction of a function of a pair is computed from. Bits. */
enum {
    SHEAF_FROM_FIRST = 1,
    SHEAF_FROM_SECOND = 2,
    SHEAF_FROM_STEP = 4, /* something that is no op: a call, an intrinsic or a fetch */
};

/* One for each instruction; or NULL. */
uint8_t *sheaf_find_sources(sheaf_builder *builder, const sheaf_computation *body,
                            const sheaf_part *parts);

/* Whether the instruction needs more of operand `index` than its shape. */
bool sheaf_instruction_reads(const sheaf_instruction *instruction, size_t index);

#endif
