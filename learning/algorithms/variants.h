/* The built-in variants of federated averaging, and what reads their options. */
#ifndef SHEAF_LEARNING_ALGORITHMS_VARIANTS_H
#define SHEAF_LEARNING_ALGORITHMS_VARIANTS_H

#include "learning/algorithms/averaging.h"

extern const sheaf_variant sheaf_fedavg, sheaf_fedprox, sheaf_fedsgd, sheaf_scaffold,
    sheaf_fedrecon;

SHEAF_MUST_USE sheaf_status sheaf_read_fedprox(sheaf_json place, sheaf_train_config *config);
SHEAF_MUST_USE sheaf_status sheaf_read_fedsgd(sheaf_json place, sheaf_train_config *config);
SHEAF_MUST_USE sheaf_status sheaf_read_fedrecon(sheaf_json place, sheaf_train_config *config);

#endif
