/* Programs from JAX and XLA: see docs/xla.md. Link with libsheaf-remote.
 *
 * They become ordinary computations. If one needs what Sheaf lacks, the error lists all of it.
 * sheaf/tff.h reads one from a file whose name ends in .hlo.pb, or as a leaf of a `Computation`. */
#ifndef SHEAF_XLA_H
#define SHEAF_XLA_H

#include "sheaf/computation.h"

/* Reads a serialized `HloModuleProto`. The function takes one struct of the entry's parameters, in
 * order, or nothing if it has none. It gives the entry's root. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_hlo(const void *bytes, size_t size,
                                                                 sheaf_computation **out);

#endif
