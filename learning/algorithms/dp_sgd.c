/* DP-SGD, the job's `client.dp`, which protects one row of one client. Each step takes a Poisson
 * sample of the rows, clips each row's gradient, and adds noise to their sum.
 *
 * Nothing here depends on how many rows a client has, since that count is not public: neither the
 * sampling rate, the number of steps, the denominator, nor the client's weight in the mean.
 *
 * The model sees one row at a time, so no model can let one row reach another's gradient. That is
 * affordable because the gradient of a dense kernel is then an outer product. It is never formed:
 * its norm is that of the two factors, and those of many rows go into one matrix product. */
#include "computations/op.h"
#include "learning/algorithms/client_update.h"
#include "learning/algorithms/local_training.h"
#include "learning/arithmetic.h"

enum {
    PICKS_AT_ONCE = 32,           /* rows that are sampled together */
    MOST_OPERANDS = 8,            /* of an op whose shape is followed */
    MOST_HELD_ELEMENTS = 1U << 19 /* of the rows that are added up together */
};

typedef struct row_gradients {
    const sheaf_model_nodes *model;
    sheaf_node *weights;
    sheaf_node *rows; /* a batch that has them all */
    double clip;
} row_gradients;

static bool is_op(const sheaf_node *node, const char *name) {
    return node->form == SHEAF_FORM_OP && node->detail.op == sheaf_op_named(name);
}

static void narrow_shape(const sheaf_node *node, sheaf_operand *shapes) {
    if (node->form == SHEAF_FORM_WIDENING)
        shapes[node->position] = shapes[node->operands[0]->position];
    if (node->form != SHEAF_FORM_OP || node->operand_count > MOST_OPERANDS)
        return;
    sheaf_operand operands[MOST_OPERANDS], result;
    for (size_t i = 0; i < node->operand_count; i++)
        operands[i] = shapes[node->operands[i]->position];
    sheaf_status failure = sheaf_op_infer(node->detail.op, node->operand_count, operands, &result);
    if (!failure)
        shapes[node->position] = result;
    sheaf_release(failure);
}

/* The shapes of the open function's tensors, by position. Their types keep the `?` that the model
 * was built with, but its batch is now known to have one row. */
static const sheaf_operand *find_shapes(sheaf_builder *builder) {
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(builder, &count);
    sheaf_operand *shapes = sheaf_builder_allocate(builder, count, sizeof *shapes);
    for (size_t i = 0; shapes && i < count; i++) {
        if (nodes[i]->type->kind != SHEAF_TENSOR)
            continue;
        shapes[i] = sheaf_operand_of_node(nodes[i]);
        narrow_shape(nodes[i], shapes);
    }
    return shapes;
}

/* One tensor of a gradient: `scaled` itself, or the outer product of the two. */
typedef struct term {
    sheaf_node *left, *scaled;
} term;

static term term_of(sheaf_builder *builder, sheaf_node *tensor, const sheaf_operand *shapes) {
    const sheaf_node *product = tensor;
    while (product->form == SHEAF_FORM_WIDENING || is_op(product, "same_shape"))
        product = product->operands[0];
    if (!is_op(product, "matmul_transpose_a") || tensor->type->tensor.rank != 2 ||
        shapes[product->operands[0]->position].sizes[0] != 1)
        return (term){.scaled = tensor};
    sheaf_node *vectors[2];
    for (size_t i = 0; i < SHEAF_COUNT(vectors); i++)
        vectors[i] = SHEAF_APPLY(builder, "reshape", product->operands[i],
                                 sheaf_build_sizes(builder, 1, &tensor->type->tensor.sizes[i]));
    return (term){vectors[0], vectors[1]};
}

static sheaf_node *norm_of(sheaf_builder *builder, const term *terms, size_t count) {
    sheaf_node *total = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    for (const term *next = terms; next < terms + count; next++) {
        sheaf_node *squares = sheaf_build_sum_of_squares(builder, next->scaled);
        if (next->left)
            squares = SHEAF_APPLY(builder, "multiply", squares,
                                  sheaf_build_sum_of_squares(builder, next->left));
        total = SHEAF_APPLY(builder, "add", total, squares);
    }
    return sheaf_build_let(builder, "norm", SHEAF_APPLY(builder, "sqrt", total));
}

/* The gradient at one pick, in the open function's own nodes. */
static sheaf_node *inline_gradient(const row_gradients *self, sheaf_node *pick) {
    sheaf_builder *builder = self->model->builder;
    sheaf_node *given = sheaf_open_forward(builder, self->model->model);
    sheaf_node *gradient = sheaf_build_lambda(
        builder,
        sheaf_build_model_gradient(self->model, sheaf_build_field(builder, given, "weights"),
                                   sheaf_build_field(builder, given, "batch"),
                                   sheaf_build_field(builder, given, "seed")));
    sheaf_node *index = SHEAF_FORMULA(builder, "pick: expand_dims(pick.row, 0)", pick);
    sheaf_node **columns = sheaf_build_leaves(builder, self->rows);
    if (!columns)
        return NULL;
    for (size_t i = 0; i < self->rows->type->leaf_count; i++)
        columns[i] = SHEAF_APPLY(builder, "gather", columns[i], index);
    sheaf_node *batch = sheaf_build_packed(builder, self->rows->type, columns);
    return sheaf_build_inlined(
        builder, gradient,
        SHEAF_TUPLE(builder, self->weights, batch, sheaf_build_field(builder, pick, "seed")));
}

/* (pick -> TERMS), which has a tensor or a pair for each tensor of the clipped gradient. */
static sheaf_node *define_clip_row(const row_gradients *self, const sheaf_type *pick_type) {
    sheaf_builder *builder = self->model->builder;
    sheaf_node *gradient = inline_gradient(self, sheaf_build_parameter(builder, pick_type));
    sheaf_node **leaves = sheaf_build_leaves(builder, gradient);
    if (!leaves)
        return NULL;
    size_t count = gradient->type->leaf_count;
    const sheaf_operand *shapes = find_shapes(builder);
    term *terms = sheaf_builder_allocate(builder, count, sizeof *terms);
    if (!shapes || !terms)
        return NULL;
    for (size_t i = 0; i < count; i++)
        terms[i] = term_of(builder, leaves[i], shapes);
    sheaf_node *factor =
        sheaf_build_private_factor(builder, norm_of(builder, terms, count),
                                   sheaf_build_scalar(builder, SHEAF_FLOAT64, self->clip));
    for (size_t i = 0; i < count; i++) {
        leaves[i] = sheaf_build_with_scalar(builder, "multiply", terms[i].scaled, factor);
        if (terms[i].left)
            leaves[i] = SHEAF_TUPLE(builder, terms[i].left, leaves[i]);
    }
    return sheaf_build_function(builder, "clip_row",
                                SHEAF_FORMULA(builder,
                                              "factor, terms: where(greater(factor, 0), terms, 0)",
                                              factor, sheaf_build_tuple(builder, count, leaves)));
}

/* (sum, the TERMS of some rows -> sum) */
static sheaf_node *define_add_rows(sheaf_builder *builder, const sheaf_type *sum_type,
                                   const sheaf_type *terms_type) {
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, sum_type, terms_type, pair);
    sheaf_node **sums = sheaf_build_leaves(builder, pair[0]);
    for (size_t i = 0; sums && i < sum_type->leaf_count; i++) {
        const char *formula = terms_type->fields.types[i]->kind == SHEAF_STRUCT
                                  ? "total, terms: total + matmul_transpose_a(terms[0], terms[1])"
                                  : "total, terms: total + sum(terms, 0)";
        sums[i] = SHEAF_FORMULA(builder, formula, sums[i], sheaf_build_item(builder, pair[1], i));
    }
    return sheaf_build_function(builder, "add_rows",
                                sums ? sheaf_build_packed(builder, sum_type, sums) : NULL);
}

static int64_t rows_at_once(const sheaf_type *terms) {
    double elements = 1;
    for (size_t i = 0; i < terms->fields.count; i++) {
        const sheaf_type *tensor = terms->fields.types[i];
        double count = 1;
        for (size_t axis = 0; tensor->kind == SHEAF_TENSOR && axis < tensor->tensor.rank; axis++)
            count *= (double)tensor->tensor.sizes[axis];
        elements += count;
    }
    return (int64_t)fmax(1, fmin(PICKS_AT_ONCE, MOST_HELD_ELEMENTS / elements));
}

/* `sum` plus the clipped gradients of `picks`, a sequence of <row=int64, seed=int64>. A gradient
 * that is not finite counts as zeros. */
static sheaf_node *add_clipped_gradients(const row_gradients *gradients, sheaf_node *picks,
                                         sheaf_node *sum) {
    sheaf_builder *builder = gradients->model->builder;
    sheaf_node *clip_row = picks ? define_clip_row(gradients, picks->type->element) : NULL;
    if (!clip_row)
        return NULL;
    sheaf_node *batches = SHEAF_APPLY(
        builder, "sequence_batch", SHEAF_APPLY(builder, "sequence_map", clip_row, picks),
        sheaf_build_integer(builder, rows_at_once(sheaf_result_type(clip_row))));
    if (!batches)
        return NULL;
    return SHEAF_APPLY(builder, "sequence_reduce", batches, sum,
                       define_add_rows(builder, sum->type, batches->type->element));
}

enum stream {
    NOISE_STREAM,
    SAMPLE_STREAM,
    GAPS_STREAM,
    SEEDS_STREAM
};

/* One step's Poisson sample. */
typedef struct sample {
    sheaf_builder *builder;
    const sheaf_private_sgd *sgd;
    row_gradients gradients;
    sheaf_node *count; /* of the client's rows, as float64 */
    sheaf_node *key;
} sample;

/* A uniform float64 for each of the next picks. */
static sheaf_node *draw(sheaf_builder *builder, sheaf_node *key, enum stream stream) {
    return SHEAF_FORMULA(builder,
                         "key, n: secret_uniform_like(key, broadcast_to(zeros(float64), n))",
                         sheaf_build_subkey(builder, key, stream), PICKS_AT_ONCE);
}

/* The next rows that are taken after `last`, some of which may lie past the end. The gaps between
 * them are geometric, so the cost follows the size of the sample, and not the client's count of
 * rows. */
static sheaf_node *next_rows(const sample *self, sheaf_node *key, sheaf_node *last) {
    sheaf_builder *builder = self->builder;
    return SHEAF_FORMULA(builder, "last, u, scale: last + cumsum(floor(scale * log1p(-u)) + 1)",
                         last, draw(builder, key, GAPS_STREAM),
                         1 / log1p(-self->sgd->sampling_rate));
}

/* A row's seed, for dropout, is drawn as well. If it followed from the row's place, one more row
 * would change the gradients of all those after it. */
static sheaf_node *picks_of(const sample *self, sheaf_node *key, sheaf_node *rows) {
    sheaf_builder *builder = self->builder;
    sheaf_node *picks = SHEAF_FORMULA(
        builder, "rows, u, scale: <row=cast(rows, int64), seed=cast(scale * u, int64)>", rows,
        draw(builder, key, SEEDS_STREAM), 0x1p53);
    return SHEAF_FORMULA(
        builder,
        "picks, rows, n: sequence_take(sequence_rows(picks), sum(cast(less(rows, n), int32)))",
        picks, rows, self->count);
}

/* (WALK -> WALK), which adds the gradients of the next picks. WALK = <last=float64, sum>, where
 * `last` is the last row picked. */
static sheaf_node *define_walk_on(const sample *self, const sheaf_type *type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *walk = sheaf_build_let(builder, "walk", sheaf_build_parameter(builder, type));
    sheaf_node *last = sheaf_build_field(builder, walk, "last");
    sheaf_node *key =
        SHEAF_FORMULA(builder, "key, last: secret_split(key, cast(last, int64))", self->key, last);
    sheaf_node *rows = sheaf_build_let(builder, "rows", next_rows(self, key, last));
    sheaf_node *sum = add_clipped_gradients(&self->gradients, picks_of(self, key, rows),
                                            sheaf_build_field(builder, walk, "sum"));
    return sheaf_build_function(
        builder, "walk_on",
        SHEAF_RECORD(builder, {"last", SHEAF_APPLY(builder, "max", rows)}, {"sum", sum}));
}

static sheaf_node *sum_over_sample(const sample *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *start =
        SHEAF_FORMULA(builder, "w: <last=const(float64, -1), sum=zeros_like(w.trainable)>",
                      self->gradients.weights);
    sheaf_node *walk = sheaf_build_parameter(builder, sheaf_node_type(start));
    sheaf_node *goes_on = sheaf_build_lambda(
        builder, SHEAF_FORMULA(builder, "walk, n: less(walk.last, n)", walk, self->count));
    walk = SHEAF_APPLY(builder, "while_loop", sheaf_build_integer(builder, INT32_MAX), start,
                       goes_on, define_walk_on(self, sheaf_node_type(start)));
    return sheaf_build_field(builder, walk, "sum");
}

/* A stand-in for the result of a forward pass, which reveals nothing about the rows. */
static sheaf_node *blank_pass(const sheaf_task *task, sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    sheaf_node *one = sheaf_build_scalar(builder, SHEAF_INT64, 1);
    sheaf_node *totals = sheaf_build_with_field(
        builder, sheaf_build_zeros(builder, task->model->totals_type), "examples", one);
    return SHEAF_FORMULA(
        builder,
        "n, totals, w: <examples=n, totals=totals, non_trainable=w.non_trainable, local=w.local>",
        one, totals, weights);
}

/* (progress, step -> progress). The sample comes with the key of all the client's steps. */
static sheaf_node *define_step(const sheaf_local_training *training, sample self,
                               const sheaf_type *type) {
    sheaf_builder *builder = self.builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"progress", type},
                                         {"step", sheaf_scalar_type(builder, SHEAF_INT32)});
    sheaf_node *progress = sheaf_build_field(builder, given, "progress");
    sheaf_node *weights = sheaf_build_field(builder, progress, "weights");
    sheaf_node *key =
        SHEAF_APPLY(builder, "secret_split", self.key, sheaf_build_field(builder, given, "step"));
    self.key = sheaf_build_subkey(builder, key, SAMPLE_STREAM);
    self.gradients.weights = weights;
    double deviation = self.sgd->gaussian.noise_multiplier * self.sgd->clip;
    sheaf_node *sum = sheaf_build_let(builder, "clipped_sum", sum_over_sample(&self));
    sheaf_node *gradient = sheaf_build_noisy_mean(
        builder, sum, sheaf_build_subkey(builder, key, NOISE_STREAM),
        sheaf_build_scalar(builder, SHEAF_FLOAT64, deviation),
        sheaf_build_scalar(builder, SHEAF_FLOAT64, (double)training->local_config->batch_size));
    return sheaf_build_function(builder, "step_privately",
                                sheaf_build_local_training_step(training, progress,
                                                                blank_pass(training->task, weights),
                                                                gradient));
}

sheaf_node *sheaf_build_private_local_training(const sheaf_local_training *training,
                                               const sheaf_private_sgd *sgd) {
    const sheaf_task *task = training->task;
    sheaf_builder *builder = task->builder;
    sheaf_node *statistics = sheaf_build_statistics(task, SHEAF_EVERY_TENSOR, training->weights);
    if (statistics && statistics->type->leaf_count)
        return sheaf_builder_fail(
            builder, sheaf_json_fail(sgd->gaussian.place,
                                     "the model's statistics, such as those of "
                                     "batch_normalization, would learn from rows without noise; "
                                     "use group_normalization or layer_normalization"));
    sheaf_node *rows =
        sheaf_build_let(builder, "all_rows", sheaf_build_stacked(builder, training->examples));
    sheaf_node **columns = sheaf_build_leaves(builder, rows);
    if (!columns)
        return NULL;
    sample self = {
        .builder = builder,
        .sgd = sgd,
        .gradients = {&task->nodes, .rows = rows, .clip = sgd->clip},
        .count = SHEAF_FORMULA(builder, "x: cast(size(x, 0), float64)", columns[0]),
        .key = sheaf_build_key(builder, &sgd->gaussian, training->seed),
    };
    sheaf_node *start =
        sheaf_build_let(builder, "start", sheaf_build_local_training_start(training));
    sheaf_node *step = define_step(training, self, sheaf_node_type(start));
    return sheaf_build_let(builder, "progress",
                           SHEAF_APPLY(builder, "iterate",
                                       sheaf_build_integer(builder, (int64_t)sgd->steps), start,
                                       step));
}
