/* Activations, under Keras's names. Each is a row of the table in activation.c. */
#ifndef SHEAF_LEARNING_MODELS_ACTIVATION_H
#define SHEAF_LEARNING_MODELS_ACTIVATION_H

#include "serialization/json/job_keys.h"
#include "sheaf/computation.h"

/* Gives the table's own copy of a name. `null` means "linear". */
SHEAF_MUST_USE sheaf_status sheaf_activation_read(sheaf_json place, const char **out);

/* A NULL name leaves `x` as it is. */
sheaf_node *sheaf_build_activation(sheaf_builder *builder, const char *name, sheaf_node *x);

#endif
