/* Which child of a composing executor each client of a call runs at. */
#ifndef SHEAF_EXECUTORS_COMPOSING_CLIENT_ASSIGNMENT_H
#define SHEAF_EXECUTORS_COMPOSING_CLIENT_ASSIGNMENT_H

#include "values/sequence.h"

/* An object: the children, as their entry in the stack file describes them. */
typedef struct sheaf_children_config {
    size_t count, quorum;
    sheaf_list *names;  /* by which data references know them */
    sheaf_list *labels; /* the same, after those of the children that they are part of */
    sheaf_rows *shares; /* of the clients that may run anywhere */
} sheaf_children_config;

/* An object. Child i has the clients from `bounds[i]` up to `bounds[i + 1]`, or if they are not
 * consecutive, as many at `positions[i]`. */
typedef struct sheaf_client_assignment {
    size_t clients;
    sheaf_rows *bounds;
    sheaf_list *positions; /* of sheaf_rows, which ascend; or NULL */
    bool is_balanced;      /* some client's child depends on the other clients */
} sheaf_client_assignment;

/* A client runs at the child that its data references name, or else where it has state. The rest
 * are balanced, unless there are `keys`, one for each, to place them by. `values` are the
 * per-client content of a call, with NULLs and others between. */
SHEAF_MUST_USE sheaf_status sheaf_client_assignment_create(const sheaf_children_config *config,
                                                           size_t clients, const sheaf_rows *keys,
                                                           size_t count, sheaf_value *const *values,
                                                           sheaf_client_assignment **out);

bool sheaf_client_assignments_equal(const sheaf_client_assignment *a,
                                    const sheaf_client_assignment *b);

static inline size_t sheaf_client_assignment_count(const sheaf_client_assignment *assigned,
                                                   size_t child) {
    return assigned->bounds->numbers[child + 1] - assigned->bounds->numbers[child];
}

/* The position in the call of a child's client `index`. */
static inline size_t sheaf_client_assignment_client(const sheaf_client_assignment *assigned,
                                                    size_t child, size_t index) {
    if (!assigned->positions)
        return assigned->bounds->numbers[child] + index;
    return ((const sheaf_rows *)assigned->positions->items[child])->numbers[index];
}

/* A child's members of a federated value, with data references as that child knows them. */
SHEAF_MUST_USE sheaf_status sheaf_client_assignment_cut(const sheaf_client_assignment *assigned,
                                                        size_t child, const sheaf_value *federated,
                                                        sheaf_value **out);

#endif
