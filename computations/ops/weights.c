/* Weighted sums that neither overflow nor underflow, for means. A sum is kept times a power of two,
 * its scale, which brings the magnitudes of its weights to a total just below 1. So it is never
 * larger than its largest term, and a quotient of two such sums has the bits of the plain one. */
#include <float.h>
#include <math.h>

#include "computations/ops/ops.h"
#include "kernels/fused.h"

/* Leaves room for the rounding of a sum of the largest floats. */
#define MOST_MAGNITUDE 0.75

/* The elements of a float64[3]. The first two have been multiplied by the third. */
typedef struct weights {
    double sum, magnitude, scale;
} weights;

static sheaf_status check_weights(const sheaf_operand *operand) {
    if (operand->dtype == SHEAF_FLOAT64 &&
        (!operand->rank || (operand->rank == 1 && operand->sizes[0] == 3)))
        return SHEAF_OK;
    return sheaf_unexpected("a float64 weight, or the float64[3] of add_weights", operand);
}

static weights weights_of(const sheaf_operand *operand) {
    const double *elements = operand->elements;
    if (operand->rank)
        return (weights){elements[0], elements[1], elements[2]};
    double weight = *elements;
    int exponent = weight == 0 ? -DBL_MAX_EXP : 0;
    if (isfinite(weight) && weight != 0)
        frexp(weight, &exponent);
    double scale = ldexp(1, exponent > -DBL_MAX_EXP ? -exponent : DBL_MAX_EXP - 1);
    return (weights){weight * scale, fabs(weight) * scale, scale};
}

/* `second` may be NULL. */
static weights joined(const sheaf_operand *first, const sheaf_operand *second) {
    weights a = weights_of(first);
    if (second && !second->rank) {
        /* Most clients leave the scale as it is. */
        double weight = *(const double *)second->elements * a.scale;
        if (a.magnitude + fabs(weight) <= MOST_MAGNITUDE)
            return (weights){a.sum + weight, a.magnitude + fabs(weight), a.scale};
    }
    weights b = second ? weights_of(second) : (weights){.scale = a.scale};
    double scale = fmin(a.scale, b.scale), of_a = scale / a.scale, of_b = scale / b.scale;
    weights both = {a.sum * of_a + b.sum * of_b, a.magnitude * of_a + b.magnitude * of_b, scale};
    while (isfinite(both.magnitude) && both.magnitude > MOST_MAGNITUDE)
        both = (weights){both.sum / 2, both.magnitude / 2, both.scale / 2};
    return both;
}

static sheaf_status infer_add_weights(const sheaf_op_call *call, sheaf_operand *result) {
    for (size_t i = 0; i < call->count; i++)
        SHEAF_TRY(check_weights(&call->operands[i]));
    result->rank = 0;
    return sheaf_append_size(result, 3);
}

static sheaf_status run_add_weights(const sheaf_op_call *call) {
    weights both = joined(call->operands, optional_operand(call, 1));
    memcpy(call->result->elements, &both, sizeof both);
    return SHEAF_OK;
}

static sheaf_status infer_add_weighted(const sheaf_op_call *call, sheaf_operand *result) {
    if (call->count % 2)
        return sheaf_fail(SHEAF_INVALID, "expected 2 or 4 operands, found %zu", call->count);
    for (size_t i = 0; i < call->count; i += 2) {
        SHEAF_TRY(sheaf_check_same_dtype(result, &call->operands[i]));
        SHEAF_TRY(sheaf_merge_shape(result, &call->operands[i]));
        SHEAF_TRY(check_weights(&call->operands[i + 1]));
    }
    return SHEAF_OK;
}

/* What brings a term to a scale. It may be too small for any dtype, and its product not. */
typedef struct factor {
    double weight, from, to; /* weight / from * to */
} factor;

static factor factor_of(const sheaf_operand *weight, double scale) {
    const double *elements = weight->elements;
    return weight->rank ? (factor){1, elements[2], scale} : (factor){*elements, 1, scale};
}

static void scale_by_exponent(const sheaf_operand *x, const float *less, factor by, bool adds,
                              void *out) {
    int exponent, from, to;
    double fraction = frexp(by.weight, &exponent);
    frexp(by.from, &from);
    frexp(by.to, &to);
    exponent += to - from;
    SHEAF_EACH_PACED (i, element_count(x), 1) {
        double element = less ? ((const float *)x->elements)[i] - less[i]
                              : sheaf_real_at(x->dtype, x->elements, i);
        double term = ldexp(element * fraction, exponent);
        if (x->dtype == SHEAF_FLOAT32)
            ((float *)out)[i] = (float)(adds ? ((float *)out)[i] + term : term);
        else
            ((double *)out)[i] = adds ? ((double *)out)[i] + term : term;
    }
}

/* Sets `count` elements to those of `x`, less those of `less`, times `real`; or adds that. */
static void scale_run(const sheaf_op_call *call, size_t count, void *out, const void *x,
                      const float *less, double real, bool adds) {
    sheaf_dtype dtype = call->result->dtype;
    float single = (float)real;
    bool is_single = dtype == SHEAF_FLOAT32;
    if (!adds) {
        sheaf_elementwise_find(call->kernels, SHEAF_MULTIPLY, dtype)(
            count, out, (const void *[]){x, is_single ? (void *)&single : &real}, 2);
    } else if (less) {
        sheaf_fused_map_find(call->kernels, SHEAF_ADD_SCALED_DIFFERENCE,
                             dtype)(count, out, (const void *[]){out, x, less, &single}, 8);
    } else if (is_single) {
        sheaf_elementwise_kernel add_scaled =
            sheaf_fused_map_find(call->kernels, SHEAF_ADD_SCALED, dtype);
        add_scaled(count, out, (const void *[]){out, x, &single}, 4);
    } else {
        for (size_t i = 0; i < count; i++)
            ((double *)out)[i] += ((const double *)x)[i] * real;
    }
}

/* Sets the result to `x` times the factor, or adds that to it. */
static void put_term(const sheaf_op_call *call, const sheaf_operand *x, factor by, bool adds) {
    char *out = call->result->elements;
    double real = by.weight * (by.to / by.from);
    const float *less = adds && call->count > 4 ? call->operands[4].elements : NULL;
    if (!adds && real == 1 && out == x->elements)
        return;
    if (by.weight != 0 && !(x->dtype == SHEAF_FLOAT32 ? isnormal((float)real) : isnormal(real))) {
        scale_by_exponent(x, less, by, adds, out);
        return;
    }
    size_t size = element_size(x);
    SHEAF_EACH_RUN (at, length, element_count(x))
        scale_run(call, length, out + at * size, (const char *)x->elements + at * size,
                  less ? less + at : NULL, real, adds);
}

static sheaf_status run_add_weighted(const sheaf_op_call *call) {
    double scale = joined(&call->operands[1], optional_operand(call, 3)).scale;
    for (size_t i = 0; i + 1 < call->count; i += 2)
        put_term(call, &call->operands[i], factor_of(&call->operands[i + 1], scale), i > 0);
    return SHEAF_OK;
}

const sheaf_op *sheaf_op_with_difference(const sheaf_op *op) {
    static const sheaf_op fused = {"add_weighted", .kernel = run_add_weighted};
    return op->kernel == run_add_weighted ? &fused : NULL;
}

const sheaf_op sheaf_weight_ops[] = {
    {"add_weights", SHEAF_OP_PLAIN, 1, 2, SHEAF_FLOATS, .infer = infer_add_weights,
     .kernel = run_add_weights},
    {"add_weighted", SHEAF_OP_PLAIN, 2, 4, SHEAF_FLOATS, .accumulates = true,
     .infer = infer_add_weighted, .kernel = run_add_weighted},
    {0},
};
