/* One call's state for the children of a composing executor: which clients each has, what it has
 * been sent, and whether it is lost. Only the executor's actor touches a fanout. */
#ifndef SHEAF_EXECUTORS_COMPOSING_FANOUT_H
#define SHEAF_EXECUTORS_COMPOSING_FANOUT_H

#include "executors/federated/coordinator_base.h"
#include "executors/federated/per_client.h"
#include "values/sequence.h"

/* An object: the children, as their entry in the stack file describes them. */
typedef struct sheaf_children_config {
    size_t count, quorum;
    sheaf_list *names;  /* by which data references know them */
    sheaf_list *labels; /* the same, prefixed with those of the enclosing children */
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

typedef struct sheaf_sent_value {
    size_t instruction;
    sheaf_value *value;
    sheaf_future *content; /* at the child */
} sheaf_sent_value;

typedef struct sheaf_child {
    sheaf_executor *stack;
    sheaf_context *context; /* about its own clients; NULL if it has none */
    sheaf_status loss;      /* why it was lost, if it was */
    SHEAF_VECTOR(sheaf_sent_value) sent;
} sheaf_child;

/* An object. */
struct sheaf_fanout {
    sheaf_executor *executor;
    const sheaf_children_config *config;
    sheaf_client_assignment *assigned;
    size_t quorum;        /* for this call */
    sheaf_code shortfall; /* the error when fewer are left */
    sheaf_child children[];
};

/* `context` knows the number of clients, and has `failures`. `values` is as for
 * sheaf_client_assignment_create. */
SHEAF_MUST_USE sheaf_status sheaf_fanout_create(sheaf_executor *executor,
                                                const sheaf_context *context, size_t count,
                                                sheaf_value *const *values, sheaf_fanout **out);

/* How many of a child's clients the call has gone on without, and whether any are left. */
size_t sheaf_child_client_failures(const sheaf_child *child);
bool sheaf_child_takes_part(const sheaf_child *child);

/* A child's part of per-client content, as something that the child can embed. */
SHEAF_MUST_USE sheaf_status sheaf_fanout_cut(const sheaf_fanout *fanout, size_t child,
                                             const sheaf_value *content, sheaf_value **out);

/* The federated value of which `parts` has each child's members. Zeros stand in for a NULL part. */
SHEAF_MUST_USE sheaf_status sheaf_join_members(const sheaf_client_assignment *assigned,
                                               const sheaf_type *member, const sheaf_list *parts,
                                               sheaf_value **out);

/* Takes a list with a future for each child that was asked something, and NULL for the others.
 * Gives the future list of the answers, with NULL for a child that is lost
 * meanwhile. It fails as the first child whose error is not a loss, or if fewer than `quorum` are
 * left. */
sheaf_future *sheaf_fanout_gather(sheaf_fanout *fanout, size_t quorum, sheaf_list *requests);

/* Composing's `run_pass`. */
sheaf_future *sheaf_run_children(sheaf_pass_call *call);

#endif
