/* Starting values for weights, with Keras's names, options and defaults. Each initializer is a row
 * of the table in initializer.c. */
#ifndef SHEAF_LEARNING_MODELS_INITIALIZER_H
#define SHEAF_LEARNING_MODELS_INITIALIZER_H

#include "datasets/shape.h"

/* An element is `center` plus `spread` times a draw from the kind's distribution. */
typedef struct sheaf_initializer {
    const struct sheaf_initializer_kind *kind;
    double center, spread;
    size_t first_one, ones; /* a run of elements that are 1 instead: an LSTM's forget bias */
} sheaf_initializer;

/* Reads a name, or an object with a name and options. `fallback` names the default. */
SHEAF_MUST_USE sheaf_status sheaf_initializer_read(sheaf_json place, const char *fallback,
                                                   const sheaf_shape *shape,
                                                   sheaf_initializer *out);

SHEAF_MUST_USE sheaf_status sheaf_initialize(const sheaf_initializer *initializer, uint64_t seed,
                                             const sheaf_shape *shape, float *elements);

#endif
