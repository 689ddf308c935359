/* What a model asks of its examples. */
#ifndef SHEAF_LEARNING_DATA_NEEDS_H
#define SHEAF_LEARNING_DATA_NEEDS_H

#include "learning/models/network.h"

typedef struct sheaf_needs {
    sheaf_extent input;
    int64_t vocabulary;     /* if x holds indexes, what they must stay below; else 0 */
    const sheaf_loss *loss; /* NULL if there are no labels: a batch is then <x>, and not <x, y> */
    sheaf_extent output;    /* with a loss */
} sheaf_needs;

static inline sheaf_needs sheaf_needs_of(const sheaf_network *model) {
    return (sheaf_needs){model->input, model->vocabulary, model->loss, model->output};
}

#endif
