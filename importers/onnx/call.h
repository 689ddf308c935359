/* What the files that lower ONNX's ops share. As in the toolkit, the builder holds any error. */
#ifndef SHEAF_IMPORTERS_ONNX_CALL_H
#define SHEAF_IMPORTERS_ONNX_CALL_H

#include "importers/common/lowering.h"
#include "importers/onnx/onnx.h"
#include "serialization/notation/formula.h"
#include "serialization/protobuf/onnx.pb-c.h"

/* Reading messages: model.c. */

SHEAF_MUST_USE sheaf_status sheaf_onnx_dtype(int64_t number, sheaf_dtype *out);
SHEAF_MUST_USE sheaf_status sheaf_onnx_tensor(const Sheaf__OnnxTensor *message, sheaf_value **out);

static inline bool sheaf_onnx_is_standard(const char *domain) {
    return !domain || !*domain || !strcmp(domain, "ai.onnx");
}

/* Things by their names, which each has as its first field. */
void *sheaf_onnx_find(const sheaf_index *index, const char *name);
SHEAF_MUST_USE sheaf_status sheaf_onnx_define(sheaf_index *index, const void *named);

/* Sets the role of each initializer: parameters.c. */
SHEAF_MUST_USE sheaf_status sheaf_onnx_guess_roles(sheaf_onnx *model);

/* A size: `factor` times each of the symbols whose bit is set. See sizes.c. */
typedef struct onnx_size {
    int64_t factor; /* SHEAF_ANY_SIZE if nothing is known */
    uint64_t symbols;
} onnx_size;

typedef struct onnx_shape {
    size_t rank;
    onnx_size sizes[SHEAF_MAX_RANK];
} onnx_shape;

typedef struct onnx_symbol {
    sheaf_node *tensor;
    size_t axis;
    const char *name; /* or NULL */
} onnx_symbol;

/* A graph while it is lowered. */
typedef struct onnx_graph {
    const sheaf_onnx *model;
    const sheaf_onnx_pass *pass;
    sheaf_engine *engine;
    sheaf_index values;
    size_t lowered_count, depth; /* nodes so far, and branches that it is inside */
    sheaf_unsupported_list unsupported;

    SHEAF_VECTOR(onnx_size *) shapes; /* by a node's position; NULL if its type has every size */
    size_t symbol_count;
    onnx_symbol symbols[64];
    onnx_size batch;     /* of the inputs, in a job */
    int64_t fixed_batch; /* the size that the file declares for a batch that is free here, or 0 */
} onnx_graph;

/* One node. An input that is left out is NULL, and `in` has room for all that the op may take. */
typedef struct onnx_call {
    sheaf_lowering base;
    onnx_graph *graph;
    const Sheaf__OnnxNode *node;
    const struct onnx_op *op;
    size_t position;  /* among the graph's nodes */
    sheaf_node **out; /* room for the node's outputs, and for at least ONNX_MOST_OUTPUTS */
} onnx_call;

#define ONNX_MOST_OUTPUTS 3
#define ONNX_VARIADIC UINT_MAX

typedef struct onnx_op {
    const char *name;
    unsigned least, most;                       /* inputs */
    sheaf_node *(*lower)(sheaf_lowering *call); /* gives the first output, and sets any others */
    const char *attributes;                     /* the names of all that it may have */
    const char *formula; /* or the name of a function, for `lower` to apply */
    bool takes_sequence; /* as its first input */
} onnx_op;

extern const onnx_op sheaf_onnx_elementwise_ops[], sheaf_onnx_shape_ops[],
    sheaf_onnx_indexing_ops[], sheaf_onnx_reduction_ops[], sheaf_onnx_network_ops[],
    sheaf_onnx_window_ops[], sheaf_onnx_resize_ops[], sheaf_onnx_einsum_ops[],
    sheaf_onnx_recurrent_ops[];

static inline onnx_call *onnx_of(sheaf_lowering *call) {
    return (onnx_call *)call;
}

static inline int64_t opset_of(sheaf_lowering *call) {
    return onnx_of(call)->graph->model->opset;
}

static inline bool has_failed(const sheaf_lowering *call) {
    return call->builder->status;
}

static inline bool wants_output(sheaf_lowering *call, size_t index) {
    const Sheaf__OnnxNode *node = onnx_of(call)->node;
    return index < node->n_output && *node->output[index];
}

/* A formula whose operands may also be C numbers. */
#define MATH(call, ...) SHEAF_FORMULA((call)->builder, __VA_ARGS__)

/* The place of the weight that input `index` is, for training to replace; or NULL: graph.c. */
sheaf_node **sheaf_onnx_weight(sheaf_lowering *call, size_t index);

/* Attributes and constant inputs: attributes.c. */

typedef enum onnx_attribute_type {
    ONNX_REAL = 1,
    ONNX_INTEGER = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_REALS = 6,
    ONNX_INTEGERS = 7,
    ONNX_STRINGS = 8
} onnx_attribute_type;

/* NULL if the node lacks it. */
const Sheaf__OnnxAttribute *sheaf_onnx_attribute(sheaf_lowering *call, const char *name,
                                                 onnx_attribute_type type);
int64_t sheaf_onnx_integer(sheaf_lowering *call, const char *name, int64_t fallback);
double sheaf_onnx_real(sheaf_lowering *call, const char *name, double fallback);

/* The position of a string among `choices`, which end with NULL. The first is the default. */
size_t sheaf_onnx_choice(sheaf_lowering *call, const char *name, const char *const *choices);
#define CHOICE(call, name, ...)                                                                    \
    sheaf_onnx_choice(call, name, (const char *const[]){__VA_ARGS__, NULL})

/* The attribute `axis` of a tensor of this rank, counted from the start. */
size_t sheaf_onnx_axis(sheaf_lowering *call, int64_t fallback, size_t rank);

typedef struct onnx_list {
    bool is_given;
    size_t count;
    const int64_t *items;
} onnx_list;

/* The attribute `name`, or else the constant input `index`, which later opsets have in its place.
 */
#define ONNX_NO_INPUT SIZE_MAX
onnx_list sheaf_onnx_list(sheaf_lowering *call, const char *name, size_t index);

/* The list `axes`, as distinct axes counted from the start. It has every axis if it is not given.
 */
onnx_list sheaf_onnx_axes(sheaf_lowering *call, size_t index, size_t rank);

/* Element `index` of a constant. `what` names it for an error. */
double sheaf_onnx_constant(sheaf_lowering *call, sheaf_node *tensor, size_t index,
                           const char *what);

sheaf_node *sheaf_onnx_literal(sheaf_lowering *call, sheaf_dtype dtype, size_t rank,
                               const int64_t *sizes, const void *elements);

/* Sizes: sizes.c. */

static inline onnx_size fixed_size(int64_t size) {
    return (onnx_size){size, 0};
}

static inline bool is_same_size(onnx_size a, onnx_size b) {
    return a.factor >= 0 && a.factor == b.factor && a.symbols == b.symbols;
}

/* Gives the open axes of a graph's input their symbols. A name may be NULL. */
void sheaf_onnx_name_sizes(sheaf_lowering *call, sheaf_node *input, const char *const *names);

onnx_shape sheaf_onnx_shape_of(sheaf_lowering *call, sheaf_node *tensor);
onnx_size sheaf_onnx_size_at(sheaf_lowering *call, sheaf_node *integers, size_t index);
onnx_size sheaf_onnx_product(size_t count, const onnx_size *sizes);
onnx_size sheaf_onnx_quotient(onnx_size whole, onnx_size part); /* unknown unless it is exact */
bool sheaf_onnx_is_known(const onnx_shape *shape);

/* Some tensor of this shape, which must be known, to serve as a `like`. */
sheaf_node *sheaf_onnx_like(sheaf_lowering *call, const onnx_shape *shape);

/* The size of an axis that the op needs before the program runs. */
int64_t sheaf_onnx_static_size(sheaf_lowering *call, const sheaf_node *tensor, size_t axis);

/* Layouts: layout.c. */

/* How a tensor lies in memory: its axis i is axis order[i] of what is stored. */
typedef struct onnx_layout {
    size_t rank;
    int64_t order[SHEAF_MAX_RANK];
} onnx_layout;

onnx_layout sheaf_onnx_layout_of(const sheaf_node *tensor);
onnx_layout sheaf_onnx_common_layout(size_t count, sheaf_node *const *tensors);
onnx_layout sheaf_onnx_channels_last(size_t rank);

/* `tensor`, which may have fewer axes and broadcast, as that layout stores it; and back again. */
sheaf_node *sheaf_onnx_stored(sheaf_lowering *call, sheaf_node *tensor, const onnx_layout *layout);
sheaf_node *sheaf_onnx_restored(sheaf_lowering *call, sheaf_node *stored,
                                const onnx_layout *layout);
#define TRANSPOSED(call, tensor, ...)                                                              \
    sheaf_onnx_restored(                                                                           \
        call, tensor,                                                                              \
        &(onnx_layout){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* `shape` must be known. */
sheaf_node *sheaf_onnx_reshape(sheaf_lowering *call, sheaf_node *tensor, const onnx_shape *shape);

/* `tensor` with the axes in [first, end) as one. */
sheaf_node *sheaf_onnx_merge_axes(sheaf_lowering *call, sheaf_node *tensor, size_t first,
                                  size_t end);

/* Along one axis: `count` elements that lie `stride` apart; and with `fill` before and after. */
sheaf_node *sheaf_onnx_window(sheaf_lowering *call, sheaf_node *tensor, size_t axis, int64_t start,
                              int64_t count, int64_t stride);
sheaf_node *sheaf_onnx_pad(sheaf_lowering *call, sheaf_node *tensor, size_t axis, int64_t before,
                           int64_t after, sheaf_node *fill);

#endif
