/* Fuses the work around a normalization into it.
 *
 * Forwards, that is relu(y * gamma + beta + addend). Backwards, it is the relu's gradient, the
 * product with gamma, and the sums that are the gradients of gamma and beta. Those sums are the
 * other readers of `y`, so the backward pass is fused first. Last, the sums that batch
 * normalization takes for its moving statistics come from the forward pass. */
#include <string.h>

#include "compiler/graph.h"
#include "computations/ops/normalization.h"
#include "computations/ops/ops.h"

/* What the pass knows of a term. */
typedef struct note {
    sheaf_term *by_input, *by_gradient; /* the gradient of a normalization that reads it as that */
    sheaf_term *normalized;             /* a normalization of it */
    sheaf_term *moved;                  /* its place once the terms are in order again */
} note;

typedef struct fuser {
    sheaf_graph *graph;
    note *notes;
    bool needs_order;
} fuser;

static note *note_of(const fuser *self, const sheaf_term *term) {
    return &self->notes[term - self->graph->terms];
}

static bool normalizes(const sheaf_term *term, int direction) {
    return term->readers && term->role == SHEAF_ROLE_KERNEL && sheaf_op_normalizes(term->op) &&
           (term->op->operation & SHEAF_NORM_BACKWARD) == direction;
}

/* The operands from `x` on. */
static sheaf_term **options_of(const sheaf_term *norm) {
    return norm->operands + (norm->op->operation & SHEAF_NORM_BACKWARD);
}

static bool has(const sheaf_term *norm, size_t option) {
    return options_of(norm)[option] != options_of(norm)[SHEAF_NORM_CENTERED];
}

/* Gives it the operands of the fused form, all left out. A term's operands have room for them. */
static void widen(sheaf_term *norm) {
    sheaf_term **options = options_of(norm);
    for (size_t i = SHEAF_NORM_GAMMA; i < SHEAF_NORM_OPERANDS; i++) {
        options[i] = options[SHEAF_NORM_CENTERED];
        options[i]->storage->readers++;
        norm->operand_count++;
    }
}

/* Adds the bits of `operation`, and makes `operand` the option, if the kernel can do that. */
static bool extend(const fuser *self, sheaf_term *norm, int operation, size_t option,
                   sheaf_term *operand) {
    sheaf_operand tensors[1 + SHEAF_NORM_OPERANDS];
    sheaf_term **slot = &options_of(norm)[option];
    for (size_t i = 0; i < norm->operand_count; i++)
        tensors[i] = (&norm->operands[i] == slot ? operand : norm->operands[i])->tensor;
    const sheaf_op *op = sheaf_fused_normalization(norm->op->operation | operation);
    sheaf_op_call call = {op, self->graph->kernels, norm->operand_count, tensors,
                          .result = &norm->tensor};
    if (!sheaf_normalization_can_fuse(&call))
        return false;
    *slot = operand;
    norm->op = op;
    norm->workspace = op->scratch(&call);
    return true;
}

/* Whether `row` is the last axes of `whole`, and as long as the rows that `norm` has already. */
static bool is_row(const sheaf_term *row, const sheaf_term *whole, const sheaf_term *norm) {
    for (size_t option = SHEAF_NORM_GAMMA; option <= SHEAF_NORM_BETA; option++)
        if (has(norm, option) && options_of(norm)[option]->count != row->count)
            return false;
    size_t count = 1;
    for (size_t back = 1; count < row->count; back++) {
        int64_t size = row->tensor.sizes[row->tensor.rank - back];
        if (size != whole->tensor.sizes[whole->tensor.rank - back])
            return false;
        count *= (size_t)size;
    }
    return row->count > 1;
}

/* A term that loses its last reader no longer reads its own operands. */
static void drop_reader(sheaf_term *term) {
    for (size_t i = 0; term->readers == 1 && i < term->operand_count; i++)
        if (sheaf_term_source(term, i))
            drop_reader(sheaf_term_source(term, i));
    term->readers--;
}

/* The backward pass. */

static void absorb_gamma(const fuser *self, sheaf_term *norm) {
    sheaf_term *product = sheaf_term_source(norm, 0);
    for (size_t i = 0; i < 2 && sheaf_is_map_of(product, SHEAF_MULTIPLY) && product->readers == 1;
         i++) {
        sheaf_term *gamma = product->operands[1 - i];
        if (product->operands[i]->count == norm->count && is_row(gamma, product, norm) &&
            extend(self, norm, 0, SHEAF_NORM_GAMMA, gamma)) {
            norm->operands[0] = product->operands[i];
            product->readers = 0;
        }
    }
}

/* Has `sum` read what `norm` leaves behind its result. `norm` must then come first. */
static bool read_behind(fuser *self, sheaf_term *sum, sheaf_term *norm, bool second,
                        sheaf_term *beta) {
    for (size_t i = 0; i < norm->operand_count; i++)
        if (norm->operands[i] >= sum && norm->operands[i]->storage->operand_count)
            return false; /* it may depend on the sum */
    if (norm->output || !extend(self, norm, SHEAF_NORM_SUMS, SHEAF_NORM_BETA, beta))
        return false;
    norm->extra_bytes = 2 * sum->count * sheaf_element_size(sum);
    norm->readers++;
    drop_reader(sheaf_term_source(sum, 0));
    sum->op = sheaf_normalization_sums(second);
    sum->operand_count = 1;
    sum->operands[0] = norm;
    sum->workspace = 0;
    self->needs_order |= norm > sum;
    return true;
}

/* The sum's `like` gives the count of channels, unless it is of bools and so seems left out. */
static bool take_sum(fuser *self, sheaf_term *sum, sheaf_term *norm, bool of_beta) {
    if (!norm || !is_row(sum, sum->operands[0], norm) ||
        sum->operands[1]->tensor.dtype == SHEAF_BOOL)
        return false;
    return read_behind(self, sum, norm, of_beta,
                       has(norm, SHEAF_NORM_BETA) ? options_of(norm)[SHEAF_NORM_BETA]
                                                  : sum->operands[1]);
}

/* The gradient of the normalization `y` that is given `gradient`, or NULL. */
static sheaf_term *gradient_of(const fuser *self, const sheaf_term *y, const sheaf_term *gradient) {
    sheaf_term *norm = normalizes(y, 0) ? note_of(self, y->operands[0])->by_input : NULL;
    bool fits = norm && sheaf_term_source(norm, 0) == gradient &&
                !memcmp(options_of(norm), y->operands, SHEAF_NORM_GAMMA * sizeof(sheaf_term *));
    return fits ? norm : NULL;
}

static void absorb_sum(fuser *self, sheaf_term *sum) {
    sheaf_term *summed = sheaf_term_source(sum, 0);
    if (take_sum(self, sum, note_of(self, summed)->by_gradient, true) ||
        !sheaf_is_map_of(summed, SHEAF_MULTIPLY) || summed->readers != 1)
        return;
    for (size_t i = 0; i < 2; i++) {
        sheaf_term *y = sheaf_term_source(summed, i), *gradient = sheaf_term_source(summed, 1 - i);
        if (y->count == summed->count && take_sum(self, sum, gradient_of(self, y, gradient), false))
            return;
    }
}

static void absorb_gate(const fuser *self, sheaf_term *norm) {
    sheaf_term *gated = sheaf_term_source(norm, 0);
    if (!sheaf_is_map_of(gated, SHEAF_RELU_GRADIENT) || gated->readers != 1 ||
        gated->operands[0]->count != norm->count || gated->operands[1]->count != norm->count ||
        !extend(self, norm, 0, SHEAF_NORM_ADDEND, gated->operands[1]))
        return;
    norm->operands[0] = gated->operands[0];
    gated->readers = 0;
}

/* The forward pass. */

static bool absorb_reader(const fuser *self, sheaf_term *norm, const sheaf_term *reader,
                          sheaf_term *other) {
    if (norm->op->operation & SHEAF_NORM_RELU)
        return false;
    if (sheaf_is_map_of(reader, SHEAF_RELU) ||
        (sheaf_is_map_of(reader, SHEAF_MAXIMUM) && sheaf_is_zero(other)))
        return extend(self, norm, SHEAF_NORM_RELU, SHEAF_NORM_X, norm->operands[SHEAF_NORM_X]);
    bool adds = sheaf_is_map_of(reader, SHEAF_ADD);
    if (has(norm, SHEAF_NORM_ADDEND) || (!adds && !sheaf_is_map_of(reader, SHEAF_MULTIPLY)))
        return false;
    size_t option = adds ? SHEAF_NORM_BETA : SHEAF_NORM_GAMMA;
    if (!has(norm, option) && !has(norm, SHEAF_NORM_BETA) && is_row(other, reader, norm) &&
        extend(self, norm, 0, option, other))
        return true;
    return adds && other->count == norm->count && extend(self, norm, 0, SHEAF_NORM_ADDEND, other);
}

static void become_norm(const fuser *self, sheaf_term *term) {
    for (size_t i = 0; i < term->operand_count && term->operand_count <= 2; i++) {
        sheaf_term *norm = sheaf_term_source(term, i);
        if (!normalizes(norm, 0) || norm->readers != 1 || norm->count != term->count ||
            !absorb_reader(self, norm, term, term->operands[term->operand_count - 1 - i]))
            continue;
        sheaf_term fused = *norm;
        fused.tensor = term->tensor;
        fused.storage = term;
        fused.readers = term->readers;
        fused.height = term->height;
        fused.output = term->output;
        *term = fused;
        norm->readers = 0;
        return;
    }
}

/* The moments. */

static unsigned axes_in(const sheaf_term *term) {
    const sheaf_operand *list = term->operand_count > 1 ? &term->operands[1]->tensor : NULL;
    return sheaf_axis_bits(list, term->operands[0]->tensor.rank);
}

/* The centered normalization of `x` over the axes of `sum`, or NULL. */
static sheaf_term *norm_along(const fuser *self, const sheaf_term *sum, const sheaf_term *x) {
    sheaf_term *norm = note_of(self, x)->normalized;
    bool fits = norm && sum->role == SHEAF_ROLE_KERNEL && sum->op == sheaf_op_named("sum") &&
                sheaf_same_shape(&sum->operands[0]->tensor, &x->tensor) &&
                axes_in(sum) == axes_in(norm) &&
                *(const bool *)norm->operands[SHEAF_NORM_CENTERED]->tensor.elements;
    return fits ? norm : NULL;
}

/* Whether `mean` is that of `x` over the axes of its normalization, and lies along the others. */
static bool is_mean(const fuser *self, const sheaf_term *mean, const sheaf_term *x) {
    const sheaf_term *quotient = mean->storage;
    if (!sheaf_is_map_of(quotient, SHEAF_DIVIDE))
        return false;
    const sheaf_term *sum = sheaf_term_source(quotient, 0), *count = quotient->operands[1];
    const sheaf_term *norm =
        mean->count && sum->count == mean->count ? norm_along(self, sum, x) : NULL;
    if (!norm || sum->operands[0] != x || count->count != 1 || !count->tensor.elements ||
        *(const float *)count->tensor.elements != (float)(size_t)(x->count / sum->count))
        return false;
    for (size_t back = 1; back <= x->tensor.rank; back++) {
        size_t axis = x->tensor.rank - back, rank = mean->tensor.rank;
        int64_t size = back <= rank ? mean->tensor.sizes[rank - back] : 1;
        if (size != (axes_in(norm) >> axis & 1 ? 1 : x->tensor.sizes[axis]))
            return false;
    }
    return true;
}

/* The `x` of square(x - mean(x)), or NULL. */
static const sheaf_term *deviating(const fuser *self, const sheaf_term *square) {
    if (!sheaf_is_map_of(square, SHEAF_SQUARE) &&
        !(sheaf_is_map_of(square, SHEAF_MULTIPLY) && square->operands[0] == square->operands[1]))
        return NULL;
    const sheaf_term *difference = square->operands[0];
    return sheaf_is_map_of(difference, SHEAF_SUBTRACT) &&
                   is_mean(self, difference->operands[1], difference->operands[0])
               ? difference->operands[0]
               : NULL;
}

static void absorb_moment(fuser *self, sheaf_term *sum) {
    const sheaf_term *x =
        sum->count && sum->tensor.dtype == SHEAF_FLOAT32 ? deviating(self, sum->operands[0]) : NULL;
    sheaf_term *norm = norm_along(self, sum, x ? x : sum->operands[0]);
    if (norm)
        read_behind(self, sum, norm, x != NULL, norm->operands[SHEAF_NORM_BETA]);
}

/* Only a normalization and its weights come out of order, so this does not go deep. */
static void place(const fuser *self, const sheaf_term *term, sheaf_term **next) {
    if (!term || note_of(self, term)->moved)
        return;
    if (term->storage != term)
        place(self, term->storage, next);
    for (size_t i = 0; term->readers && i < term->operand_count; i++)
        place(self, term->operands[i], next);
    note_of(self, term)->moved = (*next)++;
}

/* Moves each normalization before the first of its sums. */
static sheaf_status restore_order(const fuser *self) {
    sheaf_graph *graph = self->graph;
    sheaf_term *next = graph->terms, *end = graph->terms + graph->term_count;
    SHEAF_SCOPED_MEMORY sheaf_term *copies = sheaf_allocate(graph->term_count, sizeof *copies);
    if (!copies)
        return sheaf_no_memory();
    for (const sheaf_term *term = graph->terms; term < end; term++)
        place(self, term, &next);
    for (const sheaf_term *term = graph->terms; term < end; term++) {
        sheaf_term *copy = &copies[note_of(self, term)->moved - graph->terms];
        *copy = *term;
        copy->storage = note_of(self, term->storage)->moved;
        copy->operands = sheaf_arena_allocate(
            &graph->arena, term->operand_count + SHEAF_PRODUCT_OPERANDS, sizeof(sheaf_term *));
        if (!copy->operands)
            return sheaf_no_memory();
        for (size_t i = 0; i < term->operand_count; i++)
            copy->operands[i] = term->operands[i] ? note_of(self, term->operands[i])->moved : NULL;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        graph->outputs[i].term = note_of(self, graph->outputs[i].term)->moved;
    memcpy(graph->terms, copies, graph->term_count * sizeof *copies);
    return SHEAF_OK;
}

sheaf_status sheaf_graph_fuse_norms(sheaf_graph *graph) {
    sheaf_term *end = graph->terms + graph->term_count;
    fuser self = {graph, NULL, false};
    for (sheaf_term *term = graph->terms; term < end; term++) {
        if (!normalizes(term, 0) && !normalizes(term, SHEAF_NORM_BACKWARD))
            continue;
        if (!self.notes)
            self.notes = sheaf_arena_allocate(&graph->arena, graph->term_count, sizeof(note));
        if (!self.notes)
            return sheaf_no_memory();
        widen(term);
        if (normalizes(term, SHEAF_NORM_BACKWARD)) {
            absorb_gamma(&self, term);
            note_of(&self, options_of(term)[SHEAF_NORM_X])->by_input = term;
            note_of(&self, sheaf_term_source(term, 0))->by_gradient = term;
        }
    }
    for (sheaf_term *term = graph->terms; self.notes && term < end; term++)
        if (term->readers && term->role == SHEAF_ROLE_KERNEL && term->op->kind == SHEAF_OP_SHRINK)
            absorb_sum(&self, term);
    for (sheaf_term *term = graph->terms; self.notes && term < end; term++)
        if (normalizes(term, SHEAF_NORM_BACKWARD))
            absorb_gate(&self, term);
        else if (term->readers && term->role == SHEAF_ROLE_MAP)
            become_norm(&self, term);
    for (sheaf_term *term = graph->terms; self.notes && term < end; term++)
        if (normalizes(term, 0))
            note_of(&self, term->operands[SHEAF_NORM_X])->normalized = term;
    /* Backwards, since a sum of deviations is known by the plain sum within it. */
    for (sheaf_term *term = end; self.notes && term > graph->terms && term--;)
        if (term->readers && term->role == SHEAF_ROLE_KERNEL &&
            term->op->kind == SHEAF_OP_REDUCTION)
            absorb_moment(&self, term);
    return self.needs_order ? restore_order(&self) : SHEAF_OK;
}
