/* Programs from TensorFlow Federated and TensorFlow: see docs/tff.md. Link with libsheaf-remote.
 *
 * They become ordinary computations. If one needs what Sheaf lacks, the error lists all of it. */
#ifndef SHEAF_TFF_H
#define SHEAF_TFF_H

#include "sheaf/wrapped.h"

/* Reads a serialized `Computation` message. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_tff(const void *bytes, size_t size,
                                                                 sheaf_computation **out);

/* sheaf_computation_load, which also reads such a message: from a file whose name ends in .pb, or
 * by its content. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_tff_load(const char *path, sheaf_computation **out);

#endif
