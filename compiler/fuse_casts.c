/* Fuses the casts in matmul_transpose_b(cast(a, float64), cast(b, float64)) into the product, which
 * then has a vector kernel and stores no float64 copy. */
#include "compiler/graph.h"
#include "computations/ops/ops.h"
#include "kernels/doubles.h"

/* The operands may have any shape that has their elements. */
static sheaf_status run_widened_product(const sheaf_op_call *call) {
    const sheaf_operand *a = call->operands, *b = a + 1;
    size_t rows = (size_t)call->result->sizes[0], columns = (size_t)call->result->sizes[1];
    sheaf_widened_product_find(call->kernels)(rows, columns, element_count(a) / rows,
                                              call->result->elements, a->elements, b->elements);
    return SHEAF_OK;
}

static const sheaf_op widened_product = {"matmul_transpose_b", .kernel = run_widened_product};

/* One that has taken in an elementwise op has that as its `op`. */
static bool is_product_of_casts(const sheaf_term *term) {
    if (!term->readers || term->role != SHEAF_ROLE_PRODUCT || term->op->kind != SHEAF_OP_PRODUCT)
        return false;
    const sheaf_product_shape *shape = &term->product.kernel.shape;
    return term->tensor.rank == 2 && !shape->transpose_a && shape->transpose_b &&
           sheaf_is_widening(sheaf_term_source(term, SHEAF_PRODUCT_A)) &&
           sheaf_is_widening(sheaf_term_source(term, SHEAF_PRODUCT_B));
}

void sheaf_graph_fuse_casts(sheaf_graph *graph) {
    if (!sheaf_widened_product_find(graph->kernels))
        return;
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++) {
        if (!is_product_of_casts(term))
            continue;
        term->role = SHEAF_ROLE_KERNEL;
        term->op = &widened_product;
        term->operand_count = 2;
        term->workspace = 0;
        for (size_t i = 0; i < term->operand_count; i++) {
            sheaf_term *cast = sheaf_term_source(term, i);
            term->operands[i] = cast->operands[0];
            sheaf_read_past(cast);
        }
    }
}
