/* The parts of one aggregation. Each client is sent its part of SERVER = <state, weights>, and
 * makes a MESSAGE = <upload, tally>:
 *
 *     UPLOAD = <update, id, examples, kept=bool, state>
 *     TALLY  = <statistics, totals, extra, kept=int64, clients=int64, measures>
 *
 * An upload has the update, or its code, after the stages before the last; `state` is the last
 * stage's, if that transforms. Tallies are summed, and a private aggregator has none. */
#ifndef SHEAF_LEARNING_AGGREGATION_PARTS_H
#define SHEAF_LEARNING_AGGREGATION_PARTS_H

#include "learning/aggregation/stage.h"

typedef struct sheaf_aggregation {
    sheaf_builder *builder;
    const sheaf_aggregator_stage *stages;
    size_t count, leading;                      /* all stages, and those before `last` */
    const sheaf_aggregator_stage *last, *codec; /* either may be NULL */
    bool is_private;
    const sheaf_model *model;
    const sheaf_type *server, *round, *report, *update, *sent;
    const sheaf_type *message; /* once there is one */
} sheaf_aggregation;

/* The stage that takes the place of the weighted mean, or NULL. */
const sheaf_aggregator_stage *sheaf_last_stage(const sheaf_aggregator *aggregator);

SHEAF_MUST_USE sheaf_status sheaf_check_stage_order(const sheaf_aggregator *aggregator);

/* A step of `stage` with its part of a SERVER, and with the server's seed for `round`. */
sheaf_stage_step sheaf_stage_step_of(const sheaf_aggregation *self,
                                     const sheaf_aggregator_stage *stage, sheaf_node *server,
                                     sheaf_node *round);

/* What a count of examples weighs in a mean, as float64. */
sheaf_node *sheaf_build_weight(sheaf_builder *builder, sheaf_node *examples);

/* (server, round, id, report -> MESSAGE) */
sheaf_node *sheaf_define_send(const sheaf_aggregation *self, const sheaf_type *server_type);

/* The update that an UPLOAD holds. */
sheaf_node *sheaf_build_received(const sheaf_aggregation *self, sheaf_node *upload);

/* (UPLOAD -> <update, measures>): a client's term of the sum, and the last stage's measures. */
sheaf_node *sheaf_define_weigh(const sheaf_aggregation *self, const sheaf_type *upload_type);

/* (server, round, updates, tally -> <state, merged, apply, metrics>), where `updates` is the sum of
 * the terms, or for a stage that combines a sequence of the uploads. */
sheaf_node *sheaf_define_merge(const sheaf_aggregation *self, const sheaf_type *updates_type,
                               const sheaf_type *tally_type);

/* The fields that go into the round's metrics, given each stage's last step and the summed TALLY.
 */
sheaf_node *sheaf_build_aggregation_metrics(const sheaf_aggregation *self,
                                            const sheaf_stage_step *steps, sheaf_node *tally);

#endif
