/* Fuses the short runs of cheap elementwise ops that kernels/fused.h has a kernel for. In a loop,
 * each would otherwise take as long as any other stage, since all are bound by memory. */
#include <math.h>
#include <string.h>

#include "compiler/graph.h"

typedef struct sheaf_fusion {
    sheaf_fused_map map;
    size_t operand_count;

    /* The variant that reads a - b in place of operand `term`, or NULL. */
    const struct sheaf_fusion *of_difference;
    size_t term;
} fusion;

static const fusion fusions[SHEAF_FUSED_MAP_COUNT] = {
#define FUSION(NAME, ...) [SHEAF_##NAME] = {SHEAF_##NAME, .operand_count = __VA_ARGS__}
    FUSION(SCALE_BYTES, 2),
    FUSION(SCALE_IF, 3, &fusions[SHEAF_SCALE_DIFFERENCE_IF], 0),
    FUSION(SCALE_DIFFERENCE_IF, 4),
    FUSION(SUBTRACT_SCALED, 3),
    FUSION(ADD_SCALED, 3, &fusions[SHEAF_ADD_SCALED_DIFFERENCE], 1),
    FUSION(ADD_SCALED_IF, 4, &fusions[SHEAF_ADD_SCALED_DIFFERENCE_IF], 1),
    FUSION(ADD_SCALED_DIFFERENCE, 4),
    FUSION(ADD_SCALED_DIFFERENCE_IF, 5),
    FUSION(SIGMOID_SLOPE, 2),
    FUSION(TANH_SLOPE, 2),
    FUSION(ADD_PRODUCT, 3),
    FUSION(BLEND, 4),
    FUSION(BLEND_SQUARE, 4),
    FUSION(DIVIDE_BY_ROOT, 3),
    FUSION(SCALE_BY_ROOT, 4),
    FUSION(ALL_FINITE, 1, &fusions[SHEAF_ALL_FINITE_DIFFERENCE], 0),
    FUSION(ALL_FINITE_DIFFERENCE, 2),
    FUSION(SUM_OF_SQUARES, 1, &fusions[SHEAF_SUM_OF_SQUARES_DIFFERENCE], 0),
    FUSION(SUM_OF_SQUARES_DIFFERENCE, 2),
};

/* A term's operands have room for these. `dtype` is that of the arithmetic. */
static bool become(const sheaf_graph *graph, sheaf_term *term, sheaf_fused_map map,
                   sheaf_dtype dtype, sheaf_term *const *operands) {
    sheaf_elementwise_kernel kernel = sheaf_fused_map_find(graph->kernels, map, dtype);
    if (!kernel)
        return false;
    term->fused = &fusions[map];
    term->map = kernel;
    term->operand_count = term->fused->operand_count;
    memcpy(term->operands, operands, term->operand_count * sizeof *operands);
    return true;
}

/* The source of operand `index`, if it has `count` elements and no other reader. */
static sheaf_term *own_source(const sheaf_term *term, size_t index, size_t count) {
    sheaf_term *source = sheaf_term_source(term, index);
    return source->readers == 1 && source->count == count ? source : NULL;
}

typedef struct scaling {
    sheaf_term *tensor, *factor;
} scaling;

/* `term` as a multiple of all its elements by one; or else NULLs. */
static scaling scaling_of(const sheaf_term *term) {
    for (size_t i = 0; term && sheaf_is_map_of(term, SHEAF_MULTIPLY) && i < 2; i++)
        if (term->operands[i]->count == term->count && term->operands[1 - i]->count == 1)
            return (scaling){term->operands[i], term->operands[1 - i]};
    return (scaling){0};
}

static bool is_fused(const sheaf_term *term, sheaf_fused_map map) {
    return term && term->fused == &fusions[map];
}

static void absorb_cast(const sheaf_graph *graph, sheaf_term *product) {
    scaling found = scaling_of(product);
    sheaf_term *cast = found.tensor ? found.tensor->storage : NULL;
    if (cast && cast->role == SHEAF_ROLE_MAP && cast->op->kind == SHEAF_OP_CAST &&
        cast->readers == 1 && cast->operands[0]->tensor.dtype == SHEAF_UINT8 &&
        cast->operands[0]->count == cast->count &&
        become(graph, product, SHEAF_SCALE_BYTES, product->tensor.dtype,
               (sheaf_term *[]){cast->operands[0], found.factor}))
        cast->readers = 0;
}

static void absorb_into_gate(const sheaf_graph *graph, sheaf_term *where) {
    sheaf_term *product = own_source(where, 1, where->count), *zero = sheaf_term_source(where, 2);
    scaling found = scaling_of(product);
    if (!found.tensor || where->operands[0]->count != 1 || !sheaf_is_zero(zero) ||
        signbit(sheaf_real_at(zero->tensor.dtype, zero->tensor.elements, 0)) ||
        !become(graph, where, SHEAF_SCALE_IF, where->tensor.dtype,
                (sheaf_term *[]){found.tensor, found.factor, where->operands[0]}))
        return;
    zero->readers--;
    product->readers = 0;
}

static bool absorb_scaling(const sheaf_graph *graph, sheaf_term *sum, size_t index) {
    sheaf_term *base = sum->operands[1 - index], *term = own_source(sum, index, sum->count);
    bool adds = sheaf_is_map_of(sum, SHEAF_ADD), gated = adds && is_fused(term, SHEAF_SCALE_IF);
    scaling found = gated ? (scaling){term->operands[0], term->operands[1]} : scaling_of(term);
    sheaf_fused_map map = gated  ? SHEAF_ADD_SCALED_IF
                          : adds ? SHEAF_ADD_SCALED
                                 : SHEAF_SUBTRACT_SCALED;
    if (!found.tensor || base->count != sum->count ||
        !become(graph, sum, map, sum->tensor.dtype,
                (sheaf_term *[]){base, found.tensor, found.factor, term->operands[2]}))
        return false;
    term->readers = 0;
    return true;
}

/* Operand `index`, if it is this operation on as many elements, and has no other reader. */
static sheaf_term *own_map(const sheaf_term *term, size_t index, sheaf_elementwise operation) {
    sheaf_term *source = own_source(term, index, term->count);
    return source && sheaf_is_map_of(source, operation) ? source : NULL;
}

/* Operand 1, if it is 1 - y. */
static sheaf_term *own_complement(const sheaf_term *term) {
    sheaf_term *rest = own_map(term, 1, SHEAF_SUBTRACT);
    const sheaf_term *one = rest ? rest->operands[0] : NULL;
    return one && one->count == 1 && one->tensor.elements &&
                   sheaf_real_at(one->tensor.dtype, one->tensor.elements, 0) == 1
               ? rest
               : NULL;
}

/* The gradients of sigmoid and tanh, which are most of the backward step of a recurrent cell. */
static bool absorb_slope(const sheaf_graph *graph, sheaf_term *product) {
    sheaf_term *slope = own_map(product, 1, SHEAF_MULTIPLY);
    sheaf_term *rest = own_complement(slope ? slope : product);
    sheaf_term *inner = slope || !rest ? slope : own_map(rest, 1, SHEAF_SQUARE);
    if (!rest || !inner || product->operands[0]->count != product->count ||
        inner->operands[0]->count != product->count ||
        (slope && sheaf_term_source(slope, 0) != sheaf_term_source(rest, 1)) ||
        !become(graph, product, slope ? SHEAF_SIGMOID_SLOPE : SHEAF_TANH_SLOPE,
                product->tensor.dtype, (sheaf_term *[]){product->operands[0], inner->operands[0]}))
        return false;
    sheaf_term_source(rest, 0)->readers--;
    sheaf_term_source(inner, 0)->readers -= slope != NULL;
    rest->readers = inner->readers = 0;
    return true;
}

static bool absorb_product(const sheaf_graph *graph, sheaf_term *sum, size_t index) {
    sheaf_term *base = sum->operands[1 - index], *product = own_map(sum, index, SHEAF_MULTIPLY);
    if (!product || base->count != sum->count || product->operands[0]->count != sum->count ||
        product->operands[1]->count != sum->count ||
        !become(graph, sum, SHEAF_ADD_PRODUCT, sum->tensor.dtype,
                (sheaf_term *[]){base, product->operands[0], product->operands[1]}))
        return false;
    product->readers = 0;
    return true;
}

/* The bools of all(isfinite(x)) cost more to store than to compute. */
static void absorb_is_finite(const sheaf_graph *graph, sheaf_term *all) {
    sheaf_term *test = sheaf_term_source(all, 0);
    if (!sheaf_is_map_of(test, SHEAF_IS_FINITE) || test->operands[0]->count != test->count ||
        !become(graph, all, SHEAF_ALL_FINITE, test->operands[0]->tensor.dtype, test->operands))
        return;
    sheaf_read_past(test);
}

static void absorb_squares(const sheaf_graph *graph, sheaf_term *sum) {
    sheaf_term *square = own_source(sum, 0, sum->operands[0]->count);
    if (!square || !sheaf_is_map_of(square, SHEAF_SQUARE) ||
        square->operands[0]->count != square->count)
        return;
    sheaf_term *cast = sheaf_term_source(square, 0);
    if (sheaf_is_widening(cast) &&
        become(graph, sum, SHEAF_SUM_OF_SQUARES, SHEAF_FLOAT32, cast->operands)) {
        square->readers = 0;
        sheaf_read_past(cast);
    }
}

static void absorb_operands(const sheaf_graph *graph, sheaf_term *term) {
    if (term->role == SHEAF_ROLE_REDUCTION && term->op->operation == SHEAF_REDUCE_ALL)
        absorb_is_finite(graph, term);
    else if (term->role == SHEAF_ROLE_REDUCTION && term->op->operation == SHEAF_REDUCE_SUM)
        absorb_squares(graph, term);
    else if (sheaf_is_map_of(term, SHEAF_MULTIPLY) && !absorb_slope(graph, term))
        absorb_cast(graph, term);
    else if (sheaf_is_map_of(term, SHEAF_WHERE))
        absorb_into_gate(graph, term);
    else if (sheaf_is_map_of(term, SHEAF_SUBTRACT))
        absorb_scaling(graph, term, 1);
    else if (sheaf_is_map_of(term, SHEAF_ADD) && !absorb_scaling(graph, term, 1) &&
             !absorb_scaling(graph, term, 0) && !absorb_product(graph, term, 1))
        absorb_product(graph, term, 0);
}

/* The difference that `reader` could take for itself, or NULL. One with several readers must be of
 * tensors that are in memory anyway. */
static sheaf_term *difference_in(const sheaf_term *reader) {
    if (!reader->readers || !reader->fused || !reader->fused->of_difference)
        return NULL;
    sheaf_term *difference = sheaf_term_source(reader, reader->fused->term);
    if (!sheaf_is_map_of(difference, SHEAF_SUBTRACT))
        return NULL;
    for (size_t i = 0; i < 2; i++) {
        const sheaf_term *source = sheaf_term_source(difference, i);
        if (source->count != difference->count ||
            (difference->readers > 1 && sheaf_is_computed(source)))
            return NULL;
    }
    return difference;
}

static void absorb_difference(const sheaf_graph *graph, sheaf_term *reader,
                              sheaf_term *difference) {
    sheaf_term *operands[SHEAF_MOST_FUSED_INPUTS];
    size_t at = reader->fused->term;
    for (size_t i = 0; i < reader->operand_count; i++)
        operands[i + (i > at)] = reader->operands[i];
    operands[at] = difference->operands[0];
    operands[at + 1] = difference->operands[1];
    if (!become(graph, reader, reader->fused->of_difference->map, difference->tensor.dtype,
                operands))
        return;
    difference->absorbing_readers--;
    if (--difference->readers)
        for (size_t i = 0; i < 2; i++)
            sheaf_term_source(difference, i)->readers++;
}

/* So a client's update is checked, weighed and added to a sum without ever being stored. */
static void absorb_differences(const sheaf_graph *graph) {
    sheaf_term *end = graph->terms + graph->term_count, *difference;
    for (const sheaf_term *term = graph->terms; term < end; term++)
        if ((difference = difference_in(term)))
            difference->absorbing_readers++;
    for (sheaf_term *term = graph->terms; term < end; term++)
        if ((difference = difference_in(term)) &&
            difference->absorbing_readers == difference->readers)
            absorb_difference(graph, term, difference);
}

/* A moving average, of a tensor or of its squares. `sum` is a + b * s already. */
static void absorb_decay(const sheaf_graph *graph, sheaf_term *sum) {
    sheaf_term *decayed = own_source(sum, 0, sum->count), *square = own_map(sum, 1, SHEAF_SQUARE);
    scaling old = scaling_of(decayed);
    if (square && square->operands[0]->count != sum->count)
        square = NULL;
    if (!old.tensor ||
        !become(graph, sum, square ? SHEAF_BLEND_SQUARE : SHEAF_BLEND, sum->tensor.dtype,
                (sheaf_term *[]){old.tensor, square ? square->operands[0] : sum->operands[1],
                                 old.factor, sum->operands[2]}))
        return;
    decayed->readers = 0;
    if (square)
        square->readers = 0;
}

static void absorb_root(const sheaf_graph *graph, sheaf_term *quotient) {
    sheaf_term *sum = own_map(quotient, 1, SHEAF_ADD);
    sheaf_term *root = sum ? own_map(sum, 0, SHEAF_SQRT) : NULL;
    if (root && sum->operands[1]->count == 1 && root->operands[0]->count == quotient->count &&
        quotient->operands[0]->count == quotient->count &&
        become(graph, quotient, SHEAF_DIVIDE_BY_ROOT, quotient->tensor.dtype,
               (sheaf_term *[]){quotient->operands[0], root->operands[0], sum->operands[1]}))
        sum->readers = root->readers = 0;
}

static void absorb_quotient(const sheaf_graph *graph, sheaf_term *product) {
    scaling found = scaling_of(product);
    sheaf_term *quotient = found.tensor ? found.tensor->storage : NULL;
    if (is_fused(quotient, SHEAF_DIVIDE_BY_ROOT) && quotient->readers == 1 &&
        become(graph, product, SHEAF_SCALE_BY_ROOT, product->tensor.dtype,
               (sheaf_term *[]){quotient->operands[0], quotient->operands[1], quotient->operands[2],
                                found.factor}))
        quotient->readers = 0;
}

/* The parts of an adaptive optimizer. They take only what the other fusions have left. */
static void absorb_moments(const sheaf_graph *graph, sheaf_term *term) {
    if (is_fused(term, SHEAF_ADD_SCALED))
        absorb_decay(graph, term);
    else if (sheaf_is_map_of(term, SHEAF_DIVIDE_OR_ZERO))
        absorb_root(graph, term);
    else
        absorb_quotient(graph, term);
}

void sheaf_graph_fuse_maps(sheaf_graph *graph) {
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++)
        if (term->readers)
            absorb_operands(graph, term);
    absorb_differences(graph);
    for (sheaf_term *term = graph->terms; term < graph->terms + graph->term_count; term++)
        if (term->readers)
            absorb_moments(graph, term);
}
