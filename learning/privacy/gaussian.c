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

static sheaf_node *build_system_key(sheaf_builder *builder) {
    sheaf_type *type = NULL;
    sheaf_value *reference = NULL;
    sheaf_status status = sheaf_type_tensor(SHEAF_UINT8, 1, &(int64_t){SHEAF_KEY_SIZE}, &type);
    if (!status)
        status = sheaf_value_data("entropy:", type, &reference);
    sheaf_node *key =
        status ? sheaf_builder_fail(builder, status) : sheaf_build_literal(builder, reference);
    sheaf_release(reference);
    sheaf_release(type);
    return key;
}

static sheaf_node *build_seeded_key(sheaf_builder *builder, sheaf_node *seed) {
    sheaf_node *bytes =
        SHEAF_APPLY(builder, "random_integers", seed, sheaf_build_integer(builder, SHEAF_KEY_SIZE),
                    sheaf_build_integer(builder, UINT8_MAX + 1));
    return sheaf_build_cast(builder, bytes, SHEAF_UINT8);
}

sheaf_node *sheaf_build_key(sheaf_builder *builder, const sheaf_gaussian *gaussian,
                            sheaf_node *seed) {
    if (isnan(gaussian->noise_multiplier))
        return sheaf_builder_fail(
            builder, sheaf_json_fail(sheaf_json_required(gaussian->place, "epsilon"),
                                     "only a job has the rounds and the clients that a target "
                                     "needs; give the noise_multiplier that sheaf_privacy_noise "
                                     "finds"));
    return sheaf_build_let(builder, "key",
                           gaussian->seeded ? build_seeded_key(builder, seed)
                                            : build_system_key(builder));
}

sheaf_node *sheaf_build_subkey(sheaf_builder *builder, sheaf_node *key, int64_t number) {
    return SHEAF_APPLY(builder, "secret_split", key, sheaf_build_integer(builder, number));
}

sheaf_node *sheaf_build_private_factor(sheaf_builder *builder, sheaf_node *norms,
                                       sheaf_node *clip) {
    sheaf_node *factor =
        SHEAF_APPLY(builder, "divide", clip, SHEAF_APPLY(builder, "maximum", norms, clip));
    sheaf_node *is_sound =
        SHEAF_APPLY(builder, "greater_equal", factor, sheaf_build_real(builder, FLT_MIN));
    return SHEAF_APPLY(builder, "where", is_sound, factor, sheaf_build_integer(builder, 0));
}

sheaf_node *sheaf_build_noisy_mean(sheaf_builder *builder, sheaf_node *sum, sheaf_node *key,
                                   sheaf_node *deviation, sheaf_node *divisor) {
    sheaf_node **leaves = sheaf_build_leaves(builder, sum);
    if (!leaves)
        return NULL;
    for (size_t i = 0; i < sum->type->leaf_count; i++) {
        sheaf_dtype dtype = leaves[i]->type->tensor.dtype;
        sheaf_node *exact = sheaf_build_cast(builder, leaves[i], SHEAF_FLOAT64);
        sheaf_node *noise = SHEAF_APPLY(builder, "secret_normal_like",
                                        sheaf_build_subkey(builder, key, (int64_t)i), exact);
        sheaf_node *noisy =
            SHEAF_APPLY(builder, "add", exact, SHEAF_APPLY(builder, "multiply", deviation, noise));
        leaves[i] =
            sheaf_build_cast(builder, SHEAF_APPLY(builder, "divide", noisy, divisor), dtype);
    }
    return sheaf_build_packed(builder, sum->type, leaves);
}
