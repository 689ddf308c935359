/* Ops that pass a tensor on, or fail with a message that is their last operand. */
#include "computations/ops/ops.h"

static sheaf_status check_message(const sheaf_op_call *call) {
    const sheaf_operand *message = &call->operands[call->count - 1];
    return message->dtype == SHEAF_STR && !message->rank
               ? SHEAF_OK
               : sheaf_unexpected("a str as the message", message);
}

/* Starts an error's text with the message. */
static sheaf_text message_of(const sheaf_op_call *call) {
    const sheaf_string *message = call->operands[call->count - 1].elements;
    sheaf_text text = {0};
    sheaf_text_write(&text, message->bytes, message->size);
    return text;
}

static sheaf_status pass_on(const sheaf_op_call *call) {
    const sheaf_operand *x = call->operands;
    copy_bytes(call->result->elements, x->elements, element_count(x) * element_size(x));
    return SHEAF_OK;
}

static sheaf_status infer_require(const sheaf_op_call *call, sheaf_operand *result) {
    (void)result;
    SHEAF_TRY(sheaf_check_family(&call->operands[1], SHEAF_BOOLEANS));
    return check_message(call);
}

static sheaf_status run_require(const sheaf_op_call *call) {
    const sheaf_operand *condition = &call->operands[1];
    size_t count = element_count(condition);
    if (!count || !memchr(condition->elements, false, count))
        return pass_on(call);
    sheaf_text text = message_of(call);
    return sheaf_text_fail(&text, SHEAF_FAILED);
}

static sheaf_status infer_require_shape(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_message(call));
    return sheaf_merge_shape(result, &call->operands[1]);
}

static sheaf_status infer_prevent_gradient(const sheaf_op_call *call, sheaf_operand *result) {
    (void)result;
    return check_message(call);
}

/* A gradient that nothing needs is never computed, and so does not fail. */
static sheaf_node *failing_gradient(sheaf_backward *step) {
    return APPLY(step, "require", step->gradient,
                 sheaf_build_scalar(step->builder, SHEAF_BOOL, false), step->operands[1]);
}

/* A bound is one scalar for all the elements, or has their shape. */
static sheaf_status infer_bounded(const sheaf_op_call *call, sheaf_operand *result) {
    for (size_t i = 1; i + 1 < call->count; i++) {
        sheaf_operand bound = call->operands[i];
        SHEAF_TRY(sheaf_check_family(&bound, SHEAF_INTEGERS));
        if (bound.rank)
            SHEAF_TRY(sheaf_merge_shape(&bound, result));
    }
    return check_message(call);
}

static wide_integer bound_at(const sheaf_operand *bound, size_t index) {
    return integer_at(bound, bound->rank ? index : 0);
}

static sheaf_status run_require_between(const sheaf_op_call *call) {
    SHEAF_EACH_PACED (i, element_count(call->operands), 1) {
        wide_integer x = integer_at(call->operands, i);
        wide_integer low = bound_at(&call->operands[1], i), high = bound_at(&call->operands[2], i);
        if (x >= low && x <= high)
            continue;
        sheaf_text text = message_of(call);
        sheaf_text_printf(&text, " %s is outside [%s, %s]", sheaf_integer_label(x).text,
                          sheaf_integer_label(low).text, sheaf_integer_label(high).text);
        return sheaf_text_fail(&text, SHEAF_FAILED);
    }
    return pass_on(call);
}

static sheaf_status run_require_bits(const sheaf_op_call *call) {
    SHEAF_EACH_PACED (i, element_count(call->operands), 1) {
        wide_integer x = integer_at(call->operands, i), width = bound_at(&call->operands[1], i);
        if (x >= 0 && width >= 0 && (width >= 64 || x >> width == 0))
            continue;
        sheaf_text text = message_of(call);
        sheaf_text_printf(&text, width < 0 ? " %s cannot have %s bits" : " %s is outside [0, 2^%s)",
                          sheaf_integer_label(x).text, sheaf_integer_label(width).text);
        return sheaf_text_fail(&text, SHEAF_FAILED);
    }
    return pass_on(call);
}

const sheaf_op sheaf_require_ops[] = {
    {"require", SHEAF_OP_PLAIN, 3, 3, SHEAF_ANY_FAMILY, .infer = infer_require,
     .kernel = run_require, .gradient = sheaf_identity_gradient},
    {"require_shape", SHEAF_OP_VIEW, 3, 3, SHEAF_ANY_FAMILY, .shape_only = OPERAND(1),
     .has_message = true, .infer = infer_require_shape, .gradient = sheaf_identity_gradient},
    {"prevent_gradient", SHEAF_OP_VIEW, 2, 2, SHEAF_ANY_FAMILY, .has_message = true,
     .infer = infer_prevent_gradient, .gradient = failing_gradient},
    {"require_between", SHEAF_OP_PLAIN, 4, 4, SHEAF_INTEGERS, .infer = infer_bounded,
     .kernel = run_require_between},
    {"require_bits", SHEAF_OP_PLAIN, 3, 3, SHEAF_INTEGERS, .infer = infer_bounded,
     .kernel = run_require_bits},
    {0},
};
