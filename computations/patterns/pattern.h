/* Patterns: formulas that spell out what one op does. docs/compiler.md says how to write one. */
#ifndef SHEAF_COMPUTATIONS_PATTERNS_PATTERN_H
#define SHEAF_COMPUTATIONS_PATTERNS_PATTERN_H

#include "computations/op.h"

/* One way in which a formula fits a node. */
typedef struct sheaf_match sheaf_match;

typedef struct sheaf_pattern {
    const char *formula;

    /* Builds what takes the node's place. NULL declines, and other ways to fit are then tried. A
     * type error would fail the whole program, so it checks first what its ops require. */
    sheaf_node *(*build)(sheaf_builder *builder, const sheaf_match *match);
} sheaf_pattern;

/* Each list ends with NULL. */
typedef struct sheaf_pattern_family {
    const char *const *keys;        /* ops, one of which is in whatever the patterns fit */
    const char *const *definitions; /* "name = formula"; a name that is repeated has alternatives */
    const sheaf_pattern *patterns;  /* the first that fits is taken */
} sheaf_pattern_family;

extern const sheaf_pattern_family sheaf_softmax_patterns, sheaf_attention_patterns,
    sheaf_normalization_patterns, sheaf_gelu_patterns;

/* What a variable stands for, or NULL if the alternatives that were taken do not have it. */
sheaf_node *sheaf_matched(const sheaf_match *match, const char *variable);

/* For a variable that stands for the axes of a reduction: a bit for each, from the last axis. */
unsigned sheaf_matched_axes(const sheaf_match *match, const char *variable);

/* Whether every element of the node is one number that is known already, as in `sqrt(2.0)`. */
bool sheaf_constant_of(sheaf_node *node, double *out);

/* The node before any widening of its type. */
static inline sheaf_node *sheaf_node_unwidened(sheaf_node *node) {
    while (node->form == SHEAF_FORM_WIDENING)
        node = node->operands[0];
    return node;
}

#endif
