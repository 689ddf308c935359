/* Fuses the work around a normalization into it.
 *
 * Forwards, that is relu(y * gamma + beta + addend). Backwards, it is the relu's gradient, the
 * product with gamma, and the sums that are the gradients of gamma and beta. Those sums are the
 * other readers of `y`, so the backward pass is fused first. */
#include <string.h>

#include "compiler/graph.h"
#include "computations/ops/normalization.h"

/* What the pass knows of a term. */
typedef struct note {
    sheaf_term *by_input, *by_gradient; /* the gradient of a normalization that reads it as that */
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
static bool take_sum(fuser *self, sheaf_term *sum, sheaf_term *norm, bool of_beta) {
    if (!norm || norm->output || !is_row(sum, sum->operands[0], norm))
        return false;
    for (size_t i = 0; i < norm->operand_count; i++)
        if (norm->operands[i] > sum)
            return false;
    sheaf_term *row =
        has(norm, SHEAF_NORM_BETA) ? options_of(norm)[SHEAF_NORM_BETA] : sum->operands[1];
    if (!extend(self, norm, SHEAF_NORM_SUMS, SHEAF_NORM_BETA, row))
        return false;
    norm->extra_bytes = 2 * sum->count * sheaf_element_size(sum);
    norm->readers++;
    sheaf_term_source(sum, 0)->readers--;
    sum->op = sheaf_normalization_sums(of_beta);
    sum->operand_count = 1;
    sum->operands[0] = norm;
    sum->workspace = 0;
    self->needs_order |= norm > sum;
    return true;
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
        if (y->count == summed->count &&
            take_sum(self, sum, gradient_of(self, y, gradient), false)) {
            gradient->readers--;
            if (!--y->readers)
                for (size_t j = 0; j < y->operand_count; j++)
                    sheaf_term_source(y, j)->readers--;
            return;
        }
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

/* Moves each gradient before the first of its sums. */
static sheaf_status restore_order(const fuser *self) {
    sheaf_graph *graph = self->graph;
    sheaf_term *next = graph->terms, *end = graph->terms + graph->term_count;
    SHEAF_SCOPED_MEMORY sheaf_term *copies = sheaf_allocate(graph->term_count, sizeof *copies);
    if (!copies)
        return sheaf_no_memory();
    for (const sheaf_term *term = graph->terms; term < end; term++) {
        const sheaf_term *first = term->operand_count ? term->operands[0] : NULL;
        if (first && !note_of(self, first)->moved)
            note_of(self, first)->moved = next++;
        if (!note_of(self, term)->moved)
            note_of(self, term)->moved = next++;
    }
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
    return self.needs_order ? restore_order(&self) : SHEAF_OK;
}
