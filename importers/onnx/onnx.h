/* An ONNX file, as the loader and a job's model use it. */
#ifndef SHEAF_IMPORTERS_ONNX_ONNX_H
#define SHEAF_IMPORTERS_ONNX_ONNX_H

#include "computations/builder.h"
#include "serialization/file.h"

typedef enum sheaf_onnx_role {
    SHEAF_ONNX_CONSTANT,
    SHEAF_ONNX_PARAMETER,
    SHEAF_ONNX_STATISTIC
} sheaf_onnx_role;

typedef struct sheaf_onnx_initializer {
    const char *name;
    sheaf_value *value;
    sheaf_onnx_role role;  /* a guess from how the graph uses it, since the format does not say */
    sheaf_string external; /* its bytes, if they came from another file */
    const char *location;  /* that file, or NULL */
} sheaf_onnx_initializer;

/* An object. */
typedef struct sheaf_onnx {
    struct Sheaf__OnnxModel *message;
    int64_t opset;
    size_t initializer_count;
    sheaf_onnx_initializer *initializers;
    sheaf_type *inputs; /* a struct, without the inputs that have initializers */
} sheaf_onnx;

/* External data must lie beneath `folder`, and is refused if that is NULL. */
SHEAF_MUST_USE sheaf_status sheaf_onnx_read(const void *bytes, size_t size, const char *folder,
                                            sheaf_onnx **out);

/* The same for the bytes of the file at `path`, whose folder has the external data. */
SHEAF_MUST_USE sheaf_status sheaf_onnx_read_file(const char *path, const sheaf_bytes *bytes,
                                                 sheaf_onnx **out);

/* The model as one file, in which the fields of `tensors` replace the initializers of their names.
 */
SHEAF_MUST_USE sheaf_status sheaf_onnx_write(const sheaf_onnx *model, const sheaf_value *tensors,
                                             sheaf_bytes **out);

/* What dropout and batch normalization do if the file has them in training mode. */
typedef enum sheaf_onnx_mode {
    SHEAF_ONNX_AS_WRITTEN,
    SHEAF_ONNX_TRAINING, /* they also replace the statistics */
    SHEAF_ONNX_INFERENCE
} sheaf_onnx_mode;

typedef struct sheaf_onnx_pass {
    sheaf_builder *builder;
    sheaf_onnx_mode mode; /* unless AS_WRITTEN, the first axis of each input is one batch's */
    sheaf_node *inputs;   /* a struct, or NULL if there are none */
    sheaf_node *seed;     /* or NULL for the file's own */
    sheaf_node **weights; /* or NULL; for each initializer, what takes its place, or NULL */
    bool *is_frozen;      /* with `weights`: a statistic that is frozen is used as in inference */
} sheaf_onnx_pass;

/* The struct of the graph's outputs. The builder must not outlast the model. */
sheaf_node *sheaf_onnx_build(const sheaf_onnx *model, const sheaf_onnx_pass *pass);

/* A transpose that merges with an earlier one; and the order of the transpose that `tensor` is, or
 * else 0, 1, 2 and so on. */
sheaf_node *sheaf_onnx_transpose(sheaf_builder *builder, sheaf_node *tensor, const int64_t *order);
void sheaf_onnx_order(const sheaf_node *tensor, int64_t *order);

/* See sheaf_computation_from_onnx. */
SHEAF_MUST_USE sheaf_status sheaf_onnx_function(const sheaf_onnx *model, sheaf_computation **out);

#endif
