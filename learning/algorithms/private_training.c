/* The steps of DP-SGD: see privacy/sgd.h. */

#include "learning/algorithms/local_training.h"
#include "learning/algorithms/statistics.h"
#include "learning/arithmetic.h"
#include "learning/privacy/clipped_sum.h"

enum stream {
    OF_NOISE,
    OF_SAMPLE,
    OF_GAPS,
    OF_SEEDS
};

/* One step's Poisson sample. */
typedef struct sample {
    sheaf_builder *builder;
    const sheaf_private_sgd *sgd;
    sheaf_row_gradients gradients;
    sheaf_node *count; /* of the client's rows, as float64 */
    sheaf_node *key;
} sample;

static sheaf_node *draw(sheaf_builder *builder, sheaf_node *key, enum stream stream) {
    sheaf_node *like =
        SHEAF_APPLY(builder, "broadcast_to", sheaf_build_scalar(builder, SHEAF_FLOAT64, 0),
                    sheaf_build_integer(builder, SHEAF_PICKS_AT_ONCE));
    return SHEAF_APPLY(builder, "secret_uniform_like", sheaf_build_subkey(builder, key, stream),
                       like);
}

/* The next rows that are taken after `last`, some of which may lie past the end. The gaps between
 * them are geometric, so a sample costs what it takes, and not what it leaves. */
static sheaf_node *next_rows(const sample *self, sheaf_node *key, sheaf_node *last) {
    sheaf_builder *builder = self->builder;
    sheaf_node *logs = SHEAF_APPLY(builder, "log1p",
                                   SHEAF_APPLY(builder, "negative", draw(builder, key, OF_GAPS)));
    sheaf_node *skipped = SHEAF_APPLY(
        builder, "floor", sheaf_build_times(builder, 1 / log1p(-self->sgd->sampling_rate), logs));
    return SHEAF_APPLY(builder, "add", last,
                       SHEAF_APPLY(builder, "cumsum", sheaf_build_plus(builder, 1, skipped)));
}

/* A row's seed, for dropout, is drawn as well. If it followed from the row's place, one more row
 * would change the gradients of all those after it. */
static sheaf_node *picks_of(const sample *self, sheaf_node *key, sheaf_node *rows) {
    sheaf_builder *builder = self->builder;
    sheaf_node *seeds = sheaf_build_times(builder, 0x1p53, draw(builder, key, OF_SEEDS));
    sheaf_node *picks = SHEAF_RECORD(builder, {"row", sheaf_build_cast(builder, rows, SHEAF_INT64)},
                                     {"seed", sheaf_build_cast(builder, seeds, SHEAF_INT64)});
    sheaf_node *exists =
        sheaf_build_cast(builder, SHEAF_APPLY(builder, "less", rows, self->count), SHEAF_INT32);
    return SHEAF_APPLY(builder, "sequence_take", SHEAF_APPLY(builder, "sequence_rows", picks),
                       SHEAF_APPLY(builder, "sum", exists));
}

/* (WALK -> WALK), where a WALK is <last=float64, sum>. */
static sheaf_node *define_walk_on(const sample *self, const sheaf_type *type) {
    sheaf_builder *builder = self->builder;
    sheaf_node *walk = sheaf_build_let(builder, "walk", sheaf_build_parameter(builder, type));
    sheaf_node *last = sheaf_build_field(builder, walk, "last");
    sheaf_node *key = SHEAF_APPLY(builder, "secret_split", self->key,
                                  sheaf_build_cast(builder, last, SHEAF_INT64));
    sheaf_node *rows = sheaf_build_let(builder, "rows", next_rows(self, key, last));
    sheaf_node *sum = sheaf_build_clipped_sum(&self->gradients, picks_of(self, key, rows),
                                              sheaf_build_field(builder, walk, "sum"));
    return sheaf_build_function(
        builder, "walk_on",
        SHEAF_RECORD(builder, {"last", SHEAF_APPLY(builder, "max", rows)}, {"sum", sum}));
}

static sheaf_node *sum_over_sample(const sample *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *trainable = sheaf_build_field(builder, self->gradients.weights, "trainable");
    sheaf_node *start =
        SHEAF_RECORD(builder, {"last", sheaf_build_scalar(builder, SHEAF_FLOAT64, -1)},
                     {"sum", SHEAF_APPLY(builder, "zeros_like", trainable)});
    sheaf_node *walk = sheaf_build_parameter(builder, sheaf_node_type(start));
    sheaf_node *goes_on = sheaf_build_lambda(
        builder,
        SHEAF_APPLY(builder, "less", sheaf_build_field(builder, walk, "last"), self->count));
    walk = SHEAF_APPLY(builder, "while_loop", sheaf_build_integer(builder, INT32_MAX), start,
                       goes_on, define_walk_on(self, sheaf_node_type(start)));
    return sheaf_build_field(builder, walk, "sum");
}

/* What stands for a forward pass: it tells nothing of the rows. */
static sheaf_node *blank_pass(const sheaf_task *task, sheaf_node *weights) {
    sheaf_builder *builder = task->builder;
    sheaf_node *one = sheaf_build_scalar(builder, SHEAF_INT64, 1);
    sheaf_node *totals = sheaf_build_with_field(
        builder, sheaf_build_zeros(builder, task->model->totals_type), "examples", one);
    return SHEAF_RECORD(builder, {"examples", one}, {"totals", totals},
                        {"non_trainable", sheaf_build_field(builder, weights, "non_trainable")},
                        {"local", sheaf_build_field(builder, weights, "local")});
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
    self.key = sheaf_build_subkey(builder, key, OF_SAMPLE);
    self.gradients.weights = weights;
    double deviation = self.sgd->gaussian.noise_multiplier * self.sgd->clip;
    sheaf_node *sum = sheaf_build_let(builder, "clipped_sum", sum_over_sample(&self));
    sheaf_node *gradient = sheaf_build_noisy_mean(
        builder, sum, sheaf_build_subkey(builder, key, OF_NOISE),
        sheaf_build_scalar(builder, SHEAF_FLOAT64, deviation),
        sheaf_build_scalar(builder, SHEAF_FLOAT64, (double)training->local_config->batch_size));
    return sheaf_build_function(builder, "step_privately",
                                sheaf_build_local_training_step(training, progress,
                                                                blank_pass(training->task, weights),
                                                                gradient));
}

/* Those of personal layers count too. */
static bool has_statistics(const sheaf_local_training *training) {
    sheaf_task task = *training->task;
    task.config = &(sheaf_train_config){0};
    sheaf_node *statistics = sheaf_build_statistics(&task, training->weights);
    return statistics && statistics->type->leaf_count;
}

sheaf_node *sheaf_build_private_local_training(const sheaf_local_training *training,
                                               const sheaf_private_sgd *sgd) {
    const sheaf_task *task = training->task;
    sheaf_builder *builder = task->builder;
    if (has_statistics(training))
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
    sheaf_node *count = SHEAF_APPLY(builder, "size", columns[0], sheaf_build_integer(builder, 0));
    sample self = {
        .builder = builder,
        .sgd = sgd,
        .gradients = {&task->nodes, .rows = rows, .clip = sgd->clip},
        .count = sheaf_build_cast(builder, count, SHEAF_FLOAT64),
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
