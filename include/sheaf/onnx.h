/* Models in ONNX's format: see docs/onnx.md. Link with libsheaf-remote. */
#ifndef SHEAF_ONNX_H
#define SHEAF_ONNX_H

#include "sheaf/computation.h"

/* Reads a model as a function from the struct of its inputs, or from nothing if it has none, to the
 * struct of its outputs. External data is read from beneath `folder`, and is refused if that is
 * NULL. If the model needs what Sheaf lacks, the error lists all of it. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_onnx(const void *bytes, size_t size,
                                                                  const char *folder,
                                                                  sheaf_computation **out);

#endif
