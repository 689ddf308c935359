/* The op table, as one list over its families. */
#include "computations/ops/ops.h"

static const sheaf_op *const families[] = {
    sheaf_elementwise_ops, sheaf_shape_ops,     sheaf_reduction_ops,     sheaf_product_ops,
    sheaf_softmax_ops,     sheaf_indexing_ops,  sheaf_layout_ops,        sheaf_sorting_ops,
    sheaf_random_ops,      sheaf_require_ops,   sheaf_limb_ops,          sheaf_lookup_ops,
    sheaf_convolution_ops, sheaf_pooling_ops,   sheaf_philox_ops,        sheaf_secret_ops,
    sheaf_weight_ops,      sheaf_attention_ops, sheaf_normalization_ops, sheaf_derived_shape_ops,
    sheaf_string_ops,      sheaf_qr_ops,
};

const sheaf_op *sheaf_op_named(const char *name) {
    for (size_t i = 0; i < SHEAF_COUNT(families); i++)
        for (const sheaf_op *op = families[i]; op->name; op++)
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

bool sheaf_node_is_op(const sheaf_node *node, const char *name) {
    return node->form == SHEAF_FORM_OP && !node->detail.op->library &&
           !strcmp(node->detail.op->name, name);
}

const sheaf_op *sheaf_op_at(size_t index) {
    for (size_t i = 0; i < SHEAF_COUNT(families); i++)
        for (const sheaf_op *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

static sheaf_status check_count(const sheaf_op *op, size_t count) {
    if (count >= op->least && count <= op->most)
        return SHEAF_OK;
    unsigned bound = count < op->least ? op->least : op->most;
    const char *side = count < op->least ? "at least " : "at most ";
    return sheaf_fail(SHEAF_INVALID, "expected %s%u operand%s, found %zu",
                      op->least == op->most ? "" : side, bound, bound == 1 ? "" : "s", count);
}

static sheaf_status infer(const sheaf_op_call *call, sheaf_operand *result) {
    SHEAF_TRY(check_count(call->op, call->count));
    SHEAF_TRY(sheaf_check_family(call->operands, call->op->families));
    *result = call->operands[0];
    result->elements = NULL;
    return call->op->infer ? call->op->infer(call, result) : SHEAF_OK;
}

/* NULL unless the op has one, and it is a constant. */
static const sheaf_string *message_of(const sheaf_op_call *call) {
    if (!call->op->has_message || call->count != call->op->most)
        return NULL;
    const sheaf_operand *last = &call->operands[call->count - 1];
    return last->dtype == SHEAF_STR && !last->rank ? last->elements : NULL;
}

sheaf_status sheaf_op_infer(const sheaf_op *op, size_t count, const sheaf_operand *operands,
                            sheaf_operand *result) {
    sheaf_op_call call = {.op = op, .count = count, .operands = operands};
    sheaf_status status = infer(&call, result);
    const sheaf_string *message = status ? message_of(&call) : NULL;
    return message ? sheaf_annotate(status, "%.*s", (int)message->size, message->bytes)
                   : sheaf_annotate(status, "%s", op->name);
}
