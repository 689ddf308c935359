/* What a job needs of the XLA importer. */
#ifndef SHEAF_IMPORTERS_XLA_MODEL_H
#define SHEAF_IMPORTERS_XLA_MODEL_H

#include "sheaf/computation.h"

/* A bare module as a model's program: see importers/common/forward_pass.h. */
SHEAF_MUST_USE sheaf_status sheaf_import_module_as_model(const void *bytes, size_t size,
                                                         sheaf_computation **out);

#endif
