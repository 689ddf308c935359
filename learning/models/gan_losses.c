/* The losses of Gulrajani et al. (2017). */
#include "learning/arithmetic.h"
#include "learning/models/gan.h"

/* Keeps the norm's own gradient finite where the discriminator is flat. */
#define LEAST_SQUARED_NORM 1e-12

static sheaf_node *mean_score(const sheaf_gan_batch *batch, sheaf_node *samples) {
    return SHEAF_APPLY(batch->builder, "mean",
                       sheaf_build_call(batch->builder, batch->discriminator, samples));
}

sheaf_node *sheaf_build_distance(const sheaf_gan_batch *batch) {
    sheaf_node *real = mean_score(batch, batch->real), *fake = mean_score(batch, batch->fake);
    return sheaf_build_let(batch->builder, "distance",
                           SHEAF_APPLY(batch->builder, "subtract", real, fake));
}

sheaf_status sheaf_wasserstein_loss(void *unused, const sheaf_gan_batch *batch, sheaf_node **loss) {
    (void)unused;
    *loss = SHEAF_APPLY(batch->builder, "negative",
                        batch->real ? sheaf_build_distance(batch) : mean_score(batch, batch->fake));
    return SHEAF_OK;
}

static sheaf_node *sum_each(sheaf_builder *builder, sheaf_node *samples) {
    if (!samples || samples->type->tensor.rank == 1)
        return samples;
    int64_t axes[SHEAF_MAX_RANK];
    size_t count = samples->type->tensor.rank - 1;
    for (size_t i = 0; i < count; i++)
        axes[i] = (int64_t)i + 1;
    return SHEAF_APPLY(builder, "sum", samples, sheaf_build_sizes(builder, count, axes));
}

static void fill_ones(int64_t sizes[SHEAF_MAX_RANK]) {
    for (size_t i = 0; i < SHEAF_MAX_RANK; i++)
        sizes[i] = 1;
}

/* The pattern gives only its shape, and is never computed. */
sheaf_node *sheaf_build_draws(sheaf_builder *builder, const char *name, sheaf_node *seed,
                              sheaf_node *samples, size_t rank, const int64_t *sizes) {
    int64_t ones[SHEAF_MAX_RANK];
    fill_ones(ones);
    sheaf_node *column = sheaf_build_reshaped(builder, sum_each(builder, samples), rank, ones);
    if (!column)
        return NULL;
    sheaf_node *row = SHEAF_APPLY(builder, "broadcast_to",
                                  sheaf_build_scalar(builder, column->type->tensor.dtype, 0),
                                  sheaf_build_sizes(builder, rank, sizes));
    return SHEAF_APPLY(builder, name, seed, SHEAF_APPLY(builder, "add", column, row));
}

sheaf_node *sheaf_build_gradient_penalty(const sheaf_gan_batch *batch, sheaf_node *seed) {
    sheaf_builder *builder = batch->builder;
    if (sheaf_builder_status(builder))
        return NULL;
    int64_t ones[SHEAF_MAX_RANK];
    fill_ones(ones);
    const sheaf_type *type = batch->real->type;
    sheaf_node *share = sheaf_build_draws(builder, "random_uniform_like", seed, batch->real,
                                          type->tensor.rank - 1, ones);
    sheaf_node *apart = SHEAF_APPLY(builder, "subtract", batch->fake, batch->real);
    sheaf_node *between =
        SHEAF_APPLY(builder, "add", batch->real, SHEAF_APPLY(builder, "multiply", share, apart));

    /* A sample's score depends on that sample alone, so their sum has each one's gradient. */
    sheaf_node *scores =
        sheaf_build_call(builder, batch->discriminator, sheaf_build_parameter(builder, type));
    sheaf_node *total =
        sheaf_build_function(builder, "total_score", SHEAF_APPLY(builder, "sum", scores));
    sheaf_node *slopes = sheaf_build_call(builder, SHEAF_APPLY(builder, "grad", total),
                                          sheaf_build_let(builder, "between", between));
    sheaf_node *squares = sum_each(builder, SHEAF_APPLY(builder, "square", slopes));
    sheaf_node *norms =
        SHEAF_APPLY(builder, "sqrt", sheaf_build_plus(builder, LEAST_SQUARED_NORM, squares));
    sheaf_node *misses = SHEAF_APPLY(builder, "square", sheaf_build_plus(builder, -1, norms));
    return sheaf_build_let(builder, "penalty", SHEAF_APPLY(builder, "mean", misses));
}
