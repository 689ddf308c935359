/* Some of a model's tensors, chosen by name: for example the personal ones, or those
 * to fine-tune. */
#ifndef SHEAF_LEARNING_ALGORITHMS_SUBSET_H
#define SHEAF_LEARNING_ALGORITHMS_SUBSET_H

#include "learning/building.h"
#include "serialization/json/job_keys.h"

/* The fields that either list of patterns chooses, or with `inverted` all the others. The lists are
 * borrowed, or NULL. */
typedef struct sheaf_subset {
    const json_t *lists[2];
    bool inverted;
} sheaf_subset;

#define SHEAF_EVERY_TENSOR ((sheaf_subset){.inverted = true})

/* Checks an optional list of names, each of which must match something in WEIGHTS. */
SHEAF_MUST_USE sheaf_status sheaf_subset_check(sheaf_json list, const sheaf_type *weights);

/* The same for tensors that are to be fitted, so that one at least must be trainable. */
SHEAF_MUST_USE sheaf_status sheaf_subset_check_fitted(sheaf_json list, const sheaf_type *weights);

bool sheaf_subset_has(sheaf_subset subset, const char *field);

/* Whether it has the field that this leaf of `type` lies in. */
bool sheaf_subset_has_leaf(sheaf_subset subset, const sheaf_type *type, size_t leaf);

/* The struct of those fields of `whole` that are in the subset. */
sheaf_node *sheaf_build_subset(sheaf_builder *builder, sheaf_subset subset, sheaf_node *whole);

/* `whole`, with those fields taken from `part`, which is such a struct. */
sheaf_node *sheaf_build_replaced(sheaf_builder *builder, sheaf_subset subset, sheaf_node *whole,
                                 sheaf_node *part);

#endif
