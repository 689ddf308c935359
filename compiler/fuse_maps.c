/* A multiplication by a scalar takes a loop as long as any other stage. So it joins the sum that is
 * its only reader, or the cast of bytes that only it reads. */
#include <math.h>
#include <string.h>

#include "compiler/graph.h"
#include "kernels/fused.h"

typedef struct scaling {
    sheaf_term *tensor, *factor;
} scaling;

/* `term` as a multiple of `count` elements by one; or else NULLs. */
static scaling scaling_of(const sheaf_term *term, size_t count) {
    for (size_t i = 0; sheaf_is_map_of(term, SHEAF_MULTIPLY) && i < 2; i++)
        if (term->operands[i]->count == count && term->operands[1 - i]->count == 1)
            return (scaling){term->operands[i], term->operands[1 - i]};
    return (scaling){0};
}

/* Whether it is where(t, x, 0), for a single `t`. */
static bool is_gate(const sheaf_term *term) {
    if (!sheaf_is_map_of(term, SHEAF_WHERE) || term->operands[0]->count != 1)
        return false;
    const sheaf_operand *other = &term->operands[2]->tensor;
    if (term->operands[2]->count != 1 || !other->elements)
        return false;
    double value = sheaf_real_at(other->dtype, other->elements, 0);
    return value == 0 && !signbit(value);
}

/* A term's operands have room for these. Its new op is as cheap as the old, but matches no pattern.
 */
static bool become(const sheaf_graph *graph, sheaf_term *term, sheaf_fused_map map, size_t count,
                   sheaf_term *const *operands) {
    static const sheaf_op fused = {"multiply", SHEAF_OP_PLAIN, .operation = SHEAF_MULTIPLY};
    sheaf_elementwise_kernel kernel = sheaf_fused_map_find(graph->kernels, map, term->tensor.dtype);
    if (!kernel)
        return false;
    term->op = &fused;
    term->map = kernel;
    term->operand_count = count;
    memcpy(term->operands, operands, count * sizeof *operands);
    return true;
}

static bool absorb_scaling(const sheaf_graph *graph, sheaf_term *sum, size_t index) {
    sheaf_term *base = sum->operands[1 - index], *outer = sheaf_source(sum, index);
    bool adds = sheaf_is_map_of(sum, SHEAF_ADD), gated = adds && is_gate(outer);
    sheaf_term *product = gated ? sheaf_source(outer, 1) : outer;
    scaling found = scaling_of(product, sum->count);
    sheaf_fused_map map = gated  ? SHEAF_ADD_SCALED_IF
                          : adds ? SHEAF_ADD_SCALED
                                 : SHEAF_SUBTRACT_SCALED;
    if (!found.tensor || base->count != sum->count || outer->readers != 1 ||
        product->readers != 1 ||
        !become(graph, sum, map, 3 + gated,
                (sheaf_term *[]){base, found.tensor, found.factor, outer->operands[0]}))
        return false;
    if (gated)
        sheaf_source(outer, 2)->readers--;
    outer->readers = product->readers = 0;
    return true;
}

static void absorb_cast(const sheaf_graph *graph, sheaf_term *product) {
    scaling found = scaling_of(product, product->count);
    sheaf_term *cast = found.tensor ? found.tensor->storage : NULL;
    if (cast && cast->role == SHEAF_ROLE_MAP && cast->op->kind == SHEAF_OP_CAST &&
        cast->readers == 1 && cast->operands[0]->tensor.dtype == SHEAF_UINT8 &&
        cast->operands[0]->count == cast->count &&
        become(graph, product, SHEAF_SCALE_BYTES, 2,
               (sheaf_term *[]){cast->operands[0], found.factor}))
        cast->readers = 0;
}

void sheaf_graph_fuse_maps(sheaf_graph *graph) {
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++) {
        if (!term->readers)
            continue;
        bool adds = sheaf_is_map_of(term, SHEAF_ADD);
        if (!adds && !sheaf_is_map_of(term, SHEAF_SUBTRACT))
            absorb_cast(graph, term);
        else if (!absorb_scaling(graph, term, 1) && adds)
            absorb_scaling(graph, term, 0);
    }
}
