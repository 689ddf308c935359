/* The built-in metrics of a classifier, as scikit-learn defines them: see docs/metrics.md. */
#ifndef SHEAF_LEARNING_MODELS_CLASSIFICATION_H
#define SHEAF_LEARNING_MODELS_CLASSIFICATION_H

#include "learning/models/loss.h"

typedef enum sheaf_class_metric {
    SHEAF_MAJORITY_SHARE = 1 << 0,
    SHEAF_PRECISION = 1 << 1,
    SHEAF_RECALL = 1 << 2,
    SHEAF_F1 = 1 << 3,
    SHEAF_AUC = 1 << 4,
    SHEAF_PERPLEXITY = 1 << 5,
    SHEAF_CONFUSION_MATRIX = 1 << 6,
} sheaf_class_metric;

/* It answers a yes-or-no question in each of its columns, or else picks one of them. A choice
 * between two classes counts as one question. */
typedef struct sheaf_classifier {
    const sheaf_loss *loss; /* NULL if the model is no classifier */
    int64_t columns;
    bool picks_one;
    bool has_positions; /* an example has several labels, as a text does */
} sheaf_classifier;

sheaf_classifier sheaf_classifier_of(const sheaf_loss *loss, const sheaf_shape *output);

/* The metrics that cost little beside the forward pass, and that keep a line of metrics short. */
unsigned sheaf_classifier_defaults(const sheaf_classifier *classifier);

/* Adds the metric that `place` names to `chosen`, if the model can have it. */
SHEAF_MUST_USE sheaf_status sheaf_classifier_choose(const sheaf_classifier *classifier,
                                                    sheaf_json place, unsigned *chosen);

/* Declares the accuracy, and the sums that those metrics need. */
void sheaf_classifier_declare(const sheaf_classifier *classifier, unsigned chosen,
                              const sheaf_labelled_batch *batch);

/* A struct of the accuracy and those metrics, from the METRICS that were `declared`. */
sheaf_node *sheaf_classifier_conclude(sheaf_builder *builder, const sheaf_classifier *classifier,
                                      unsigned chosen, sheaf_node *declared);

#endif
