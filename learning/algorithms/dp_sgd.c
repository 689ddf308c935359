/* DP-SGD, the job's `client.dp`, which protects one row of one client. Each step takes a Poisson
 * sample of the rows, clips each row's gradient, and adds noise to their sum.
 *
 * Nothing here depends on how many rows a client has, since that count is not public: neither the
 * sampling rate, the number of steps, the denominator, nor the client's weight in the mean. */
#include "learning/algorithms/client_update.h"
#include "learning/algorithms/local_training.h"
#include "learning/privacy/clipped_sum.h"

enum {
    PICKS_AT_ONCE = 32 /* rows that are sampled together */
};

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
    sheaf_row_gradients gradients;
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
    return SHEAF_FORMULA(builder,
                         "rows, u, scale: <row=cast(rows, int64), seed=cast(scale * u, int64)>",
                         rows, draw(builder, key, SEEDS_STREAM), 0x1p53);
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
    sheaf_node *count =
        SHEAF_FORMULA(builder, "rows, n: sum(cast(less(rows, n), int32))", rows, self->count);
    sheaf_node *sum = sheaf_build_clipped_sum(&self->gradients, picks_of(self, key, rows), count,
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
