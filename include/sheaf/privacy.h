/* Accounting and sampling for differential privacy, for a host that runs its own rounds. A job does
 * both by itself: see docs/privacy.md. This is part of libsheaf-learning.
 *
 * A step takes each unit, a client or a row, with the probability `sampling_rate`, sums their
 * clipped terms, and adds Gaussian noise whose deviation is `noise_multiplier` times the clip. */
#ifndef SHEAF_PRIVACY_H
#define SHEAF_PRIVACY_H

#include "sheaf/base.h"

/* The epsilon of `steps` such steps at `delta`, by Rényi accounting, where one unit is added or
 * removed. It is infinite without noise. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_privacy_epsilon(double sampling_rate,
                                                            double noise_multiplier, uint64_t steps,
                                                            double delta, double *out);

/* The least noise multiplier, to six digits, whose epsilon is at most `epsilon`. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_privacy_noise(double sampling_rate, double epsilon,
                                                          uint64_t steps, double delta,
                                                          double *out);

/* Takes each of 0 to `population - 1` with the probability `sampling_rate`, by a cryptographic
 * generator that the system keys. `chosen` has room for them all, and gets `*count` of them in
 * ascending order. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_privacy_sample(double sampling_rate, size_t population,
                                                           size_t *chosen, size_t *count);

#endif
