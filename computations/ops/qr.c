/* The Q of a QR factorization, by Householder reflections in float64. The signs are those that
 * LAPACK and Eigen choose, so a seeded orthogonal initializer gives the same weights here. */
#include <math.h>

#include "computations/ops/ops.h"

enum {
    PANEL = 16, /* columns that stay in the cache while the reflections pass over them */
    LANES = 8   /* partial sums, which the compiler can keep in vectors */
};

/* Reflection j is I - scales[j] v v', where v is column j from row j down. */
typedef struct reflections {
    size_t height, count;
    double *columns, *scales;
    double *panel; /* of Q */
} reflections;

static sheaf_status infer_q(const sheaf_op_call *call, sheaf_operand *result) {
    if (result->rank < 2)
        return sheaf_unexpected("a matrix or a stack of them", call->operands);
    int64_t *sizes = &result->sizes[result->rank - 2];
    if (sizes[0] < sizes[1]) /* which a `?` is too */
        sizes[1] = sizes[0];
    return SHEAF_OK;
}

static size_t q_scratch(const sheaf_op_call *call) {
    const int64_t *sizes = &call->result->sizes[call->result->rank - 2];
    if (!element_count(call->result))
        return 0;
    return ((size_t)sizes[0] * ((size_t)sizes[1] + PANEL) + (size_t)sizes[1]) * sizeof(double);
}

static double dot(const double *a, const double *b, size_t count) {
    double sums[LANES] = {0}, total = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        total += a[i] * b[i];
    for (size_t lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

static void subtract_multiple(double *restrict x, const double *restrict v, double factor,
                              size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll 8
        for (size_t lane = 0; lane < LANES; lane++)
            x[i + lane] -= factor * v[i + lane];
    for (; i < count; i++)
        x[i] -= factor * v[i];
}

/* Applies reflection j to `count` consecutive columns. */
static void reflect(const reflections *self, size_t j, double *columns, size_t count) {
    const double *v = self->columns + j * self->height + j;
    for (size_t i = 0; i < count; i++) {
        double *x = columns + i * self->height + j, along = 0;
        SHEAF_EACH_RUN (first, length, self->height - j)
            along += dot(v + first, x + first, length);
        SHEAF_EACH_RUN (first, length, self->height - j)
            subtract_multiple(x + first, v + first, along * self->scales[j], length);
        sheaf_spend(1 + (self->height - j) / 4);
    }
}

/* Turns column j into the reflection that clears it below the diagonal. It is scaled first, so that
 * its squares neither overflow nor vanish. */
static void find_reflection(const reflections *self, size_t j) {
    double *v = self->columns + j * self->height + j, largest = 0, below = 0;
    size_t count = self->height - j;
    SHEAF_EACH_PACED (i, count, 1)
        largest = fmax(largest, fabs(v[i]));
    SHEAF_EACH_PACED (i, largest > 0 ? count : 0, 1) {
        v[i] /= largest;
        below += i ? v[i] * v[i] : 0;
    }
    self->scales[j] = 0;
    if (below == 0)
        return;
    double norm = sqrt(v[0] * v[0] + below);
    v[0] += v[0] >= 0 ? norm : -norm;
    self->scales[j] = 1 / (norm * fabs(v[0]));
}

static size_t panel_width(const reflections *self, size_t first) {
    return self->count - first < PANEL ? self->count - first : PANEL;
}

/* Columns beyond the height have no effect on Q, and are not read. */
static void factorize(const reflections *self, const sheaf_operand *x, size_t matrix) {
    size_t width = (size_t)x->sizes[x->rank - 1], height = self->height;
    for (size_t first = 0; first < self->count; first += PANEL) {
        size_t count = panel_width(self, first);
        double *panel = self->columns + first * height;
        SHEAF_EACH_PACED (row, height, PANEL)
            for (size_t i = 0; i < count; i++)
                panel[i * height + row] = sheaf_real_at(
                    x->dtype, x->elements, (matrix * height + row) * width + first + i);
        for (size_t j = 0; j < first; j++)
            reflect(self, j, panel, count);
        for (size_t i = 0; i < count; i++) {
            find_reflection(self, first + i);
            reflect(self, first + i, panel + (i + 1) * height, count - i - 1);
        }
    }
}

static void write_q(const reflections *self, const sheaf_operand *q, size_t matrix) {
    size_t height = self->height;
    for (size_t first = 0; first < self->count; first += PANEL) {
        size_t count = panel_width(self, first);
        sheaf_paced_clear(self->panel, count * height * sizeof(double));
        for (size_t i = 0; i < count; i++)
            self->panel[i * height + first + i] = 1;
        for (size_t j = first + count; j-- > 0;)
            reflect(self, j, self->panel, count);
        SHEAF_EACH_PACED (row, height, PANEL) {
            size_t at = (matrix * height + row) * self->count + first;
            for (size_t i = 0; i < count; i++)
                if (q->dtype == SHEAF_FLOAT32)
                    ((float *)q->elements)[at + i] = (float)self->panel[i * height + row];
                else
                    ((double *)q->elements)[at + i] = self->panel[i * height + row];
        }
    }
}

static sheaf_status run_q(const sheaf_op_call *call) {
    const sheaf_operand *q = call->result;
    if (!element_count(q))
        return SHEAF_OK;
    reflections self = {(size_t)q->sizes[q->rank - 2], (size_t)q->sizes[q->rank - 1],
                        .columns = call->scratch};
    self.panel = self.columns + self.height * self.count;
    self.scales = self.panel + self.height * PANEL;
    SHEAF_EACH_PACED (matrix, size_product(q, 0, q->rank - 2), PANEL) {
        factorize(&self, call->operands, matrix);
        write_q(&self, q, matrix);
    }
    return SHEAF_OK;
}

/* Without a rule, the gradient would be zero. */
static sheaf_node *refuse_gradient(sheaf_backward *step) {
    return sheaf_builder_fail(
        step->builder,
        sheaf_fail(SHEAF_INVALID, "grad: cannot differentiate through orthonormalize"));
}

const sheaf_op sheaf_qr_ops[] = {
    {"orthonormalize", SHEAF_OP_PLAIN, 1, 1, SHEAF_FLOATS, .infer = infer_q, .scratch = q_scratch,
     .kernel = run_q, .gradient = refuse_gradient},
    {0},
};
