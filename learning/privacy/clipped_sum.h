/* The sum of some rows' gradients, each clipped on its own.
 *
 * The model sees one row at a time, so no model can let one row reach another's gradient. What
 * makes that affordable is that the gradient of a dense kernel is then an outer product. It is
 * never formed: its norm is that of the two factors, and those of many rows go into one product. */
#ifndef SHEAF_LEARNING_PRIVACY_CLIPPED_SUM_H
#define SHEAF_LEARNING_PRIVACY_CLIPPED_SUM_H

#include "learning/models/model.h"

enum {
    SHEAF_PICKS_AT_ONCE = 32
};

typedef struct sheaf_row_gradients {
    const sheaf_model_nodes *model;
    sheaf_node *weights;
    sheaf_node *rows; /* a batch that has them all */
    double clip;
} sheaf_row_gradients;

/* `sum` plus the clipped gradients of `picks`, a sequence of <row=int64, seed=int64>. A gradient
 * that is not finite counts as zeros. */
sheaf_node *sheaf_build_clipped_sum(const sheaf_row_gradients *gradients, sheaf_node *picks,
                                    sheaf_node *sum);

#endif
