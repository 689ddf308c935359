/* The table of TFF's intrinsics, and how each tells the types of its untyped function operands. */
#include "importers/tff/intrinsics.h"

#include <string.h>

#include "computations/builder.h"
#include "computations/scope.h"
#include "computations/shorthand.h"

/* A member or an element. */
static sheaf_type *item_of(const sheaf_node *node) {
    if (!node)
        return NULL;
    return node->type->kind == SHEAF_FEDERATED ? node->type->federated.member
                                               : sheaf_type_element(node->type);
}

static sheaf_type *pair_of(sheaf_builder *builder, const sheaf_type *a, const sheaf_type *b) {
    return a && b ? sheaf_tuple_type(builder, 2, (const sheaf_type *[]){a, b}) : NULL;
}

static sheaf_type *map_parameter(sheaf_builder *builder, sheaf_node *const *operands,
                                 size_t index) {
    (void)builder, (void)index;
    return item_of(operands[1]);
}

/* The operands are the items, a zero, and functions that accumulate, merge and report. */
static sheaf_type *fold_parameter(sheaf_builder *builder, sheaf_node *const *operands,
                                  size_t index) {
    if (index <= 2 || !operands[2])
        return pair_of(builder, sheaf_node_type(operands[1]), item_of(operands[0]));
    const sheaf_type *pair = sheaf_type_parameter(operands[2]->type);
    sheaf_type *state = pair ? sheaf_type_item(pair, 0) : NULL;
    return index == 3 ? pair_of(builder, state, state) : state;
}

static sheaf_type *select_parameter(sheaf_builder *builder, sheaf_node *const *operands,
                                    size_t index) {
    (void)index;
    return pair_of(builder, item_of(operands[2]), item_of(operands[1]));
}

/* Each leaf of `x` modulo its part of `modulus`, in the dtype of the same leaf of `like`; or in
 * int64, if that is NULL. */
static sheaf_node *reduce_modulo(sheaf_builder *builder, sheaf_node *x, sheaf_node *modulus,
                                 const sheaf_type *like) {
    sheaf_node *rest = SHEAF_APPLY(builder, "remainder", sheaf_build_cast(builder, x, SHEAF_INT64),
                                   sheaf_build_cast(builder, modulus, SHEAF_INT64));
    return like ? SHEAF_APPLY(builder, "cast", rest, sheaf_build_zeros(builder, like)) : rest;
}

static sheaf_node *map_modulo(sheaf_builder *builder, sheaf_node *placed, sheaf_node *modulus,
                              const sheaf_type *like) {
    sheaf_node *member = sheaf_build_parameter(builder, item_of(placed));
    sheaf_node *map = sheaf_build_lambda(builder, reduce_modulo(builder, member, modulus, like));
    return SHEAF_APPLY(builder, "federated_map", map, placed);
}

static sheaf_node *expand_modular_sum(sheaf_builder *builder, sheaf_node *argument) {
    sheaf_node *values = sheaf_build_item(builder, argument, 0);
    sheaf_node *modulus = sheaf_build_item(builder, argument, 1);
    /* For its type rule, which is the same. */
    if (!SHEAF_APPLY(builder, "federated_secure_sum", argument))
        return NULL;
    sheaf_node *total =
        SHEAF_APPLY(builder, "federated_sum", map_modulo(builder, values, modulus, NULL));
    return map_modulo(builder, total, modulus, item_of(values));
}

static const sheaf_tff_intrinsic intrinsics[] = {
    {"federated_aggregate", fold_parameter, .operand_count = 5},
    {"federated_apply", map_parameter, .operand_count = 2},
    {"federated_map", map_parameter, .operand_count = 2},
    {"federated_map_all_equal", map_parameter, .operand_count = 2},
    {"federated_secure_select", select_parameter, .operand_count = 4},
    {"federated_select", select_parameter, .operand_count = 4},
    {"sequence_map", map_parameter, .operand_count = 2},
    {"sequence_reduce", fold_parameter, .operand_count = 3},
    {"federated_secure_modular_sum", .expand = expand_modular_sum},
    {.uri = "federated_broadcast"},
    {.uri = "federated_collect"},
    {.uri = "federated_eval_at_clients"},
    {.uri = "federated_eval_at_server"},
    {.uri = "federated_max"},
    {.uri = "federated_mean"},
    {.uri = "federated_min"},
    {.uri = "federated_secure_sum"},
    {.uri = "federated_secure_sum_bitwidth"},
    {.uri = "federated_sum"},
    {.uri = "federated_value_at_clients"},
    {.uri = "federated_value_at_server"},
    {.uri = "federated_weighted_mean"},
    {.uri = "federated_zip_at_clients"},
    {.uri = "federated_zip_at_server"},
    {.uri = "generic_divide"},
    {.uri = "generic_multiply"},
    {.uri = "generic_plus"},
    {.uri = "generic_zero"},
    {.uri = "sequence_sum"},
};

const sheaf_tff_intrinsic *sheaf_tff_intrinsic_named(const char *uri) {
    for (size_t i = 0; i < SHEAF_COUNT(intrinsics); i++)
        if (!strcmp(intrinsics[i].uri, uri))
            return &intrinsics[i];
    return NULL;
}
