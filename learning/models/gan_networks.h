/* The `model` of a job that is a GAN: a generator and a discriminator, each layers or a program. */
#ifndef SHEAF_LEARNING_MODELS_GAN_NETWORKS_H
#define SHEAF_LEARNING_MODELS_GAN_NETWORKS_H

#include "learning/models/network.h"

bool sheaf_is_gan(sheaf_json model);

/* A kind of network, like sheaf_network_read_layers. Its input is the discriminator's, and its
 * weights are laid out as gan_model.h says. */
SHEAF_MUST_USE sheaf_status sheaf_network_read_gan(sheaf_network *network);

/* sheaf_network_model for such a network. */
SHEAF_MUST_USE sheaf_status sheaf_gan_model(const sheaf_network *network,
                                            const sheaf_value *weights, const sheaf_type *batch,
                                            sheaf_model **out);

/* A counted object. */
typedef struct sheaf_gan_networks {
    sheaf_network generator, discriminator;
    struct sheaf_program *generator_loss, *discriminator_loss; /* or NULL */
    double penalty;

    /* The network that predicts: from noise to samples, which it multiplies by `unit` to undo
     * data.divide_by. It borrows the GAN's list of weights. */
    sheaf_network sampler;
    double unit;
} sheaf_gan_networks;

#endif
