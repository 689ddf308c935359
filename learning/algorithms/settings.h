/* Reading a recipe, from a job or from the settings of sheaf_model_process. */
#ifndef SHEAF_LEARNING_ALGORITHMS_SETTINGS_H
#define SHEAF_LEARNING_ALGORITHMS_SETTINGS_H

#include "learning/algorithms/train_config.h"

#define SHEAF_TRAIN_CONFIG_KEYS                                                                    \
    "algorithm", "client", "server", "aggregator", "evaluation", "client_metrics"

/* Reads those keys of an object. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_train_config_read(sheaf_json object, sheaf_train_config *out);

#endif
