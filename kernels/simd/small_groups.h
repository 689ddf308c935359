/* A group of a few channels would leave most lanes idle. So several are taken side by side, as a
 * depthwise convolution of a copy of the images. A pixel of the copy has a plane for each channel
 * of a group, which holds that channel once for each of the group's columns in the result. */
#ifndef SHEAF_KERNELS_SIMD_SMALL_GROUPS_H
#define SHEAF_KERNELS_SIMD_SMALL_GROUPS_H

#include "kernels/simd/depthwise.h"

#define PLANE ((size_t)2 * LANES)

/* The floats in the copy of one image. */
#define MOST_SPREAD ((size_t)1 << 22)

/* A slice is the groups that fill a plane. */
typedef struct spread {
    size_t depth, columns; /* of a group, in the source and in the result */
    size_t groups, slice;  /* all of them, and those of a slice */
    size_t pixels, chunk;  /* of an image of the source; the images that are copied at once */
} spread;

/* The source is the input, or else the output's gradient. */
static spread spread_of(const sheaf_windows *shape, bool back) {
    spread plan = {back ? group_filters(shape) : group_channels(shape),
                   back ? group_channels(shape) : group_filters(shape), .groups = shape->groups};
    size_t inputs = shape->down.size * shape->across.size,
           outputs = shape->down.windows * shape->across.windows;
    plan.slice = PLANE / plan.columns;
    plan.pixels = back ? outputs : inputs;
    plan.chunk = divide_up(CHUNK_FLOATS / 4, (inputs + outputs) * plan.depth * PLANE);
    return plan;
}

/* With fewer taps, copying takes as long as it saves. */
static bool has_small_groups(const sheaf_windows *shape, bool back) {
    if (shape->groups < 4 || group_channels(shape) == 1 || group_channels(shape) > LANES / 2 ||
        group_filters(shape) > LANES / 2 || shape->down.taps * shape->across.taps < 3)
        return false;
    spread plan = spread_of(shape, back);
    return plan.pixels * plan.depth * PLANE <= MOST_SPREAD &&
           plan.chunk * output_size(shape) <= MOST_OFFSET;
}

static float *carve_spread(const spread *plan, carver *from) {
    return carve(from, plan->chunk * plan->pixels * plan->depth * PLANE + LANES, sizeof(float));
}

/* Fills each run of `size` lanes, a power of two, with its lane `index`. */
INLINE floats repeat_in_runs(floats x, size_t size, int32_t index) {
    ints differences = lane_numbers() ^ index;
    x = choose((differences & 1) == 0, x, SWAP(x, 1));
    if (size > 2)
        x = choose((differences & 2) == 0, x, SWAP(x, 2));
    if (size > 4)
        x = choose((differences & 4) == 0, x, SWAP(x, 4 % LANES));
    return x;
}

/* For groups whose depth and columns are both `size`. */
INLINE void spread_by_lanes(size_t size, size_t width, const float *from, float *to) {
    for (size_t left = 0; left < width; left += LANES) {
        floats x = left + LANES <= width ? load(from + left) : load_part(from + left, width - left);
        UNROLLED
        for (size_t i = 0; i < size; i++) {
            store(to + i * PLANE + left, repeat_in_runs(x, size, (int32_t)i));
        }
    }
}

/* A store may pass the end of its group, and the next one mends that. */
INLINE void spread_by_quads(const spread *plan, size_t groups, const float *from, float *to) {
    size_t depth = plan->depth, columns = plan->columns;
    for (size_t i = 0; i < depth; i++) {
        for (size_t group = 0; group < groups; group++) {
            quad x = from[group * depth + i] - (quad){0};
            float *out = to + i * PLANE + group * columns;
            *(loose_quad *)out = x;
            if (columns > 4)
                *(loose_quad *)(out + 4) = x;
        }
    }
}

/* Copies the slice that starts at group `first`. Returns its columns. */
static size_t spread_slice(const spread *plan, size_t images, size_t first, const float *from,
                           float *to) {
    size_t groups = least(plan->slice, plan->groups - first), width = groups * plan->columns;
    size_t depth = plan->depth, pixel = plan->groups * depth;
    size_t size = depth == plan->columns ? depth : 0;
    from += first * depth;
    SHEAF_EACH_PACED (i, images * plan->pixels, PLANE) {
        const float *in = from + i * pixel;
        float *out = to + i * depth * PLANE;
        for (size_t at = 0; at < groups * depth; at += LINE_BYTES / sizeof *in)
            fetch((uintptr_t)in + (16 * pixel + at) * sizeof *in);
        if (size == 2)
            spread_by_lanes(2, width, in, out);
        else if (size == 4)
            spread_by_lanes(4, width, in, out);
        else if (size == 8)
            spread_by_lanes(8, width, in, out);
        else
            spread_by_quads(plan, groups, in, out);
    }
    return width;
}

/* Makes [taps, filters / groups, channels] of the kernel, for the input's gradient. */
static void transpose_groups(const sheaf_windows *shape, const float *kernel, float *out) {
    size_t channels = group_channels(shape), filters = group_filters(shape);
    SHEAF_EACH_PACED (row, shape->down.taps * shape->across.taps * filters, shape->channels) {
        const float *in = kernel + row / filters * tap_size(shape) + row % filters;
        for (size_t group = 0; group < shape->groups; group++)
            for (size_t i = 0; i < channels; i++)
                *out++ = in[i * shape->filters + group * filters];
    }
}

#endif
