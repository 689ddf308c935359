/* Generative adversarial networks, which docs/gan.md describes. This is part of libsheaf-learning.
 */
#ifndef SHEAF_GAN_H
#define SHEAF_GAN_H

#include "sheaf/model.h"

/* What a loss is made of, while it is being built. Only Sheaf makes one. */
typedef struct sheaf_gan_batch {
    sheaf_builder *builder;
    sheaf_node *discriminator; /* a function from samples to their scores */
    sheaf_node *real;          /* NULL for the generator's loss, which is taken at the server */
    sheaf_node *fake;          /* as many generated samples */
    sheaf_node *seed;          /* an int64 that differs from step to step */
} sheaf_gan_batch;

/* Sets `loss` to a float scalar. It need not report an error that the builder holds back. */
typedef sheaf_status (*sheaf_gan_loss)(void *user_data, const sheaf_gan_batch *batch,
                                       sheaf_node **loss);

typedef struct sheaf_gan_options {
    size_t size; /* sizeof(sheaf_gan_options) */

    /* Only their predictions count, not their losses. The generator turns standard normal noise
     * into samples, and the discriminator gives those scores, higher for real ones. The input of
     * each is its batch's field `x` or else its whole batch: floats whose first size alone is `?`.
     */
    const sheaf_model *generator, *discriminator;

    /* NULL for Wasserstein's. They are called with `user_data`, and only by sheaf_gan_create. */
    sheaf_gan_loss generator_loss, discriminator_loss;
    void *user_data;

    double penalty; /* the gradient penalty's weight in the discriminator's loss; 10 is usual */
} sheaf_gan_options;

/* Both networks as one model, for sheaf_model_process with the algorithm `gan`. Its batch is the
 * discriminator's, and sheaf_model_prediction gives samples for noise. Its weights are theirs, with
 * `generator/` or `discriminator/` before each name; as only the server moves the generator's, they
 * are all among the non-trainable ones. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_gan_create(const sheaf_gan_options *options,
                                                       sheaf_model **out);

#endif
