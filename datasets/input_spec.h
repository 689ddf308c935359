/* What a model asks of its examples. */
#ifndef SHEAF_DATASETS_INPUT_SPEC_H
#define SHEAF_DATASETS_INPUT_SPEC_H

#include "datasets/formats/numbers.h"
#include "learning/models/network.h"

typedef struct sheaf_input_spec {
    sheaf_shape input, output;
    int64_t vocabulary;     /* if x holds indexes, what they must stay below; else 0 */
    const sheaf_loss *loss; /* NULL if any labels will do, or none: y is then a scalar, or zero */
    bool is_private;        /* the examples are those that an epsilon is about */
    const sheaf_input_dtypes *dtypes; /* borrowed */

    bool is_rounded; /* see sheaf_needs_round */
    bool keeps_gaps; /* of arrays, as for the checksums of 1.0. Nothing trains on such examples */
} sheaf_input_spec;

/* float32 holds every whole number up to this. */
#define SHEAF_EXACT_IN_FLOAT32 (1 << 24)

static inline sheaf_input_spec sheaf_input_spec_of(const sheaf_network *model) {
    return (sheaf_input_spec){model->input, model->output, model->vocabulary,
                              model->labels_optional ? NULL : model->loss, .dtypes = model->dtypes};
}

/* A model that 1.0 trained has learned from numbers that were rounded to float32 before they were
 * encoded, and that it cast to its own dtypes by itself. So it must always get them that way. */
static inline void sheaf_needs_round(sheaf_input_spec *input_spec) {
    input_spec->is_rounded = true;
    input_spec->dtypes = NULL;
}

/* The shape of one example's labels. */
static inline sheaf_shape sheaf_input_spec_target(const sheaf_input_spec *input_spec) {
    return input_spec->loss ? sheaf_loss_target(input_spec->loss, &input_spec->output)
                            : (sheaf_shape){0};
}

/* How many classes the model tells apart: 0 unless it is a classifier. */
static inline size_t sheaf_input_spec_classes(const sheaf_input_spec *input_spec) {
    if (!input_spec->loss || !input_spec->loss->decide)
        return 0;
    return input_spec->loss->sparse ? (size_t)sheaf_shape_last(&input_spec->output) : 2;
}

/* The dtype of x, once it has been read from text or encoded. */
static inline sheaf_dtype sheaf_needs_dtype(const sheaf_input_spec *input_spec) {
    return input_spec->vocabulary > SHEAF_EXACT_IN_FLOAT32 && !input_spec->is_rounded
               ? SHEAF_INT32
               : sheaf_stored_dtype(input_spec->dtypes);
}

#endif
