/* Reads a Gaussian mechanism's options, and builds its keys, clipping factor and noise. */
#include "learning/privacy/gaussian.h"

#include <float.h>

#include "base/secret.h"

sheaf_status sheaf_gaussian_read(sheaf_json place, sheaf_gaussian *out) {
    *out = (sheaf_gaussian){place, .noise_multiplier = NAN};
    sheaf_json noise = sheaf_json_nullable(place, "noise_multiplier");
    sheaf_json target = sheaf_json_nullable(place, "epsilon");
    if (!noise.value == !target.value)
        return sheaf_json_fail(place, "expected either \"noise_multiplier\", or the \"epsilon\" to "
                                      "find one for");
    if (noise.value)
        SHEAF_TRY(sheaf_json_factor(noise, &out->noise_multiplier));
    SHEAF_TRY(sheaf_json_real(target, SHEAF_POSITIVE, &out->target));
    SHEAF_TRY(sheaf_json_real(sheaf_json_required(place, "delta"),
                              (sheaf_interval){0, 1, true, true}, &out->delta));
    return sheaf_json_boolean(sheaf_json_optional(place, "seeded"), &out->seeded);
}

sheaf_node *sheaf_build_key(sheaf_builder *builder, const sheaf_gaussian *gaussian,
                            sheaf_node *seed) {
    if (isnan(gaussian->noise_multiplier))
        return sheaf_builder_fail(
            builder, sheaf_json_fail(sheaf_json_required(gaussian->place, "epsilon"),
                                     "only a job has the rounds and the clients that a target "
                                     "needs; give the noise_multiplier that sheaf_privacy_noise "
                                     "finds"));
    const char *formula = gaussian->seeded ? "seed: cast(random_integers(seed, 32, 256), uint8)"
                                           : "seed: data(\"entropy:\", uint8[32])";
    _Static_assert(SHEAF_KEY_SIZE == 32, "the formulas have this size");
    return sheaf_build_let(builder, "key", SHEAF_FORMULA(builder, formula, seed));
}

sheaf_node *sheaf_build_subkey(sheaf_builder *builder, sheaf_node *key, int64_t number) {
    return SHEAF_APPLY(builder, "secret_split", key, sheaf_build_integer(builder, number));
}

sheaf_node *sheaf_build_private_factor(sheaf_builder *builder, sheaf_node *norms,
                                       sheaf_node *clip) {
    /* The factor is rounded to float32, and so is each product with it. */
    sheaf_node *factor =
        SHEAF_FORMULA(builder, "norms, bound, margin: bound / maximum(margin * norms, bound)",
                      norms, clip, 1 + 1.25 * FLT_EPSILON);
    return SHEAF_FORMULA(builder, "factor, least: where(greater_equal(factor, least), factor, 0)",
                         factor, FLT_MIN);
}

sheaf_node *sheaf_build_noisy_mean(sheaf_builder *builder, sheaf_node *sum, sheaf_node *key,
                                   sheaf_node *deviation, sheaf_node *divisor) {
    sheaf_node **leaves = sheaf_build_leaves(builder, sum);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < sum->type->leaf_count; i++) {
        sheaf_node *mean = SHEAF_FORMULA(
            builder, "x, key, deviation, n: (x + deviation * secret_normal_like(key, x)) / n",
            sheaf_build_cast(builder, leaves[i], SHEAF_FLOAT64),
            sheaf_build_subkey(builder, key, (int64_t)i), deviation, divisor);
        leaves[i] = sheaf_build_cast(builder, mean, leaves[i]->type->tensor.dtype);
    }
    return sheaf_build_packed(builder, sum->type, leaves);
}
