/* Rényi accounting of the sampled Gaussian mechanism. */
#ifndef SHEAF_LEARNING_PRIVACY_ACCOUNTANT_H
#define SHEAF_LEARNING_PRIVACY_ACCOUNTANT_H

#include "sheaf/privacy.h"

enum {
    SHEAF_RENYI_ORDERS = 184
};

/* How a step chooses its units, in secret. At a rate of 1 it takes them all. */
typedef struct sheaf_subsampling {
    double rate;
    bool is_fixed_size; /* without replacement; otherwise each unit on its own (Poisson) */
} sheaf_subsampling;

/* A privacy cost: the Rényi divergence at each order. The costs of several steps add up. */
typedef struct sheaf_renyi_curve {
    double divergences[SHEAF_RENYI_ORDERS];
} sheaf_renyi_curve;

/* These do not check their arguments. The first gives the cost of one step. */
void sheaf_renyi_curve_fill(sheaf_renyi_curve *curve, sheaf_subsampling sampling,
                            double noise_multiplier);
void sheaf_renyi_curve_add(sheaf_renyi_curve *total, const sheaf_renyi_curve *step, double steps);
double sheaf_renyi_epsilon(const sheaf_renyi_curve *total, double delta);

/* sheaf_privacy_noise, for either way of sampling. */
SHEAF_MUST_USE sheaf_status sheaf_renyi_noise(sheaf_subsampling sampling, double epsilon,
                                              uint64_t steps, double delta, double *out);

#endif
