#include "computations/ops/limbs.h"

#include "computations/ops/ops.h"

#define LIMB_BASE (1 << SHEAF_LIMB_BITS)

void sheaf_to_limbs(sheaf_dtype dtype, size_t count, int64_t *limbs, const void *elements) {
    size_t lower_limbs = sheaf_limb_count(dtype) - 1;
    for (size_t i = 0; i < count; i++) {
        wide_integer rest = widened(dtype, sheaf_integer_at(dtype, elements, i));
        for (size_t limb = 0; limb < lower_limbs; limb++, rest >>= SHEAF_LIMB_BITS)
            *limbs++ = (int64_t)(rest & (LIMB_BASE - 1));
        *limbs++ = (int64_t)rest;
    }
}

sheaf_status sheaf_from_limbs(sheaf_dtype dtype, size_t count, void *elements,
                              const int64_t *limbs) {
    size_t limb_count = sheaf_limb_count(dtype);
    wide_integer span = (wide_integer)1 << (sheaf_dtypes[dtype].size * CHAR_BIT);
    wide_integer lowest = sheaf_dtype_in(dtype, SHEAF_SIGNED) ? -span / 2 : 0;
    for (size_t i = 0; i < count; i++, limbs += limb_count) {
        wide_integer total = 0;
        for (size_t limb = limb_count; limb-- > 0;)
            total = total * LIMB_BASE + limbs[limb];
        if (total < lowest || total >= lowest + span)
            return sheaf_fail(SHEAF_FAILED, "the sum overflows %s", sheaf_dtypes[dtype].name);
        sheaf_integer_put(dtype, elements, i, (uint64_t)total);
    }
    return SHEAF_OK;
}

static sheaf_status infer_to_limbs(const sheaf_op_call *call, sheaf_operand *result) {
    result->dtype = SHEAF_INT64;
    return sheaf_append_size(result, sheaf_limb_count(call->operands->dtype));
}

static sheaf_status run_to_limbs(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    sheaf_to_limbs(x->dtype, element_count(x), call->result->elements, x->elements);
    return SHEAF_OK;
}

static sheaf_status infer_from_limbs(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_operand *limbs = call->operands, *like = limbs + 1;
    SHEAF_TRY(sheaf_check_family(like, SHEAF_INTEGERS));
    int64_t count = (int64_t)sheaf_limb_count(like->dtype);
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
    return sheaf_from_limbs(result->dtype, element_count(result), result->elements,
                            call->operands->elements);
}

const sheaf_op sheaf_limb_ops[] = {
    {"to_limbs", SHEAF_OP_PLAIN, 1, 1, SHEAF_INTEGERS, .infer = infer_to_limbs,
     .kernel = run_to_limbs},
    {"from_limbs", SHEAF_OP_PLAIN, 2, 2, SHEAF_INTEGERS, .shape_only = OPERAND(1),
     .infer = infer_from_limbs, .kernel = run_from_limbs},
    {0},
};
