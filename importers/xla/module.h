/* An HLO module whose ids, shapes and opcodes have been checked, and the table of its opcodes. */
#ifndef SHEAF_IMPORTERS_XLA_MODULE_H
#define SHEAF_IMPORTERS_XLA_MODULE_H

#include "importers/common/fixed.h"
#include "serialization/protobuf/hlo.pb-c.h"

typedef Sheaf__HloInstruction xla_message;

/* Bits. An op that has neither of the first two may not be in a computation on scalars. */
enum {
    XLA_ELEMENTWISE = 1 << 0,
    XLA_ON_SCALARS = 1 << 1, /* with scalars, it does the same for each element of any tensors */
    XLA_TUPLES = 1 << 2,     /* its operands may be tuples, and it is lowered even if it is empty */
    XLA_ROUNDS = 1 << 3,     /* its result may lie between two 16-bit floats */
    XLA_IN_FLOAT64 = 1 << 4, /* its formula would lose precision in float32 */
    XLA_COMBINES = 1 << 5,   /* its computations take scalars */
    XLA_LOOPS = 1 << 6,
    XLA_GIVES_TUPLE = 1 << 7, /* as any may that calls a computation */
};

#define XLA_ANY UINT_MAX

typedef struct xla_op {
    const char *opcode;
    unsigned least, most; /* operands */
    unsigned flags;
    unsigned callees;
    sheaf_node *(*lower)(sheaf_lowering *call);

    /* Without `lower`: the name of an op or a formula, for each family that it takes. */
    const char *floats, *integers, *booleans;
} xla_op;

/* Each ends with a row that has no opcode. A custom call's row is named by its target. */
extern const xla_op sheaf_xla_elementwise_ops[], sheaf_xla_layout_ops[], sheaf_xla_indexing_ops[],
    sheaf_xla_reduction_ops[], sheaf_xla_sorting_ops[], sheaf_xla_product_ops[],
    sheaf_xla_control_ops[];

typedef struct xla_instruction {
    const xla_message *message;
    const xla_op *op;
    const sheaf_type *declared;
    const sheaf_type *held; /* with float32 for each 16-bit float, since no op computes in those */
    const struct xla_instruction **operands;
    const struct xla_computation **callees;
} xla_instruction;

typedef struct xla_computation {
    const Sheaf__HloComputation *message;
    xla_instruction *instructions; /* each after its operands */
    const xla_instruction *root, **parameters;
    size_t parameter_count;
    size_t size, depth;   /* with its callees inlined; `depth` is 0 until it has been read */
    bool loops;           /* here or in a callee */
    const char *whole_op; /* likewise, an opcode that needs whole tensors; or NULL */
    char formula[160];    /* its root, cut short: "add(0,1)" adds the first two parameters */
} xla_computation;

typedef struct xla_module {
    Sheaf__HloModule *message;
    sheaf_arena arena;
    const xla_computation *entry; /* NULL if something is not supported */
    sheaf_engine *engine;
} xla_module;

/* Notes in `unsupported` all that Sheaf lacks. The caller clears `out` even if this fails. */
SHEAF_MUST_USE sheaf_status sheaf_xla_module_read(const void *bytes, size_t size,
                                                  sheaf_unsupported_list *unsupported,
                                                  xla_module *out);
void sheaf_xla_module_clear(xla_module *module);

SHEAF_MUST_USE sheaf_status sheaf_xla_dtype(int32_t number, sheaf_dtype *out);

/* Lowering: lower.c. */

typedef struct xla_call {
    sheaf_lowering lowering; /* first, so that it leads back here */
    const xla_computation *computation;
    const xla_instruction *instruction;
    bool is_lifted; /* its scalars stand for tensors, which broadcast together */
} xla_call;

static inline const xla_instruction *instruction_of(const sheaf_lowering *call) {
    return ((const xla_call *)call)->instruction;
}

static inline const xla_message *message_of(const sheaf_lowering *call) {
    return instruction_of(call)->message;
}

static inline bool is_lifted(const sheaf_lowering *call) {
    return ((const xla_call *)call)->is_lifted;
}

/* Of an instruction whose result is a tensor. */
static inline sheaf_dims result_sizes(const sheaf_lowering *call) {
    return sheaf_dims_of_type(instruction_of(call)->held);
}

static inline sheaf_dtype result_dtype(const sheaf_lowering *call) {
    return instruction_of(call)->held->tensor.dtype;
}

static inline bool is_opcode(const xla_instruction *instruction, const char *opcode) {
    return !__builtin_strcmp(instruction->op->opcode, opcode);
}

/* What `computation` gives for these arguments, in the held types. */
sheaf_node *sheaf_xla_lower(const sheaf_lowering *caller, const xla_computation *computation,
                            bool is_lifted, size_t count, sheaf_node *const *arguments);

/* `node` with each tensor cast to the dtype that it has in `type`. */
sheaf_node *sheaf_xla_cast(sheaf_lowering *call, sheaf_node *node, const sheaf_type *type);

/* `rounded`, with the gradient of `x`. */
sheaf_node *sheaf_xla_rounded(sheaf_lowering *call, sheaf_node *x, sheaf_node *rounded);

/* Fails the builder with "expected WHAT" unless `holds`. Says whether it is free of errors. */
bool sheaf_xla_expect(sheaf_lowering *call, bool holds, const char *what);

/* Distinct axes below `rank`. If they are not, fails the builder and gives none. */
sheaf_dims sheaf_xla_axes(sheaf_lowering *call, size_t count, const int64_t *axes, size_t rank);
#define AXES(call, message, field, rank)                                                           \
    sheaf_xla_axes(call, (message)->n_##field, (message)->field, rank)

/* The one axis in the instruction's `dimensions`. */
size_t sheaf_xla_only_axis(sheaf_lowering *call, size_t rank);

/* Reads the instruction's window, which has `count` axes. */
bool sheaf_xla_window(sheaf_lowering *call, size_t count, sheaf_sliding *out);

/* Tensors of one shape that a reduction, a sort or a scatter treats together. */
typedef struct xla_group {
    size_t count;
    sheaf_node **at; /* the builder's; there are none once it has failed */
} xla_group;

/* A copy of `count` inputs from `first` on, which must have one shape. */
xla_group sheaf_xla_inputs(sheaf_lowering *call, size_t first, size_t count);
xla_group sheaf_xla_copy(sheaf_lowering *call, xla_group group);
sheaf_node *sheaf_xla_result(sheaf_lowering *call, xla_group group); /* a tuple, or the only one */

/* The instruction's last computation, applied to each element of `left` and of `right`. */
xla_group sheaf_xla_combine(sheaf_lowering *call, xla_group left, xla_group right);

/* Whether that computation is this opcode on its two parameters. */
bool sheaf_xla_combines_by(const sheaf_lowering *call, const char *opcode);

/* Between the files of ops. */

/* Integers that compare as the floats do in the total order. Any other tensor stays as it is. */
sheaf_node *sheaf_xla_order_key(sheaf_lowering *call, sheaf_node *x);

/* `result`, or something better if the instruction ends a function that JAX spells out. `values`
 * has those of the computation's earlier instructions. */
sheaf_node *sheaf_xla_recognized(xla_call *self, sheaf_node *const *values, sheaf_node *result);

/* Combines `updates` into `targets` at the int64 `places` along their first axis. */
xla_group sheaf_xla_scatter_rows(sheaf_lowering *call, xla_group targets, sheaf_node *places,
                                 xla_group updates);

#endif
