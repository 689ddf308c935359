/* A tensor op is one row of a table: name, type rule, kernel, gradient.
 *
 * Ops take tensors and give one tensor. They have no attributes: an axis, a shape or a dtype is an
 * operand that the type rule reads. A type rule runs when a node is built, where sizes may be
 * SHEAF_ANY_SIZE and only literals have `elements`; and again when a plan is made, where all sizes
 * are known and all constants have `elements`. */
#ifndef SHEAF_COMPUTATIONS_OP_H
#define SHEAF_COMPUTATIONS_OP_H

#include <limits.h>

#include "computations/builder.h"
#include "kernels/kernels.h"
#include "sheaf/library.h"

/* A node whose type is a tensor, as a type rule sees it. */
sheaf_operand sheaf_operand_of_node(const sheaf_node *tensor);

typedef struct sheaf_op sheaf_op;

/* A kernel writes all of result->elements, which overlap no operand. It may copy the elements of a
 * `str` operand as they are: the plan gives its results their own bytes. Its errors need no
 * further context. */
typedef struct sheaf_op_call {
    const sheaf_op *op;
    const sheaf_kernels *kernels;
    size_t count;
    const sheaf_operand *operands;
    const sheaf_operand *result;
    void *scratch;             /* at SHEAF_SCRATCH_ALIGNMENT */
    sheaf_parallel_pool *pool; /* or NULL */
} sheaf_op_call;

/* What a gradient rule is asked: given the gradient of `node`, build that of operand `index`. */
typedef struct sheaf_backward {
    sheaf_builder *builder;
    sheaf_node *node;
    sheaf_node *const *operands;
    sheaf_node *gradient;
    size_t index;
    sheaf_node *shared; /* NULL at first; whatever the rule keeps from one operand to the next */
} sheaf_backward;

/* What the compiler may do with an op, other than run its kernel. */
typedef enum sheaf_op_kind {
    SHEAF_OP_PLAIN,
    SHEAF_OP_ELEMENTWISE, /* no kernel: `operation` over its broadcast operands */
    SHEAF_OP_CAST,        /* no kernel: operand 0 in the dtype of operand 1 */
    SHEAF_OP_BROADCAST,   /* no kernel: operand 0, broadcast to the result's shape */
    SHEAF_OP_VIEW,        /* no kernel: the elements of operand 0 under the result's shape */
    SHEAF_OP_SHRINK,      /* a VIEW if the result has as many elements as operand 0, else PLAIN */
    SHEAF_OP_PRODUCT,     /* PLAIN; on two matrices, one product that `transposes` describes */
    SHEAF_OP_TRANSPOSE, /* PLAIN; operand 0, with its axes reversed or in the order of operand 1 */
    SHEAF_OP_REDUCTION, /* PLAIN; if it leaves one element, `operation` over all of operand 0 */
} sheaf_op_kind;

struct sheaf_op {
    const char *name;
    sheaf_op_kind kind;
    unsigned least, most; /* operands; `most` is UINT_MAX if there is no limit */
    unsigned families;    /* the sheaf_family bits of the dtypes that operand 0 may have */
    unsigned shape_only;  /* a bit for each operand whose elements are never read: see below */
    unsigned transposes;  /* PRODUCT: a bit for each operand that is read transposed */
    bool has_message;     /* its last operand, a str, takes the place of its name in an error */
    bool accumulates;     /* its kernel also works if the result is operand 0, and no other */
    int operation;        /* which of its kernels it is, among ops that share their functions */

    /* Turns `result`, which starts with the dtype and shape of operand 0, into the op's own; a NULL
     * rule leaves it so. Of `call`, only `op`, `count` and `operands` are set. */
    sheaf_status (*infer)(const sheaf_op_call *call, sheaf_operand *result);
    size_t (*scratch)(const sheaf_op_call *call); /* in bytes; NULL if it needs none */
    sheaf_status (*kernel)(const sheaf_op_call *call);

    /* Asked about float operands only. It answers in the operand's shape, or if ELEMENTWISE in the
     * result's. A NULL rule or answer means that no gradient flows there. */
    sheaf_node *(*gradient)(sheaf_backward *step);

    const sheaf_library *library; /* which owns the row; NULL for a built-in */
};

/* Whether the op reads the elements of operand `index`, of which there may be more than bits. */
static inline bool sheaf_op_reads(const sheaf_op *op, size_t index) {
    return index >= sizeof op->shape_only * CHAR_BIT || !(op->shape_only >> index & 1);
}

const sheaf_op *sheaf_op_named(const char *name); /* NULL if there is none */
const sheaf_op *sheaf_op_at(size_t index);        /* NULL past the last */

/* Whether the node applies the built-in op of this name. */
bool sheaf_node_is_op(const sheaf_node *node, const char *name);

/* Checks the count of operands, applies the type rule, and names the op in an error. */
SHEAF_MUST_USE sheaf_status sheaf_op_infer(const sheaf_op *op, size_t count,
                                           const sheaf_operand *operands, sheaf_operand *result);

/* sheaf_operand_of_node for the op's operand `index`, which is refused if it is not a tensor. */
SHEAF_MUST_USE sheaf_status sheaf_describe_operand(const sheaf_op *op, size_t index,
                                                   const sheaf_node *node, sheaf_operand *out);

/* A function that is written in terms of ops, such as `mean`, and leaves no node of its own. */
typedef struct sheaf_composite {
    const char *name;
    unsigned least, most;
    sheaf_node *(*expand)(sheaf_builder *builder, size_t count, sheaf_node *const *operands);
} sheaf_composite;

const sheaf_composite *sheaf_composite_named(const char *name);
const sheaf_composite *sheaf_composite_at(size_t index);

/* Ops that do the work of two, for the compiler alone: they have neither type rule nor gradient.
 * Each takes the scratch of the op that it extends, and is NULL if there is no such op. */

/* op(...) + bias, where the bias lies along the last axis and becomes the first operand. */
const sheaf_op *sheaf_op_with_bias(const sheaf_op *op);

/* relu(op(...)). */
const sheaf_op *sheaf_op_with_relu(const sheaf_op *op);

/* relu_gradient(op(g, x, ...), x). */
const sheaf_op *sheaf_op_with_relu_gradient(const sheaf_op *op);

/* op(x, a, y - z, b) on float32, where `z` becomes the last operand. */
const sheaf_op *sheaf_op_with_difference(const sheaf_op *op);

#endif
