/* Fuses a softmax cross-entropy over many classes.
 *
 * If a log_softmax is only picked from, summed along its rows and differentiated, it is not stored.
 * It gives the normalizer of each row instead, and its readers take the logits and those. The
 * gradient that reaches it, which is the same for all of a row but its label, is not stored either.
 */
#include <math.h>

#include "base/least.h"
#include "compiler/graph.h"
#include "computations/ops/ops.h"
#include "kernels/isa.h"

/* Shorter rows are faster in the kernels that take several at once. */
#define LEAST_CLASSES 128

/* The operands of the fused kernels, each of which has as many of them as it needs. */
enum {
    LOGITS,
    NORMALIZERS,
    LABELS,
    AT_LABEL,  /* the gradient of what was picked */
    EVERYWHERE /* that of each element of a row, or of all */
};

static axis_split rows_of(const sheaf_op_call *call) {
    return split_at(call->operands, call->operands->rank - 1);
}

static void share_rows(const sheaf_op_call *call,
                       void (*run)(const void *call, size_t first, size_t end, void *scratch)) {
    axis_split rows = rows_of(call);
    sheaf_parallel_for parallel = {run,           call,
                                   rows.outer,    .cost = rows.outer * rows.size / 4,
                                   .slowness = 3, .pacing = SHEAF_PACED};
    sheaf_parallel_for_run(call->pool, &parallel, NULL);
}

static void normalize_rows(const void *state, size_t first, size_t end, void *scratch) {
    (void)scratch;
    const sheaf_op_call *call = state;
    size_t classes = rows_of(call).size;
    for (size_t row = first; row < end; row++)
        ((sheaf_normalizer *)call->result->elements)[row] = call->kernels->isa->find_normalizer(
            classes, (const float *)call->operands[LOGITS].elements + row * classes);
}

static sheaf_status run_normalizers(const sheaf_op_call *call) {
    share_rows(call, normalize_rows);
    return SHEAF_OK;
}

/* Fails if a label is out of range. */
static sheaf_status pick_logits(const sheaf_op_call *call, void *out) {
    sheaf_operand operands[] = {call->operands[LOGITS], call->operands[LABELS]};
    sheaf_operand result = operands[1];
    result.dtype = SHEAF_FLOAT32;
    result.elements = out;
    sheaf_op_call plain = {sheaf_op_named("pick"), call->kernels, 2, operands, .result = &result};
    return plain.op->kernel(&plain);
}

static sheaf_status run_pick(const sheaf_op_call *call) {
    const sheaf_normalizer *normalizers = call->operands[NORMALIZERS].elements;
    float *out = call->result->elements;
    SHEAF_TRY(pick_logits(call, out));
    SHEAF_EACH_PACED (row, rows_of(call).outer, 1)
        out[row] = out[row] - normalizers[row].largest - logf(normalizers[row].total);
    return SHEAF_OK;
}

static sheaf_status run_row_sums(const sheaf_op_call *call) {
    const sheaf_normalizer *normalizers = call->operands[NORMALIZERS].elements;
    sheaf_elementwise_kernel subtract =
        sheaf_elementwise_find(call->kernels, SHEAF_SUBTRACT, SHEAF_FLOAT32);
    sheaf_reduction_kernel sum =
        sheaf_reduction_find(call->kernels, SHEAF_REDUCE_SUM, SHEAF_FLOAT32);
    axis_split rows = rows_of(call);
    SHEAF_EACH_PACED (row, rows.outer, rows.size) {
        const float *logits = (const float *)call->operands[LOGITS].elements + row * rows.size;
        double total = -(double)rows.size * logf(normalizers[row].total);
        SHEAF_EACH_RUN (at, length, rows.size) {
            float part;
            subtract(length, call->scratch,
                     (const void *[]){logits + at, &normalizers[row].largest}, 2);
            sum(1, length, 1, &part, call->scratch);
            total += part;
        }
        ((float *)call->result->elements)[row] = (float)total;
    }
    return SHEAF_OK;
}

static void differentiate_rows(const void *state, size_t first, size_t end, void *scratch) {
    (void)scratch;
    const sheaf_op_call *call = state;
    const sheaf_operand *operands = call->operands, *spread = optional_operand(call, EVERYWHERE);
    size_t classes = rows_of(call).size, step = spread && element_count(spread) > 1;
    for (size_t row = first; row < end; row++) {
        sheaf_normalizer normalizer = ((sheaf_normalizer *)operands[NORMALIZERS].elements)[row];
        float own = ((const float *)operands[AT_LABEL].elements)[row];
        float each = spread ? ((const float *)spread->elements)[row * step] : 0;
        float *out = (float *)call->result->elements + row * classes;
        call->kernels->isa->scale_softmax(classes, out,
                                          (const float *)operands[LOGITS].elements + row * classes,
                                          normalizer, -(own + each * (float)classes), each);
        out[(size_t)integer_at(&operands[LABELS], row)] += own;
    }
}

static sheaf_status run_gradient(const sheaf_op_call *call) {
    SHEAF_TRY(pick_logits(call, call->scratch));
    share_rows(call, differentiate_rows);
    return SHEAF_OK;
}

static const sheaf_op normalizers_op = {"softmax_normalizers", .kernel = run_normalizers},
                      pick_op = {"pick_of_log_softmax", .kernel = run_pick},
                      row_sums_op = {"sum_of_log_softmax", .kernel = run_row_sums},
                      gradient_op = {"cross_entropy_gradient", .kernel = run_gradient};

static bool is_kernel(const sheaf_term *term, const char *name) {
    return term->role == SHEAF_ROLE_KERNEL && !term->op->library && !strcmp(term->op->name, name);
}

static size_t last_size(const sheaf_term *term) {
    return term->tensor.rank ? (size_t)term->tensor.sizes[term->tensor.rank - 1] : 1;
}

static bool is_candidate(const sheaf_term *term) {
    return is_kernel(term, "log_softmax") && term->tensor.dtype == SHEAF_FLOAT32 && term->count &&
           last_size(term) >= LEAST_CLASSES && !term->output;
}

/* What a reader of the log_softmax becomes. */
typedef struct fused_reader {
    const sheaf_op *op; /* or NULL, if it needs the elements */
    size_t operand_count;
    sheaf_term *operands[EVERYWHERE + 1];
    size_t workspace;
} fused_reader;

static fused_reader fuse_gradient(sheaf_term *gradient, const sheaf_term *logs) {
    size_t rows = logs->count / last_size(logs);
    sheaf_term *spread = NULL;
    gradient = gradient->storage;
    if (sheaf_is_map_of(gradient, SHEAF_ADD)) {
        size_t side = is_kernel(gradient->operands[1], "unpick");
        spread = gradient->operands[!side];
        gradient = gradient->operands[side];
    }
    if (!is_kernel(gradient, "unpick") || gradient->count != logs->count ||
        last_size(gradient) != last_size(logs) ||
        (spread && (last_size(spread) != 1 || (spread->count != 1 && spread->count != rows))))
        return (fused_reader){0};
    return (fused_reader){&gradient_op,
                          EVERYWHERE + (spread != NULL),
                          {[LABELS] = gradient->operands[1], gradient->operands[0], spread},
                          rows * sizeof(float)};
}

static bool sums_rows(const sheaf_term *term) {
    size_t rank = term->operands[0]->tensor.rank;
    return is_kernel(term, "sum") && term->operand_count == 2 && rank &&
           sheaf_axis_bits(&term->operands[1]->tensor, rank) == 1U << (rank - 1);
}

static fused_reader fuse_reader(const sheaf_term *reader, size_t index) {
    const sheaf_term *logs = reader->operands[index]->storage;
    if (last_size(reader->operands[index]) != last_size(logs))
        return (fused_reader){0};
    if (index == 0 && is_kernel(reader, "pick"))
        return (fused_reader){&pick_op, LABELS + 1, {[LABELS] = reader->operands[1]}, 0};
    if (index == 0 && sums_rows(reader))
        return (fused_reader){&row_sums_op, NORMALIZERS + 1,
                              .workspace = least(last_size(logs), SHEAF_PACE_WORK) * sizeof(float)};
    if (index == 1 && is_kernel(reader, "log_softmax_gradient"))
        return fuse_gradient(reader->operands[0], logs);
    return (fused_reader){0};
}

/* An unpick takes its shape from its own result by now. Any other kernel may ask for the operand's.
 */
static bool needs_operand(const sheaf_term *term, size_t index) {
    return term->operands[index] && (sheaf_term_source(term, index) || !is_kernel(term, "unpick"));
}

static void replace_reader(sheaf_term *reader, size_t index) {
    sheaf_term *logs = reader->operands[index]->storage;
    fused_reader fused = fuse_reader(reader, index);
    fused.operands[LOGITS] = logs->operands[0];
    fused.operands[NORMALIZERS] = logs;
    reader->op = fused.op;
    reader->operand_count = fused.operand_count;
    memcpy(reader->operands, fused.operands, fused.operand_count * sizeof(sheaf_term *));
    reader->workspace = fused.workspace;
    reader->accumulates = fused.op == &gradient_op;
}

sheaf_status sheaf_graph_fuse_softmax(sheaf_graph *graph) {
    sheaf_term *terms = graph->terms, *end = terms + graph->term_count;
    bool *fuses = sheaf_arena_allocate(&graph->arena, graph->term_count, sizeof *fuses);
    if (!fuses)
        return sheaf_no_memory();
    for (sheaf_term *term = terms; term < end; term++) {
        fuses[term - terms] = is_candidate(term);
        for (size_t i = 0; i < term->operand_count; i++)
            if (needs_operand(term, i) && fuses[term->operands[i]->storage - terms])
                fuses[term->operands[i]->storage - terms] = fuse_reader(term, i).op != NULL;
    }
    for (sheaf_term *term = terms; term < end; term++)
        for (size_t i = 0; i < term->operand_count; i++)
            if (needs_operand(term, i) && fuses[term->operands[i]->storage - terms]) {
                replace_reader(term, i);
                break;
            }
    for (sheaf_term *term = terms; term < end; term++) {
        if (!fuses[term - terms])
            continue;
        term->op = &normalizers_op;
        term->count = term->count / last_size(term) * (sizeof(sheaf_normalizer) / sizeof(float));
        term->tensor =
            (sheaf_operand){.dtype = SHEAF_FLOAT32, .rank = 1, .sizes = {(int64_t)term->count}};
    }
    return SHEAF_OK;
}
