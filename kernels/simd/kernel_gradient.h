/* A kernel's gradient as a product with a row for each weight of a filter, and a step for each
 * window. Windows that have the same taps inside the image go together, across images. */
#ifndef SHEAF_KERNELS_SIMD_KERNEL_GRADIENT_H
#define SHEAF_KERNELS_SIMD_KERNEL_GRADIENT_H

#include "kernels/simd/depthwise.h"
#include "kernels/simd/gather_tile.h"
#include "kernels/simd/small_groups.h"
#include "kernels/simd/stretches.h"

/* Windows in one product: their part of a panel stays in the first-level cache. With few filters
 * the images take a good part of the time, and half as many leave room for those that come next. */
#define MOST_STEPS 128
#define MANY_FILTERS 256

/* With so few windows, storing the result takes a good part of the time. It then goes a tap at a
 * time, so that most weights are stored once. */
#define FEW_WINDOWS 512

/* The channels in a part. The height of every tile divides them. */
#define PART_CHANNELS 24

typedef struct weights_job {
    const sheaf_windows *shape;
    bool is_depthwise, by_tap;
    stretch_list down, across;
    size_t pixel, chunk; /* in floats, and in images */
    size_t depth, pitch, panel_size;
    float *panels; /* NULL if the output's gradient is read where it lies */
    float *repeated;
    spread small; /* zeros unless the groups are small; they then count as depthwise */
    step *steps;
} weights_job;

static weights_job carve_for_weights(const sheaf_windows *shape, carver *from) {
    size_t windows = shape->images * shape->down.windows * shape->across.windows;
    weights_job job = {shape, is_depthwise(shape), .pitch = panel_pitch(group_filters(shape))};
    job.by_tap = group_channels(shape) >= LANES && windows <= FEW_WINDOWS &&
                 shape->images * input_size(shape) <= MOST_OFFSET;
    job.down = job.by_tap ? carve_stretches_by_tap(&shape->down, from)
                          : carve_stretches(&shape->down, false, from);
    job.across = job.by_tap ? carve_stretches_by_tap(&shape->across, from)
                            : carve_stretches(&shape->across, false, from);
    job.pixel = job.is_depthwise ? shape->filters : shape->channels;
    job.chunk = job.is_depthwise ? depthwise_chunk(shape) : MOST_OFFSET / input_size(shape);
    job.repeated = carve_repeated(shape, from);
    if (has_small_groups(shape, false)) {
        job.small = spread_of(shape, false);
        job.is_depthwise = true;
        job.pixel = job.small.depth * PLANE;
        job.chunk = job.small.chunk;
        job.repeated = carve_spread(&job.small, from);
    }
    job.depth = job.by_tap || job.is_depthwise || shape->filters >= MANY_FILTERS ? MOST_STEPS
                                                                                 : MOST_STEPS / 2;
    job.panel_size = job.depth * job.pitch + LANES;
    if (!job.is_depthwise && (shape->filters != job.pitch || shape->groups > 1 ||
                              windows * shape->filters > MOST_OFFSET))
        job.panels = carve(from, divide_up(group_filters(shape), PANEL_WIDTH) * job.panel_size,
                           sizeof(float));
    job.steps = carve(from, job.depth, sizeof(step));
    return job;
}

/* Some channels and filters of one group, with the tensors from their first. */
typedef struct kernel_part {
    const float *input, *gradient;
    float *kernel;
    size_t images, channels;
} kernel_part;

static void multiply_steps(const weights_job *job, const kernel_part *part, const stretch *down,
                           const stretch *across, row_group *group) {
    const sheaf_windows *shape = job->shape;
    size_t weights = tap_size(shape), distance = shape->across.dilation * job->pixel;
    for (size_t i = 0; i < down->taps.count; i++) {
        const float *line =
            part->input + i * shape->down.dilation * shape->across.size * job->pixel;
        float *taps = part->kernel +
                      ((down->taps.first + i) * shape->across.taps + across->taps.first) * weights;
        if (job->by_tap && shape->groups == 1)
            group->ahead[1] = look_at_runs(taps, least(GROUP_ROWS, part->channels) * shape->filters,
                                           part->channels * shape->filters, 1, 0,
                                           tile_count(group, part->channels));
        for (size_t j = 0; j < across->taps.count; j++)
            add_spaced_rows(group, part->channels, line + j * distance,
                            job->small.depth ? PLANE : 1, taps + j * weights, shape->filters);
    }
    multiply_group(group);
    group->depth = 0;
    group->accumulates = true;
}

/* The steps that follow a full list likely span as much as it does. `output` is the last one's. */
static void look_past_steps(const weights_job *job, const kernel_part *part, const stretch *down,
                            const stretch *across, size_t first_output, size_t output,
                            row_group *group) {
    const sheaf_windows *shape = job->shape;
    size_t tiles = tile_count(group, down->taps.count * across->taps.count * part->channels);
    size_t reach = (down->taps.count - 1) * shape->down.dilation * shape->across.size * job->pixel;
    size_t input = job->steps[job->depth - 1].input;
    group->ahead[0] = look_ahead(part->input, input + reach, input - job->steps[0].input, tiles);
    group->ahead[1] = look_ahead(part->gradient, output, output - first_output, tiles);
}

/* Lists the windows of two stretches as steps. */
static void add_windows(const weights_job *job, const kernel_part *part, const stretch *down,
                        const stretch *across, row_group *group) {
    const sheaf_windows *shape = job->shape;
    size_t depth = 0, first_output = 0, filters = shape->filters,
           distance = shape->across.stride * job->pixel;
    for (size_t image = 0; image < part->images; image++) {
        for (size_t i = 0; i < down->count; i++) {
            size_t line = image * shape->down.size + down->taps.place + i * shape->down.stride;
            size_t row = image * shape->down.windows + down->first + i;
            size_t input = (line * shape->across.size + across->taps.place) * job->pixel;
            size_t output = (row * shape->across.windows + across->first) * filters;
            for (size_t j = across->count; j; j--, input += distance, output += filters) {
                if (job->panels)
                    pack_row(part->gradient + output, group->columns,
                             job->panels + depth * job->pitch, job->panel_size);
                job->steps[depth] =
                    (step){(uint32_t)input, (uint32_t)(job->panels ? depth * job->pitch : output)};
                first_output = depth ? first_output : output;
                if (++depth < job->depth)
                    continue;
                if (!job->is_depthwise && !job->by_tap)
                    look_past_steps(job, part, down, across, first_output, output, group);
                group->depth = depth;
                multiply_steps(job, part, down, across, group);
                depth = 0;
            }
        }
    }
    group->depth = depth;
    if (depth)
        multiply_steps(job, part, down, across, group);
}

static void clear_tap(const sheaf_windows *shape, const kernel_part *part, size_t tap,
                      size_t columns) {
    float *weights = part->kernel + tap * tap_size(shape);
    size_t together = columns == shape->filters ? part->channels : 1;
    SHEAF_EACH_PACED (i, part->channels / together, columns)
        sheaf_paced_clear(weights + i * shape->filters, together * columns * sizeof(float));
}

/* The part starts at `channel` of the input, and has `columns` from `filter`. */
static void compute_part(const weights_job *job, const sheaf_convolution_operands *operands,
                         kernel_part part, size_t channel, size_t filter, size_t columns) {
    const sheaf_windows *shape = job->shape;
    row_group group = {job->steps, .panel_size = job->panel_size, columns, job->is_depthwise,
                       .factor = operands->accumulates ? operands->factor : 1};
    for (size_t tap = 0, width = shape->across.taps; tap < shape->down.taps * width; tap++) {
        bool is_stored = job->by_tap && job->down.items[tap / width].count &&
                         job->across.items[tap % width].count;
        if (!is_stored && !operands->accumulates)
            clear_tap(shape, &part, tap, columns);
    }
    for (size_t image = 0; image < shape->images; image += job->chunk) {
        float *input =
            (float *)operands->tensors[SHEAF_CONVOLUTION_INPUT] + image * input_size(shape);
        part.images = least(job->chunk, shape->images - image);
        if (job->small.depth)
            spread_slice(&job->small, part.images, filter / job->small.columns, input,
                         job->repeated);
        else if (job->repeated)
            repeat_channels(shape, part.images, input, job->repeated);
        part.input = (job->repeated ? job->repeated : input) + channel;
        part.gradient = (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] +
                        image * output_size(shape) + filter;
        group.panels = job->panels ? job->panels : part.gradient;
        EACH_STRETCH(down, job->down) {
            EACH_STRETCH(across, job->across) {
                group.accumulates = !job->by_tap || operands->accumulates;
                if (down->taps.count && across->taps.count)
                    add_windows(job, &part, down, across, &group);
            }
        }
    }
}

static void run_direct_kernel_gradient(const sheaf_convolution *convolution,
                                       const sheaf_convolution_operands *operands, size_t first,
                                       size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    weights_job job = carve_for_weights(shape, &(carver){operands->scratch, 0});
    float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    if (job.small.depth) {
        size_t width = job.small.slice * job.small.columns;
        for (size_t left = first * width; left < end * width; left += width)
            compute_part(&job, operands,
                         (kernel_part){.kernel = kernel + left, .channels = job.small.depth}, 0,
                         left, least(width, shape->filters - left));
        return;
    }
    if (job.is_depthwise) {
        size_t left = first * PANEL_WIDTH, right = least(end * PANEL_WIDTH, shape->filters);
        if (left < right)
            compute_part(&job, operands, (kernel_part){.kernel = kernel + left, .channels = 1},
                         left, left, right - left);
        return;
    }
    size_t channels = group_channels(shape), filters = group_filters(shape);
    for (size_t each = divide_up(channels, PART_CHANNELS), count; first < end; first += count) {
        size_t index = first / each, top = first % each * PART_CHANNELS;
        count = least(end - first, each - first % each);
        kernel_part part = {.kernel = kernel + top * shape->filters + index * filters,
                            .channels = least(count * PART_CHANNELS, channels - top)};
        compute_part(&job, operands, part, index * channels + top, index * filters, filters);
    }
}

static void choose_direct_kernel_gradient(sheaf_convolution *convolution) {
    const sheaf_windows *shape = &convolution->shape;
    carver measure = {0};
    weights_job job = carve_for_weights(shape, &measure);
    convolution->parts = job.small.depth ? divide_up(shape->groups, job.small.slice)
                         : job.is_depthwise
                             ? divide_up(shape->filters, PANEL_WIDTH)
                             : shape->groups * divide_up(group_channels(shape), PART_CHANNELS);
    convolution->run = run_direct_kernel_gradient;
    convolution->scratch_size = measure.used;
    convolution->may_accumulate = job.by_tap;
}

#endif
