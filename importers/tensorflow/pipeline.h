/* Datasets whose functions use resources.
 *
 * Such a function runs when an element is read, not when the dataset is made, and may assign. So
 * its stage stays pending, as do those after it, until a reduce runs them all inside its own step.
 * Any other reader flushes them: it turns them into lazy sequences.
 *
 * A lazy sequence reads a variable as it was when the sequence was made, but TensorFlow's dataset
 * reads it when an element is read. So a dataset carries its `reads`, the variables and their
 * values, and reading it is refused if one of them has changed since. */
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
    tf_values reads; /* of a reduce: those of its dataset */
} tf_stage;

/* `dataset` with one more stage, which is not a reduce. */
tf_value sheaf_tf_extend(tf_importer *importer, tf_value dataset, tf_stage stage);

/* The sequence of the dataset's elements. */
sheaf_node *sheaf_tf_as_sequence(tf_importer *importer, tf_value dataset);

/* The last state of a reduce. */
tf_values sheaf_tf_consume(tf_importer *importer, tf_value dataset, tf_stage reduce);

/* The reads of `dataset` once its stages are flushed. */
tf_values sheaf_tf_reads_of(sheaf_builder *builder, tf_value dataset);

/* Each variable once, with no value if the two disagree. It is `reads` itself if `more` adds
 * nothing. */
tf_values sheaf_tf_merge_reads(sheaf_builder *builder, tf_values reads, tf_values more);

/* `value` with its pending stages applied, and their reads recorded. */
tf_value sheaf_tf_flush_stages(tf_importer *importer, tf_value value);

void sheaf_tf_expect_unchanged(sheaf_builder *builder, tf_values reads);

#endif
