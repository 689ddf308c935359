/* Normalization and its gradient, on float32, in two passes over each block: one sums, and one
 * writes while the block is still cached.
 *
 * The variance is the mean square less the squared mean, of x - shift. The shift starts as zero. If
 * the mean then turns out to be so large that this cancels, it becomes the shift and the sums are
 * taken again. */
#ifndef SHEAF_KERNELS_SIMD_NORMALIZATION_H
#define SHEAF_KERNELS_SIMD_NORMALIZATION_H

#include "base/object.h"
#include "kernels/normalization.h"
#include "kernels/simd/carve.h"
#include "kernels/simd/reduce.h"

#define MOST_SHIFTS 2
#define MOST_CANCELLATION 8 /* the squared mean over the variance */
#define NORMALIZED_RUN 1024 /* elements that are summed before they join a larger sum */
#define TILE_ELEMENTS 512
#define TILES_PER_RUN 64

/* With d = x - shift, the sums of d, d * d, the gradient g, and g * d. */
enum {
    DEVIATIONS,
    SQUARES,
    GRADIENTS,
    PRODUCTS,
    MOMENTS
};

/* y = (x - shift) * scale + offset, and the gradient of x is (g * gamma - level - y * slope) *
 * scale. */
enum {
    SHIFT,
    SCALE,
    OFFSET,
    LEVEL,
    SLOPE,
    COEFFICIENTS
};

/* For a group in each lane, fills in the coefficients after the shift, from sums in which g is
 * weighed by gamma. The first two sums become the mean, less the shift, and the variance. Gives the
 * lanes whose shift should move by that mean. An infinite one would turn into NaN by that. */
INLINE ints solve_groups(const sheaf_normalization *all, floats sums[MOMENTS], float share,
                         floats c[COEFFICIENTS]) {
    ints centered = (ints){0} - (int32_t)all->is_centered;
    floats mean = zero_unless(centered, sums[DEVIATIONS] * share);
    floats variance = multiply_add(mean, -mean, sums[SQUARES] * share);
    ints is_sound = (mean * mean <= MOST_CANCELLATION * variance) & (variance < INFINITY);
    sums[DEVIATIONS] = mean;
    sums[SQUARES] = relu(variance);
    c[SCALE] = 1 / square_root(sums[SQUARES] + (float)all->epsilon);
    c[OFFSET] = zero_unless(mean != 0, -mean * c[SCALE]);
    c[LEVEL] = zero_unless(centered, sums[GRADIENTS] * share);
    c[SLOPE] = multiply_add(-mean, sums[GRADIENTS], sums[PRODUCTS]) * c[SCALE] * share;
    return centered & ~is_sound & (absolute(mean) < INFINITY);
}

INLINE void write_moments(const sheaf_normalization *all, size_t group, size_t size, float mean,
                          float variance) {
    all->moments[0][group] = mean * (float)size;
    all->moments[1][group] = variance * (float)size;
}

INLINE void store_some(float *to, floats x, size_t count) {
    if (__builtin_constant_p(count) && count == LANES)
        store(to, x);
    else
        store_part(to, x, count);
}

INLINE floats load_or(const float *from, size_t at, size_t count, float absent) {
    return from ? load_some(from + at, count) : splat(absent);
}

INLINE void add_to(float *total, floats x, size_t count) {
    store_some(total, load_some(total, count) + x, count);
}

INLINE floats load_gradient(const sheaf_normalization *all, size_t at, size_t count) {
    floats gradient = load_some((const float *)all->gradient + at, count);
    return all->gate ? zero_unless(load_some(all->gate + at, count) > 0, gradient) : gradient;
}

/* A core's own prefetcher does not follow the columns of a tile, so each pass asks for what it is
 * the first to touch. */
INLINE void fetch_ahead(const sheaf_normalization *all, bool backward, bool writes, size_t at) {
    const void *streams[] = {writes ? all->out : all->x,
                             backward ? (writes ? NULL : all->gradient)
                                      : (writes ? all->addend : NULL),
                             backward && !writes ? all->gate : NULL};
    UNROLLED
    for (size_t i = 0; i < SHEAF_COUNT(streams); i++) {
        if (!i || streams[i])
            fetch((uintptr_t)streams[i] + at * sizeof(float));
    }
}

INLINE void add_moments(const sheaf_normalization *all, bool backward, size_t at, size_t count,
                        floats shift, floats weight, floats sums[MOMENTS]) {
    floats deviation = load_some((const float *)all->x + at, count) - shift;
    if (count < LANES)
        deviation = zero_unless(first_lanes(count), deviation);
    sums[DEVIATIONS] += deviation;
    sums[SQUARES] = multiply_add(deviation, deviation, sums[SQUARES]);
    if (backward) {
        floats gradient = load_gradient(all, at, count) * weight;
        sums[GRADIENTS] += gradient;
        sums[PRODUCTS] = multiply_add(gradient, deviation, sums[PRODUCTS]);
    }
}

/* Gives y. */
INLINE floats write_normalized(const sheaf_normalization *all, bool backward, size_t at,
                               size_t count, const floats c[COEFFICIENTS], floats gamma,
                               floats beta) {
    floats x = load_some((const float *)all->x + at, count), result;
    floats y = multiply_add(x - c[SHIFT], c[SCALE], c[OFFSET]);
    if (backward) {
        floats gradient = multiply_add(load_gradient(all, at, count), gamma, -c[LEVEL]);
        result = multiply_add(y, -c[SLOPE], gradient) * c[SCALE];
    } else {
        result = multiply_add(y, gamma, beta);
        result = all->addend ? result + load_some(all->addend + at, count) : result;
        result = all->relu ? relu(result) : result;
    }
    store_some((float *)all->out + at, result, count);
    return y;
}

/* Runs the statement for each vector from `first` up to `end`, with a constant `count` in all but
 * the last. */
#define EACH_VECTOR(at, count, first, end, ...)                                                    \
    do {                                                                                           \
        size_t at = (first);                                                                       \
        for (const size_t count = LANES; at + LANES <= (end); at += LANES)                         \
            __VA_ARGS__;                                                                           \
        const size_t count = (end)-at;                                                             \
        if (count)                                                                                 \
            __VA_ARGS__;                                                                           \
    } while (0)

/* A block of one row: each group is a run of elements. */

typedef struct group_run {
    size_t start, channel, width; /* of its first element */
    float *sums;
    size_t group;
} group_run;

/* Lane i of each quad of the result has sum i. */
INLINE floats sum_part(const sheaf_normalization *all, bool backward, group_run run, size_t first,
                       floats shift) {
    floats sums[MOMENTS] = {0};
    EACH_VECTOR(at, count, first, least(first + NORMALIZED_RUN, run.width),
                add_moments(all, backward, run.start + at, count, shift,
                            load_or(all->gamma, run.channel + at, count, 1), sums));
    return join_each(add, sums);
}

/* What rounding takes from the total of a long run is added to its next part. */
INLINE void sum_run(const sheaf_normalization *all, bool backward, group_run run, floats shift,
                    floats sums[MOMENTS]) {
    floats total = sum_part(all, backward, run, 0, shift), lost = {0};
    for (size_t first = NORMALIZED_RUN; first < run.width; first += NORMALIZED_RUN) {
        floats part = sum_part(all, backward, run, first, shift) + lost, before = total;
        total += part;
        lost = zero_unless(absolute(total) < INFINITY, part - (total - before));
        sheaf_spend(NORMALIZED_RUN);
    }
    spread_each(sums, total);
}

INLINE void write_in_run(const sheaf_normalization *all, bool backward, group_run run, size_t at,
                         size_t count, const floats c[COEFFICIENTS]) {
    size_t channel = run.channel + at;
    fetch_ahead(all, backward, false, run.start + at + NORMALIZED_RUN);
    fetch_ahead(all, backward, true, run.start + at + NORMALIZED_RUN);
    floats gradient = run.sums ? load_gradient(all, run.start + at, count) : splat(0);
    floats y = write_normalized(all, backward, run.start + at, count, c,
                                load_or(all->gamma, channel, count, 1),
                                load_or(all->beta, channel, count, 0));
    if (run.sums) {
        add_to(run.sums + channel, gradient * y, count);
        add_to(run.sums + all->channels + channel, gradient, count);
    }
}

INLINE void normalize_run(const sheaf_normalization *all, bool backward, group_run run,
                          float share) {
    floats c[COEFFICIENTS] = {0}, sums[MOMENTS];
    for (size_t shifts = 0;; shifts++, c[SHIFT] += sums[DEVIATIONS]) {
        sum_run(all, backward, run, c[SHIFT], sums);
        if (__builtin_expect(!solve_groups(all, sums, share, c)[0], true) || shifts == MOST_SHIFTS)
            break;
    }
    if (!backward && all->moments[0])
        write_moments(all, run.group, run.width, c[SHIFT][0] + sums[DEVIATIONS][0],
                      sums[SQUARES][0]);
    SHEAF_EACH_RUN (first, length, run.width)
        EACH_VECTOR(at, count, first, first + length,
                    write_in_run(all, backward, run, at, count, c));
}

INLINE void normalize_runs(const sheaf_normalization *all, bool backward, sheaf_group_layout layout,
                           size_t first, size_t end, float *sums) {
    group_run run = {first * layout.groups * layout.width, 0, layout.width, backward ? sums : NULL,
                     first * layout.groups};
    float share = 1 / (float)layout.width;
    SHEAF_EACH_PACED (group, (end - first) * layout.groups, run.width + LANES) {
        normalize_run(all, backward, run, share);
        run.start += run.width;
        run.group++;
        run.channel = run.channel + run.width < all->channels ? run.channel + run.width : 0;
    }
}

/* A block of several rows: the sums and coefficients are kept for each channel. It is read in tiles
 * of a few rows, and a tile a column of vectors at a time. */

typedef struct column_block {
    sheaf_group_layout layout;
    size_t start, channels, tile;
    size_t first_group;
    size_t ahead;  /* how many elements ahead memory is asked for */
    size_t stride; /* from one array of channels to the next: whole vectors, with one to spare */
    float *totals, *partial; /* [MOMENTS, stride] */
    float *coefficients;     /* [COEFFICIENTS, stride] */
} column_block;

INLINE column_block carve_columns(sheaf_group_layout layout, carver *scratch) {
    size_t channels = layout.groups * layout.width, tile = TILE_ELEMENTS / channels;
    column_block block = {layout, 0, channels, tile < 4 ? 4 : least(tile, 64),
                          .stride = round_up(channels, LANES) + LANES};
    block.ahead = block.tile * channels + 2 * (size_t)TILE_ELEMENTS;
    block.totals = carve(scratch, MOMENTS * block.stride, sizeof(float));
    block.partial = carve(scratch, MOMENTS * block.stride, sizeof(float));
    block.coefficients = carve(scratch, COEFFICIENTS * block.stride, sizeof(float));
    return block;
}

INLINE void sum_column(const sheaf_normalization *all, bool backward, const column_block *block,
                       size_t top, size_t channel, size_t count, float *totals) {
    floats sums[MOMENTS] = {0}, shift = load(block->coefficients + channel);
    size_t at = block->start + top * block->channels + channel;
    for (size_t left = least(block->tile, block->layout.rows - top); left--;
         at += block->channels) {
        fetch_ahead(all, backward, false, at + block->ahead);
        add_moments(all, backward, at, count, shift, splat(1), sums);
    }
    size_t used = backward ? MOMENTS : GRADIENTS;
    UNROLLED
    for (size_t i = 0; i < used; i++) {
        add_to(totals + i * block->stride + channel, sums[i], LANES);
    }
}

/* Calls for each vector of each tile from row `first` up to `end`. */
#define EACH_COLUMN(block, first, end, ...)                                                        \
    for (size_t top = (first); top < (end); top += (block)->tile)                                  \
        for (size_t left = 0, right; left < (block)->channels; left = right) {                     \
            right = least(left + NORMALIZED_RUN, (block)->channels);                               \
            EACH_VECTOR(channel, count, left, right, __VA_ARGS__);                                 \
            sheaf_spend((block)->tile *(right - left));                                            \
        }

INLINE void sum_columns(const sheaf_normalization *all, bool backward, const column_block *block) {
    size_t length = MOMENTS * block->stride, run = TILES_PER_RUN * block->tile;
    for (size_t first = 0; first < block->layout.rows; first += run) {
        float *totals = first ? block->partial : block->totals;
        sheaf_paced_clear(totals, length * sizeof *totals);
        EACH_COLUMN(block, first, least(first + run, block->layout.rows),
                    sum_column(all, backward, block, top, channel, count, totals))
        SHEAF_EACH_PACED (i, first ? length / LANES : 0, LANES)
            add_to(block->totals + i * LANES, load(totals + i * LANES), LANES);
    }
}

INLINE void load_weighed(const sheaf_normalization *all, const column_block *block, size_t channel,
                         size_t count, floats sums[MOMENTS]) {
    floats gamma = load_or(all->gamma, channel, count, 1);
    UNROLLED
    for (size_t i = 0; i < MOMENTS; i++) {
        floats total = load_some(block->totals + i * block->stride + channel, count);
        sums[i] += i < GRADIENTS ? total : total * gamma;
    }
}

/* Gives each channel the sums of its whole group, in `partial`. */
INLINE void join_wide_groups(const sheaf_normalization *all, const column_block *block) {
    size_t width = block->layout.width;
    SHEAF_EACH_PACED (group, block->layout.groups, width + LANES) {
        size_t first = group * width, end = first + width;
        floats sums[MOMENTS] = {0};
        EACH_VECTOR(channel, count, first, end, load_weighed(all, block, channel, count, sums));
        spread_each(sums, join_each(add, sums));
        UNROLLED
        for (size_t i = 0; i < MOMENTS; i++) {
            for (size_t at = first; at < end; at += LANES)
                store(block->partial + i * block->stride + at, sums[i]);
        }
    }
}

/* The same within a vector, for a width that divides it. */
INLINE floats join_narrow_groups(floats x, size_t width) {
    x = width > 1 ? x + SWAP(x, 1) : x;
    x = width > 2 ? x + SWAP(x, 2) : x;
    x = width > 4 ? x + SWAP(x, 4 % LANES) : x;
    return width > 8 ? x + SWAP(x, 8 % LANES) : x;
}

/* Leaves the mean and the variance in `partial`. Gives the lanes whose shift has moved. */
INLINE ints solve_channels(const sheaf_normalization *all, const column_block *block,
                           size_t channel, bool is_narrow, bool may_move) {
    size_t width = block->layout.width, count = least(LANES, block->channels - channel);
    floats sums[MOMENTS] = {0}, c[COEFFICIENTS] = {load(block->coefficients + channel)};
    if (is_narrow)
        load_weighed(all, block, channel, count, sums);
    UNROLLED
    for (size_t i = 0; i < MOMENTS; i++) {
        sums[i] = is_narrow ? join_narrow_groups(sums[i], width)
                            : load_part(block->partial + i * block->stride + channel, count);
    }
    ints moves = solve_groups(all, sums, 1 / (float)(block->layout.rows * width), c) &
                 ((ints){0} - (int32_t)may_move);
    floats mean = c[SHIFT] + sums[DEVIATIONS];
    store(block->partial + channel, mean);
    store(block->partial + block->stride + channel, sums[SQUARES]);
    c[SHIFT] = choose(moves, mean, c[SHIFT]);
    UNROLLED
    for (size_t i = 0; i < COEFFICIENTS; i++) {
        store(block->coefficients + i * block->stride + channel, c[i]);
    }
    return moves;
}

/* Gives false if a shift has moved. */
INLINE bool solve_columns(const sheaf_normalization *all, const column_block *block,
                          bool may_move) {
    size_t width = block->layout.width;
    bool is_narrow = LANES % width == 0;
    if (!is_narrow)
        join_wide_groups(all, block);
    ints moved = {0};
    SHEAF_EACH_PACED (i, divide_up(block->channels, LANES), 4 * (size_t)LANES)
        moved |= solve_channels(all, block, i * LANES, is_narrow, may_move);
    SHEAF_EACH_PACED (group, all->moments[0] ? block->layout.groups : 0, 1)
        write_moments(all, block->first_group + group, block->layout.rows * width,
                      block->partial[group * width], block->partial[block->stride + group * width]);
    return join_lanes(add, zero_unless(moved, splat(1)))[0] == 0;
}

INLINE void write_column(const sheaf_normalization *all, bool backward, const column_block *block,
                         size_t top, size_t channel, size_t count) {
    floats c[COEFFICIENTS];
    UNROLLED
    for (size_t i = 0; i < COEFFICIENTS; i++) {
        c[i] = load(block->coefficients + i * block->stride + channel);
    }
    floats gamma = load_or(all->gamma, channel, count, 1);
    floats beta = load_or(all->beta, channel, count, 0);
    size_t at = block->start + top * block->channels + channel;
    for (size_t left = least(block->tile, block->layout.rows - top); left--;
         at += block->channels) {
        fetch_ahead(all, backward, true, at + block->ahead);
        write_normalized(all, backward, at, count, c, gamma, beta);
    }
}

INLINE void add_weight_gradients(const column_block *block, size_t channel, size_t count,
                                 float *sums) {
    const float *totals = block->totals + channel, *c = block->coefficients + channel;
    floats gradients = load(totals + GRADIENTS * block->stride);
    floats scaled = load(totals + PRODUCTS * block->stride) * load(c + SCALE * block->stride);
    add_to(sums + channel, multiply_add(gradients, load(c + OFFSET * block->stride), scaled),
           count);
    add_to(sums + block->channels + channel, gradients, count);
}

INLINE void normalize_columns(const sheaf_normalization *all, bool backward, column_block block,
                              size_t first, size_t end, float *sums) {
    size_t size = block.layout.rows * block.channels;
    sheaf_paced_clear(block.coefficients, COEFFICIENTS * block.stride * sizeof(float));
    SHEAF_EACH_PACED (i, end - first, size + NORMALIZED_RUN / 4) {
        block.start = (first + i) * size;
        block.first_group = (first + i) * block.layout.groups;
        sheaf_paced_clear(block.coefficients, block.stride * sizeof(float));
        size_t shifts = 0;
        do
            sum_columns(all, backward, &block);
        while (!solve_columns(all, &block, shifts++ < MOST_SHIFTS));
        EACH_COLUMN(&block, 0, block.layout.rows,
                    write_column(all, backward, &block, top, channel, count))
        if (backward && sums)
            EACH_VECTOR(channel, count, 0, block.channels,
                        add_weight_gradients(&block, channel, count, sums));
    }
}

/* The copy of the operands lets their addresses stay in registers across stores. */
static void normalize_blocks(const sheaf_normalization *given, sheaf_group_layout layout,
                             size_t first, size_t end, float *sums, void *scratch) {
    const sheaf_normalization all = *given;
    if (layout.rows == 1 && all.gradient)
        normalize_runs(&all, true, layout, first, end, sums);
    else if (layout.rows == 1)
        normalize_runs(&all, false, layout, first, end, NULL);
    else if (all.gradient)
        normalize_columns(&all, true, carve_columns(layout, &(carver){scratch, 0}), first, end,
                          sums);
    else
        normalize_columns(&all, false, carve_columns(layout, &(carver){scratch, 0}), first, end,
                          NULL);
}

static size_t normalization_scratch_size(sheaf_group_layout layout) {
    carver scratch = {0};
    if (layout.rows > 1)
        carve_columns(layout, &scratch);
    return scratch.used;
}

static const sheaf_normalization_kernel normalization_kernel = {normalize_blocks,
                                                                normalization_scratch_size};

#endif
