/* Exact sums of integers. Each is split into 22-bit limbs, lowest first, of which only the top one
 * is signed. Limbs are held in int64, so 2^40 integers add up limb by limb without a carry. */
#include "computations/ops/ops.h"

enum {
    LIMB_BITS = 22,
    LIMB_BASE = 1 << LIMB_BITS
};

static size_t limb_count(sheaf_dtype dtype) {
    return (sheaf_dtypes[dtype].size * CHAR_BIT + LIMB_BITS - 1) / LIMB_BITS;
}

static sheaf_status infer_to_limbs(const sheaf_op_call *call, sheaf_operand *result) {
    result->dtype = SHEAF_INT64;
    return sheaf_append_size(result, limb_count(call->operands->dtype));
}

static sheaf_status run_to_limbs(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    size_t count = element_count(x), lower_limbs = limb_count(x->dtype) - 1;
    int64_t *limbs = call->result->elements;
    SHEAF_EACH_PACED (i, count, 1) {
        wide_integer rest = integer_at(x, i);
        for (size_t limb = 0; limb < lower_limbs; limb++, rest >>= LIMB_BITS)
            *limbs++ = (int64_t)(rest & (LIMB_BASE - 1));
        *limbs++ = (int64_t)rest;
    }
    return SHEAF_OK;
}

static sheaf_status infer_from_limbs(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *limbs = call->operands, *like = limbs + 1;
    SHEAF_TRY(sheaf_check_family(like, SHEAF_INTEGERS));
    int64_t count = (int64_t)limb_count(like->dtype);
    if (limbs->dtype != SHEAF_INT64 || !limbs->rank ||
        !merge_size(&count, limbs->sizes[limbs->rank - 1]))
        return sheaf_fail(SHEAF_INVALID, "expected int64[...,%" PRId64 "], found %s", count,
                          sheaf_operand_label(limbs).text);
    result->dtype = like->dtype;
    result->rank--;
    return SHEAF_OK;
}

static sheaf_status run_from_limbs(const sheaf_op_call *call) {
    const sheaf_operand *result = call->result;
    sheaf_dtype dtype = result->dtype;
    size_t count = element_count(result), width = limb_count(dtype);
    wide_integer span = (wide_integer)1 << (sheaf_dtypes[dtype].size * CHAR_BIT);
    wide_integer lowest = sheaf_dtype_in(dtype, SHEAF_SIGNED) ? -span / 2 : 0;
    const int64_t *limbs = call->operands->elements;
    for (size_t i = 0; i < count; sheaf_pace(i++, 1), limbs += width) {
        wide_integer total = 0;
        for (size_t limb = width; limb-- > 0;)
            total = total * LIMB_BASE + limbs[limb];
        if (total < lowest || total >= lowest + span)
            return sheaf_fail(SHEAF_FAILED, "the sum overflows %s", sheaf_dtypes[dtype].name);
        sheaf_integer_put(dtype, result->elements, i, (uint64_t)total);
    }
    return SHEAF_OK;
}

const sheaf_op sheaf_limb_ops[] = {
    {"to_limbs", SHEAF_OP_PLAIN, 1, 1, SHEAF_INTEGERS, .infer = infer_to_limbs,
     .kernel = run_to_limbs},
    {"from_limbs", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .infer = infer_from_limbs, .kernel = run_from_limbs},
    {0},
};
