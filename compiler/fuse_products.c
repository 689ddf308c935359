/* Fuses elementwise ops into matrix products.
 *
 * A product kernel computes relu(addend + factor * a·b + bias). An elementwise op that is a
 * product's only reader, and fits the next free part of that formula, becomes the product. */
#include "compiler/graph.h"

static void count_readers(sheaf_graph *graph) {
    for (size_t i = 0; i < graph->output_count; i++)
        graph->outputs[i].term->storage->readers++;
    for (size_t i = graph->term_count; i-- > 0;) {
        const sheaf_term *term = &graph->terms[i];
        for (size_t j = 0; term->readers && j < term->operand_count; j++)
            if (sheaf_term_source(term, j))
                sheaf_term_source(term, j)->readers++;
    }
}

/* An elementwise op, one of whose operands is a product. */
typedef struct match {
    const sheaf_term *reader;
    sheaf_term *product;
    sheaf_term *other; /* the op's other operand, if it has two */
    bool product_first;
} match;

static bool has(const match *m, size_t operand) {
    return m->product->operands[operand] != NULL;
}

/* Whether the whole of what the product gives can still be scaled. */
static bool is_scalable(const match *m) {
    return sheaf_dtype_in(m->product->tensor.dtype, SHEAF_FLOATS) &&
           !has(m, SHEAF_PRODUCT_ADDEND) && !has(m, SHEAF_PRODUCT_BIAS);
}

static bool is_row(const match *m) {
    const sheaf_operand *row = &m->other->tensor, *whole = &m->reader->tensor;
    size_t columns = m->product->product.kernel.shape.columns;
    return m->other->count == columns &&
           (columns == 1 || ((size_t)row->sizes[row->rank - 1] == columns &&
                             (size_t)whole->sizes[whole->rank - 1] == columns));
}

/* A map that nothing else reads would be stored just for this. It is better in the op's loop. */
static bool is_useful_addend(const match *m) {
    const sheaf_term *addend = m->other->storage;
    return addend->count == m->product->count &&
           !(addend->role == SHEAF_ROLE_MAP && addend->readers == 1);
}

static bool take(const match *m, size_t operand) {
    if (has(m, operand))
        return false;
    m->product->operands[operand] = m->other;
    return true;
}

static bool absorb_add(const match *m) {
    return (is_useful_addend(m) && take(m, SHEAF_PRODUCT_ADDEND)) ||
           (is_row(m) && take(m, SHEAF_PRODUCT_BIAS));
}

static bool absorb_negative(const match *m) {
    if (!is_scalable(m))
        return false;
    m->product->product.negated = !m->product->product.negated;
    return true;
}

static bool absorb_subtract(const match *m) {
    return !m->product_first && is_useful_addend(m) && absorb_negative(m) &&
           take(m, SHEAF_PRODUCT_ADDEND);
}

static bool absorb_multiply(const match *m) {
    return is_scalable(m) && m->other->count == 1 && take(m, SHEAF_PRODUCT_FACTOR);
}

static bool absorb_relu(const match *m) {
    m->product->product.relu = true;
    return true;
}

static bool absorb_maximum(const match *m) {
    return sheaf_is_zero(m->other) && absorb_relu(m);
}

/* Each changes the product only if it returns true. */
static bool (*const absorbers[SHEAF_ELEMENTWISE_COUNT])(const match *m) = {
    [SHEAF_ADD] = absorb_add,           [SHEAF_SUBTRACT] = absorb_subtract,
    [SHEAF_MULTIPLY] = absorb_multiply, [SHEAF_NEGATIVE] = absorb_negative,
    [SHEAF_RELU] = absorb_relu,         [SHEAF_MAXIMUM] = absorb_maximum,
};

static void replace_by_product(sheaf_term *term, sheaf_term *product) {
    term->role = SHEAF_ROLE_PRODUCT;
    term->operand_count = product->operand_count;
    term->operands = product->operands;
    term->workspace = product->workspace;
    term->product = product->product;
    product->readers = 0;
}

static void try_to_absorb(sheaf_term *term) {
    bool (*absorb)(const match *m) = absorbers[term->op->operation];
    for (size_t i = 0; absorb && i < term->operand_count; i++) {
        sheaf_term *product = sheaf_term_source(term, i);
        match m = {term, product, term->operand_count > 1 ? term->operands[1 - i] : NULL, i == 0};
        if (product->role == SHEAF_ROLE_PRODUCT && product->readers == 1 &&
            product->count == term->count && !product->product.relu && absorb(&m)) {
            replace_by_product(term, product);
            return;
        }
    }
}

void sheaf_graph_fuse_products(sheaf_graph *graph) {
    count_readers(graph);
    for (size_t i = 0; i < graph->term_count; i++) {
        sheaf_term *term = &graph->terms[i];
        if (term->readers && term->role == SHEAF_ROLE_MAP && term->op->kind == SHEAF_OP_ELEMENTWISE)
            try_to_absorb(term);
    }
}
