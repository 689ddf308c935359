/* Clips each row's gradient, and adds them up.
 *
 * The model sees one row at a time, so no model can let one row reach another's gradient, not even
 * through rounding. Large tensors of that gradient stay in factors. Multiplying those out rounds by
 * an amount that follows the size of the terms, and not that of their sum. So the row's norm is
 * taken to be larger by a bound on that. If its terms cancel so far that the bound matters, the row
 * is deferred: it adds zeros, and then its gradient is formed whole and clipped as it stands. */
#include "learning/privacy/clipped_sum.h"

#include <math.h>

#include "learning/privacy/factors.h"
#include "learning/privacy/gaussian.h"

#define MOST_ROUNDING 0x1p-12 /* as a share of the norm, or of the clip if that is larger */
#define MOST_UNSCALED 0x1p100 /* times the clip; an underflow loses at most 2^-150 */

enum {
    MOST_HELD_ELEMENTS = 1U << 19 /* of the rows that are added up together */
};

/* One row's gradient. */
typedef struct row {
    const sheaf_row_gradients *gradients;
    sheaf_builder *builder;
    sheaf_node *pick; /* <row, seed, place> */
    size_t count;
    sheaf_factors *tensors;
    bool has_factors;
} row;

/* The gradient at one pick, in the open function's own nodes. */
static sheaf_node *inline_gradient(const sheaf_row_gradients *self, sheaf_node *pick) {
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

/* It has no tensors if the builder has failed. */
static row row_at(const sheaf_row_gradients *gradients, sheaf_node *pick, bool may_factor) {
    row self = {gradients, gradients->model->builder, .pick = pick};
    sheaf_node *gradient = inline_gradient(gradients, pick);
    sheaf_node **leaves = sheaf_build_leaves(self.builder, gradient);
    if (!leaves)
        return self;
    size_t count = gradient->type->leaf_count;
    self.tensors = may_factor ? sheaf_find_factors(self.builder, gradient)
                              : sheaf_builder_allocate(self.builder, count, sizeof *self.tensors);
    self.count = self.tensors ? count : 0;
    for (size_t i = 0; i < self.count; i++) {
        if (!may_factor)
            self.tensors[i] = (sheaf_factors){.whole = leaves[i]};
        self.has_factors |= !self.tensors[i].whole;
    }
    return self;
}

static void add_to(sheaf_builder *builder, sheaf_node **total, sheaf_node *term) {
    if (term)
        *total = SHEAF_APPLY(builder, "add", *total, term);
}

/* CLIPPED = <tensors, place, deferred=int32>, with the scaled factors of each tensor. */
static sheaf_node *clip_row(const row *self) {
    sheaf_builder *builder = self->builder;
    sheaf_node *zero = sheaf_build_scalar(builder, SHEAF_FLOAT64, 0);
    sheaf_node *clip = sheaf_build_scalar(builder, SHEAF_FLOAT64, self->gradients->clip);
    sheaf_factor_norms all = {zero, zero, zero};
    for (size_t i = 0; i < self->count; i++) {
        sheaf_factor_norms own = sheaf_build_factor_norms(builder, &self->tensors[i]);
        add_to(builder, &all.squares, own.squares);
        add_to(builder, &all.rounding, own.rounding);
        add_to(builder, &all.unscaled, own.unscaled);
    }
    sheaf_node *norm =
        SHEAF_FORMULA(builder, "x: let norm = sqrt(maximum(x, 0)) in norm", all.squares);
    sheaf_node *rounding =
        SHEAF_FORMULA(builder, "x: let rounding = sqrt(x) in rounding", all.rounding);
    sheaf_node *deferred =
        SHEAF_FORMULA(builder,
                      "norm, bound, rounding, share, unscaled, most:"
                      "  logical_or(greater(rounding, share * maximum(norm, bound)),"
                      "             greater(sqrt(unscaled), most * bound))",
                      norm, clip, rounding, MOST_ROUNDING, all.unscaled, MOST_UNSCALED);
    sheaf_node *scale =
        sheaf_build_private_factor(builder, SHEAF_APPLY(builder, "add", norm, rounding), clip);
    scale = SHEAF_FORMULA(builder, "deferred, x: let scale = where(deferred, 0, x) in scale",
                          deferred, scale);
    sheaf_node **scaled = sheaf_builder_allocate(builder, self->count, sizeof *scaled);
    if (!scaled)
        return NULL;
    for (size_t i = 0; i < self->count; i++)
        scaled[i] = sheaf_build_scaled_factors(builder, &self->tensors[i], scale);
    return SHEAF_FORMULA(
        builder, "x, pick, deferred: <tensors=x, place=pick.place, deferred=cast(deferred, int32)>",
        sheaf_build_tuple(builder, self->count, scaled), self->pick, deferred);
}

/* TOTAL plus one CLIPPED, or a batch of them. TOTAL = <sum, deferred=int32[n]>. */
static sheaf_node *add_clipped(const row *self, sheaf_node *total, sheaf_node *clipped) {
    sheaf_builder *builder = self->builder;
    sheaf_node *sum = sheaf_build_field(builder, total, "sum");
    sheaf_node *tensors = sheaf_build_field(builder, clipped, "tensors");
    sheaf_node **sums = sheaf_build_leaves(builder, sum);
    if (!sums)
        return NULL;
    for (size_t i = 0; i < self->count; i++)
        sums[i] = sheaf_build_factors_added(builder, &self->tensors[i], sums[i],
                                            sheaf_build_item(builder, tensors, i));
    return SHEAF_FORMULA(
        builder,
        "sums, total, x: <sum=sums, deferred=scatter_add(total.deferred, x.place, x.deferred)>",
        sheaf_build_packed(builder, sum->type, sums), total, clipped);
}

/* Each row goes into the total as it is made, so nothing is copied. */
static sheaf_node *add_one_by_one(const sheaf_row_gradients *gradients, sheaf_node *picks,
                                  sheaf_node *total, bool may_factor) {
    sheaf_builder *builder = gradients->model->builder;
    if (!picks || !total)
        return NULL;
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, total->type, picks->type->element, pair);
    row self = row_at(gradients, pair[1], may_factor);
    sheaf_node *add = sheaf_build_function(builder, may_factor ? "add_row" : "add_whole_row",
                                           add_clipped(&self, pair[0], clip_row(&self)));
    return SHEAF_APPLY(builder, "sequence_reduce", picks, total, add);
}

/* The rows are copied into batches, so that one product adds all the factors of a batch. */
static sheaf_node *add_in_batches(const row *self, sheaf_node *clipped, sheaf_node *total,
                                  int64_t size) {
    sheaf_builder *builder = self->builder;
    sheaf_node *batches =
        SHEAF_APPLY(builder, "sequence_batch", clipped, sheaf_build_integer(builder, size));
    if (!batches)
        return NULL;
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, total->type, batches->type->element, pair);
    sheaf_node *add =
        sheaf_build_function(builder, "add_rows", add_clipped(self, pair[0], pair[1]));
    return SHEAF_APPLY(builder, "sequence_reduce", batches, total, add);
}

/* A batch saves passes over the tensors that are in factors, but costs copies of what it holds. */
static int64_t batch_size(const row *self) {
    enum {
        COPIES = 6
    };
    double held = 1, saved = 0;
    for (const sheaf_factors *next = self->tensors; next < self->tensors + self->count; next++) {
        double rows = (double)next->rows, columns = (double)next->columns, whole = !!next->whole;
        for (size_t axis = 0; next->whole && axis < next->whole->type->tensor.rank; axis++)
            whole *= fabs((double)next->whole->type->tensor.sizes[axis]);
        held += whole + (double)next->depth * (rows + columns) + (double)next->count * columns;
        saved += next->depth ? rows * columns : 0;
    }
    return saved > COPIES * held ? (int64_t)(MOST_HELD_ELEMENTS / held) : 1;
}

sheaf_node *sheaf_build_clipped_sum(const sheaf_row_gradients *gradients, sheaf_node *picks,
                                    sheaf_node *count, sheaf_node *sum) {
    sheaf_builder *builder = gradients->model->builder;
    if (!picks)
        return NULL;
    sheaf_node *places = SHEAF_FORMULA(builder, "n: arange(n)",
                                       sheaf_field_type(picks->type, "row")->tensor.sizes[0]);
    picks = SHEAF_FORMULA(
        builder,
        "p, places, n: sequence_take(sequence_rows(<row=p.row, seed=p.seed, place=places>), n)",
        picks, places, count);
    sheaf_node *total =
        SHEAF_FORMULA(builder, "x, places: <sum=x, deferred=zeros_like(places)>", sum, places);
    if (!total)
        return NULL;
    row self = row_at(gradients, sheaf_build_parameter(builder, picks->type->element), true);
    sheaf_node *clip = sheaf_build_function(builder, "clip_row", clip_row(&self));
    int64_t size = batch_size(&self);
    total = size > 1 ? add_in_batches(&self, SHEAF_APPLY(builder, "sequence_map", clip, picks),
                                      total, size)
                     : add_one_by_one(gradients, picks, total, true);
    if (total && self.has_factors) {
        sheaf_node *flags = sheaf_build_field(builder, total, "deferred");
        sheaf_node *pick = sheaf_build_parameter(builder, picks->type->element);
        sheaf_node *is_deferred = sheaf_build_lambda(
            builder,
            SHEAF_FORMULA(builder, "x, pick: greater(gather(x, pick.place), 0)", flags, pick));
        total = add_one_by_one(
            gradients, SHEAF_APPLY(builder, "sequence_filter", is_deferred, picks), total, false);
    }
    return sheaf_build_field(builder, total, "sum");
}
