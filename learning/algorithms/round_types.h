/* The types of what the host passes to every round, whatever its algorithm. */
#ifndef SHEAF_LEARNING_ALGORITHMS_ROUND_TYPES_H
#define SHEAF_LEARNING_ALGORITHMS_ROUND_TYPES_H

#include "learning/building.h"

/* These two are the builder's, and NULL once it has failed. */
const sheaf_type *sheaf_build_client_type(sheaf_builder *builder, const sheaf_type *batch);

/* ROUND = <number, seed, population, cohort>, all int64. */
const sheaf_type *sheaf_build_round_type(sheaf_builder *builder);

#endif
