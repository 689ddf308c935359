/* A GAN as one model. Its trainable weights are the discriminator's, and its loss is the
 * discriminator's against the frozen generator. So clients train it as they would any model, and
 * only the server's work, in algorithms/gan.c, is new. The two networks' weights are laid out so:
 *
 *     trainable:     the discriminator's trainable tensors
 *     non_trainable: all the generator's tensors, then the discriminator's non-trainable ones */
#ifndef SHEAF_LEARNING_MODELS_GAN_MODEL_H
#define SHEAF_LEARNING_MODELS_GAN_MODEL_H

#include "learning/models/model.h"
#include "sheaf/gan.h"

#define SHEAF_GENERATOR_PREFIX "generator/"
#define SHEAF_DISCRIMINATOR_PREFIX "discriminator/"

/* A counted object, which its model holds. */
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

/* Each network's own WEIGHTS, taken from those of the GAN. */
sheaf_node *sheaf_build_generator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                          sheaf_node *weights);
sheaf_node *sheaf_build_discriminator_weights(sheaf_builder *builder, const sheaf_gan *gan,
                                              sheaf_node *weights);

/* The GAN's non-trainable weights, of this type, from the generator's WEIGHTS and the field
 * `non_trainable` of `discriminator`. */
sheaf_node *sheaf_build_gan_non_trainable(sheaf_builder *builder, const sheaf_type *type,
                                          sheaf_node *generator, sheaf_node *discriminator);

#endif
