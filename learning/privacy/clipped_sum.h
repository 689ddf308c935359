/* The sum of some rows' clipped gradients, for DP-SGD. */
#ifndef SHEAF_LEARNING_PRIVACY_CLIPPED_SUM_H
#define SHEAF_LEARNING_PRIVACY_CLIPPED_SUM_H

#include "learning/models/model.h"

typedef struct sheaf_row_gradients {
    const sheaf_model_nodes *model;
    sheaf_node *weights;
    sheaf_node *rows; /* a batch that has them all */
    double clip;
} sheaf_row_gradients;

/* `sum` plus the clipped gradients of the first `count` of `picks`, which is <row=int64[n],
 * seed=int64[n]> for a known n. A gradient that is not finite counts as zeros. */
sheaf_node *sheaf_build_clipped_sum(const sheaf_row_gradients *gradients, sheaf_node *picks,
                                    sheaf_node *count, sheaf_node *sum);

#endif
