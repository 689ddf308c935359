/* A pattern's formula as a tree, and how it is fitted to a node. */
#ifndef SHEAF_COMPUTATIONS_PATTERNS_FORMULA_H
#define SHEAF_COMPUTATIONS_PATTERNS_FORMULA_H

#include "computations/patterns/pattern.h"

enum {
    SHEAF_MOST_PHRASE_ITEMS = 8,
    SHEAF_LONGEST_PHRASE_NAME = 31
};

typedef enum sheaf_phrase_kind {
    SHEAF_PHRASE_VARIABLE,
    SHEAF_PHRASE_NUMBER,
    SHEAF_PHRASE_CALL,
    SHEAF_PHRASE_SUM,
    SHEAF_PHRASE_PRODUCT,
    SHEAF_PHRASE_CHOICE, /* the alternatives of a defined name */
} sheaf_phrase_kind;

typedef struct sheaf_phrase {
    sheaf_phrase_kind kind;
    char name[SHEAF_LONGEST_PHRASE_NAME + 1];
    double number;
    size_t count;
    const struct sheaf_phrase *items[SHEAF_MOST_PHRASE_ITEMS];
    unsigned inverted;          /* a bit for each item that is subtracted, or divided by */
    struct sheaf_phrase *older; /* the choice that was defined before this one */
} sheaf_phrase;

/* The tree of each of the family's patterns, in the builder's memory; or NULL if it has failed. */
const sheaf_phrase **sheaf_parse_patterns(sheaf_builder *builder,
                                          const sheaf_pattern_family *family);

/* What `pattern` builds for `node`, if its tree `phrase` fits; or else NULL. Without a pattern it
 * builds nothing, and gives `node` if the phrase fits. Adds the steps that it took to `*steps`. */
sheaf_node *sheaf_fit_pattern(sheaf_builder *builder, const sheaf_pattern *pattern,
                              const sheaf_phrase *phrase, sheaf_node *node, size_t *steps);

/* The same for an intrinsic, which fits if it is a `blank` whose sizes a plan can know. */
sheaf_node *sheaf_fit_blank(sheaf_builder *builder, sheaf_node *node, bool builds);

#endif
