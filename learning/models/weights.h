/* The weights that a job's model declares, and the WEIGHTS of sheaf/model.h that they become. In a
 * file they are one flat list, by name. */
#ifndef SHEAF_LEARNING_MODELS_WEIGHTS_H
#define SHEAF_LEARNING_MODELS_WEIGHTS_H

#include "learning/models/initializer.h"
#include "sheaf/value.h"

/* A float32 tensor. */
typedef struct sheaf_weight {
    char *name; /* such as `LAYER/kernel` */
    sheaf_shape shape;
    sheaf_initializer initializer;
    bool trainable;
    bool is_frozen;  /* by model.freeze, so that not even a forward pass replaces it */
    bool is_adapter; /* of LoRA; a file may lack all of these, and they then start afresh */

    const sheaf_value *start; /* borrowed, in place of the initializer; or NULL */

    /* `shape` is that in files. Training may hold the tensor transposed by `order`. */
    bool is_reordered;
    int64_t order[SHEAF_MAX_RANK];
} sheaf_weight;

/* The axis of `shape` that is this axis of the tensor as it is held. */
static inline size_t sheaf_weight_axis(const sheaf_weight *weight, size_t axis) {
    return weight->is_reordered ? (size_t)weight->order[axis] : axis;
}

typedef SHEAF_VECTOR(sheaf_weight) sheaf_weight_list;

/* The part of its name after the last slash. */
const char *sheaf_weight_role(const sheaf_weight *weight);

/* Releases all but the first `count`. */
void sheaf_weights_truncate(sheaf_weight_list *list, size_t count);

typedef struct sheaf_weights_source {
    const sheaf_value *stored; /* the tensors of a file, or NULL */
    const json_t *skipped;     /* the patterns of those that the file does not give, or NULL */
    uint64_t seed;             /* of the initializers, which give the rest */
    const char *advice;        /* for a file that seems to be of another model, or NULL */
} sheaf_weights_source;

/* These give WEIGHTS whose parts are flat structs in the order of the list. */
SHEAF_MUST_USE sheaf_status sheaf_weights_create(const sheaf_weight_list *list,
                                                 sheaf_weights_source source, sheaf_value **out);

/* From one flat struct, as a file has them. */
SHEAF_MUST_USE sheaf_status sheaf_weights_of_tensors(const sheaf_weight_list *list,
                                                     const sheaf_value *stored, sheaf_value **out);

/* For `metadata`, see sheaf_model_file_read. */
SHEAF_MUST_USE sheaf_status sheaf_weights_load(const sheaf_weight_list *list, const char *path,
                                               sheaf_value **metadata, sheaf_value **out);

/* The tensors of all parts, as one struct. */
SHEAF_MUST_USE sheaf_status sheaf_weights_flatten(const sheaf_value *weights, sheaf_value **out);

/* The same as a file has them. */
SHEAF_MUST_USE sheaf_status sheaf_weights_to_tensors(const sheaf_weight_list *list,
                                                     const sheaf_value *weights, sheaf_value **out);

#endif
