/* Datasets whose functions use resources.
 *
 * Such a function runs when an element is read, not when the dataset is made, and may assign. So
 * its stage waits, as do those after it, until a reduce takes them all into its own step. Any other
 * reader drains them into lazy sequences, which see the resources as they are then: see seen.h. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_PIPELINE_H
#define SHEAF_IMPORTERS_TENSORFLOW_PIPELINE_H

#include "importers/tensorflow/importer.h"

typedef enum tf_stage_kind {
    TF_MAP,
    TF_SCAN,
    TF_FILTER,
    TF_TAKE_WHILE,
    TF_REDUCE,
} tf_stage_kind;

/* Its function takes a state, an element and what it captured. */
typedef struct tf_stage {
    tf_stage_kind kind;
    const tf_body *function;
    tf_values initial, captured;
    tf_values seen; /* of a reduce: that of its dataset */
} tf_stage;

/* `dataset` with one more stage, which is no reduce. */
tf_value sheaf_tf_extend(tf_importer *importer, tf_value dataset, tf_stage stage);

/* The sequence of the dataset's elements. */
sheaf_node *sheaf_tf_drain(tf_importer *importer, tf_value dataset);

/* The last state of a reduce. */
tf_values sheaf_tf_consume(tf_importer *importer, tf_value dataset, tf_stage reduce);

#endif
