/* A convolution that pools each cell while its sums are still in registers. A filter takes four
 * lanes, one for each window, so that one load serves a whole cell, and few filters waste little.
 */
#ifndef SHEAF_KERNELS_SIMD_POOLED_OUTPUT_H
#define SHEAF_KERNELS_SIMD_POOLED_OUTPUT_H

#include "kernels/simd/cell_quads.h"
#include "kernels/simd/quads.h"

#define CELL_VECTORS 4 /* the most in a tile, for LANES filters */
#define MOST_CELLS 8

typedef struct pooled_job {
    cell_quads pixels;
    size_t panel_size;
    float *panels; /* each has rows of LANES filters, of which the first is the bias */
    bool relu;

    float *out, *winners;
} pooled_job;

static pooled_job carve_for_pooled_output(const sheaf_windows *shape, carver *from) {
    pooled_job job = {.pixels = carve_quads(shape, from)};
    job.panel_size = (1 + job.pixels.depth) * CELL_VECTORS * LANES;
    job.panels = carve(from, divide_up(shape->filters, LANES) * job.panel_size, sizeof(float));
    return job;
}

/* Repeats each weight for the four windows. NULL stands for zeros. */
static void spread_row(const float *row, size_t filters, float *out, size_t panel_size) {
    for (size_t f = 0; f < round_up(filters, QUADS); f++) {
        float weight = row && f < filters ? row[f] : 0;
        *(loose_quad *)(out + f / LANES * panel_size + f % LANES * CELL_WINDOWS) =
            (quad){weight, weight, weight, weight};
    }
}

/* The even lanes, or the odd, of each quad of two vectors. These shuffles are the cheapest. */
#define EVEN_LANES(a, b) IN_QUADS(a, b, 0, 2, 4, 6)
#define ODD_LANES(a, b) IN_QUADS(a, b, 1, 3, 5, 7)

/* They leave the filters out of order, which one shuffle across quads corrects. */
#define LANE_OF_FILTER(i) ((i) % QUADS * 4 + (i) / QUADS)
#define LANES_OF_PAIR(i) LANE_OF_FILTER(2 * (i)), LANE_OF_FILTER(2 * (i) + 1)
#define IN_ORDER(x) __builtin_shufflevector(x, x, EACH_PAIR(LANES_OF_PAIR))

/* Turns quads for each filter into a vector for each window, and pools those. */
INLINE void pool_quads(const pooled_job *job, const floats x[CELL_VECTORS], size_t at,
                       size_t count) {
    floats left[] = {EVEN_LANES(x[0], x[1]), EVEN_LANES(x[2], x[3])};
    floats right[] = {ODD_LANES(x[0], x[1]), ODD_LANES(x[2], x[3])};
    floats windows[] = {EVEN_LANES(left[0], left[1]), EVEN_LANES(right[0], right[1]),
                        ODD_LANES(left[0], left[1]), ODD_LANES(right[0], right[1])};
    pooled_cell pooled = pool_cell(windows, job->relu);
    store_part(job->out + at, IN_ORDER(pooled.best), count);
    store_part(job->winners + at, IN_ORDER(pooled.winner), count);
}

/* A last tile that is short of cells repeats one. */
INLINE void pooled_tile(size_t cells, size_t vectors, const pooled_job *job, size_t first,
                        const float *panel, size_t left) {
    const padded_image *on = &job->pixels.padded_image;
    floats sums[MOST_CELLS][CELL_VECTORS] = {0};
    const float *quads[MOST_CELLS];
    UNROLLED
    for (size_t i = 0; i < cells; i++) {
        size_t corner = on->corners[least(first + i, on->cells - 1)];
        quads[i] = job->pixels.quads + corner * CELL_WINDOWS;
        OPAQUE(quads[i]);
        UNROLLED
        for (size_t v = 0; v < vectors; v++) {
            sums[i][v] = load(panel + v * LANES);
        }
    }
    for (const uint32_t *at = job->pixels.steps, *end = at + job->pixels.depth; at < end; at++) {
        panel += (size_t)CELL_VECTORS * LANES;
        UNROLLED
        for (size_t i = 0; i < cells * vectors; i++) {
            size_t cell = cells < vectors ? i % cells : i / vectors;
            size_t v = cells < vectors ? i / cells : i % vectors;
            sums[cell][v] = multiply_add(repeat_quad(quads[cell] + *at), load(panel + v * LANES),
                                         sums[cell][v]);
        }
    }
    size_t filters = on->shape->filters, count = least(filters - left, LANES);
    UNROLLED
    for (size_t i = 0; i < cells; i++) {
        pool_quads(job, sums[i], least(first + i, on->cells - 1) * filters + left, count);
    }
}

INLINE void pool_panel(size_t vectors, const pooled_job *job, size_t left) {
    size_t cells = least(REGISTERS * 3 / 4 / vectors, MOST_CELLS), tiles = 0;
    for (size_t cell = 0; cell < job->pixels.padded_image.cells;
         cell += cells, sheaf_pace(tiles++, job->pixels.depth))
        pooled_tile(cells, vectors, job, cell, job->panels + left / LANES * job->panel_size, left);
}

static void pool_image(const pooled_job *restrict job) {
    size_t filters = job->pixels.padded_image.shape->filters;
    for (size_t left = 0; left < filters; left += LANES) {
        UNROLLED
        for (size_t vectors = 1; vectors <= CELL_VECTORS; vectors++) {
            if (vectors == divide_up(least(filters - left, LANES), QUADS))
                pool_panel(vectors, job, left);
        }
    }
}

static void run_pooled_output(const sheaf_convolution *convolution,
                              const sheaf_convolution_operands *operands, size_t first,
                              size_t end) {
    const sheaf_windows *shape = &convolution->shape;
    float *input = operands->tensors[SHEAF_CONVOLUTION_INPUT];
    const float *kernel = operands->tensors[SHEAF_CONVOLUTION_KERNEL];
    pooled_job job = carve_for_pooled_output(shape, &(carver){operands->scratch, 0});
    job.relu = operands->relu;
    for (size_t row = 0; row <= job.pixels.depth; row++)
        spread_row(row ? kernel + (row - 1) * shape->filters : operands->bias, shape->filters,
                   job.panels + row * CELL_VECTORS * LANES, job.panel_size);
    prepare_quads(&job.pixels);
    for (size_t image = first; image < end; image++) {
        sheaf_spend(SHEAF_PACE_WORK);
        size_t at = image * cell_count(shape) * shape->filters;
        job.out = (float *)operands->tensors[SHEAF_CONVOLUTION_OUTPUT] + at;
        job.winners = (float *)operands->winners + at;
        fill_quads(&job.pixels, input + image * input_size(shape));
        pool_image(&job);
    }
}

static void choose_direct_pooled_output(sheaf_convolution *convolution) {
    carver measure = {0};
    carve_for_pooled_output(&convolution->shape, &measure);
    convolution->run = run_pooled_output;
    convolution->scratch_size = measure.used;
}

#endif
