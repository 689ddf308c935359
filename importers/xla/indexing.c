/* The ops that read and write windows at computed places.
 *
 * A gather and a scatter merge the operand's axes along which the window moves into one. Each
 * element of the window then has one place on that axis. */
#include <string.h>

#include "importers/xla/module.h"
#include "serialization/notation/formula.h"

/* As int64, within [low, high], where low is not positive. */
static sheaf_node *clamp(sheaf_lowering *call, sheaf_node *index, int64_t low, int64_t high) {
    if (dtype_of(index) == SHEAF_UINT64)
        index = APPLY(call, "minimum", index, number(call, high));
    index = APPLY(call, "maximum", cast(call, index, SHEAF_INT64), int64(call, low));
    return APPLY(call, "minimum", index, int64(call, high));
}

static bool check_window(sheaf_lowering *call, size_t count, const int64_t *sizes,
                         sheaf_dims *out) {
    *out = sizes_of(call->in[0]);
    bool fits = count == out->count;
    for (size_t i = 0; fits && i < count; i++) {
        fits = sizes[i] >= 0 && sizes[i] <= out->at[i];
        out->at[i] = sizes[i];
    }
    return sheaf_xla_expect(call, fits, "a window that fits the operand");
}

/* The start on `axis` of a window of this size, from the inputs after the `first`. Old modules have
 * one vector of them. */
static sheaf_node *read_start(sheaf_lowering *call, size_t first, size_t axis, int64_t size) {
    bool is_vector = call->count == first + 1 && rank_of(call->in[first]) == 1;
    if (!sheaf_xla_expect(call, is_vector || call->count == first + rank_of(call->in[0]),
                          "a start for each dimension"))
        return NULL;
    sheaf_node *start = is_vector
                            ? APPLY(call, "gather", call->in[first], number(call, (int64_t)axis))
                            : call->in[first + axis];
    sheaf_xla_expect(call, !rank_of(start) && is_in(start, SHEAF_INTEGERS),
                     "integer scalars as the starts");
    int64_t room = size_of(call->in[0], axis) - size;
    return room ? clamp(call, start, 0, room) : int64(call, 0);
}

static sheaf_node *read_starts(sheaf_lowering *call, size_t first, sheaf_dims window) {
    sheaf_node *starts[SHEAF_MAX_RANK + 1];
    for (size_t axis = 0; axis < window.count; axis++)
        starts[axis] = read_start(call, first, axis, window.at[axis]);
    starts[window.count] = number(call, 0);
    return sheaf_lower_apply(call, "stack", window.count + 1, starts);
}

static bool is_row(const sheaf_node *x, sheaf_dims window) {
    sheaf_dims row = sizes_of(x);
    row.at[0] = 1;
    return sheaf_dims_equal(row, window);
}

static sheaf_node *lower_dynamic_slice(sheaf_lowering *call) {
    const xla_message *message = message_of(call);
    sheaf_node *x = call->in[0];
    sheaf_dims window;
    if (!check_window(call, message->n_dynamic_slice_sizes, message->dynamic_slice_sizes,
                      &window) ||
        sheaf_dims_equal(window, sizes_of(x)))
        return x;
    if (is_row(x, window))
        return sheaf_fixed_reshape(call, APPLY(call, "gather", x, read_start(call, 1, 0, 1)),
                                   window);
    return APPLY(call, "slice", x, read_starts(call, 1, window), listed(call, window));
}

static sheaf_node *lower_update_slice(sheaf_lowering *call) {
    sheaf_node *x = call->in[0], *update = call->in[1];
    sheaf_dims window = sizes_of(update);
    if (!check_window(call, window.count, sizes_of(update).at, &window) ||
        !sheaf_dims_product(window))
        return x;
    if (sheaf_dims_equal(window, sizes_of(x)))
        return update;
    if (is_row(x, window))
        return sheaf_fixed_set_row(call, x, read_start(call, 2, 0, 1), update);
    return SHEAF_FORMULA(
        call->builder,
        "x, update, starts: "
        "where(pad_like(broadcast_like(true, update), starts, x), pad_like(update, starts, x), x)",
        x, update, read_starts(call, 2, window));
}

/* The "windows" are a gather's result, or a scatter's updates. */
typedef struct indexing {
    sheaf_dims operand, window; /* sizes, for each axis of the operand */
    sheaf_dims window_axes, index_map, batched, batching;
    unsigned collapsed;  /* a bit for each axis of the operand that the windows lack */
    sheaf_node *indices; /* with their vectors on the last axis */
    sheaf_dims batch;    /* their other sizes */

    sheaf_dims order;    /* of the operand's axes, with those that are merged side by side */
    size_t axis, merged; /* where they start, and how many they are */
    sheaf_dims arranged; /* the axes of the windows, as a gather from the merged axis has them */
    sheaf_node *places;  /* on the merged axis */
} indexing;

static bool read_indexing(sheaf_lowering *call, const Sheaf__HloIndexing *message,
                          sheaf_node *indices, size_t windows_rank, indexing *self) {
    *self = (indexing){.operand = sizes_of(call->in[0])};
    size_t rank = self->operand.count, own = rank_of(indices);
    if (!message || (uint64_t)message->index_vector_dim > own || !is_in(indices, SHEAF_INTEGERS))
        return sheaf_xla_expect(call, false, "integer indices, and their dimension numbers");
    size_t vector = (size_t)message->index_vector_dim;
    sheaf_dims others = sheaf_dims_of_bits(~(1U << vector), own),
               depth = DIMS((int64_t)message->n_index_map);
    self->batch = sheaf_dims_pick(sizes_of(indices), others);
    if (vector < own)
        indices = sheaf_fixed_transpose(call, indices,
                                        sheaf_dims_join(call, others, DIMS((int64_t)vector)));
    self->indices = sheaf_fixed_reshape(call, indices, sheaf_dims_join(call, self->batch, depth));
    self->window_axes = AXES(call, message, window_dims, windows_rank);
    self->index_map = AXES(call, message, index_map, rank);
    self->batched = AXES(call, message, operand_batching_dims, rank);
    self->batching = AXES(call, message, indices_batching_dims, own);
    bool fits = !(sheaf_dims_bits(self->batching) >> vector & 1) &&
                !(sheaf_dims_bits(self->batched) & sheaf_dims_bits(self->index_map));
    for (size_t i = 0; i < self->batching.count; i++)
        self->batching.at[i] -= self->batching.at[i] > (int64_t)vector;
    self->collapsed =
        sheaf_dims_bits(AXES(call, message, collapsed_dims, rank)) | sheaf_dims_bits(self->batched);
    return sheaf_xla_expect(call,
                            fits &&
                                sheaf_dims_equal(sheaf_dims_pick(self->operand, self->batched),
                                                 sheaf_dims_pick(self->batch, self->batching)) &&
                                self->window_axes.count ==
                                    sheaf_dims_of_bits(~self->collapsed, rank).count &&
                                self->window_axes.count + self->batch.count == windows_rank,
                            "dimension numbers that fit the operands");
}

static sheaf_node *index_at(sheaf_lowering *call, const indexing *self, size_t component) {
    return sheaf_fixed_reshape(
        call,
        sheaf_fixed_slice_axis(call, self->indices, self->batch.count, (int64_t)component, 1, 1),
        self->batch);
}

/* Where the windows start on an axis of the operand, or NULL if always at 0. */
static sheaf_node *starts_on(sheaf_lowering *call, const indexing *self, int64_t axis) {
    for (size_t i = 0; i < self->index_map.count; i++)
        if (self->index_map.at[i] == axis)
            return clamp(call, index_at(call, self, i), 0,
                         self->operand.at[axis] - self->window.at[axis]);
    for (size_t i = 0; i < self->batched.count; i++)
        if (self->batched.at[i] == axis)
            return sheaf_fixed_iota(call, SHEAF_INT64, self->operand.at[axis],
                                    (size_t)self->batching.at[i], self->batch.count);
    return NULL;
}

static void find_places(sheaf_lowering *call, indexing *self, sheaf_dims moving) {
    sheaf_dims sizes = self->batch;
    for (size_t i = 0; i < moving.count; i++)
        if (!(self->collapsed >> moving.at[i] & 1))
            sheaf_dims_add(call, &sizes, self->window.at[moving.at[i]]);
    sheaf_dims leading = sheaf_dims_of_bits(UINT_MAX, self->batch.count);
    self->places = int64(call, 0);
    for (size_t i = 0, next = leading.count; i < moving.count && !call->builder->status; i++) {
        int64_t axis = moving.at[i];
        sheaf_node *own = starts_on(call, self, axis);
        own = own ? sheaf_fixed_place(call, own, leading, sizes.count) : int64(call, 0);
        if (!(self->collapsed >> axis & 1))
            own = APPLY(
                call, "add", own,
                sheaf_fixed_iota(call, SHEAF_INT64, self->window.at[axis], next++, sizes.count));
        self->places =
            i ? APPLY(call, "add",
                      APPLY(call, "multiply", self->places, int64(call, self->operand.at[axis])),
                      own)
              : own;
    }
    self->places = sheaf_fixed_broadcast(call, self->places, sizes);
}

/* Once the window's sizes are known. With `is_first`, the merged axis comes before the others. */
static bool arrange(sheaf_lowering *call, indexing *self, bool is_first) {
    size_t rank = self->operand.count, windows_rank = self->window_axes.count + self->batch.count;
    unsigned moving = self->collapsed;
    for (size_t axis = 0; axis < rank; axis++) {
        moving |= (unsigned)(self->window.at[axis] < self->operand.at[axis]) << axis;
        if (!sheaf_xla_expect(call, self->window.at[axis] == 1 || !(self->collapsed >> axis & 1),
                              "a size of 1 in each collapsed dimension"))
            return false;
    }
    self->axis = is_first || !moving ? 0 : (size_t)__builtin_ctz(moving);
    sheaf_dims merged = sheaf_dims_of_bits(moving, rank), rest = sheaf_dims_of_bits(~moving, rank);
    self->merged = merged.count;
    self->order =
        sheaf_dims_join(call, sheaf_dims_join(call, sheaf_dims_part(rest, 0, self->axis), merged),
                        sheaf_dims_part(rest, self->axis, rank));
    for (size_t i = 0; i <= rank; i++) {
        if (i == self->axis)
            self->arranged = sheaf_dims_join(
                call, self->arranged,
                sheaf_dims_of_bits(~sheaf_dims_bits(self->window_axes), windows_rank));
        unsigned bit = i < rank ? 1U << self->order.at[i] : 0;
        if (bit & ~self->collapsed)
            sheaf_dims_add(call, &self->arranged,
                           self->window_axes.at[__builtin_popcount(~self->collapsed & (bit - 1))]);
    }
    find_places(call, self, merged);
    return !call->builder->status;
}

static sheaf_node *merge(sheaf_lowering *call, const indexing *self, sheaf_node *x) {
    sheaf_dims own = sheaf_dims_pick(self->operand, self->order);
    sheaf_dims sizes = sheaf_dims_part(own, 0, self->axis);
    sheaf_dims_add(call, &sizes,
                   sheaf_dims_product(sheaf_dims_part(own, self->axis, self->axis + self->merged)));
    sizes = sheaf_dims_join(call, sizes, sheaf_dims_part(own, self->axis + self->merged, SIZE_MAX));
    return sheaf_fixed_reshape(call, sheaf_fixed_transpose(call, x, self->order), sizes);
}

static sheaf_node *lower_gather(sheaf_lowering *call) {
    const xla_message *message = message_of(call);
    indexing self;
    if (!read_indexing(call, message->gather, call->in[1], result_sizes(call).count, &self) ||
        !check_window(call, message->n_gather_slice_sizes, message->gather_slice_sizes,
                      &self.window) ||
        !arrange(call, &self, false))
        return NULL;
    sheaf_node *windows = APPLY(call, "gather", merge(call, &self, call->in[0]), self.places,
                                number(call, (int64_t)self.axis));
    return sheaf_fixed_transpose(call, windows, sheaf_dims_inverse(self.arranged));
}

/* Takes `chosen` at the rows where `mask` is true. */
static void replace_rows(sheaf_lowering *call, xla_group rows, sheaf_node *mask, xla_group chosen) {
    for (size_t i = 0; i < rows.count && i < chosen.count; i++)
        rows.at[i] =
            APPLY(call, "where", sheaf_lower_extend_rank(call, mask, rank_of(rows.at[i]) - 1),
                  chosen.at[i], rows.at[i]);
}

static xla_group gather_rows(sheaf_lowering *call, xla_group group, sheaf_node *rows) {
    group = sheaf_xla_copy(call, group);
    for (size_t i = 0; i < group.count; i++)
        group.at[i] = APPLY(call, "gather", group.at[i], rows);
    return group;
}

/* The updates, sorted by their places. The run of each row is `counts` long, from `starts`. */
typedef struct runs {
    xla_group updates;
    sheaf_node *places, *starts, *counts;
} runs;

/* Combines the update at `offset` of each run into its row, if the run is that long. */
static void apply_updates(sheaf_lowering *call, xla_group targets, const runs *all,
                          sheaf_node *offset) {
    sheaf_node *has = SHEAF_FORMULA(
        call->builder, "i, n: logical_and(greater_equal(i, 0), less(i, n))", offset, all->counts);
    sheaf_node *rows = SHEAF_FORMULA(call->builder, "has, starts, i: where(has, starts + i, 0)",
                                     has, all->starts, offset);
    replace_rows(call, targets, has,
                 sheaf_xla_combine(call, targets, gather_rows(call, all->updates, rows)));
}

/* Leaves the total of each run at its end, by doubling. */
static void total_runs(sheaf_lowering *call, const runs *all) {
    int64_t count = size_of(all->places, 0);
    sheaf_node *own = sheaf_fixed_iota(call, SHEAF_INT64, count, 0, 1);
    sheaf_node *first = APPLY(call, "gather", all->starts, all->places);
    for (int64_t reach = 1; reach < count; reach *= 2) {
        sheaf_node *earlier = APPLY(call, "subtract", own, int64(call, reach));
        xla_group others = gather_rows(call, all->updates, APPLY(call, "maximum", earlier, first));
        replace_rows(call, all->updates, APPLY(call, "greater_equal", earlier, first),
                     sheaf_xla_combine(call, others, all->updates));
    }
}

static void apply_in_turn(sheaf_lowering *call, xla_group targets, const runs *all) {
    sheaf_builder *builder = call->builder;
    sheaf_node *first = sheaf_build_tuple(builder, targets.count, targets.at), *pair[2];
    sheaf_node *steps = SHEAF_FORMULA(builder, "n: arange(max(n))", all->counts);
    sheaf_build_pair_parameter(builder, sheaf_node_type(first),
                               sheaf_scalar_type(builder, SHEAF_INT64), pair);
    for (size_t i = 0; i < targets.count; i++)
        targets.at[i] = sheaf_build_item(builder, pair[0], i);
    apply_updates(call, targets, all, pair[1]);
    sheaf_node *step = sheaf_build_lambda(
        builder, SHEAF_TUPLE(builder, sheaf_build_tuple(builder, targets.count, targets.at),
                             sheaf_build_tuple(builder, 0, NULL)));
    sheaf_node *last =
        sheaf_build_item(builder, SHEAF_APPLY(builder, "scan", steps, first, step), 0);
    for (size_t i = 0; i < targets.count; i++)
        targets.at[i] = sheaf_build_item(builder, last, i);
}

static bool is_sum(const sheaf_lowering *call, xla_group targets) {
    return targets.count == 1 && is_in(targets.at[0], SHEAF_NUMBERS) &&
           sheaf_xla_combines_by(call, "add");
}

xla_group sheaf_xla_scatter_rows(sheaf_lowering *call, xla_group targets, sheaf_node *places,
                                 xla_group updates) {
    static const char *const associative[] = {"minimum", "maximum", "multiply", "and", "or", "xor"};
    if (call->builder->status)
        return (xla_group){0};
    if (is_sum(call, targets)) {
        targets.at[0] = APPLY(call, "scatter_add", targets.at[0], places, updates.at[0]);
        return targets;
    }
    sheaf_node *zeros =
        sheaf_fixed_broadcast(call, int64(call, 0), DIMS(size_of(targets.at[0], 0)));
    sheaf_node *order = APPLY(call, "argsort", places);
    runs all = {gather_rows(call, updates, order), APPLY(call, "gather", places, order),
                .counts =
                    APPLY(call, "scatter_add", zeros, places, APPLY(call, "ones_like", places))};
    all.starts = SHEAF_FORMULA(call->builder, "n: cumsum(n) - n", all.counts);
    bool needs_last = !strcmp(
        instruction_of(call)->callees[message_of(call)->n_called_computation_ids - 1]->formula,
        "1");
    for (size_t i = 0; i < SHEAF_COUNT(associative) && !needs_last; i++)
        if ((needs_last = sheaf_xla_combines_by(call, associative[i])))
            total_runs(call, &all);
    if (needs_last)
        apply_updates(call, targets, &all, APPLY(call, "subtract", all.counts, int64(call, 1)));
    else
        apply_in_turn(call, targets, &all);
    return targets;
}

/* For each place, whether all of its window is inside the operand. */
static sheaf_node *find_inside(sheaf_lowering *call, const indexing *self) {
    sheaf_node *inside =
        sheaf_fixed_broadcast(call, sheaf_build_scalar(call->builder, SHEAF_BOOL, 1), self->batch);
    for (size_t i = 0; i < self->index_map.count; i++) {
        int64_t axis = self->index_map.at[i];
        sheaf_node *own = APPLY(call, "equal", starts_on(call, self, axis),
                                cast(call, index_at(call, self, i), SHEAF_INT64));
        inside = i ? APPLY(call, "logical_and", inside, own) : own;
    }
    inside = sheaf_fixed_place(call, inside, sheaf_dims_of_bits(UINT_MAX, self->batch.count),
                               rank_of(self->places));
    return sheaf_fixed_reshape(call, sheaf_fixed_broadcast(call, inside, sizes_of(self->places)),
                               DIMS(sheaf_static_count(self->places)));
}

/* A window that is not inside adds zeros, or else goes to a further row that is then dropped. */
static xla_group scatter_windows(sheaf_lowering *call, const indexing *self, xla_group targets,
                                 xla_group updates) {
    int64_t count = sheaf_static_count(self->places);
    sheaf_node *places = sheaf_fixed_reshape(call, self->places, DIMS(count)),
               *inside = find_inside(call, self);
    for (size_t i = 0; i < targets.count; i++) {
        targets.at[i] = merge(call, self, targets.at[i]);
        sheaf_dims sizes = sizes_of(targets.at[i]);
        sizes.at[0] = count;
        updates.at[i] = sheaf_fixed_reshape(
            call, sheaf_fixed_transpose(call, updates.at[i], self->arranged), sizes);
    }
    if (call->builder->status)
        return (xla_group){0};
    if (is_sum(call, targets)) {
        inside = sheaf_lower_extend_rank(call, inside, rank_of(updates.at[0]) - 1);
        updates.at[0] =
            APPLY(call, "where", inside, updates.at[0], scalar_like(call, 0, updates.at[0]));
        return sheaf_xla_scatter_rows(call, targets, places, updates);
    }
    int64_t rows = size_of(targets.at[0], 0);
    for (size_t i = 0; i < targets.count; i++)
        targets.at[i] =
            APPLY(call, "concatenate", targets.at[i],
                  sheaf_fixed_slice_axis(call, updates.at[i], 0, 0, 1, 1), number(call, 0));
    targets = sheaf_xla_scatter_rows(
        call, targets, APPLY(call, "where", inside, places, int64(call, rows)), updates);
    for (size_t i = 0; i < targets.count; i++)
        targets.at[i] = sheaf_fixed_slice_axis(call, targets.at[i], 0, 0, rows, 1);
    return targets;
}

static sheaf_node *lower_scatter(sheaf_lowering *call) {
    size_t count = call->count / 2;
    indexing self;
    if (!sheaf_xla_expect(call, call->count % 2, "operands, indices, and updates for each operand"))
        return NULL;
    xla_group targets = sheaf_xla_inputs(call, 0, count),
              updates = sheaf_xla_inputs(call, count + 1, count);
    sheaf_dims given = sizes_of(call->in[count + 1]);
    if (!sheaf_dims_product(given) || !sheaf_static_count(call->in[0]) ||
        !read_indexing(call, message_of(call)->scatter, call->in[count], given.count, &self))
        return sheaf_xla_result(call, targets);
    sheaf_dims window = sheaf_dims_filled(self.operand.count, 1),
               kept = sheaf_dims_of_bits(~self.collapsed, window.count);
    for (size_t i = 0; i < kept.count; i++)
        window.at[kept.at[i]] = given.at[self.window_axes.at[i]];
    if (!check_window(call, window.count, window.at, &self.window) || !arrange(call, &self, true))
        return NULL;
    targets = scatter_windows(call, &self, targets, updates);
    for (size_t i = 0; i < targets.count; i++) {
        sheaf_node *ordered =
            sheaf_fixed_reshape(call, targets.at[i], sheaf_dims_pick(self.operand, self.order));
        targets.at[i] = sheaf_fixed_transpose(call, ordered, sheaf_dims_inverse(self.order));
    }
    return sheaf_xla_result(call, targets);
}

const xla_op sheaf_xla_indexing_ops[] = {
    {"dynamic-slice", 1, XLA_ANY, .lower = lower_dynamic_slice},
    {"dynamic-update-slice", 2, XLA_ANY, .lower = lower_update_slice},
    {"gather", 2, 2, .lower = lower_gather},
    {"scatter", 3, XLA_ANY, XLA_COMBINES | XLA_ROUNDS, .lower = lower_scatter, .callees = 1},
    {0},
};
