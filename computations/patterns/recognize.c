/* The table of patterns, and which of them are tried on a node. */
#include "computations/patterns/recognize.h"

#include "computations/patterns/formula.h"
#include "computations/scope.h"

/* A few seconds. Whatever comes later in a program that takes more runs as it is written. */
#define MOST_STEPS ((size_t)1 << 27)

static const sheaf_pattern_family *const families[] = {
    &sheaf_softmax_patterns,
    &sheaf_attention_patterns,
    &sheaf_normalization_patterns,
    &sheaf_gelu_patterns,
};

_Static_assert(SHEAF_COUNT(families) <= SHEAF_MOST_PATTERN_FAMILIES, "a family is a bit of a byte");

static bool only_moves_axes(const sheaf_node *node) {
    return node->form == SHEAF_FORM_WIDENING || node->detail.op->kind == SHEAF_OP_VIEW ||
           node->detail.op->kind == SHEAF_OP_BROADCAST;
}

/* Byte `n` has a bit for each family that has a key `n` ops beneath the node. */
uint64_t sheaf_nearby_keys(const sheaf_node *node) {
    if (node->form != SHEAF_FORM_OP && node->form != SHEAF_FORM_WIDENING)
        return 0;
    if (only_moves_axes(node))
        return node->operands[0]->nearby_keys;
    uint64_t keys = 0;
    for (size_t i = 0; i < node->operand_count; i++)
        keys |= node->operands[i]->nearby_keys << SHEAF_MOST_PATTERN_FAMILIES;
    for (size_t i = 0; i < SHEAF_COUNT(families); i++)
        for (const char *const *key = families[i]->keys; *key; key++)
            keys |= (uint64_t)sheaf_node_is_op(node, *key) << i;
    return keys;
}

static sheaf_node *search(sheaf_builder *builder, sheaf_node *node, bool builds) {
    sheaf_recognizer *self = &builder->recognizer;
    if (node->form == SHEAF_FORM_INTRINSIC)
        return sheaf_fit_blank(builder, node, builds);
    if (!node->nearby_keys || only_moves_axes(node) || self->steps > MOST_STEPS ||
        !sheaf_dtype_in(node->type->tensor.dtype, SHEAF_FLOATS))
        return NULL;
    for (size_t i = 0; i < SHEAF_COUNT(families); i++) {
        if (!(node->nearby_keys >> i & UINT64_MAX / UINT8_MAX))
            continue;
        if (!self->phrases[i])
            self->phrases[i] = sheaf_parse_patterns(builder, families[i]);
        const sheaf_pattern *patterns = families[i]->patterns;
        for (size_t j = 0; !builder->status && patterns[j].formula; j++) {
            sheaf_node *found = sheaf_fit_pattern(builder, builds ? &patterns[j] : NULL,
                                                  self->phrases[i][j], node, &self->steps);
            if (found)
                return found;
        }
    }
    return NULL;
}

bool sheaf_spells_out_op(sheaf_builder *builder, sheaf_node *node) {
    return search(builder, node, false);
}

sheaf_node *sheaf_build_recognized(sheaf_builder *builder, sheaf_node *node) {
    sheaf_node *found = node ? search(builder, node, true) : NULL;
    return found || builder->status ? found : node;
}
