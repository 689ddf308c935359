/* Rényi accounting of the Poisson-sampled Gaussian mechanism. */
#ifndef SHEAF_LEARNING_PRIVACY_ACCOUNTANT_H
#define SHEAF_LEARNING_PRIVACY_ACCOUNTANT_H

#include "sheaf/privacy.h"

enum {
    SHEAF_RENYI_ORDERS = 184
};

/* What one step costs at each order. Steps add up. */
typedef struct sheaf_renyi_curve {
    double divergences[SHEAF_RENYI_ORDERS];
} sheaf_renyi_curve;

/* These take arguments that have been checked. */
void sheaf_renyi_curve_fill(sheaf_renyi_curve *curve, double sampling_rate,
                            double noise_multiplier);
double sheaf_renyi_epsilon(const sheaf_renyi_curve *curve, double steps, double delta);

#endif
