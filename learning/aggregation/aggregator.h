/* Turns the clients' reports into one update at the server, through the stages of stage.h.
 *
 *     REPORT = <update, statistics, totals, extra>, where `totals` has the field examples=int64
 *     ROUND  = <number=int64, seed=int64, population=int64, cohort=int64>
 *     MERGED = <update, statistics, totals, extra, kept=int64>
 *
 * A client is kept if it saw examples, and its update, statistics and extra are finite, unless a
 * stage drops it. Updates go through the stages, which end by default in a mean weighted by
 * examples. Statistics always get that mean; totals and extra are summed. */
#ifndef SHEAF_LEARNING_AGGREGATION_AGGREGATOR_H
#define SHEAF_LEARNING_AGGREGATION_AGGREGATOR_H

#include "learning/building.h"
#include "serialization/json/job_keys.h"
#include "sheaf/model.h"

typedef struct sheaf_aggregator {
    size_t count;
    struct sheaf_aggregator_stage *stages;
} sheaf_aggregator;

/* It borrows the document. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_aggregator_read(sheaf_json place, sheaf_aggregator *out);
void sheaf_aggregator_clear(sheaf_aggregator *aggregator);

/* Whether it ends in `dp`. Then nothing leaves the clients without noise: the merged `totals` and
 * `kept` are zeros that mean nothing, and a REPORT with statistics or an extra is refused. */
bool sheaf_aggregator_is_private(const sheaf_aggregator *aggregator);

/* The Gaussian mechanism of its stage `dp`, or NULL. */
struct sheaf_gaussian *sheaf_aggregator_mechanism(const sheaf_aggregator *aggregator);

/* The STATE before the first round. It is unplaced, as are the model's initial `weights`. */
sheaf_node *sheaf_build_aggregator_state(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                         const sheaf_type *update_type, const sheaf_model *model,
                                         sheaf_node *weights);

typedef struct sheaf_aggregator_inputs {
    sheaf_node *state;      /* STATE@SERVER */
    sheaf_node *round;      /* ROUND@SERVER */
    sheaf_node *ids;        /* {int64}@CLIENTS, which give each client its own random numbers */
    sheaf_node *reports;    /* {REPORT}@CLIENTS */
    const sheaf_type *sent; /* what each client was sent for its work, for the count of bytes */

    /* For the stages that are programs. */
    const sheaf_model *model;
    sheaf_node *weights; /* WEIGHTS@SERVER */
} sheaf_aggregator_inputs;

/* <state=STATE, merged=MERGED, apply=bool, metrics=<...>>@SERVER, in the open federated function.
 *
 * If `apply` is false no client was kept: the state is as it was, and the merged update and
 * statistics are not to be used. `metrics` has fields for the round's own: `aggregator` if a stage
 * has any, and `bytes` if updates are quantized. `kept` gets a {bool}@CLIENTS. */
sheaf_node *sheaf_build_aggregate(sheaf_builder *builder, const sheaf_aggregator *aggregator,
                                  const sheaf_aggregator_inputs *inputs, sheaf_node **kept);

#endif
