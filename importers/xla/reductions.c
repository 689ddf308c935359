/* Reductions of axes and of windows. A computation that Sheaf has an op for becomes that op. Any
 * other is applied to whole tensors, a logarithmic number of times. */
#include <math.h>
#include <string.h>

#include "computations/patterns/pattern.h"
#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

static xla_group sliced(sheaf_lowering *call, xla_group group, size_t axis, int64_t start,
                        int64_t size, int64_t stride) {
    group = sheaf_xla_copy(call, group);
    for (size_t i = 0; i < group.count; i++)
        group.at[i] = sheaf_fixed_slice_axis(call, group.at[i], axis, start, size, stride);
    return group;
}

/* The operands, and the scalars that each starts from. */
static bool read_operands(sheaf_lowering *call, xla_group *inputs, xla_group *initials) {
    *inputs = sheaf_xla_inputs(call, 0, call->count / 2);
    *initials = sheaf_xla_inputs(call, call->count / 2, call->count / 2);
    return sheaf_xla_expect(call, call->count % 2 == 0 && !rank_of(call->in[call->count - 1]),
                            "an initial scalar for each operand");
}

static bool starts_from(const sheaf_lowering *call, size_t index, double wanted) {
    double found;
    return sheaf_constant_of(call->in[call->count / 2 + index], &found) && found == wanted;
}

typedef struct monoid {
    const char *opcode, *reduction;
    unsigned families;
    double identity;
} monoid;

static const monoid *find_monoid(const sheaf_lowering *call) {
    static const monoid all[] = {
        {"add", "sum", SHEAF_NUMBERS, 0},
        {"multiply", "prod", SHEAF_NUMBERS, 1},
        {"maximum", "max", SHEAF_NUMBERS | SHEAF_BOOLEANS, -INFINITY},
        {"minimum", "min", SHEAF_NUMBERS | SHEAF_BOOLEANS, INFINITY},
        {"and", "all", SHEAF_BOOLEANS, 1},
        {"or", "any", SHEAF_BOOLEANS, 0},
    };
    for (size_t i = 0; call->count == 2 && i < SHEAF_COUNT(all); i++)
        if (is_in(call->in[0], all[i].families) && sheaf_xla_combines_by(call, all[i].opcode))
            return &all[i];
    return NULL;
}

static sheaf_node *finish(sheaf_lowering *call, xla_group initials, xla_group totals) {
    const monoid *known = find_monoid(call);
    bool is_whole = known && starts_from(call, 0, known->identity);
    return sheaf_xla_result(call, is_whole ? totals : sheaf_xla_combine(call, initials, totals));
}

/* Reduces what `x` is a transpose of, and transposes the smaller result. */
static sheaf_node *reduce_by(sheaf_lowering *call, const char *op, sheaf_node *x, sheaf_dims axes) {
    sheaf_dims order, kept = sheaf_dims_of_bits(~sheaf_dims_bits(axes), rank_of(x));
    sheaf_dims sizes = sizes_of(x);
    if (sheaf_dims_product(sheaf_dims_pick(sizes, axes)) == 1)
        return sheaf_fixed_reshape(call, x, sheaf_dims_pick(sizes, kept));
    x = sheaf_fixed_untranspose(x, &order);
    unsigned reduced = sheaf_dims_bits(sheaf_dims_pick(order, axes));
    kept = sheaf_dims_pick(order, kept);
    for (size_t i = 0; i < kept.count; i++)
        kept.at[i] -= __builtin_popcount(reduced & ((1U << kept.at[i]) - 1));
    return sheaf_fixed_transpose(
        call, APPLY(call, op, x, listed(call, sheaf_dims_of_bits(reduced, sizes.count))), kept);
}

#define ARGUMENT_OF(BETTER)                                                                        \
    "tuple(select(or(" BETTER "(0,2),NE(0,0)),0,2),"                                               \
    "select(or(or(" BETTER "(0,2),NE(0,0)),and(EQ(0,2),LT(1,3))),1,3))"

/* JAX's argmax and argmin, which start from a value that every other is as good as. */
static sheaf_node *find_position(sheaf_lowering *call, sheaf_dims axes) {
    const xla_instruction *it = instruction_of(call), *indices = it->operands[1];
    bool is_max = !strcmp(it->callees[0]->formula, ARGUMENT_OF("GT"));
    if (call->count != 4 || axes.count != 1 ||
        (!is_max && strcmp(it->callees[0]->formula, ARGUMENT_OF("LT")) != 0))
        return NULL;
    sheaf_node *x = call->in[0];
    size_t axis = (size_t)axes.at[0];
    sheaf_node *iota =
        sheaf_fixed_iota(call, dtype_of(call->in[1]), size_of(x, axis), axis, rank_of(x));
    if (!starts_from(call, 0, is_max ? -INFINITY : INFINITY) || !starts_from(call, 1, 0) ||
        sheaf_dtypes[indices->held->tensor.dtype].size < sizeof(int32_t) ||
        sheaf_fixed_broadcast(call, iota, sizes_of(x)) != call->in[1])
        return NULL;
    sheaf_node *position = APPLY(call, is_max ? "argmax" : "argmin", x, number(call, axes.at[0]));
    return SHEAF_TUPLE(call->builder, reduce_by(call, is_max ? "max" : "min", x, axes),
                       cast(call, position, dtype_of(iota)));
}

/* Combines neighbours along the first axis until one is left, so their order is kept. */
static xla_group reduce_in_pairs(sheaf_lowering *call, xla_group rows, int64_t count) {
    for (; count > 1; count -= count / 2) {
        xla_group odd = sliced(call, rows, 0, count - 1, 1, 1);
        rows = sheaf_xla_combine(call, sliced(call, rows, 0, 0, count / 2, 2),
                                 sliced(call, rows, 0, 1, count / 2, 2));
        for (size_t i = 0; count % 2 && i < rows.count; i++)
            rows.at[i] = APPLY(call, "concatenate", rows.at[i], odd.at[i], number(call, 0));
    }
    return rows;
}

static sheaf_node *lower_reduce(sheaf_lowering *call) {
    xla_group inputs, initials;
    sheaf_dims sizes = sizes_of(call->in[0]);
    unsigned bits = sheaf_dims_bits(AXES(call, message_of(call), dimensions, sizes.count));
    sheaf_dims axes = sheaf_dims_of_bits(bits, sizes.count),
               kept = sheaf_dims_of_bits(~bits, sizes.count);
    if (!read_operands(call, &inputs, &initials))
        return NULL;
    int64_t count = sheaf_dims_product(sheaf_dims_pick(sizes, axes));
    sheaf_dims left = sheaf_dims_pick(sizes, kept);
    if (!sheaf_dims_product(sizes)) {
        for (size_t i = 0; i < initials.count; i++)
            initials.at[i] = sheaf_fixed_broadcast(call, initials.at[i], left);
        return sheaf_xla_result(call, initials);
    }
    if (find_monoid(call)) {
        inputs.at[0] = reduce_by(call, find_monoid(call)->reduction, inputs.at[0], axes);
        return finish(call, initials, inputs);
    }
    sheaf_node *position = find_position(call, axes);
    if (position)
        return position;
    for (size_t i = 0; i < inputs.count; i++)
        inputs.at[i] = sheaf_fixed_reshape(
            call, sheaf_fixed_transpose(call, inputs.at[i], sheaf_dims_join(call, axes, kept)),
            DIMS(count, sheaf_dims_product(left)));
    inputs = reduce_in_pairs(call, inputs, count);
    for (size_t i = 0; i < inputs.count; i++)
        inputs.at[i] = sheaf_fixed_reshape(call, inputs.at[i], left);
    return finish(call, initials, inputs);
}

/* Windows. */

typedef struct windows {
    sheaf_sliding axes[SHEAF_MAX_RANK];
    sheaf_dims sizes, counts; /* of the operand, and of the windows on it */
    sheaf_dims moving;        /* the axes on which a window is more than each element by itself */
} windows;

static bool read_windows(sheaf_lowering *call, windows *self) {
    *self = (windows){.sizes = sizes_of(call->in[0])};
    if (!sheaf_xla_window(call, self->sizes.count, self->axes))
        return false;
    for (size_t i = 0; i < self->sizes.count; i++) {
        sheaf_sliding axis = self->axes[i];
        sheaf_dims_add(call, &self->counts, sheaf_sliding_count(axis, self->sizes.at[i]));
        if (axis.taps > 1 || axis.stride > 1 || axis.spread > 1 || axis.before || axis.after)
            sheaf_dims_add(call, &self->moving, (int64_t)i);
    }
    return true;
}

/* Windows that a pooling op takes: on one or two axes, of images in this order. */
typedef struct pooling {
    sheaf_dims order;
    size_t first; /* of the moving axes in that order */
    sheaf_node *window, *strides, *padding;
} pooling;

static bool find_pooling(sheaf_lowering *call, const windows *all, pooling *out) {
    size_t count = all->moving.count, rank = all->sizes.count;
    if (count < 1 || count > 2 || !is_in(call->in[0], SHEAF_FLOATS) ||
        !sheaf_dims_product(all->sizes))
        return false;
    sheaf_sliding plane[2] = {SHEAF_NO_SLIDING, SHEAF_NO_SLIDING};
    for (size_t i = 0; i < count; i++) {
        sheaf_sliding axis = plane[2 - count + i] = all->axes[all->moving.at[i]];
        if (axis.spread > 1 || axis.dilation > 1 || (uint64_t)axis.before >= (uint64_t)axis.taps ||
            (uint64_t)axis.after >= (uint64_t)axis.taps)
            return false;
    }
    sheaf_dims rest = sheaf_dims_of_bits(~sheaf_dims_bits(all->moving), rank);
    out->first = all->moving.at[0] > 0;
    out->order = sheaf_dims_join(
        call, sheaf_dims_join(call, sheaf_dims_part(rest, 0, out->first), all->moving),
        sheaf_dims_part(rest, out->first, rank));
    out->window = listed(call, DIMS(plane[0].taps, plane[1].taps));
    out->strides = listed(call, DIMS(plane[0].stride, plane[1].stride));
    out->padding =
        listed(call, DIMS(plane[0].before, plane[0].after, plane[1].before, plane[1].after));
    return true;
}

static sheaf_node *as_images(sheaf_lowering *call, const windows *all, const pooling *pool,
                             sheaf_node *x) {
    sheaf_dims sizes = sheaf_dims_pick(sizes_of(x), pool->order);
    size_t end = pool->first + all->moving.count;
    return sheaf_fixed_reshape(
        call, sheaf_fixed_transpose(call, x, pool->order),
        DIMS(pool->first ? sizes.at[0] : 1, all->moving.count > 1 ? sizes.at[end - 2] : 1,
             sizes.at[end - 1], sheaf_dims_product(sheaf_dims_part(sizes, end, SIZE_MAX))));
}

static sheaf_node *from_images(sheaf_lowering *call, const pooling *pool, sheaf_node *images,
                               sheaf_dims sizes) {
    return sheaf_fixed_transpose(
        call, sheaf_fixed_reshape(call, images, sheaf_dims_pick(sizes, pool->order)),
        sheaf_dims_inverse(pool->order));
}

/* A cumulative sum has windows as long as its axis, and is padded on one side by all but one. */
static sheaf_node *find_cumulative(sheaf_lowering *call, const windows *all) {
    int64_t along = all->moving.at[0];
    sheaf_sliding axis = all->axes[along];
    if (all->moving.count != 1 || axis.taps != all->sizes.at[along] || axis.stride > 1 ||
        axis.spread > 1 || axis.dilation > 1 || axis.before + axis.after != axis.taps - 1 ||
        (axis.before && axis.after))
        return NULL;
    unsigned flips = axis.after ? 1U << along : 0;
    return sheaf_fixed_flip(
        call,
        APPLY(call, "cumsum", sheaf_fixed_flip(call, call->in[0], flips), number(call, along)),
        flips);
}

static sheaf_node *by_op(sheaf_lowering *call, const windows *all) {
    const monoid *known = find_monoid(call);
    bool is_plain = known && starts_from(call, 0, known->identity);
    bool adds = is_plain && !strcmp(known->opcode, "add");
    sheaf_node *x = call->in[0], *sums = adds ? find_cumulative(call, all) : NULL;
    pooling pool;
    if (sums || !is_plain || !(adds || isinf(known->identity)) || !find_pooling(call, all, &pool))
        return sums;
    const char *formula =
        known->identity < 0
            ? "x, window, strides, padding: max_pool2d(x, window, strides, padding)"
            : "x, window, strides, padding: -max_pool2d(-x, window, strides, padding)";
    if (!adds)
        return from_images(call, &pool,
                           SHEAF_FORMULA(call->builder, formula, as_images(call, all, &pool, x),
                                         pool.window, pool.strides, pool.padding),
                           all->counts);
    x = as_images(call, all, &pool, sheaf_fixed_pad(call, x, call->in[1], all->axes));
    x = APPLY(call, "average_pool2d", x, pool.window, pool.strides, listed(call, DIMS(0, 0, 0, 0)));
    x = APPLY(call, "multiply", x, cast(call, APPLY(call, "prod", pool.window), dtype_of(x)));
    return from_images(call, &pool, x, all->counts);
}

/* A window is made of runs whose lengths are powers of two, each from two of the last. */
static xla_group slide(sheaf_lowering *call, xla_group runs, size_t along, sheaf_sliding axis,
                       int64_t count) {
    xla_group totals = {0};
    for (int64_t length = 1, done = 0; done < axis.taps && runs.count; length *= 2) {
        if (axis.taps & length) {
            xla_group next = sliced(call, runs, along, done * axis.dilation, count, axis.stride);
            totals = done ? sheaf_xla_combine(call, totals, next) : next;
            done += length;
        }
        int64_t reach = length * axis.dilation, size = size_of(runs.at[0], along) - reach;
        if (done < axis.taps)
            runs = sheaf_xla_combine(call, sliced(call, runs, along, 0, size, 1),
                                     sliced(call, runs, along, reach, size, 1));
    }
    return totals;
}

static sheaf_node *lower_reduce_window(sheaf_lowering *call) {
    xla_group inputs, initials;
    windows all;
    if (!read_operands(call, &inputs, &initials) || !read_windows(call, &all))
        return NULL;
    bool is_empty = !sheaf_dims_product(all.counts);
    sheaf_node *known = is_empty ? NULL : by_op(call, &all);
    if (known)
        return known;
    for (size_t i = 0; i < inputs.count; i++)
        inputs.at[i] = is_empty ? sheaf_fixed_broadcast(call, initials.at[i], all.counts)
                                : sheaf_fixed_pad(call, inputs.at[i], initials.at[i], all.axes);
    for (size_t axis = all.sizes.count; !is_empty && axis-- > 0;)
        inputs = slide(call, inputs, axis, all.axes[axis], all.counts.at[axis]);
    return finish(call, initials, inputs);
}

/* For each window, the flat place of the element that it selects, or -1 if it has only padding. */
static sheaf_node *select_places(sheaf_lowering *call, const windows *all) {
    sheaf_node *x = call->in[0], *best = NULL, *place = NULL;
    sheaf_node *places = sheaf_fixed_iota(call, SHEAF_INT64, sheaf_static_count(x), 0, 1);
    places = sheaf_fixed_pad(call, sheaf_fixed_reshape(call, places, all->sizes), int64(call, -1),
                             all->axes);
    x = sheaf_fixed_pad(call, x, scalar_like(call, 0, x), all->axes);
    sheaf_dims taps = all->sizes, strides = taps, starts = taps;
    for (size_t i = 0; i < taps.count; i++) {
        taps.at[i] = all->axes[i].taps;
        strides.at[i] = all->axes[i].stride;
    }
    for (int64_t tap = 0; tap < sheaf_dims_product(taps) && sheaf_builder_spend(call->builder, 32);
         tap++) {
        int64_t rest = tap;
        for (size_t i = taps.count; i-- > 0; rest /= taps.at[i])
            starts.at[i] = rest % taps.at[i] * all->axes[i].dilation;
        sheaf_node *next = sheaf_fixed_slice(call, x, starts, all->counts, strides);
        sheaf_node *own = sheaf_fixed_slice(call, places, starts, all->counts, strides);
        if (tap) {
            sheaf_node *keeps = sheaf_xla_lower(call, instruction_of(call)->callees[0], true,
                                                SHEAF_NODES(best, next));
            keeps =
                SHEAF_FORMULA(call->builder,
                              "keeps, old, new: "
                              "logical_or(less(new, 0), logical_and(keeps, greater_equal(old, 0)))",
                              keeps, place, own);
            sheaf_xla_expect(call, keeps && keeps->type->kind == SHEAF_TENSOR,
                             "a selection that gives a predicate");
            next = APPLY(call, "where", keeps, best, next);
            own = APPLY(call, "where", keeps, place, own);
        }
        best = next;
        place = own;
    }
    return place;
}

static sheaf_node *lower_select_and_scatter(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *source = call->in[1], *initial = call->in[2];
    windows all;
    pooling pool;
    double start;
    if (!read_windows(call, &all) ||
        !sheaf_xla_expect(call, sheaf_dims_equal(all.counts, sizes_of(source)) && !rank_of(initial),
                          "a source with an element for each window, and an initial scalar"))
        return NULL;
    int64_t count = sheaf_static_count(source), size = sheaf_static_count(x);
    if (!count)
        return sheaf_fixed_broadcast(call, initial, all.sizes);
    if (!strcmp(instruction_of(call)->callees[0]->formula, "GE(0,1)") &&
        sheaf_xla_combines_by(call, "add") && sheaf_constant_of(initial, &start) && start == 0 &&
        find_pooling(call, &all, &pool))
        return from_images(call, &pool,
                           APPLY(call, "max_pool2d_gradient", as_images(call, &all, &pool, source),
                                 as_images(call, &all, &pool, x), pool.window, pool.strides,
                                 pool.padding),
                           all.sizes);
    sheaf_node *places = sheaf_fixed_reshape(call, select_places(call, &all), DIMS(count));
    sheaf_node *target = sheaf_fixed_broadcast(call, initial, DIMS(size + 1));
    source = sheaf_fixed_reshape(call, source, DIMS(count));
    sheaf_xla_scatter_rows(call, (xla_group){1, &target},
                           APPLY(call, "add", places, int64(call, 1)), (xla_group){1, &source});
    return sheaf_fixed_reshape(call, sheaf_fixed_slice_axis(call, target, 0, 1, size, 1),
                               all.sizes);
}

#define REDUCES (XLA_COMBINES | XLA_ROUNDS)

const xla_op sheaf_xla_reduction_ops[] = {
    {"reduce", 2, XLA_ANY, REDUCES, .lower = lower_reduce, .callees = 1},
    {"reduce-window", 2, XLA_ANY, REDUCES, .lower = lower_reduce_window, .callees = 1},
    {"select-and-scatter", 3, 3, REDUCES, .lower = lower_select_and_scatter, .callees = 2},
    {0},
};
