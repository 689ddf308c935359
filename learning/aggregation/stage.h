/* A stage of an aggregator. A kind of stage is a set of hooks, and a row of the table
 * in stages.c. */
#ifndef SHEAF_LEARNING_AGGREGATION_STAGE_H
#define SHEAF_LEARNING_AGGREGATION_STAGE_H

#include "learning/aggregation/aggregator.h"

typedef struct sheaf_aggregator_stage {
    const struct sheaf_stage_kind *kind;
    const char *name; /* of its metrics */
    sheaf_json place;
    void *options; /* a counted object that is private to its kind, or NULL */
} sheaf_aggregator_stage;

/* One call of a hook. All its nodes are unplaced, and like any may be NULL after a failure. */
typedef struct sheaf_stage_call {
    sheaf_builder *builder;
    const sheaf_aggregator_stage *stage;
    const sheaf_type *update_type;

    const sheaf_model *model;
    sheaf_node *weights; /* the server's; for a kind that `reads_weights`, but not in `choose` */

    /* The rest is not there for `choose` and `start`. */
    sheaf_node *state; /* the stage's own; hooks at the server may replace it */
    sheaf_node *round;
    sheaf_node *seed; /* int64, distinct for each stage, round and client */

    /* At a client. */
    sheaf_node *id, *examples; /* int64 */
    sheaf_node *kept;          /* bool; a hook may replace it with a stricter one */

    /* Numbers that `transform` may set. At the server, their sums over the kept clients. */
    sheaf_node *measures;

    /* At the server. */
    sheaf_node *count;   /* of the kept clients, as int64 */
    sheaf_node *metrics; /* a named struct that a hook may set */
} sheaf_stage_call;

/* Any hook may be NULL. A stage that has `combine` or `release` is the last. */
typedef struct sheaf_stage_kind {
    /* For a program, whose real kind is known only once updates have a type. Returns that kind,
     * which replaces this one for every hook but `start`; or NULL after a failure. */
    const struct sheaf_stage_kind *(*choose)(sheaf_stage_call *call);

    /* The state before the first round; by default <>. */
    sheaf_node *(*start)(sheaf_stage_call *call);

    /* What becomes of one client's update. It also sees those that are not kept. */
    sheaf_node *(*transform)(sheaf_stage_call *call, sheaf_node *update);

    /* If there is one, `transform` gives a code of any type, and this turns it back into an update
     * where updates are aggregated. Only a last stage may follow. */
    sheaf_node *(*decode)(sheaf_stage_call *call, sheaf_node *code);
    bool streams; /* codes are decoded and summed where they are made, and not at the server */

    /* At the server, in place of the weighted mean: the update for <id, examples, update>*, which
     * has each kept client in order, and at least one. */
    sheaf_node *(*combine)(sheaf_stage_call *call, sheaf_node *clients);

    /* The same for the unweighted sum of the updates, also of none. It makes the aggregator
     * private, so that the other stages have no state, measures or metrics. */
    sheaf_node *(*release)(sheaf_stage_call *call, sheaf_node *sum);

    /* At the server, for a stage that is not the last: sets the next state and the metrics. */
    void (*conclude)(sheaf_stage_call *call);

    bool reads_weights;
    bool takes_norm; /* `transform` uses sheaf_build_norm of the update */
} sheaf_stage_kind;

/* The stage that replaces the weighted mean, or NULL. */
const sheaf_aggregator_stage *sheaf_last_stage(const sheaf_aggregator *aggregator);

SHEAF_MUST_USE sheaf_status sheaf_check_stage_order(const sheaf_aggregator *aggregator);

/* Each reads the stage at its `place`, sets `kind` and `options`, and may change `name`. */
SHEAF_MUST_USE sheaf_status sheaf_read_clip_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_zero_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_quantize_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_dp_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_median_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_trimmed_mean_stage(sheaf_aggregator_stage *stage);
SHEAF_MUST_USE sheaf_status sheaf_read_program_stage(sheaf_aggregator_stage *stage);

/* For readers: sets `kind`, and gives `size` zeroed bytes as `options`. NULL without memory. */
void *sheaf_stage_init(sheaf_aggregator_stage *stage, const sheaf_stage_kind *kind, size_t size);

#endif
