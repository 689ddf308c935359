/* The Gaussian mechanism's options, keys and noise, for both the stage `dp` and DP-SGD. */
#ifndef SHEAF_LEARNING_PRIVACY_GAUSSIAN_H
#define SHEAF_LEARNING_PRIVACY_GAUSSIAN_H

#include "learning/building.h"
#include "serialization/json/job_keys.h"

typedef struct sheaf_gaussian {
    sheaf_json place;
    double noise_multiplier; /* for a target, NaN until a privacy budget has found it */
    double target;           /* an epsilon, or 0 */
    double delta;
    bool seeded;
} sheaf_gaussian;

/* Reads the keys that the stage `dp` and `client.dp` share, but for `clip`. */
SHEAF_MUST_USE sheaf_status sheaf_gaussian_read(sheaf_json place, sheaf_gaussian *out);

/* A key from the system's entropy, read afresh each time that the open function runs, and where it
 * runs. A seeded mechanism derives the key from `seed` instead. Fails if the noise multiplier is
 * not known yet. */
sheaf_node *sheaf_build_key(sheaf_builder *builder, const sheaf_gaussian *gaussian,
                            sheaf_node *seed);

/* The key of independent stream `number`. */
sheaf_node *sheaf_build_subkey(sheaf_builder *builder, sheaf_node *key, int64_t number);

/* The factor that scales a term of each of these norms down to `clip`, rounding included. It is 0
 * for a norm that is not finite, or so large that float32 could not hold the factor to full
 * precision. All are float64. */
sheaf_node *sheaf_build_private_factor(sheaf_builder *builder, sheaf_node *norms, sheaf_node *clip);

/* (sum + noise) / divisor for each tensor of `sum`, worked out in float64, which is the dtype of
 * the noise's `deviation` and of `divisor`. No key may be used twice. */
sheaf_node *sheaf_build_noisy_mean(sheaf_builder *builder, sheaf_node *sum, sheaf_node *key,
                                   sheaf_node *deviation, sheaf_node *divisor);

#endif
