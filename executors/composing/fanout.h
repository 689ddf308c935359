/* One call's dealings with the children of a composing executor: whose clients are whose, what each
 * has been sent, and who is lost. Only the executor's actor touches a fanout. */
#ifndef SHEAF_EXECUTORS_COMPOSING_FANOUT_H
#define SHEAF_EXECUTORS_COMPOSING_FANOUT_H

#include "executors/composing/client_assignment.h"
#include "executors/federated/coordinator.h"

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

/* `context` knows the number of clients, and has losses. `values` as for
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
sheaf_future *sheaf_fanout_gather(sheaf_fanout *fanout, size_t quorum, sheaf_list *questions);

/* The methods of composing's dispatch. */
sheaf_future *sheaf_run_children(sheaf_pass_call *call);
sheaf_future *sheaf_fetch_from_children(sheaf_executor *executor, const sheaf_context *context,
                                        sheaf_fanout *fanout, const sheaf_value *content);

#endif
