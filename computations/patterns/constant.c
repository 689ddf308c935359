/* Works out the numbers that a program writes as arithmetic on literals. */
#include <math.h>

#include "computations/ops/ops.h"
#include "computations/patterns/pattern.h"

/* A search may ask about the same nodes at every step, so each answer must be quick. */
enum {
    MOST_NODES = 16,
    MOST_COMPARED = 4096 /* elements of a literal */
};

static bool read_literal(const sheaf_value *literal, double *out) {
    size_t count = literal->tensor.count;
    if (!count || count > MOST_COMPARED || !sheaf_dtype_in(literal->tensor.dtype, SHEAF_NUMBERS))
        return false;
    *out = sheaf_real_at(literal->tensor.dtype, literal->tensor.elements, 0);
    const char *bytes = literal->tensor.elements;
    size_t size = sheaf_dtypes[literal->tensor.dtype].size;
    return !memcmp(bytes, bytes + size, (count - 1) * size);
}

static bool read_size(const sheaf_node *size, double *out) {
    sheaf_operand x = sheaf_operand_of_node(sheaf_node_unwidened(size->operands[0]));
    sheaf_operand axes = sheaf_operand_of_node(size->operands[size->operand_count - 1]);
    unsigned counted = sheaf_axis_bits(size->operand_count > 1 ? &axes : NULL, x.rank);
    *out = 1;
    for (size_t axis = 0; axis < x.rank; axis++) {
        if (counted >> axis & 1 && x.sizes[axis] == SHEAF_ANY_SIZE)
            return false;
        *out *= counted >> axis & 1 ? (double)x.sizes[axis] : 1;
    }
    return true;
}

static bool apply(int operation, double a, double b, double *out) {
    switch (operation) {
    case SHEAF_NEGATIVE:
        *out = -a;
        return true;
    case SHEAF_SQRT:
        *out = sqrt(a);
        return true;
    case SHEAF_ADD:
    case SHEAF_SUBTRACT:
        *out = operation == SHEAF_ADD ? a + b : a - b;
        return true;
    case SHEAF_MULTIPLY:
        *out = a * b;
        return true;
    case SHEAF_DIVIDE:
        *out = a / b;
        return true;
    case SHEAF_POWER:
        *out = pow(a, b);
        return true;
    default:
        return false;
    }
}

static bool evaluate(sheaf_node *node, size_t *visited, double *out) {
    node = sheaf_node_origin(node);
    if (node->type->kind != SHEAF_TENSOR || ++*visited > MOST_NODES)
        return false;
    for (size_t axis = 0; axis < rank_of(node); axis++)
        if (node->type->tensor.sizes[axis] == SHEAF_ANY_SIZE)
            return false;
    if (node->form == SHEAF_FORM_LITERAL)
        return read_literal(node->detail.value, out);
    if (sheaf_node_is_op(node, "size"))
        return read_size(node, out);
    sheaf_dtype dtype = node->type->tensor.dtype;
    if (node->form != SHEAF_FORM_OP || !sheaf_dtype_in(dtype, SHEAF_FLOATS))
        return false;
    const sheaf_op *op = node->detail.op;
    double second = 0;
    bool known = op->kind == SHEAF_OP_ELEMENTWISE
                     ? evaluate(node->operands[0], visited, out) &&
                           (op->most == 1 || evaluate(node->operands[1], visited, &second)) &&
                           apply(op->operation, *out, second, out)
                     : (op->kind == SHEAF_OP_CAST || op->kind == SHEAF_OP_BROADCAST ||
                        op->kind == SHEAF_OP_VIEW) &&
                           evaluate(node->operands[0], visited, out);
    if (known && dtype == SHEAF_FLOAT32)
        *out = (float)*out;
    return known;
}

bool sheaf_constant_of(sheaf_node *node, double *out) {
    return evaluate(node, &(size_t){0}, out);
}
