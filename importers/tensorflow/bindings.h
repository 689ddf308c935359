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

#endif
