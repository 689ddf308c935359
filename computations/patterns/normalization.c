/* Layer, group, batch and RMS normalization, spelled out. A scale or an offset that follows the
 * formula is left as it is, for the compiler to fuse. */
#include "computations/ops/ops.h"
#include "computations/patterns/pattern.h"

/* Only two runs of adjacent axes have a fast kernel. */
static sheaf_node *list_axes(sheaf_builder *builder, const sheaf_node *x, unsigned axes) {
    int64_t list[SHEAF_MAX_RANK];
    size_t count = 0;
    if (!axes || axes >> rank_of(x) ||
        __builtin_popcount(axes & ~(axes << 1)) > 1 + (int)(axes & 1))
        return NULL;
    for (size_t axis = 0; axis < rank_of(x); axis++)
        if (axes >> (rank_of(x) - 1 - axis) & 1)
            list[count++] = (int64_t)axis;
    return sheaf_build_sizes(builder, count, list);
}

static sheaf_node *scalar_epsilon(sheaf_builder *builder, sheaf_node *epsilon, sheaf_dtype dtype) {
    double number = 0;
    if (epsilon && !rank_of(epsilon))
        return epsilon;
    return !epsilon || sheaf_constant_of(epsilon, &number)
               ? sheaf_build_scalar(builder, dtype, number)
               : NULL;
}

static sheaf_node *build(sheaf_builder *builder, const sheaf_match *match, bool centered) {
    sheaf_node *x = sheaf_matched(match, "x");
    sheaf_node *axes = list_axes(builder, x, sheaf_matched_axes(match, "axes"));
    sheaf_node *epsilon =
        scalar_epsilon(builder, sheaf_matched(match, "epsilon"), x->type->tensor.dtype);
    if (!axes || !epsilon)
        return NULL;
    sheaf_node *y = SHEAF_APPLY(builder, "normalize", x, axes, epsilon,
                                sheaf_build_scalar(builder, SHEAF_BOOL, centered));
    sheaf_node *gamma = sheaf_matched(match, "gamma"), *beta = sheaf_matched(match, "beta");
    y = gamma ? SHEAF_APPLY(builder, "multiply", y, gamma) : y;
    return beta ? SHEAF_APPLY(builder, "add", y, beta) : y;
}

static sheaf_node *build_centered(sheaf_builder *builder, const sheaf_match *match) {
    return build(builder, match, true);
}

static sheaf_node *build_uncentered(sheaf_builder *builder, const sheaf_match *match) {
    return build(builder, match, false);
}

const sheaf_pattern_family sheaf_normalization_patterns = {
    .keys = (const char *const[]){"sqrt", "power", NULL},
    .definitions =
        (const char *const[]){
            "center = mean(x, axes)",
            "squares = mean(x * x, axes)",
            "variance = mean((x - center) * (x - center), axes)",
            "variance = squares - center * center",
            "variance = maximum(variance, 0)",
            "variance = relu(variance)",
            "spread = variance + epsilon",
            "spread = variance",
            "energy = squares + epsilon",
            "energy = squares",
            "factor = gamma / sqrt(spread)",
            "factor = 1 / sqrt(spread)",
            NULL,
        },
    .patterns =
        (const sheaf_pattern[]){
            {"(x - center) / sqrt(spread)", build_centered},
            {"(x - center) * gamma / sqrt(spread)", build_centered},
            {"x * factor - center * factor", build_centered},
            {"x * factor + -center * factor", build_centered},
            {"x * factor - center * factor + beta", build_centered},
            {"x * factor + -center * factor + beta", build_centered},
            {"x / sqrt(energy)", build_uncentered},
            {"x * gamma / sqrt(energy)", build_uncentered},
            {0},
        },
};
