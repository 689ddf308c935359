/* Functions from XLA's HLO modules: see docs/xla.md. */
#ifndef SHEAF_IMPORTERS_XLA_IMPORT_H
#define SHEAF_IMPORTERS_XLA_IMPORT_H

#include "serialization/protobuf/computation.pb-c.h"
#include "serialization/unsupported.h"
#include "sheaf/computation.h"

/* The function of type `type` that a leaf of TensorFlow Federated computes. If it has parts that
 * are not supported, notes them all in `unsupported`, and leaves `out` alone. */
SHEAF_MUST_USE sheaf_status sheaf_import_bound_module(const Sheaf__Xla *message,
                                                      const sheaf_type *type,
                                                      sheaf_unsupported_list *unsupported,
                                                      sheaf_computation **out);

#endif
