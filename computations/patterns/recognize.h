/* Finds the ops that a program spells out. */
#ifndef SHEAF_COMPUTATIONS_PATTERNS_RECOGNIZE_H
#define SHEAF_COMPUTATIONS_PATTERNS_RECOGNIZE_H

#include "computations/builder.h"

#define SHEAF_MOST_PATTERN_FAMILIES 8

/* What a builder keeps for this. It starts as {0}. */
typedef struct sheaf_recognizer {
    const struct sheaf_phrase **phrases[SHEAF_MOST_PATTERN_FAMILIES]; /* read when first needed */
    size_t steps;
} sheaf_recognizer;

/* The `nearby_keys` of a new node, from those of its operands. */
uint64_t sheaf_nearby_keys(const sheaf_node *node);

/* Whether the formula of some pattern fits the node. Builds nothing. */
bool sheaf_spells_out_op(sheaf_builder *builder, sheaf_node *node);

/* What the node spells out, or else the node itself, which belongs to the open function. The nodes
 * that spelled it out are left for their other readers. */
sheaf_node *sheaf_build_recognized(sheaf_builder *builder, sheaf_node *node);

#endif
