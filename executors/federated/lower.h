/* Brings a federated function into the form that is scheduled. */
#ifndef SHEAF_EXECUTORS_FEDERATED_LOWER_H
#define SHEAF_EXECUTORS_FEDERATED_LOWER_H

#include "computations/intrinsic.h"
#include "executors/rewrite_function.h"

/* The result takes the leaves of the argument as one flat struct, and gives those of the result in
 * another. Its only aggregation is federated_fold, and it has no federated_select, unless the
 * clients are `distant` and the table is too large to send them. */
SHEAF_MUST_USE sheaf_status sheaf_lower(const sheaf_computation *function, bool distant,
                                        sheaf_computation **out);

/* One client's result of a select, from a struct of its keys, the largest key and the table. */
sheaf_node *sheaf_build_entries(sheaf_builder *builder, sheaf_node *own, sheaf_node *select);

/* Whether this intrinsic sends a value from each client to the server, to be combined there. */
bool sheaf_is_aggregation(sheaf_intrinsic_id id);

/* Such an intrinsic, as a federated_fold and a report at the server. */
sheaf_node *sheaf_build_aggregation(sheaf_builder *builder, const sheaf_instruction *instruction,
                                    sheaf_node *const *operands);

static inline bool sheaf_is_intrinsic(const sheaf_instruction *instruction, sheaf_intrinsic_id id) {
    return instruction->form == SHEAF_FORM_INTRINSIC && instruction->detail.intrinsic->id == id;
}

static inline bool sheaf_has_placement(const sheaf_type *type) {
    return type->holds & SHEAF_HOLDS(SHEAF_FEDERATED);
}

static inline bool sheaf_is_per_client(const sheaf_type *type) {
    return type->kind == SHEAF_FEDERATED && type->federated.placement == SHEAF_AT_CLIENTS;
}

/* The type of a federated value's member, or else the type itself. */
static inline const sheaf_type *sheaf_unplaced(const sheaf_type *type) {
    return type && type->kind == SHEAF_FEDERATED ? type->federated.member : type;
}

#endif
