/* A lazy sequence sees a variable as it was when the sequence was made, and TensorFlow's dataset as
 * it is when an element is read. So a dataset carries the values that it has seen wherever it goes,
 * and reading it is refused unless the variables still have them. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_SEEN_H
#define SHEAF_IMPORTERS_TENSORFLOW_SEEN_H

#include "importers/tensorflow/importer.h"

/* What `dataset` will have seen once it is drained. */
tf_values sheaf_tf_seen(sheaf_builder *builder, tf_value dataset);

/* Each variable once, with no value if the two disagree. It is `seen` itself if `more` adds
 * nothing. */
tf_values sheaf_tf_seen_too(sheaf_builder *builder, tf_values seen, tf_values more);

/* `value` as a bare node, with what it has seen by then. */
tf_value sheaf_tf_drained(tf_importer *importer, tf_value value);

void sheaf_tf_expect_unchanged(sheaf_builder *builder, tf_values seen);

#endif
