/* A job's `model.metrics`. A forward pass declares only sums, so that batches, clients and sites
 * merge exactly, and the metrics are worked out from their totals. */
#ifndef SHEAF_LEARNING_MODELS_METRICS_H
#define SHEAF_LEARNING_MODELS_METRICS_H

#include "learning/models/classification.h"

typedef struct sheaf_metrics {
    sheaf_classifier classifier;
    unsigned chosen;  /* bits of sheaf_class_metric */
    unsigned in_test; /* those for a test: the same, or the defaults if the job has no list */
    SHEAF_VECTOR(sheaf_program *) programs;
} sheaf_metrics;

/* The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_read(sheaf_json place, const sheaf_loss *loss,
                                               const sheaf_shape *output, sheaf_metrics *out);
void sheaf_metrics_clear(sheaf_metrics *metrics);

/* Is kept from the passes of one model until it is concluded. Starts with only `metrics` set. */
typedef struct sheaf_metrics_draft {
    const sheaf_metrics *metrics;
    sheaf_type *types; /* that the programs are parsed with */
} sheaf_metrics_draft;

static inline void sheaf_metrics_draft_clear(sheaf_metrics_draft *draft) {
    sheaf_release(draft->types);
}

/* Declares the accuracy, and the sums that the other metrics are made from. */
void sheaf_metrics_declare(sheaf_metrics_draft *draft, const sheaf_labelled_batch *batch);

/* Has a model that has just been made from such passes give metrics in place of those sums. */
SHEAF_MUST_USE sheaf_status sheaf_metrics_conclude(const sheaf_metrics_draft *draft,
                                                   sheaf_model *model);

#endif
