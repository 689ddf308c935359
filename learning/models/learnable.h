/* Models that cannot learn, whatever the data. Their weights can still be loaded and run, so this
 * is no part of reading a model. */
#ifndef SHEAF_LEARNING_MODELS_LEARNABLE_H
#define SHEAF_LEARNING_MODELS_LEARNABLE_H

#include "learning/models/network.h"

/* Fails with the place and the fix. `batch_size` is that of the clients' steps, or 0 if the job's
 * own programs train the model, which need not follow its gradient. Noise moves weights off zero.
 */
SHEAF_MUST_USE sheaf_status sheaf_network_expect_learnable(const sheaf_network *network,
                                                           size_t batch_size, bool has_noise);

#endif
