/* A client's examples in two halves: one to adapt on, and one to be judged by. */
#ifndef SHEAF_LEARNING_ALGORITHMS_HALVES_H
#define SHEAF_LEARNING_ALGORITHMS_HALVES_H

#include "learning/building.h"

/* Rows alternate, so that both halves are alike even if the rows are sorted. A lone row is query.
 */
typedef enum sheaf_half {
    SHEAF_QUERY,
    SHEAF_SUPPORT
} sheaf_half;

sheaf_node *sheaf_build_half(sheaf_builder *builder, sheaf_node *examples, sheaf_half half);

#endif
