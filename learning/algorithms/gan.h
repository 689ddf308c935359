/* The algorithm `gan`: clients train the discriminator as they would any model, and then the server
 * trains the generator. */
#ifndef SHEAF_LEARNING_ALGORITHMS_GAN_H
#define SHEAF_LEARNING_ALGORITHMS_GAN_H

#include "learning/algorithms/averaging.h"

/* Reads `variant` and the job's server.generator. It builds on the variant that the recipe has. */
SHEAF_MUST_USE sheaf_status sheaf_read_gan(sheaf_json place, sheaf_train_config *config);

/* The same for a program's round, which starts from the state of either variant. */
SHEAF_MUST_USE sheaf_status sheaf_read_gan_start(sheaf_train_config *config);

#endif
