/* A convolution's output as a product with a row for each window, and its input's gradient as one
 * with a row for each pixel. Rows that read the same taps go together, across images. */
#ifndef SHEAF_KERNELS_SIMD_CONVOLUTION_H
#define SHEAF_KERNELS_SIMD_CONVOLUTION_H

#include "kernels/simd/depthwise.h"
#include "kernels/simd/gather_tile.h"
#include "kernels/simd/small_groups.h"
#include "kernels/simd/stretches.h"
#include "kernels/simd/transpose.h"

/* The weights are packed a block at a time, which stays in the second-level cache. */
#define PACKED_FLOATS ((size_t)6144 * LANES)
#define WIDEST_BLOCK 512

/* With fewer rows, fetching the weights takes a good part of the time. */
#define FEW_ROWS 256

/* The rows in a chunk of images, at least. Fewer would leave the tiles of a corner too empty. */
#define LEAST_CHUNK_ROWS 1024

typedef struct direct_job {
    const sheaf_windows *shape;
    bool is_gradient, is_depthwise;
    bool has_few_rows;
    bool by_columns; /* its parts are panels, and else images */
    stretch_list down, across;
    tap_range used_down, used_across;
    size_t source_pixel, result_pixel; /* in floats */
    size_t depth, columns;             /* of one group and one tap */
    size_t block_depth, block_columns, pitch, panel_size;
    size_t chunk; /* images */
    spread small; /* zeros unless the groups are small */
    float *panels, *repeated;
    step *steps;
} direct_job;

/* Where the weights are the most of the work, a block is whole rows of the kernel, which are
 * fetched fastest. Otherwise it is deep, so that the results are stored seldom. */
static void shape_blocks(direct_job *job) {
    size_t taps = job->used_down.count * job->used_across.count;
    size_t room =
        job->has_few_rows ? PACKED_FLOATS / 3 : PACKED_FLOATS; /* the next is fetched too */
    size_t width = job->pitch = panel_pitch(job->columns);
    if (job->has_few_rows && !job->is_gradient)
        width = round_up(even_part(job->columns, WIDEST_BLOCK), job->pitch);
    size_t most = divide_up(room, taps * width), depth = even_part(job->depth, most);
    job->block_depth = most < LANES ? depth : least(round_up(depth, LANES), job->depth);
    job->panel_size = taps * job->block_depth * job->pitch + LANES;
    size_t panels = divide_up(job->columns, PANEL_WIDTH), fitting = room / job->panel_size;
    job->block_columns =
        PANEL_WIDTH *
        even_part(panels, fitting > width / job->pitch ? fitting : width / job->pitch);
}

static void carve_for_small_groups(direct_job *job, carver *from) {
    const sheaf_windows *shape = job->shape;
    job->small = spread_of(shape, job->is_gradient);
    job->depth = job->block_depth = job->small.depth;
    job->source_pixel = job->depth * PLANE;
    job->result_pixel = job->pitch = shape->groups * job->small.columns;
    job->repeated = carve_spread(&job->small, from);
    if (job->is_gradient)
        job->panels = carve(from, kernel_size(shape), sizeof(float));
}

static direct_job carve_for_direct(const sheaf_convolution *convolution, carver *from) {
    const sheaf_windows *shape = &convolution->shape;
    bool back = convolution->result == SHEAF_CONVOLUTION_INPUT;
    direct_job job = {shape, back, is_depthwise(shape), .used_down = taps_in_use(&shape->down),
                      .used_across = taps_in_use(&shape->across)};
    job.down = carve_stretches(&shape->down, back, from);
    job.across = carve_stretches(&shape->across, back, from);
    bool is_small = has_small_groups(shape, back);
    if (job.is_depthwise || is_small) { /* the weights are not packed */
        job.used_down.first = 0;
        job.used_across = (tap_range){.count = shape->across.taps};
    }
    if (is_small) {
        carve_for_small_groups(&job, from);
    } else if (job.is_depthwise) {
        job.source_pixel = job.result_pixel = job.columns = job.pitch = shape->filters;
        job.depth = job.block_depth = 1;
        job.chunk = depthwise_chunk(shape);
        job.repeated = carve_repeated(shape, from);
    } else {
        job.source_pixel = back ? shape->filters : shape->channels;
        job.result_pixel = back ? shape->channels : shape->filters;
        job.depth = job.source_pixel / shape->groups;
        job.columns = job.result_pixel / shape->groups;
        size_t rows = job.down.members * job.across.members,
               panels = divide_up(job.columns, PANEL_WIDTH);
        job.has_few_rows = shape->images * rows < FEW_ROWS;
        job.by_columns = panels > (job.has_few_rows ? 1 : shape->images);
        job.chunk = divide_up(LEAST_CHUNK_ROWS, rows) +
                    CHUNK_FLOATS / (input_size(shape) + output_size(shape));
        shape_blocks(&job);
        job.panels = carve(from, job.block_columns / PANEL_WIDTH * job.panel_size, sizeof(float));
    }
    job.steps =
        carve(from, job.used_down.count * job.used_across.count * job.block_depth, sizeof(step));
    return job;
}

/* The row of a panel at which a tap's weights start. */
INLINE size_t tap_row(const direct_job *job, size_t i, size_t j) {
    return ((i - job->used_down.first) * job->used_across.count + j - job->used_across.first) *
           job->block_depth;
}

/* `weights` is the first of the block in one tap. */
static void pack_tap(const direct_job *job, const float *weights, size_t depth, size_t columns,
                     float *out) {
    size_t filters = job->shape->filters;
    if (!job->is_gradient) {
        for (size_t c = 0; c < depth; c++)
            pack_row(weights + c * filters, columns, out + c * job->pitch, job->panel_size);
        sheaf_spend(depth * divide_up(columns, LANES));
        return;
    }
    for (size_t left = 0; left < columns; left += PANEL_WIDTH, out += job->panel_size) {
        size_t width = least(columns - left, PANEL_WIDTH);
        if (width % LANES)
            memset(out, 0, depth * job->pitch * sizeof *out);
        transpose_strided(width, depth, out, job->pitch, weights + left * filters, filters);
    }
}

static size_t list_steps(const direct_job *job, const stretch *down, const stretch *across,
                         size_t depth) {
    step *next = job->steps;
    size_t plane = job->small.depth ? PLANE : 1;
    for (size_t i = 0; i < down->taps.count; i++) {
        for (size_t j = 0; j < across->taps.count; j++) {
            size_t input =
                (i * job->down.tap_distance * job->across.places + j * job->across.tap_distance) *
                job->source_pixel;
            size_t weight =
                tap_row(job, tap_at(&job->down, down, i), tap_at(&job->across, across, j)) *
                job->pitch;
            for (size_t c = 0, pitch = job->pitch; c < depth; c++)
                *next++ = (step){(uint32_t)(input + c * plane), (uint32_t)(weight + c * pitch)};
        }
    }
    return (size_t)(next - job->steps);
}

/* Rows without taps read nothing, and all point at the image's start. */
static void add_stretches(const direct_job *job, const stretch *down, const stretch *across,
                          const float *source, float *result, row_group *group) {
    size_t pixel = group->depth ? job->source_pixel : 0;
    for (size_t i = 0; i < down->count; i++) {
        size_t from =
            (down->taps.place + i * job->down.place_step) * job->across.places + across->taps.place;
        size_t to = (down->first + i * job->down.member_step) * job->across.members + across->first;
        add_spaced_rows(group, across->count, source + from * pixel, job->across.place_step * pixel,
                        result + to * job->result_pixel,
                        job->across.member_step * job->result_pixel);
    }
}

INLINE size_t source_size(const direct_job *job) {
    return job->down.places * job->across.places * job->source_pixel;
}

INLINE size_t result_size(const direct_job *job) {
    return job->down.members * job->across.members * job->result_pixel;
}

/* Multiplies `depth` floats of each pixel of some images by the group's panels. */
static void multiply_chunk(const direct_job *job, size_t images, size_t depth, const float *source,
                           float *result, row_group *group) {
    EACH_STRETCH(down, job->down) {
        EACH_STRETCH(across, job->across) {
            group->depth = list_steps(job, down, across, depth);
            for (size_t image = 0; image < images; image++)
                add_stretches(job, down, across, source + image * source_size(job),
                              result + image * result_size(job), group);
            multiply_group(group);
        }
    }
}

/* What a call works on. The tensors start at its first image. */
typedef struct direct_operands {
    float *source, *result;
    const float *kernel, *bias;
    bool relu;
    size_t images;
} direct_operands;

static void convolve_depthwise(const direct_job *job, const direct_operands *given) {
    const sheaf_windows *shape = job->shape;
    row_group group = {
        job->steps,          .panels = given->kernel, .columns = job->columns, .is_depthwise = true,
        .bias = given->bias, .relu = given->relu,     .has_rows_ahead = true};
    for (size_t image = 0; image < given->images; image += job->chunk) {
        size_t count = least(job->chunk, given->images - image);
        float *input =
            (job->is_gradient ? given->result : given->source) + image * input_size(shape);
        float *output =
            (job->is_gradient ? given->source : given->result) + image * output_size(shape);
        group.has_rows_ahead = !look_past_chunk(shape, input, output, &group);
        float *pixels = job->repeated ? job->repeated : input;
        if (job->repeated && !job->is_gradient)
            repeat_channels(shape, count, input, pixels);
        multiply_chunk(job, count, 1, job->is_gradient ? output : pixels,
                       job->is_gradient ? pixels : output, &group);
        if (job->repeated && job->is_gradient)
            sum_repeats(shape, count, pixels, input);
    }
}

static void convolve_small_groups(const direct_job *job, const direct_operands *given) {
    const spread *plan = &job->small;
    if (job->is_gradient)
        transpose_groups(job->shape, given->kernel, job->panels);
    row_group group = {job->steps, .is_depthwise = true, .relu = given->relu};
    for (size_t image = 0; image < given->images; image += plan->chunk) {
        size_t count = least(plan->chunk, given->images - image);
        const float *source = given->source + image * plan->pixels * plan->groups * plan->depth;
        for (size_t first = 0; first < plan->groups; first += plan->slice) {
            size_t left = first * plan->columns;
            group.columns = spread_slice(plan, count, first, source, job->repeated);
            group.panels = (job->is_gradient ? job->panels : given->kernel) + left;
            group.bias = given->bias ? given->bias + left : NULL;
            multiply_chunk(job, count, plan->depth, job->repeated,
                           given->result + image * result_size(job) + left, &group);
        }
    }
}

/* Plans to fetch the block of weights after the one at `weights`. In each tap, both are `rows` of
 * the kernel. */
static void look_past_weights(const direct_job *job, const float *weights, size_t rows,
                              row_group *group) {
    const sheaf_windows *shape = job->shape;
    size_t first = job->used_down.first * shape->across.taps + job->used_across.first;
    size_t taps = (job->used_down.count - 1) * shape->across.taps + job->used_across.count;
    size_t tiles = tile_count(group, shape->images * job->down.members * job->across.members);
    size_t count = rows * shape->filters;
    if (taps * count <= 2 * PACKED_FLOATS)
        group->ahead[0] = look_at_runs(weights, first * tap_size(shape) + count, count, taps,
                                       tap_size(shape), tiles);
}

/* Computes some `columns` of a group, from `left`. */
static void convolve_columns(const direct_job *job, const direct_operands *given, size_t index,
                             size_t left, size_t columns) {
    const sheaf_windows *shape = job->shape;
    size_t start = index * job->columns + left, chunk = even_part(given->images, job->chunk);
    row_group group = {job->steps, .panels = job->panels, job->panel_size,
                       columns,    .factor = 1,           .has_rows_ahead = !job->has_few_rows};
    for (size_t top = 0; top < job->depth; top += job->block_depth) {
        size_t depth = least(job->block_depth, job->depth - top);
        const float *weights =
            given->kernel + index * group_filters(shape) +
            (job->is_gradient ? left * shape->filters + top : top * shape->filters + left);
        for (size_t i = job->used_down.first; i < job->used_down.first + job->used_down.count; i++)
            for (size_t j = job->used_across.first;
                 j < job->used_across.first + job->used_across.count; j++)
                pack_tap(job, weights + (i * shape->across.taps + j) * tap_size(shape), depth,
                         columns, job->panels + tap_row(job, i, j) * job->pitch);
        if (job->has_few_rows &&
            (job->is_gradient ? left + columns < job->columns : top + depth < job->depth))
            look_past_weights(job, weights, job->is_gradient ? columns : depth, &group);
        group.bias = given->bias && !top ? given->bias + start : NULL;
        group.accumulates = top > 0;
        group.relu = given->relu && top + depth == job->depth;
        for (size_t image = 0; image < given->images; image += chunk)
            multiply_chunk(job, least(chunk, given->images - image), depth,
                           given->source + image * source_size(job) + index * job->depth + top,
                           given->result + image * result_size(job) + start, &group);
    }
}

static void run_direct(const sheaf_convolution *convolution,
                       const sheaf_convolution_operands *operands, size_t first, size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    direct_job job = carve_for_direct(convolution, &(carver){operands->scratch, 0});
    size_t image = job.by_columns ? 0 : first, left = job.by_columns ? first * PANEL_WIDTH : 0;
    size_t right = job.by_columns ? least(end * PANEL_WIDTH, job.columns) : job.columns;
    float *input = (float *)operands->tensors[SHEAF_CONVOLUTION_INPUT] + image * input_size(shape);
    float *output =
        (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] + image * output_size(shape);
    direct_operands given = {output, input, operands->tensors[SHEAF_CONVOLUTION_KERNEL],
                             .images = job.by_columns ? shape->images : end - first};
    if (!job.is_gradient)
        given = (direct_operands){input,          output,         given.kernel,
                                  operands->bias, operands->relu, given.images};
    if (job.small.depth)
        convolve_small_groups(&job, &given);
    else if (job.is_depthwise)
        convolve_depthwise(&job, &given);
    else
        for (size_t index = 0; index < shape->groups; index++)
            for (size_t at = left; at < right; at += job.block_columns)
                convolve_columns(&job, &given, index, at, least(job.block_columns, right - at));
}

static void choose_direct(sheaf_convolution *convolution) {
    carver measure = {0};
    direct_job job = carve_for_direct(convolution, &measure);
    if (job.by_columns)
        convolution->parts = divide_up(job.columns, PANEL_WIDTH);
    convolution->run = run_direct;
    convolution->scratch_size = measure.used;
    convolution->is_paced = true;
}

#endif
