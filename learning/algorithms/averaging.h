/* The round that the built-in algorithms share: the server broadcasts, each client works, the
 * aggregator merges, and the server's optimizer steps. They differ in a variant.
 *
 *     STATE = <weights, optimizer, aggregator, algorithm=COMMON>
 *     OWN, a client's state = <personal=<trainable, non_trainable>, algorithm=MEMORY> */
#ifndef SHEAF_LEARNING_ALGORITHMS_AVERAGING_H
#define SHEAF_LEARNING_ALGORITHMS_AVERAGING_H

#include "learning/algorithms/task.h"

/* One client's work, while it is being built. */
typedef struct sheaf_client_update {
    const sheaf_task *task;
    sheaf_node *weights; /* the server's, with the client's personal tensors in their place */
    sheaf_node *common, *round;
    sheaf_node *id, *examples;
    sheaf_node *seed; /* of this client in this round */

    /* What a variant fills in. All but `totals` have defaults. */
    sheaf_node *totals;
    sheaf_node *trained; /* WEIGHTS, by default unchanged */
    sheaf_node *update;  /* of the shared trainable tensors; by default their change */
    sheaf_node *extra;   /* is summed over the kept clients, and bypasses the stages */
    sheaf_node *memory;  /* starts as the client left it, and stays so unless the client is kept */
} sheaf_client_update;

/* The server's work once its optimizer has stepped, while it is being built. */
typedef struct sheaf_server_update {
    const sheaf_task *task;
    sheaf_node *round;
    sheaf_node *before;  /* WEIGHTS */
    sheaf_node *merged;  /* from the aggregator: <update, statistics, totals, extra, kept, ...> */
    sheaf_node *applied; /* bool */

    /* What a variant may replace. If the update is not applied, only `metrics` counts. */
    sheaf_node *weights, *common;
    sheaf_node *metrics; /* more named fields of METRICS */
} sheaf_server_update;

/* Only `work` is required. */
typedef struct sheaf_variant {
    void (*work)(sheaf_client_update *work);
    void (*close)(sheaf_server_update *server);

    /* The first COMMON and MEMORY, from the first WEIGHTS. */
    sheaf_node *(*initial_server_state)(const sheaf_task *task, sheaf_node *weights);
    sheaf_node *(*initial_client_state)(const sheaf_task *task, sheaf_node *weights);

    /* The WEIGHTS that a client makes of `weights` and `examples` before it is tested. */
    sheaf_node *(*adapt)(const sheaf_client_update *work);

    bool only_descends;    /* rows reach only the gradients of one descent, as DP-SGD needs */
    bool has_no_optimizer; /* at the clients */
    bool withholds_common; /* from the clients, whose `common` is then <> */
    bool trains_generator; /* of a GAN, in `close` */
} sheaf_variant;

sheaf_node *sheaf_averaging_initialize(const sheaf_task *task);
sheaf_node *sheaf_averaging_next(const sheaf_task *task);

#endif
