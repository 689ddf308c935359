/* A site's secret, which lasts across restarts: sheaf/site.key in the user's state folder. */
#ifndef SHEAF_DATASETS_REMOTE_SITE_KEY_H
#define SHEAF_DATASETS_REMOTE_SITE_KEY_H

#include "datasets/federated_dataset.h"

/* Replaces each half of a sheaf_federated_dataset_digest by a pseudorandom function of it, so that
 * it shows whether the rows have changed, and nothing of what they are. Makes the key if there is
 * none. */
SHEAF_MUST_USE sheaf_status sheaf_key_digest(const sheaf_federated_dataset *dataset,
                                             uint64_t *digest);

#endif
