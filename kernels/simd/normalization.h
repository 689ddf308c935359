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

/* Fills in the coefficients after the shift, from sums in which g is weighed by gamma. If the shift
 * must and `may_move`, moves it instead and gives false. */
INLINE bool solve_group(const sheaf_normalization *all, size_t group, const double sums[MOMENTS],
                        double share, bool may_move, float found[COEFFICIENTS]) {
    double mean = all->is_centered ? sums[DEVIATIONS] * share : 0;
    double variance = sums[SQUARES] * share - mean * mean;
    if (!(mean * mean <= MOST_CANCELLATION * variance && variance < INFINITY) && may_move &&
        all->is_centered) {
        found[SHIFT] += (float)mean;
        return false;
    }
    variance = variance < 0 ? 0 : variance;
    if (all->moments[0]) {
        all->moments[0][group] = (float)((found[SHIFT] + mean) / share);
        all->moments[1][group] = (float)(variance / share);
    }
    double scale = 1 / sqrt(variance + all->epsilon);
    found[SCALE] = (float)scale;
    found[OFFSET] = mean == 0 ? 0 : (float)(-mean * scale);
    found[LEVEL] = all->is_centered ? (float)(sums[GRADIENTS] * share) : 0;
    found[SLOPE] = (float)((sums[PRODUCTS] - mean * sums[GRADIENTS]) * scale * share);
    return true;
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

INLINE void sum_run(const sheaf_normalization *all, bool backward, group_run run, float shift,
                    double totals[MOMENTS]) {
    memset(totals, 0, MOMENTS * sizeof *totals);
    for (size_t first = 0; first < run.width; first += NORMALIZED_RUN) {
        floats sums[MOMENTS] = {0};
        EACH_VECTOR(at, count, first, least(first + NORMALIZED_RUN, run.width),
                    add_moments(all, backward, run.start + at, count, splat(shift),
                                load_or(all->gamma, run.channel + at, count, 1), sums));
        floats joined = join_each(add, sums);
        UNROLLED
        for (size_t i = 0; i < MOMENTS; i++) {
            totals[i] += joined[i];
        }
        if (first)
            sheaf_spend(NORMALIZED_RUN);
    }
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
                          double share) {
    float found[COEFFICIENTS] = {0};
    double totals[MOMENTS];
    size_t shifts = 0;
    do
        sum_run(all, backward, run, found[SHIFT], totals);
    while (!solve_group(all, run.group, totals, share, shifts++ < MOST_SHIFTS, found));
    floats c[COEFFICIENTS];
    UNROLLED
    for (size_t i = 0; i < COEFFICIENTS; i++) {
        c[i] = splat(found[i]);
    }
    SHEAF_EACH_RUN (first, length, run.width)
        EACH_VECTOR(at, count, first, first + length,
                    write_in_run(all, backward, run, at, count, c));
}

INLINE void normalize_runs(const sheaf_normalization *all, bool backward, sheaf_group_layout layout,
                           size_t first, size_t end, float *sums) {
    group_run run = {first * layout.groups * layout.width, 0, layout.width, backward ? sums : NULL,
                     first * layout.groups};
    double share = 1 / (double)layout.width;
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

INLINE void add_channels(const sheaf_normalization *all, const column_block *block, size_t channel,
                         size_t count, floats sums[MOMENTS]) {
    floats gamma = load_or(all->gamma, channel, count, 1);
    UNROLLED
    for (size_t i = 0; i < MOMENTS; i++) {
        floats total = load_some(block->totals + i * block->stride + channel, count);
        sums[i] += i < GRADIENTS ? total : total * gamma;
    }
}

/* Gives false if a shift has moved. */
INLINE bool solve_columns(const sheaf_normalization *all, const column_block *block,
                          bool may_move) {
    size_t width = block->layout.width;
    double share = 1 / (double)(block->layout.rows * width);
    bool settled = true;
    SHEAF_EACH_PACED (group, block->layout.groups, width + LANES) {
        size_t first = group * width, end = first + width;
        floats sums[MOMENTS] = {0};
        EACH_VECTOR(channel, count, first, end, add_channels(all, block, channel, count, sums));
        floats joined = join_each(add, sums);
        float found[COEFFICIENTS] = {block->coefficients[first]};
        settled &= solve_group(all, block->first_group + group,
                               (double[]){joined[0], joined[1], joined[2], joined[3]}, share,
                               may_move, found);
        UNROLLED
        for (size_t i = 0; i < COEFFICIENTS; i++) {
            EACH_VECTOR(
                at, count, first, end,
                store_some(block->coefficients + i * block->stride + at, splat(found[i]), count));
        }
    }
    return settled;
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
