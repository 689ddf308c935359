/* Seeded random tensors. Element i depends on the seed and on i alone. */
#include <math.h>

#include "base/random.h"
#include "computations/ops/ops.h"
#include "kernels/random.h"

static uint64_t seed_of(const sheaf_op_call *call) {
    return (uint64_t)integer_at(call->operands, 0);
}

static sheaf_status check_seed(const sheaf_op_call *call) {
    return call->operands->rank ? sheaf_unexpected("a scalar seed", call->operands) : SHEAF_OK;
}

static sheaf_status infer_sized(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_seed(call));
    result->dtype = SHEAF_FLOAT32;
    return sheaf_append_list(result, &call->operands[1], 0);
}

static sheaf_status infer_like(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_seed(call));
    result->dtype = call->operands[1].dtype;
    take_shape(result, &call->operands[1]);
    return sheaf_check_family(result, SHEAF_FLOATS);
}

/* It takes as many bits as it holds, so that rounding cannot reach 1. */
static double unit_double(uint64_t draw) {
    return (double)(int64_t)(draw >> 11) * 0x1p-53;
}

static sheaf_status run_uniform(const sheaf_op_call *call) {
    uint64_t seed = seed_of(call);
    size_t count = element_count(call->result);
    if (call->result->dtype == SHEAF_FLOAT32)
        SHEAF_EACH_RUN (first, length, count)
            sheaf_random_kernels(call->kernels)
                ->uniforms(seed, first, length, (float *)call->result->elements + first);
    else
        SHEAF_EACH_PACED (i, count, 1)
            ((double *)call->result->elements)[i] = unit_double(sheaf_random(seed, i));
    return SHEAF_OK;
}

static void put_real(const sheaf_operand *tensor, size_t index, double real) {
    if (tensor->dtype == SHEAF_FLOAT32)
        ((float *)tensor->elements)[index] = (float)real;
    else
        ((double *)tensor->elements)[index] = real;
}

/* The Box-Muller transform, which makes two elements of two draws. */
static sheaf_status run_normal(const sheaf_op_call *call) {
    uint64_t seed = seed_of(call);
    for (size_t i = 0, count = element_count(call->result); i < count;
         sheaf_pace(i / 2, 2), i += 2) {
        double radius = sqrt(-2 * log(1 - unit_double(sheaf_random(seed, i))));
        double angle = 2 * M_PI * unit_double(sheaf_random(seed, i + 1));
        double x = radius * cos(angle), y = radius * sin(angle);
        put_real(call->result, i, x);
        if (i + 1 < count)
            put_real(call->result, i + 1, y);
    }
    return SHEAF_OK;
}

static sheaf_status infer_integers(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *bound = &call->operands[2];
    SHEAF_TRY(infer_sized(call, result));
    if (bound->rank || !sheaf_dtype_in(bound->dtype, SHEAF_INTEGERS))
        return sheaf_unexpected("an integer scalar as the bound", bound);
    result->dtype = bound->dtype;
    return SHEAF_OK;
}

static sheaf_status run_integers(const sheaf_op_call *call) {
    wide_integer bound = integer_at(&call->operands[2], 0);
    if (bound <= 0)
        return sheaf_fail(SHEAF_FAILED, "%s: the bound %s is not positive", call->op->name,
                          sheaf_integer_label(bound).text);
    uint64_t seed = seed_of(call);
    SHEAF_EACH_PACED (i, element_count(call->result), 1)
        sheaf_integer_put(call->result->dtype, call->result->elements, i,
                          sheaf_random_below(seed, i, (uint64_t)bound));
    return SHEAF_OK;
}

static sheaf_status infer_split(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_seed(call));
    result->dtype = SHEAF_INT64;
    take_shape(result, &call->operands[1]);
    return sheaf_check_family(&call->operands[1], SHEAF_INTEGERS);
}

static sheaf_status run_split(const sheaf_op_call *call) {
    uint64_t *seeds = call->result->elements;
    SHEAF_EACH_PACED (i, element_count(call->result), 1)
        seeds[i] = sheaf_random(seed_of(call), (uint64_t)integer_at(&call->operands[1], i));
    return SHEAF_OK;
}

const sheaf_op sheaf_random_ops[] = {
    {"random_uniform", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .infer = infer_sized,
     .kernel = run_uniform},
    {"random_uniform_like", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .infer = infer_like, .kernel = run_uniform},
    {"random_normal", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .infer = infer_sized,
     .kernel = run_normal},
    {"random_normal_like", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .infer = infer_like, .kernel = run_normal},
    {"random_integers", SHEAF_OP_PLAIN, 3, 3, SHEAF_INTEGERS, .infer = infer_integers,
     .kernel = run_integers},
    {"random_split", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .infer = infer_split,
     .kernel = run_split},
    {0},
};
