/* Variants of sheaf_runtime_add_data_files, for the MPI launcher and for sites in this process. */
#ifndef SHEAF_DATASETS_URIS_REGISTER_SCHEMES_H
#define SHEAF_DATASETS_URIS_REGISTER_SCHEMES_H

#include "sheaf/runtime.h"

/* sheaf_runtime_add_data_files, where `examples:` has this root and not the data executor's. It is
 * absolute and free of links, and lasts as long as the runtime. This is for processes that the user
 * starts together with the job, and that may read whatever it names. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_add_examples_beneath(sheaf_runtime *runtime,
                                                               const char *root);

/* Lets the runtime keep `count` more data sets open until `out`, which may be NULL, is released. */
SHEAF_MUST_USE sheaf_status sheaf_runtime_keep_examples(sheaf_runtime *runtime, size_t count,
                                                        void **out);

#endif
