/* A product whose left factor is never stored. Each of its rows starts anywhere in the input, and
 * one table says where the elements of a row lie from there. */
#ifndef SHEAF_KERNELS_SIMD_GATHER_TILE_H
#define SHEAF_KERNELS_SIMD_GATHER_TILE_H

#include "kernels/simd/carve.h"

#define PANEL_WIDTH ((size_t)2 * LANES)

/* The rows in a tile of two vectors, in a tile of one, and in a group, which both divide. */
#define WIDE_ROWS (REGISTERS == 32 ? 10 : 6)
#define NARROW_ROWS 8
#define MOST_ROWS 10
#define GROUP_ROWS 120

typedef struct step {
    uint32_t input;  /* from the start of a row */
    uint32_t weight; /* from the start of a panel */
} step;

/* Rows that wait to be multiplied. */
typedef struct row_group {
    const float *inputs[GROUP_ROWS];
    float *outputs[GROUP_ROWS];
    size_t count;

    const step *steps;
    size_t depth;
    const float *panels; /* each has rows of PANEL_WIDTH floats, of which the first is the bias */
    size_t panel_size, columns;
    bool relu;
    bool accumulates; /* the sums start from the outputs, not from the bias */
} row_group;

/* Distributes a row of the right factor among the panels. NULL stands for zeros. */
INLINE void pack_row(const float *row, size_t columns, float *out, size_t panel_size) {
    size_t left = 0;
    for (; row && left + PANEL_WIDTH <= columns; left += PANEL_WIDTH, out += panel_size)
        memcpy(out, row + left, PANEL_WIDTH * sizeof *out);
    for (; left < columns; left += PANEL_WIDTH, out += panel_size) {
        size_t rest = row ? columns - left : 0;
        store(out, rest ? load_part(row + left, least(rest, LANES)) : splat(0));
        store(out + LANES, rest > LANES ? load_part(row + left + LANES, rest - LANES) : splat(0));
    }
}

INLINE void store_gathered(size_t vectors, const floats sums[2], bool rectifies, float *out,
                           size_t width) {
    floats last = rectifies ? relu(sums[vectors - 1]) : sums[vectors - 1];
    if (vectors == 2)
        store(out, rectifies ? relu(sums[0]) : sums[0]);
    store_part(out + (vectors - 1) * LANES, last, width - (vectors - 1) * LANES);
}

INLINE void gather_tile(size_t rows, size_t vectors, const row_group *group, size_t top,
                        const float *panel, size_t left) {
    size_t width = least(group->columns - left, vectors * LANES);
    floats sums[MOST_ROWS][2];
    const float *inputs[MOST_ROWS];
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        inputs[i] = group->inputs[top + i];
        const float *start = group->accumulates ? group->outputs[top + i] + left : panel;
        sums[i][0] = load_part(start, vectors == 2 ? LANES : width);
        sums[i][1] = vectors == 2 ? load_part(start + LANES, width - LANES) : splat(0);
    }
    _Pragma("GCC unroll 2") for (const step *at = group->steps, *end = at + group->depth; at < end;
                                 at++) {
        floats weights[2] = {load(panel + at->weight), load(panel + at->weight + LANES)};
        UNROLLED
        for (size_t i = 0; i < rows * vectors; i++) {
            floats *sum = &sums[i / vectors][i % vectors];
            *sum = multiply_add(splat(inputs[i / vectors][at->input]), weights[i % vectors], *sum);
        }
    }
    bool rectifies = group->relu;
    UNROLLED
    for (size_t i = 0; i < rows; i++) {
        store_gathered(vectors, sums[i], rectifies, group->outputs[top + i] + left, width);
    }
}

/* Empties the group. A last tile that is short of rows repeats one. */
static void multiply_group(row_group *restrict group) {
    size_t count = group->count;
    for (size_t i = count; count && i < least(count + MOST_ROWS, GROUP_ROWS); i++) {
        group->inputs[i] = group->inputs[count - 1];
        group->outputs[i] = group->outputs[count - 1];
    }
    const float *panel = group->panels;
    for (size_t left = 0; left < group->columns; left += PANEL_WIDTH, panel += group->panel_size) {
        if (group->columns - left > LANES)
            for (size_t top = 0; top < count; top += WIDE_ROWS)
                gather_tile(WIDE_ROWS, 2, group, top, panel, left);
        else
            for (size_t top = 0; top < count; top += NARROW_ROWS)
                gather_tile(NARROW_ROWS, 1, group, top, panel, left);
    }
    group->count = 0;
}

INLINE void add_row(row_group *group, const float *input, float *output) {
    group->inputs[group->count] = input;
    group->outputs[group->count] = output;
    if (++group->count == GROUP_ROWS)
        multiply_group(group);
}

#endif
