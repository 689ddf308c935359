/* A product whose left factor is never stored. Each of its rows starts anywhere in the input, and
 * one table says where the elements of a row lie from there. */
#ifndef SHEAF_KERNELS_SIMD_GATHER_TILE_H
#define SHEAF_KERNELS_SIMD_GATHER_TILE_H

#include "kernels/pace.h"
#include "kernels/simd/carve.h"
#include "kernels/simd/lookahead.h"

#define PANEL_VECTORS (REGISTERS == 32 ? 4 : 2)
#define PANEL_WIDTH ((size_t)PANEL_VECTORS * LANES)

/* The rows in the tallest tile, and in a group, which the height of every tall tile divides. */
#define MOST_ROWS 9
#define GROUP_ROWS 144

typedef struct step {
    uint32_t input;  /* from the start of a row */
    uint32_t weight; /* from the start of a panel */
} step;

/* Rows that wait to be multiplied. */
typedef struct row_group {
    const step *steps;
    size_t depth;
    const float *panels; /* each has PANEL_WIDTH columns, or what is left, in whole vectors */
    size_t panel_size, columns;

    /* Each column has inputs of its own, next to those of the column before. There is then one
     * panel, with all the columns and no more. */
    bool is_depthwise;

    const float *bias; /* or NULL */
    bool accumulates;  /* `factor` times the sums is added to the outputs */
    float factor;
    bool relu;

    bool has_rows_ahead; /* later rows lie further on in the images, and else later steps do */
    lookahead ahead[2];

    size_t count;
    const float *inputs[GROUP_ROWS + MOST_ROWS];
    float *outputs[GROUP_ROWS + MOST_ROWS];
} row_group;

/* The floats from one row of a panel to the next. */
INLINE size_t panel_pitch(size_t columns) {
    return least(PANEL_WIDTH, round_up(columns, LANES));
}

/* Distributes a row of the right factor among the panels. */
INLINE void pack_row(const float *row, size_t columns, float *out, size_t panel_size) {
    for (; columns >= PANEL_WIDTH; columns -= PANEL_WIDTH, row += PANEL_WIDTH, out += panel_size) {
        UNROLLED
        for (size_t i = 0; i < PANEL_WIDTH; i += LANES) {
            store(out + i, load(row + i));
        }
    }
    for (size_t i = 0; i < columns; i += LANES)
        store(out + i, load_part(row + i, least(columns - i, LANES)));
}

/* All but `last`, the columns in the last vector, are constants. */
typedef struct gather_shape {
    size_t rows, vectors, last;
    bool is_depthwise;
} gather_shape;

typedef floats gathered_sums[MOST_ROWS][PANEL_VECTORS];

#define EACH_GATHERED(size, i, v)                                                                  \
    UNROLLED                                                                                       \
    for (size_t i = 0; (i) < (size).rows; (i)++)                                                   \
        UNROLLED                                                                                   \
    for (size_t v = 0; (v) < (size).vectors; (v)++)

INLINE floats load_gathered(gather_shape size, const float *row, size_t vector) {
    row += vector * LANES;
    return vector + 1 < size.vectors ? load(row) : load_some(row, size.last);
}

/* Every output is read before any is written, since a row may be repeated. */
INLINE void finish_gathered(gather_shape size, gathered_sums sums, const row_group *group,
                            float *const *outputs, size_t left) {
    if (group->accumulates) {
        floats factor = splat(group->factor);
        EACH_GATHERED(size, i, v) {
            sums[i][v] =
                multiply_add(sums[i][v], factor, load_gathered(size, outputs[i] + left, v));
        }
    }
    if (group->relu) {
        EACH_GATHERED(size, i, v) {
            sums[i][v] = relu(sums[i][v]);
        }
    }
    UNROLLED
    for (size_t i = 0; i < size.rows; i++) {
        float *out = outputs[i] + left;
        UNROLLED
        for (size_t v = 0; v + 1 < size.vectors; v++) {
            store(out + v * LANES, sums[i][v]);
        }
        store_part(out + (size.vectors - 1) * LANES, sums[i][size.vectors - 1], size.last);
    }
}

INLINE void gather_tile(gather_shape size, row_group *group, size_t top, const float *panel,
                        size_t left) {
    gathered_sums sums;
    floats weights[PANEL_VECTORS];
    const float *inputs[MOST_ROWS];
    fetch_ahead(group->ahead);
    UNROLLED
    for (size_t v = 0; v < size.vectors; v++) {
        weights[v] = group->bias ? load_gathered(size, group->bias + left, v) : splat(0);
    }
    EACH_GATHERED(size, i, v) {
        inputs[i] = group->inputs[top + i];
        sums[i][v] = weights[v];
    }
    for (const step *at = group->steps, *end = at + group->depth; at < end; at++) {
        const float *row = panel + at->weight;
        size_t offset = at->input + (size.is_depthwise ? left : 0);
        UNROLLED
        for (size_t v = 0; v < size.vectors; v++) {
            weights[v] = size.is_depthwise ? load_gathered(size, row, v) : load(row + v * LANES);
            IN_REGISTER(weights[v]);
        }
        EACH_GATHERED(size, i, v) {
            floats x = size.is_depthwise ? load_gathered(size, inputs[i] + offset, v)
                                         : splat(inputs[i][offset]);
            sums[i][v] = multiply_add(x, weights[v], sums[i][v]);
        }
    }
    finish_gathered(size, sums, group, group->outputs + top, left);
}

/* Whether a low tile comes next, given the rows that remain. */
INLINE bool takes_low_tile(size_t remaining, size_t low, size_t tall) {
    return remaining <= low || (remaining > tall && remaining <= 2 * low);
}

INLINE void gather_panel(size_t vectors, row_group *group, const float *panel, size_t left) {
    size_t low = 4, tall = vectors == PANEL_VECTORS ? 6 : 8;
    size_t last = least(group->columns - left - (vectors - 1) * LANES, LANES);
    for (size_t top = 0; top < group->count;) {
        bool is_low = takes_low_tile(group->count - top, low, tall);
        if (is_low)
            gather_tile((gather_shape){low, vectors, last, false}, group, top, panel, left);
        else
            gather_tile((gather_shape){tall, vectors, last, false}, group, top, panel, left);
        top += is_low ? low : tall;
    }
}

static void multiply_panels(row_group *restrict group) {
    const float *panel = group->panels;
    for (size_t left = 0; left < group->columns; left += PANEL_WIDTH, panel += group->panel_size) {
        UNROLLED
        for (size_t vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
            if (vectors == least(divide_up(group->columns - left, LANES), PANEL_VECTORS))
                gather_panel(vectors, group, panel, left);
        }
        sheaf_spend(group->count * (group->depth + 1));
    }
}

INLINE void gather_across(size_t rows, row_group *group, size_t top) {
    size_t left = 0, pair = (size_t)2 * LANES;
    for (; REGISTERS == 32 && left + pair <= group->columns; left += pair)
        gather_tile((gather_shape){rows, 2, LANES, true}, group, top, group->panels + left, left);
    for (; left + LANES <= group->columns; left += LANES)
        gather_tile((gather_shape){rows, 1, LANES, true}, group, top, group->panels + left, left);
    if (left < group->columns)
        gather_tile((gather_shape){rows, 1, group->columns - left, true}, group, top,
                    group->panels + left, left);
}

/* The tall tile holds a gradient's three by three taps, and the low one those at an edge. */
static void multiply_depthwise(row_group *restrict group) {
    size_t low = 6, tall = MOST_ROWS;
    for (size_t top = 0; top < group->count;) {
        bool is_low = takes_low_tile(group->count - top, low, tall);
        if (is_low)
            gather_across(low, group, top);
        else
            gather_across(tall, group, top);
        top += is_low ? low : tall;
    }
    sheaf_spend(group->count * (group->depth + 1) * divide_up(group->columns, LANES));
}

/* About how many tiles cover so many rows. */
INLINE size_t tile_count(const row_group *group, size_t rows) {
    if (group->is_depthwise)
        return divide_up(rows, MOST_ROWS) * divide_up(group->columns, PANEL_WIDTH / 2);
    return divide_up(rows, group->columns > PANEL_WIDTH - LANES ? 6 : 8) *
           divide_up(group->columns, PANEL_WIDTH);
}

/* A full group is likely followed by one that spans as much. */
static void look_past_rows(row_group *group) {
    size_t last = GROUP_ROWS - 1, tiles = tile_count(group, GROUP_ROWS);
    size_t reach = group->depth ? group->steps[group->depth - 1].input : 0;
    size_t inputs = (size_t)(group->inputs[last] - group->inputs[0]);
    size_t outputs = (size_t)(group->outputs[last] - group->outputs[0]);
    group->ahead[0] = look_ahead(group->inputs[last], reach, inputs + inputs / 16, tiles);
    group->ahead[1] = look_ahead(group->outputs[last], 0, outputs + outputs / 16, tiles);
}

/* Empties the group. A last tile that is short of rows repeats one. */
static void multiply_group(row_group *restrict group) {
    size_t count = group->count;
    if (!count)
        return;
    for (size_t i = count; i < count + MOST_ROWS; i++) {
        group->inputs[i] = group->inputs[count - 1];
        group->outputs[i] = group->outputs[count - 1];
    }
    if (group->is_depthwise)
        multiply_depthwise(group);
    else
        multiply_panels(group);
    group->count = 0;
}

/* Adds `count` rows that are evenly spaced. */
INLINE void add_spaced_rows(row_group *group, size_t count, const float *input, size_t input_step,
                            float *output, size_t output_step) {
    for (size_t done = 0; done < count;) {
        size_t at = group->count, end = least(at + count - done, GROUP_ROWS);
        for (; at < end; at++, done++) {
            group->inputs[at] = input + done * input_step;
            group->outputs[at] = output + done * output_step;
        }
        if ((group->count = end) < GROUP_ROWS)
            return;
        if (group->has_rows_ahead)
            look_past_rows(group);
        multiply_group(group);
    }
}

#endif
