/* The intrinsics that TFF knows, by their URIs. */
#ifndef SHEAF_IMPORTERS_TFF_INTRINSICS_H
#define SHEAF_IMPORTERS_TFF_INTRINSICS_H

#include "computations/builder.h"

typedef struct sheaf_tff_intrinsic {
    const char *uri;

    /* For one that takes functions: the parameter of operand `index`, given the operands that are
     * no functions and the functions before it. NULL if it takes nothing, or they do not tell. */
    sheaf_type *(*parameter)(sheaf_builder *builder, sheaf_node *const *operands, size_t index);
    size_t operand_count;

    /* NULL if the built-in of the same name does it. */
    sheaf_node *(*expand)(sheaf_builder *builder, sheaf_node *argument);
} sheaf_tff_intrinsic;

const sheaf_tff_intrinsic *sheaf_tff_intrinsic_named(const char *uri); /* NULL if there is none */

#endif
