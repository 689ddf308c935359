/* A GAN is a model like any other to its clients: its trainable weights are the discriminator's,
 * and its loss is the discriminator's against the generator, which it holds frozen. So they train
 * it with the usual descent, and only the server's work in round.c is new.
 *
 *     trainable     = the discriminator's trainable
 *     non_trainable = the generator's trainable and non-trainable; the discriminator's
 * non-trainable
 */
#ifndef SHEAF_LEARNING_MODELS_GAN_H
#define SHEAF_LEARNING_MODELS_GAN_H

#include "learning/models/model.h"
#include "sheaf/gan.h"

#define SHEAF_GENERATOR_PREFIX "generator/"
#define SHEAF_DISCRIMINATOR_PREFIX "discriminator/"

/* An object, which its model holds. */
typedef struct sheaf_gan {
    sheaf_model *generator, *discriminator;

    /* (generator: WEIGHTS, discriminator: WEIGHTS, noise, seed -> <loss, non_trainable>) */
    sheaf_computation *generator_pass;
} sheaf_gan;

/* sheaf_gan_create for batches of another type, whose input becomes samples when it is cast and
 * multiplied by `scale`. */
SHEAF_MUST_USE sheaf_status sheaf_gan_assemble(const sheaf_gan_options *options,
                                               const sheaf_type *batch, double scale,
                                               sheaf_model **out);

/* The type of a network's input. */
const sheaf_type *sheaf_input_type(const sheaf_model *network);

/* The first WEIGHTS of the whole. */
SHEAF_MUST_USE sheaf_status sheaf_gan_weights(const sheaf_gan *gan, sheaf_value **out);

/* Each network's own WEIGHTS within those of the whole. */
sheaf_node *sheaf_build_generator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                          sheaf_node *weights);
sheaf_node *sheaf_build_discriminator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                              sheaf_node *weights);

/* The non-trainable part of the whole, from each network's. */
sheaf_node *sheaf_build_gan_non_trainable(sheaf_builder *builder, const sheaf_type *type,
                                          sheaf_node *generator, sheaf_node *discriminator);

/* Wasserstein's losses, as sheaf_gan_loss. */
SHEAF_MUST_USE sheaf_status sheaf_wasserstein_loss(void *unused, const sheaf_gan_batch *batch,
                                                   sheaf_node **loss);

/* The mean score of the real samples less that of the fake. */
sheaf_node *sheaf_build_distance(const sheaf_gan_batch *batch);

/* The mean of (|gradient| - 1)², for the discriminator at points between real and fake samples. */
sheaf_node *sheaf_build_gradient_penalty(const sheaf_gan_batch *batch, sheaf_node *seed);

/* Draws of the random function `name`: a row of these sizes for each of `samples`. */
sheaf_node *sheaf_build_draws(sheaf_builder *builder, const char *name, sheaf_node *seed,
                              sheaf_node *samples, size_t rank, const int64_t *sizes);

#endif
