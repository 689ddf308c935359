/* A depthwise convolution has a group for each channel, so a vector's lanes are channels. If each
 * has several filters, it works on a copy of the images in which the channel is repeated. */
#ifndef SHEAF_KERNELS_SIMD_DEPTHWISE_H
#define SHEAF_KERNELS_SIMD_DEPTHWISE_H

#include "kernels/simd/gather_tile.h"
#include "kernels/windows.h"

/* Floats of the images that a kernel works on at once, to stay in the second-level cache. */
#define CHUNK_FLOATS ((size_t)8192 * LANES)

/* Offsets have 32 bits. */
#define MOST_OFFSET ((size_t)1 << 30)

INLINE size_t repeated_size(const sheaf_windows *shape) {
    return shape->down.size * shape->across.size * shape->filters;
}

static bool is_depthwise(const sheaf_windows *shape) {
    return shape->groups > 1 && shape->groups == shape->channels &&
           repeated_size(shape) <= MOST_OFFSET && output_size(shape) <= MOST_OFFSET;
}

/* The images in a chunk. */
static size_t depthwise_chunk(const sheaf_windows *shape) {
    return divide_up(CHUNK_FLOATS / 2, repeated_size(shape) + output_size(shape));
}

/* Plans to fetch the chunk after the one at `input` and `output`, while `group` works on that. A
 * depthwise kernel waits mostly for memory, and passes over a chunk several times. Says whether the
 * chunk is small enough. */
static bool look_past_chunk(const sheaf_windows *shape, const float *input, const float *output,
                            row_group *group) {
    size_t chunk = depthwise_chunk(shape), inputs = chunk * input_size(shape),
           outputs = chunk * output_size(shape);
    size_t tiles = tile_count(group, outputs / shape->filters);
    group->ahead[0] = look_ahead(input, inputs, inputs, tiles);
    group->ahead[1] = look_ahead(output, outputs, outputs, tiles);
    return inputs <= MOST_AHEAD_FLOATS && outputs <= MOST_AHEAD_FLOATS;
}

/* The copy of a chunk, or NULL if none is needed. */
static float *carve_repeated(const sheaf_windows *shape, carver *from) {
    if (!is_depthwise(shape) || shape->filters == shape->channels)
        return NULL;
    return carve(from, depthwise_chunk(shape) * repeated_size(shape), sizeof(float));
}

/* Repeats each of `count` floats, or else sums each run of repeats. */
INLINE void move_repeats(size_t times, bool sums, size_t count, float *restrict plain,
                         float *restrict repeated) {
    for (size_t i = 0; i < count; i++) {
        float sum = 0;
        for (size_t j = 0; j < times; j++) {
            if (sums)
                sum += repeated[i * times + j];
            else
                repeated[i * times + j] = plain[i];
        }
        if (sums)
            plain[i] = sum;
    }
}

/* The compiler makes vectors of runs whose counts it knows. */
INLINE void move_channels_repeated(const sheaf_windows *shape, bool sums, size_t images,
                                   float *plain, float *repeated) {
    size_t times = group_filters(shape), count = images * input_size(shape), run = 64;
    for (size_t i = 0; i < count; sheaf_pace(i / run, run * times), i += run) {
        if (times == 2 && i + run <= count)
            move_repeats(2, sums, run, plain + i, repeated + 2 * i);
        else
            move_repeats(times, sums, least(run, count - i), plain + i, repeated + times * i);
    }
}

static void repeat_channels(const sheaf_windows *shape, size_t images, float *from, float *to) {
    move_channels_repeated(shape, false, images, from, to);
}

static void sum_repeats(const sheaf_windows *shape, size_t images, float *from, float *to) {
    move_channels_repeated(shape, true, images, to, from);
}

#endif
