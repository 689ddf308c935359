/* Which child of a composing executor each client of a call runs at. */
#ifndef SHEAF_EXECUTORS_COMPOSING_CLIENT_ASSIGNMENT_H
#define SHEAF_EXECUTORS_COMPOSING_CLIENT_ASSIGNMENT_H

#include "values/sequence.h"

/* An object: the children, as their entry in the stack file describes them. */
typedef struct sheaf_brood {
    size_t count, quorum;
    sheaf_list *names;  /* by which data references know them */
    sheaf_list *labels; /* the same, after those of the children that they are part of */
    sheaf_rows *shares; /* of the clients that may run anywhere */
} sheaf_brood;

/* An object. Child i has the clients from `bounds[i]` up to `bounds[i + 1]`, or if they are not
 * consecutive, as many at `positions[i]`. */
typedef struct sheaf_layout {
    size_t clients;
    sheaf_rows *bounds;
    sheaf_list *positions; /* of sheaf_rows, which ascend; or NULL */
    bool is_balanced;      /* some client's child depends on the other clients */
} sheaf_layout;

/* A client runs at the child that its data references name, or else where it has state. The rest
 * are balanced, unless there are `keys`, one for each, to place them by. `values` are the
 * per-client content of a call, with NULLs and others between. */
SHEAF_MUST_USE sheaf_status sheaf_layout_create(const sheaf_brood *brood, size_t clients,
                                                const sheaf_rows *keys, size_t count,
                                                sheaf_value *const *values, sheaf_layout **out);

bool sheaf_layouts_equal(const sheaf_layout *a, const sheaf_layout *b);

static inline size_t sheaf_layout_count(const sheaf_layout *layout, size_t child) {
    return layout->bounds->numbers[child + 1] - layout->bounds->numbers[child];
}

/* The position in the call of a child's client `index`. */
static inline size_t sheaf_layout_client(const sheaf_layout *layout, size_t child, size_t index) {
    if (!layout->positions)
        return layout->bounds->numbers[child] + index;
    return ((const sheaf_rows *)layout->positions->items[child])->numbers[index];
}

/* A child's members of a federated value, with data references as that child knows them. */
SHEAF_MUST_USE sheaf_status sheaf_layout_cut(const sheaf_layout *layout, size_t child,
                                             const sheaf_value *federated, sheaf_value **out);

#endif
