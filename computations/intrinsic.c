/* The table of intrinsics, and the rule that they all share. */
#include <string.h>

#include "computations/rules/rules.h"
#include "computations/scope.h"

enum {
    SHEAF_NEEDS_NOTHING = 0
};

#define ROW(id, name, capability, operand_count, rule)                                             \
    [SHEAF_##id] = {name, SHEAF_##id, SHEAF_NEEDS_##capability, operand_count, rule}

const sheaf_intrinsic sheaf_intrinsics[SHEAF_INTRINSIC_COUNT] = {
    ROW(FEDERATED_AGGREGATE, "federated_aggregate", FEDERATING, 5, sheaf_infer_aggregate),
    ROW(FEDERATED_APPLY, "federated_apply", FEDERATING, 2, sheaf_infer_apply),
    ROW(FEDERATED_BROADCAST, "federated_broadcast", FEDERATING, 1, sheaf_infer_broadcast),
    ROW(FEDERATED_COLLECT, "federated_collect", FEDERATING, 1, sheaf_infer_collect),
    ROW(FEDERATED_EVAL_AT_CLIENTS, "federated_eval_at_clients", FEDERATING, 1,
        sheaf_infer_eval_at_clients),
    ROW(FEDERATED_EVAL_AT_SERVER, "federated_eval_at_server", FEDERATING, 1,
        sheaf_infer_eval_at_server),
    ROW(FEDERATED_MAP, "federated_map", FEDERATING, 2, sheaf_infer_map),
    ROW(FEDERATED_MAP_ALL_EQUAL, "federated_map_all_equal", FEDERATING, 2,
        sheaf_infer_map_all_equal),
    ROW(FEDERATED_MAX, "federated_max", FEDERATING, 1, sheaf_infer_sum),
    ROW(FEDERATED_MEAN, "federated_mean", FEDERATING, 1, sheaf_infer_mean),
    ROW(FEDERATED_MIN, "federated_min", FEDERATING, 1, sheaf_infer_sum),
    ROW(FEDERATED_SECURE_SELECT, "federated_secure_select", FEDERATING, 4, sheaf_infer_select),
    ROW(FEDERATED_SECURE_SUM, "federated_secure_sum", FEDERATING, 2, sheaf_infer_secure_sum),
    ROW(FEDERATED_SECURE_SUM_BITWIDTH, "federated_secure_sum_bitwidth", FEDERATING, 2,
        sheaf_infer_secure_sum),
    ROW(FEDERATED_SELECT, "federated_select", FEDERATING, 4, sheaf_infer_select),
    ROW(FEDERATED_SUM, "federated_sum", FEDERATING, 1, sheaf_infer_sum),
    ROW(FEDERATED_SUM_BY_KEY, "federated_sum_by_key", FEDERATING, 2,
        sheaf_infer_federated_sum_by_key),
    ROW(FEDERATED_VALUE_AT_CLIENTS, "federated_value_at_clients", FEDERATING, 1,
        sheaf_infer_value_at_clients),
    ROW(FEDERATED_VALUE_AT_SERVER, "federated_value_at_server", FEDERATING, 1,
        sheaf_infer_value_at_server),
    ROW(FEDERATED_WEIGHTED_MEAN, "federated_weighted_mean", FEDERATING, 2,
        sheaf_infer_weighted_mean),
    ROW(FEDERATED_ZIP_AT_CLIENTS, "federated_zip_at_clients", FEDERATING, 1,
        sheaf_infer_zip_at_clients),
    ROW(FEDERATED_ZIP_AT_SERVER, "federated_zip_at_server", FEDERATING, 1,
        sheaf_infer_zip_at_server),
    ROW(SEQUENCE_BATCH, "sequence_batch", SEQUENCE, 2, sheaf_infer_sequence_batch),
    ROW(SEQUENCE_FILTER, "sequence_filter", SEQUENCE, 2, sheaf_infer_sequence_filter),
    ROW(SEQUENCE_FLATTEN, "sequence_flatten", SEQUENCE, 1, sheaf_infer_sequence_flatten),
    ROW(SEQUENCE_MAP, "sequence_map", SEQUENCE, 2, sheaf_infer_sequence_map),
    ROW(SEQUENCE_NEXT, "sequence_next", SEQUENCE, 1, sheaf_infer_sequence_next),
    ROW(SEQUENCE_RANGE, "sequence_range", SEQUENCE, 1, sheaf_infer_sequence_range),
    ROW(SEQUENCE_REDUCE, "sequence_reduce", SEQUENCE, 3, sheaf_infer_sequence_reduce),
    ROW(SEQUENCE_REPEAT, "sequence_repeat", SEQUENCE, 2, sheaf_infer_sequence_with_number),
    ROW(SEQUENCE_REVERSE, "sequence_reverse", SEQUENCE, 1, sheaf_infer_sequence_reverse),
    ROW(SEQUENCE_ROWS, "sequence_rows", SEQUENCE, 1, sheaf_infer_sequence_rows),
    ROW(SEQUENCE_SCAN, "sequence_scan", SEQUENCE, 3, sheaf_infer_sequence_scan),
    ROW(SEQUENCE_SHUFFLE, "sequence_shuffle", SEQUENCE, 2, sheaf_infer_sequence_with_number),
    ROW(SEQUENCE_SHUFFLE_BUFFER, "sequence_shuffle_buffer", SEQUENCE, 3,
        sheaf_infer_sequence_shuffle_buffer),
    ROW(SEQUENCE_SUM, "sequence_sum", SEQUENCE, 1, sheaf_infer_sequence_sum),
    ROW(SEQUENCE_SUM_BY_KEY, "sequence_sum_by_key", SEQUENCE, 1, sheaf_infer_sequence_sum_by_key),
    ROW(SEQUENCE_TAKE, "sequence_take", SEQUENCE, 2, sheaf_infer_sequence_with_number),
    ROW(SEQUENCE_TAKE_WHILE, "sequence_take_while", SEQUENCE, 2, sheaf_infer_sequence_filter),
    ROW(SEQUENCE_ZIP, "sequence_zip", SEQUENCE, 1, sheaf_infer_sequence_zip),
    ROW(GRAD, "grad", RESOLVING, 1, sheaf_infer_grad),
    ROW(COND, "cond", NOTHING, 3, sheaf_infer_cond),
    ROW(ITERATE, "iterate", NOTHING, 3, sheaf_infer_iterate),
    ROW(WHILE_LOOP, "while_loop", NOTHING, 4, sheaf_infer_while_loop),
    ROW(SCAN, "scan", NOTHING, 4, sheaf_infer_scan),
    ROW(BLANK, "blank", NOTHING, 1, sheaf_infer_blank),
    ROW(SUM_BY_KEY, "sum_by_key", NOTHING, 2, sheaf_infer_sum_by_key),
    ROW(FOLD_CLIENTS, "fold_clients", NOTHING, 5, sheaf_infer_fold_clients),
    ROW(FEDERATED_FOLD, "federated_fold", FEDERATING, 5, sheaf_infer_federated_fold),
};

const sheaf_intrinsic *sheaf_intrinsic_named(const char *name) {
    for (size_t i = 0; i < SHEAF_INTRINSIC_COUNT; i++)
        if (!strcmp(sheaf_intrinsics[i].name, name))
            return &sheaf_intrinsics[i];
    return NULL;
}

static sheaf_status check_functions(const sheaf_intrinsic *intrinsic, sheaf_node *const *operands) {
    bool is_iterate = intrinsic->id == SHEAF_ITERATE;
    if (is_iterate && operands[0]->form == SHEAF_FORM_LITERAL)
        return SHEAF_OK;
    for (size_t i = 0; i < intrinsic->operand_count; i++)
        if (operands[i]->type->kind == SHEAF_FUNCTION && operands[i]->touches_placement)
            return sheaf_fail(SHEAF_INVALID,
                              "operand %zu: the function %s may neither capture nor make a "
                              "federated value%s",
                              i + 1, sheaf_label(operands[i]->type).text,
                              is_iterate ? ", unless the count is a literal" : "");
    return SHEAF_OK;
}

static sheaf_status infer_node(sheaf_node *draft) {
    const sheaf_intrinsic *intrinsic = draft->detail.intrinsic;
    if (draft->operand_count != intrinsic->operand_count)
        return sheaf_fail(SHEAF_INVALID, "expected %zu operands, found %zu",
                          intrinsic->operand_count, draft->operand_count);
    SHEAF_TRY(check_functions(intrinsic, draft->operands));
    return intrinsic->infer(draft->operands, &draft->type);
}

sheaf_node *sheaf_build_intrinsic(sheaf_builder *builder, sheaf_intrinsic_id id, size_t count,
                                  sheaf_node *const *operands) {
    sheaf_node draft = {.form = SHEAF_FORM_INTRINSIC,
                        .detail.intrinsic = &sheaf_intrinsics[id],
                        .operand_count = count,
                        .operands = sheaf_builder_gather(builder, count, operands)};
    for (size_t i = 0; draft.operands && i < count; i++)
        sheaf_builder_spend_on_parts(builder, draft.operands[i]->type->parts);
    if (!draft.operands || builder->status ||
        !sheaf_builder_check(builder,
                             sheaf_annotate(infer_node(&draft), "%s", sheaf_intrinsics[id].name)))
        return NULL;
    return sheaf_builder_add_typed(builder, draft);
}

unsigned sheaf_node_needs(const sheaf_node *node) {
    unsigned needs = node->type->holds & SHEAF_HOLDS(SHEAF_FEDERATED) ? SHEAF_NEEDS_FEDERATING : 0;
    switch (node->form) {
    case SHEAF_FORM_DATA:
        return needs | SHEAF_NEEDS_DATA;
    case SHEAF_FORM_LAMBDA:
        return needs | node->detail.body->needs;
    case SHEAF_FORM_CALL:
        return needs | SHEAF_NEEDS_RESOLVING;
    case SHEAF_FORM_INTRINSIC:
        if (node->detail.intrinsic->id == SHEAF_ITERATE && node->operands[2]->touches_placement)
            needs |= SHEAF_NEEDS_RESOLVING;
        return needs | node->detail.intrinsic->needs;
    default:
        return needs;
    }
}
