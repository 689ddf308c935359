/* Federated averaging, the round that all built-in algorithms share: the server broadcasts, each
 * client trains, the aggregator merges, and the server's optimizer takes a step. The algorithms
 * differ in a variant, which may keep a state at the server and one at each client.
 *
 *     STATE = <weights, optimizer, aggregator, algorithm=the variant's server state>
 *     OWN   = <personal=<trainable, non_trainable>, algorithm=the variant's client state>
 *
 * OWN is all that one client keeps between rounds. */
#ifndef SHEAF_LEARNING_ALGORITHMS_AVERAGING_H
#define SHEAF_LEARNING_ALGORITHMS_AVERAGING_H

#include "learning/algorithms/task.h"

/* One client's part of a round, while it is being built. */
typedef struct sheaf_client_update {
    const sheaf_task *task;
    sheaf_node *weights;      /* the server's, with the client's personal tensors in their place */
    sheaf_node *server_state; /* the variant's */
    sheaf_node *round, *id, *examples;
    sheaf_node *seed; /* of this client in this round */

    /* What a variant fills in. All but `totals` have defaults. */
    sheaf_node *totals;
    sheaf_node *trained;      /* WEIGHTS, by default unchanged */
    sheaf_node *update;       /* of the shared trainable tensors; by default their change */
    sheaf_node *extra;        /* is summed over the kept clients, and bypasses the stages */
    sheaf_node *client_state; /* the variant's; a change counts only if the client is kept */
} sheaf_client_update;

/* The server's part of a round after its optimizer's step, while it is being built. */
typedef struct sheaf_server_update {
    const sheaf_task *task;
    sheaf_node *round;
    sheaf_node *before;  /* WEIGHTS */
    sheaf_node *merged;  /* from the aggregator: <update, statistics, totals, extra, kept, ...> */
    sheaf_node *applied; /* bool */

    /* What a variant may replace. If the update is not applied, only `metrics` counts. */
    sheaf_node *weights, *server_state;
    sheaf_node *metrics; /* more named fields of METRICS */
} sheaf_server_update;

/* Only `update_client` is required. */
typedef struct sheaf_variant {
    void (*update_client)(sheaf_client_update *client);
    void (*update_server)(sheaf_server_update *server);

    /* Each is given the initial WEIGHTS. By default the states are <>. */
    sheaf_node *(*initial_server_state)(const sheaf_task *task, sheaf_node *weights);
    sheaf_node *(*initial_client_state)(const sheaf_task *task, sheaf_node *weights);

    /* The WEIGHTS that a client makes of `weights` and `examples` before it is evaluated. */
    sheaf_node *(*adapt)(const sheaf_client_update *client);

    bool supports_dp_sgd;    /* rows are read only for the gradients of one local training */
    bool has_no_optimizer;   /* at the clients */
    bool hides_server_state; /* from the clients, who then see <> */
    bool trains_generator;   /* of a GAN, in `update_server` */
} sheaf_variant;

sheaf_node *sheaf_averaging_initialize(const sheaf_task *task);
sheaf_node *sheaf_averaging_next(const sheaf_task *task);

#endif
