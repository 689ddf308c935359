/* The table of initializers, and the random draws that fill a tensor. */
#include "learning/models/initializer.h"

#include <float.h>
#include <string.h>

#include "base/least.h"
#include "base/random.h"
#include "kernels/doubles.h"

typedef struct sheaf_initializer_kind {
    const char *name;
    double (*draw)(uint64_t seed, size_t index); /* NULL for a constant */
    double center, spread;
    /* If either is set, the variance is 1 / (per_input * fan in + per_output * fan out), and
     * `spread` is what gives the distribution a variance of 1. */
    double per_input, per_output;
    bool orthogonal;
} sheaf_initializer_kind;

/* In [-1, 1]. */
static double uniform(uint64_t seed, size_t index) {
    return (double)sheaf_random(seed, index) * 0x1p-63 - 1;
}

/* The transform of Box and Muller. */
static double normal(uint64_t seed, size_t index) {
    return sqrt(-2 * log(sheaf_draw_positive(seed, 2 * index))) *
           cos(M_PI * uniform(seed, 2 * index + 1));
}

static double truncated(uint64_t seed, size_t index) {
    for (size_t attempt = 0;; attempt++) {
        double draw = normal(sheaf_random(seed, index), attempt);
        if (fabs(draw) <= 2)
            return draw;
    }
}

#define UNIT_UNIFORM uniform, .spread = 1.7320508075688772
#define UNIT_TRUNCATED truncated, .spread = 1 / 0.87962566103423978

static const sheaf_initializer_kind kinds[] = {
    {"zeros", .center = 0},
    {"ones", .center = 1},
    {"constant", .center = 0},
    {"random_uniform", uniform, .spread = 0.05},
    {"uniform", uniform, .spread = 0.05},
    {"random_normal", normal, .spread = 0.05},
    {"normal", normal, .spread = 0.05},
    {"truncated_normal", truncated, .spread = 0.05},
    {"glorot_uniform", UNIT_UNIFORM, .per_input = 0.5, .per_output = 0.5},
    {"glorot_normal", UNIT_TRUNCATED, .per_input = 0.5, .per_output = 0.5},
    {"he_uniform", UNIT_UNIFORM, .per_input = 0.5},
    {"he_normal", UNIT_TRUNCATED, .per_input = 0.5},
    {"lecun_uniform", UNIT_UNIFORM, .per_input = 1},
    {"lecun_normal", UNIT_TRUNCATED, .per_input = 1},
    {"orthogonal", normal, .spread = 1, .orthogonal = true},
};

static sheaf_status choose(sheaf_json place, const char *fallback, size_t *row) {
    if (json_is_object(place.value))
        return SHEAF_JSON_JOB_KIND(place, "initializer", kinds, row);
    for (*row = 0; strcmp(kinds[*row].name, fallback) != 0;)
        ++*row;
    return SHEAF_JSON_CHOICE(place, kinds, row);
}

static sheaf_status read_option(sheaf_json place, const char *key, double least, double *out) {
    return sheaf_json_real(sheaf_json_optional(place, key),
                           (sheaf_interval){.least = least, .most = FLT_MAX}, out);
}

static sheaf_status read_bounds(sheaf_json place, sheaf_initializer *out) {
    double low = -out->spread, high = out->spread;
    SHEAF_TRY(read_option(place, "minval", -FLT_MAX, &low));
    SHEAF_TRY(read_option(place, "maxval", -FLT_MAX, &high));
    if (low > high)
        return sheaf_json_fail(place, "minval is above maxval");
    out->center = (low + high) / 2;
    out->spread = (high - low) / 2;
    return SHEAF_OK;
}

/* Options that this kind lacks have been refused already, so all can be tried. */
static sheaf_status read_options(sheaf_json place, sheaf_initializer *out) {
    if (out->kind->draw == uniform)
        return read_bounds(place, out);
    SHEAF_TRY(read_option(place, "value", -FLT_MAX, &out->center));
    SHEAF_TRY(read_option(place, "mean", -FLT_MAX, &out->center));
    SHEAF_TRY(read_option(place, "stddev", 0, &out->spread));
    return read_option(place, "gain", -FLT_MAX, &out->spread);
}

/* The last two axes are inputs and outputs, and any before them are a window. */
static double weighted_fan(const sheaf_initializer_kind *kind, const sheaf_shape *shape) {
    double fan_in = (double)sheaf_shape_elements(shape), fan_out = fan_in;
    if (shape->rank >= 2) {
        fan_in /= (double)shape->sizes[shape->rank - 1];
        fan_out /= (double)shape->sizes[shape->rank - 2];
    }
    return kind->per_input * fan_in + kind->per_output * fan_out;
}

sheaf_status sheaf_initializer_read(sheaf_json place, const char *fallback,
                                    const sheaf_shape *shape, sheaf_initializer *out) {
    size_t row;
    SHEAF_TRY(choose(place, fallback, &row));
    const sheaf_initializer_kind *kind = &kinds[row];
    *out = (sheaf_initializer){.kind = kind, .center = kind->center, .spread = kind->spread};
    if (kind->orthogonal && shape->rank < 2)
        return sheaf_json_fail(place, "only a tensor of two axes or more can be orthogonal");
    if (kind->per_input > 0)
        out->spread /= sqrt(weighted_fan(kind, shape));
    return json_is_object(place.value) ? read_options(place, out) : SHEAF_OK;
}

/* Moves a column of the panel to `vector`, with a norm of 1. */
static void take_normalized(const double *column, size_t length, double *vector) {
    double squares = 0;
    for (size_t i = 0; i < length; i++) {
        vector[i] = column[i * SHEAF_PROJECTED];
        squares += vector[i] * vector[i];
    }
    double norm = sqrt(squares);
    for (size_t i = 0; i < length; i++)
        vector[i] /= norm;
}

/* The modified method of Gram and Schmidt, on a panel of vectors side by side. It rounds alike
 * on every instruction set, as it must: a checkpoint may hold a checksum of the first weights. */
static void orthonormalize(double *vectors, size_t count, size_t length, double *panel) {
    sheaf_projection project = sheaf_projection_find();
    for (size_t first = 0; first < count; first += SHEAF_PROJECTED) {
        size_t width = least(count - first, SHEAF_PROJECTED);
        for (size_t i = 0; i < length; i++)
            for (size_t j = 0; j < SHEAF_PROJECTED; j++)
                panel[i * SHEAF_PROJECTED + j] = j < width ? vectors[(first + j) * length + i] : 0;
        double overlaps[SHEAF_PROJECTED] = {0};
        for (size_t j = 0; j < first + width; j++) {
            double *vector = vectors + j * length;
            project(length, panel, overlaps, j ? vector - length : vector, vector);
            if (j < first)
                continue;
            take_normalized(panel + j - first, length, vector);
            memset(overlaps, 0, sizeof overlaps);
            project(length, panel, overlaps, vector, vector);
        }
    }
}

/* Treats the tensor as a matrix with a column for each index of its last axis. Its rows become
 * orthogonal, or its columns if those are fewer. */
static sheaf_status fill_orthogonal(const sheaf_initializer *initializer, uint64_t seed,
                                    const sheaf_shape *shape, float *elements) {
    size_t count = sheaf_shape_elements(shape);
    size_t columns = (size_t)sheaf_shape_last(shape), rows = count / columns;
    SHEAF_SCOPED_MEMORY double *vectors = sheaf_allocate(count, sizeof *vectors);
    bool wide = rows <= columns;
    size_t length = wide ? columns : rows;
    SHEAF_SCOPED_MEMORY double *room = sheaf_allocate(length + 1, SHEAF_PROJECTED * sizeof *room);
    if (!vectors || !room)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        vectors[i] = initializer->kind->draw(seed, i);
    double *panel = room + -(uintptr_t)room % SHEAF_SCRATCH_ALIGNMENT / sizeof *room;
    orthonormalize(vectors, count / length, length, panel);
    for (size_t i = 0; i < count; i++)
        elements[i] =
            (float)(initializer->spread * vectors[wide ? i : i % columns * rows + i / columns]);
    return SHEAF_OK;
}

sheaf_status sheaf_initialize(const sheaf_initializer *initializer, uint64_t seed,
                              const sheaf_shape *shape, float *elements) {
    const sheaf_initializer_kind *kind = initializer->kind;
    if (kind->orthogonal)
        return fill_orthogonal(initializer, seed, shape, elements);
    size_t count = sheaf_shape_elements(shape);
    for (size_t i = 0; i < count; i++) {
        double draw = kind->draw ? kind->draw(seed, i) : 0;
        elements[i] = (float)(initializer->center + initializer->spread * draw);
    }
    for (size_t i = 0; i < initializer->ones; i++)
        elements[initializer->first_one + i] = 1;
    return SHEAF_OK;
}
