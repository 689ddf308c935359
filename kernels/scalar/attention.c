/* Plain attention, one query at a time and in double precision. */
#include "kernels/attention.h"

#include <math.h>

/* The rows of one head in a tensor. */
typedef struct rows {
    const sheaf_attention *attention;
    const void *elements;
    size_t start, width;
} rows;

static rows rows_of(const sheaf_attention *attention, const void *tensor, size_t piece,
                    size_t positions, size_t width) {
    return (rows){attention, tensor, sheaf_head_offset(attention, piece, 0, positions, width),
                  width};
}

static double real_at(const sheaf_attention *attention, const void *elements, size_t index) {
    return attention->dtype == SHEAF_FLOAT32 ? ((const float *)elements)[index]
                                             : ((const double *)elements)[index];
}

static size_t index_of(const rows *x, size_t row, size_t column) {
    return x->start + row * x->attention->heads * x->width + column;
}

static double get(const rows *x, size_t row, size_t column) {
    return real_at(x->attention, x->elements, index_of(x, row, column));
}

/* Sets an element of `tensor`, whose rows are like those of `x`. */
static void put(void *tensor, const rows *x, size_t row, size_t column, double real) {
    if (x->attention->dtype == SHEAF_FLOAT32)
        ((float *)tensor)[index_of(x, row, column)] = (float)real;
    else
        ((double *)tensor)[index_of(x, row, column)] = real;
}

static double dot(const rows *a, size_t i, const rows *b, size_t j) {
    double sum = 0;
    SHEAF_EACH_PACED (column, a->width, 1)
        sum += get(a, i, column) * get(b, j, column);
    return sum;
}

typedef struct head {
    const sheaf_attention *attention;
    size_t piece;
    rows q, k, v, g;
    double *weights, *slopes; /* for each key */
} head;

static bool is_masked(const head *self, size_t query, size_t key) {
    const sheaf_attention_mask *mask = &self->attention->mask;
    if (self->attention->is_causal && key > query)
        return true;
    const bool *counts = mask->is_additive ? NULL : mask->elements;
    return counts && !counts[sheaf_mask_offset(mask, self->piece, query) + key * mask->key_stride];
}

static double score_of(const head *self, size_t query, size_t key) {
    const sheaf_attention *attention = self->attention;
    const sheaf_attention_mask *mask = &attention->mask;
    if (is_masked(self, query, key))
        return attention->fill;
    double score = dot(&self->q, query, &self->k, key) * attention->scale;
    if (mask->is_additive)
        score += real_at(attention, mask->elements,
                         sheaf_mask_offset(mask, self->piece, query) + key * mask->key_stride);
    /* A large mask swallows a float32 score, and does so here too. */
    return attention->dtype == SHEAF_FLOAT32 ? (float)score : score;
}

static void weigh(const head *self, size_t query) {
    size_t keys = self->attention->keys;
    double *weights = self->weights, largest = -INFINITY, total = 0;
    SHEAF_EACH_PACED (key, keys, self->k.width) {
        weights[key] = score_of(self, query, key);
        largest = weights[key] > largest ? weights[key] : largest;
    }
    SHEAF_EACH_PACED (key, keys, 1)
        total += weights[key] = exp(weights[key] - (largest == -INFINITY ? 0 : largest));
    SHEAF_EACH_PACED (key, keys, 1)
        weights[key] = total == 0 ? self->attention->empty : weights[key] / total;
}

/* Sets a query's row of `tensor`, which is like `like`, to a weighted sum of the rows of `x`. */
static void mix(void *tensor, const rows *like, size_t query, const double *weights,
                const rows *x) {
    SHEAF_EACH_PACED (column, x->width, x->attention->keys) {
        double sum = 0;
        SHEAF_EACH_PACED (key, x->attention->keys, 1)
            sum += weights[key] * get(x, key, column);
        put(tensor, like, query, column, sum);
    }
}

/* Adds a multiple of a query's row of `x` to each row of `tensor`, which is like `like`. */
static void spread(void *tensor, rows like, const double *weights, const rows *x, size_t query) {
    like.elements = tensor;
    SHEAF_EACH_PACED (key, x->attention->keys, x->width)
        SHEAF_EACH_PACED (column, x->width, 1)
            put(tensor, &like, key, column,
                get(&like, key, column) + weights[key] * get(x, query, column));
}

static void differentiate(const head *self, size_t query) {
    const sheaf_attention *attention = self->attention;
    double *slopes = self->slopes, mean = 0;
    SHEAF_EACH_PACED (key, attention->keys, self->v.width) {
        slopes[key] = dot(&self->g, query, &self->v, key);
        mean += slopes[key] * self->weights[key];
    }
    SHEAF_EACH_PACED (key, attention->keys, 1)
        slopes[key] = is_masked(self, query, key)
                          ? 0
                          : self->weights[key] * (slopes[key] - mean) * attention->scale;
    mix(attention->gradients[SHEAF_QUERIES], &self->q, query, slopes, &self->k);
    spread(attention->gradients[SHEAF_KEYS], self->k, slopes, &self->q, query);
    spread(attention->gradients[SHEAF_VALUES], self->v, self->weights, &self->g, query);
}

static void attend(const void *state, size_t first, size_t end, void *scratch) {
    const sheaf_attention *all = state;
    for (size_t piece = first; piece < end; piece++) {
        head self = {all,
                     piece,
                     rows_of(all, all->inputs[SHEAF_QUERIES], piece, all->queries, all->depth),
                     rows_of(all, all->inputs[SHEAF_KEYS], piece, all->keys, all->depth),
                     rows_of(all, all->inputs[SHEAF_VALUES], piece, all->keys, all->value_depth),
                     rows_of(all, all->gradient, piece, all->queries, all->value_depth),
                     scratch,
                     (double *)scratch + all->keys};
        for (size_t query = 0; query < all->queries; query++) {
            weigh(&self, query);
            if (all->gradient)
                differentiate(&self, query);
            else
                mix(all->out, &self.g, query, self.weights, &self.v);
            sheaf_spend(all->keys * (all->depth + all->value_depth));
        }
    }
}

static size_t scratch_size(const sheaf_attention *attention) {
    return 2 * attention->keys * sizeof(double);
}

const sheaf_attention_kernel sheaf_scalar_attention = {attend, scratch_size};
