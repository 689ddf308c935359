/* Packing a matrix and multiplying by it, as ops. A packed matrix has the type of the plain one. */
#include "compiler/packed_product.h"

#include "computations/ops/ops.h"
#include "kernels/packed_product.h"

enum {
    LEAST_COLUMNS = 16 /* the plain products have better ways with fewer */
};

static bool suits(const sheaf_type *matrix, bool transposed) {
    int64_t columns = matrix->tensor.sizes[!transposed];
    return matrix->tensor.dtype == SHEAF_FLOAT32 &&
           (columns == SHEAF_ANY_SIZE || columns >= LEAST_COLUMNS);
}

static sheaf_status infer_transposed(const sheaf_op_call *call, sheaf_operand *result) {
    result->sizes[0] = call->operands->sizes[1];
    result->sizes[1] = call->operands->sizes[0];
    return SHEAF_OK;
}

static sheaf_status run_pack(const sheaf_op_call *call) {
    const sheaf_operand *packed = call->result;
    if (element_count(packed))
        sheaf_pack_matrix(call->kernels, (size_t)packed->sizes[0], (size_t)packed->sizes[1],
                          call->op->transposes, packed->elements, call->operands->elements);
    return SHEAF_OK;
}

static sheaf_status infer_multiply(const sheaf_op_call *call, sheaf_operand *result) {
    return sheaf_op_named("matmul")->infer(call, result);
}

static sheaf_status run_multiply(const sheaf_op_call *call) {
    const sheaf_operand *a = call->operands, *b = a + 1;
    sheaf_packed_product product = {.kernels = call->kernels,
                                    .rows = size_product(a, 0, a->rank - 1),
                                    .depth = (size_t)b->sizes[0],
                                    .columns = (size_t)b->sizes[1],
                                    .out = call->result->elements,
                                    .a = a->elements,
                                    .b = b->elements,
                                    .backwards = integer_at(&call->operands[2], 0) & 1};
    if (product.rows && element_count(b))
        sheaf_multiply_packed(call->pool, &product);
    else
        sheaf_operand_clear(call->result);
    return SHEAF_OK;
}

static const sheaf_op pack = {"pack", SHEAF_OP_PLAIN, 1, 1, SHEAF_FLOATS, .kernel = run_pack};
static const sheaf_op pack_transposed = {
    "pack_transposed",         SHEAF_OP_PLAIN,    1, 1, SHEAF_FLOATS, .transposes = OPERAND(0),
    .infer = infer_transposed, .kernel = run_pack};
static const sheaf_op multiply = {
    "matmul_packed",         SHEAF_OP_PLAIN,        3, 3, SHEAF_FLOATS,
    .infer = infer_multiply, .kernel = run_multiply};

const sheaf_packing sheaf_packed_products = {&pack, &pack_transposed, &multiply, suits};
