/* What the resolver, the gradient and the compiler share about `scan`, the loop over the first axis
 * of tensors. */
#ifndef SHEAF_COMPUTATIONS_SCAN_H
#define SHEAF_COMPUTATIONS_SCAN_H

#include "computations/intrinsic.h"
#include "computations/op.h"

enum {
    SHEAF_SCAN_ROWS,
    SHEAF_SCAN_INITIAL,
    SHEAF_SCAN_STEP,
    SHEAF_SCAN_BACKWARDS,
    SHEAF_SCAN_OPERANDS
};

/* The state that a step declares. */
static inline const sheaf_type *sheaf_state_of_step(const sheaf_type *step) {
    return step->function.parameter->fields.types[0];
}

/* The type of one row of a struct of tensors. It lasts as long as the builder. */
sheaf_type *sheaf_row_type(sheaf_builder *builder, const sheaf_node *rows);

/* <rows, the number of each>. */
sheaf_node *sheaf_build_numbered_rows(sheaf_builder *builder, sheaf_node *rows);

/* <state, outputs>, as a scan gives them. */
sheaf_node *sheaf_build_scan_result(sheaf_builder *builder, sheaf_node *state, sheaf_node *outputs);

/* A layout for the matrix that every step multiplies by. */
typedef struct sheaf_packing {
    const sheaf_op *pack, *pack_transposed; /* each gives b, in that layout */
    const sheaf_op *multiply;               /* a·b, given the number of the row too */
    bool (*suits)(const sheaf_type *matrix, bool transposed);
} sheaf_packing;

/* A scan with this work moved out of its step: each product of a row and a fixed matrix, which
 * becomes one product for all steps; and the making of any other product's fixed matrix, which is
 * also packed unless `packing` is NULL. */
sheaf_node *sheaf_build_hoisted_scan(sheaf_builder *builder, sheaf_node *const *operands,
                                     const sheaf_packing *packing);

#endif
