/* A graph whose tensors are bound to the leaves of a parameter and a result, as TFF stores it. */
#ifndef SHEAF_IMPORTERS_TENSORFLOW_BINDINGS_H
#define SHEAF_IMPORTERS_TENSORFLOW_BINDINGS_H

#include "serialization/protobuf/computation.pb-c.h"
#include "serialization/unsupported.h"
#include "sheaf/computation.h"

/* The function of type `type` that the graph computes. If it has parts that are not supported,
 * notes them all in `unsupported`, and leaves `out` alone. */
SHEAF_MUST_USE sheaf_status sheaf_import_bound_graph(const Sheaf__TensorFlow *message,
                                                     const sheaf_type *type,
                                                     sheaf_unsupported_list *unsupported,
                                                     sheaf_computation **out);

/* The same for the graph of a tf.data.Dataset: a function of nothing that gives its elements. */
SHEAF_MUST_USE sheaf_status sheaf_import_dataset(const void *bytes, size_t size,
                                                 const sheaf_type *element,
                                                 sheaf_unsupported_list *unsupported,
                                                 sheaf_computation **out);

/* Inside a graph, an element is a flat tuple, in which named fields stand in alphabetical order.
 * Writes which leaf of `type` each of its components is, counting from `first`. */
SHEAF_MUST_USE sheaf_status sheaf_tf_order_leaves(const sheaf_type *type, size_t first,
                                                  size_t *out);

#endif
