/* A corpus whose files this process reads, and of which its workers may have copies. */
#ifndef SHEAF_DATASETS_REMOTE_WORKER_COPIES_H
#define SHEAF_DATASETS_REMOTE_WORKER_COPIES_H

#include "datasets/federated_dataset.h"

/* sheaf_open_locally, and lets each worker that has the same files read them for itself. */
SHEAF_MUST_USE sheaf_status sheaf_open_with_copies(const sheaf_data_spec *spec,
                                                   const sheaf_dataset_options *options,
                                                   const sheaf_encoding *known_encoding,
                                                   sheaf_federated_dataset *dataset);

/* What a copy must match: the training data's digest in the upper half, and the test data's. */
SHEAF_MUST_USE sheaf_status sheaf_federated_dataset_digest(const sheaf_federated_dataset *dataset,
                                                           uint64_t *out);

#endif
