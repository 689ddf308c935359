/* The mean and the deviation of each feature, found by a federated computation: only a count, a
 * mean and a sum of squares leave a client. */
#ifndef SHEAF_DATASETS_ENCODING_MOMENTS_H
#define SHEAF_DATASETS_ENCODING_MOMENTS_H

#include "datasets/federated_dataset.h"

/* Gives the encoding of `clients`, with the moments that it lacks. Their examples are raw: see
 * sheaf_raw_features. Without a stack, a mean is 0 and a deviation 1. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_measure_moments(sheaf_clients *clients,
                                                  const sheaf_dataset_options *options,
                                                  sheaf_encoding **out);

#endif
