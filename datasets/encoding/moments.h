/* The mean and the deviation of each feature, found by a federated computation: only a count, a
 * mean and a sum of squares leave a client. */
#ifndef SHEAF_DATASETS_ENCODING_MOMENTS_H
#define SHEAF_DATASETS_ENCODING_MOMENTS_H

#include "datasets/federated_dataset.h"

/* Adds the moments that `dataset->encoding` lacks. The clients' examples are raw: see
 * sheaf_raw_features. This publishes the clients, so the caller closes them. Without a stack, a
 * mean is 0 and a deviation 1. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_measure_moments(sheaf_clients *clients,
                                                  const sheaf_dataset_options *options,
                                                  sheaf_federated_dataset *dataset);

#endif
