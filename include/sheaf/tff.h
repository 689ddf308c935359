/* Programs from TensorFlow Federated and TensorFlow: see docs/tff.md. Link with libsheaf-remote.
 *
 * They become ordinary computations. If one needs what Sheaf lacks, the error lists all of it. */
#ifndef SHEAF_TFF_H
#define SHEAF_TFF_H

#include "sheaf/library.h"
#include "sheaf/wrapped.h"

/* Reads a serialized `Computation` message. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_tff(const void *bytes, size_t size,
                                                                 sheaf_computation **out);

/* sheaf_computation_load, which also reads such a message: from a file whose name ends in .pb, or
 * by its content; an ONNX model, if the name ends in .onnx; and an XLA module, in .hlo.pb. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_load_tff(const char *path,
                                                                 sheaf_computation **out);

/* The same, for a program that may use the ops of `library`, which may be NULL. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_load_tff_with(const sheaf_library *library,
                                                                      const char *path,
                                                                      sheaf_computation **out);

/* Which function of a TensorFlow graph is wanted. Names are TensorFlow's, such as "logits:0". */
typedef struct sheaf_graph_options {
    size_t size; /* sizeof(sheaf_graph_options) */

    /* The tensors to feed, and the struct of their types. Without that, they must be placeholders
     * of known rank. */
    size_t input_count;
    const char *const *inputs;
    const sheaf_type *parameter;

    size_t output_count;
    const char *const *outputs;

    /* A node that each call also runs, such as a training step; or NULL. */
    const char *update;

    /* The node that gives the variables and tables their first values. NULL runs the assignment
     * that TensorFlow made with each variable, and every node that fills a table. */
    const char *initializer;
} sheaf_graph_options;

/* A function from a serialized `GraphDef`, whose variables persist between calls under their shared
 * names. It takes the struct of its inputs, or nothing if it has none, and gives that of its
 * outputs. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_wrapped_from_graph(sheaf_executor *stack,
                                                               const void *bytes, size_t size,
                                                               const sheaf_graph_options *options,
                                                               sheaf_wrapped **out);

#endif
