/* Derives the keys that a branch or a loop's step reads from `entropy:`, so that running it again
 * gives the same ones. */
#include <string.h>

#include "base/secret.h"
#include "computations/scan.h"
#include "computations/scope.h"
#include "computations/shorthand.h"

#define SCHEME "entropy:"

bool sheaf_is_new_key(sheaf_form form, sheaf_detail detail) {
    return form == SHEAF_FORM_DATA && !strncmp(detail.value->data.uri, SCHEME, strlen(SCHEME)) &&
           sheaf_type_accepts_tensor(detail.value->data.type, SHEAF_UINT8, 1,
                                     &(int64_t){SHEAF_KEY_SIZE});
}

static sheaf_node *new_key(sheaf_builder *builder) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_SCOPED sheaf_value *reference = NULL;
    if (!sheaf_builder_check(
            builder, sheaf_type_tensor(SHEAF_UINT8, 1, &(int64_t){SHEAF_KEY_SIZE}, &type)) ||
        !sheaf_builder_check(builder, sheaf_value_data(SCHEME, type, &reference)))
        return NULL;
    return sheaf_build_literal(builder, reference);
}

static bool reads_keys(const sheaf_node *function) {
    return function->form == SHEAF_FORM_LAMBDA && function->detail.body->reads_keys;
}

/* Each split adds a node, so no two have the same number. */
static sheaf_node *derive(sheaf_builder *builder, const sheaf_instruction *instruction,
                          sheaf_node **operands) {
    if (!sheaf_is_new_key(instruction->form, instruction->detail))
        return sheaf_build_copy(builder, instruction, operands);
    return SHEAF_APPLY(builder, "secret_split", builder->scope->key,
                       sheaf_build_integer(builder, (int64_t)builder->scope->nodes.count));
}

/* What `function` gives, in the open function, with its keys derived from `key`. */
static sheaf_node *call_with(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument,
                             sheaf_node *key) {
    if (argument)
        argument = sheaf_build_widened(builder, argument, function->type->function.parameter);
    builder->scope->key = key;
    return sheaf_replay(builder, function->detail.body, argument, function->operands, derive);
}

static sheaf_node *keyed_branch(sheaf_builder *builder, sheaf_node *branch) {
    if (!reads_keys(branch))
        return branch;
    sheaf_node *key = new_key(builder);
    sheaf_build_parameter(builder, NULL);
    return sheaf_build_lambda(builder, call_with(builder, branch, NULL, key));
}

static sheaf_node *keyed_step(sheaf_builder *builder, sheaf_node *step) {
    sheaf_node *key = new_key(builder);
    sheaf_node *given = sheaf_build_parameter(builder, step->type->function.parameter);
    key = SHEAF_APPLY(builder, "secret_split", key, sheaf_build_item(builder, given, 1));
    return sheaf_build_lambda(builder, call_with(builder, step, given, key));
}

/* `function` on an argument that comes with a number. That is <x, number>, or if `has_state`
 * <state, <x, number>>. If it `counts`, its result comes with the next number. */
static sheaf_node *keyed_by_number(sheaf_builder *builder, sheaf_node *function, bool has_state,
                                   bool counts) {
    const sheaf_type *own = function->type->function.parameter;
    const sheaf_type *types[] = {has_state ? own->fields.types[1] : own,
                                 sheaf_scalar_type(builder, SHEAF_INT64)};
    const sheaf_type *numbered = sheaf_tuple_type(builder, 2, types);
    sheaf_node *key = reads_keys(function) ? new_key(builder) : NULL, *pair[2] = {0};
    if (has_state)
        sheaf_build_pair_parameter(builder, own->fields.types[0], numbered, pair);
    else
        pair[1] = sheaf_build_parameter(builder, numbered);
    sheaf_node *x = sheaf_build_item(builder, pair[1], 0);
    sheaf_node *number = sheaf_build_item(builder, pair[1], 1);
    if (has_state)
        x = SHEAF_TUPLE(builder, pair[0], x);
    sheaf_node *result =
        key ? call_with(builder, function, x, SHEAF_APPLY(builder, "secret_split", key, number))
            : sheaf_build_inlined(builder, function, x);
    if (counts)
        result = SHEAF_TUPLE(builder, result,
                             SHEAF_APPLY(builder, "add", number, sheaf_build_integer(builder, 1)));
    return sheaf_build_lambda(builder, result);
}

/* Each element beside a number of its own. */
static sheaf_node *numbered(sheaf_builder *builder, sheaf_node *sequence) {
    sheaf_node *end = sheaf_build_scalar(builder, SHEAF_INT64, 0x1p62);
    return SHEAF_APPLY(builder, "sequence_zip",
                       SHEAF_TUPLE(builder, sequence, SHEAF_APPLY(builder, "sequence_range", end)));
}

static sheaf_node *without_numbers(sheaf_builder *builder, sheaf_node *sequence) {
    sheaf_node *pair = sheaf_build_parameter(builder, sequence ? sequence->type->element : NULL);
    return SHEAF_APPLY(builder, "sequence_map",
                       sheaf_build_lambda(builder, sheaf_build_item(builder, pair, 0)), sequence);
}

static sheaf_node *keyed_while_loop(sheaf_builder *builder, sheaf_node *const *operands) {
    sheaf_node *first =
        SHEAF_TUPLE(builder, operands[1], sheaf_build_scalar(builder, SHEAF_INT64, 0));
    sheaf_node *test = keyed_by_number(builder, operands[2], false, false);
    sheaf_node *step = keyed_by_number(builder, operands[3], false, true);
    return sheaf_build_item(builder,
                            SHEAF_APPLY(builder, "while_loop", operands[0], first, test, step), 0);
}

sheaf_node *sheaf_build_with_derived_keys(sheaf_builder *builder,
                                          const sheaf_instruction *instruction,
                                          sheaf_node **operands) {
    bool any = false;
    for (size_t i = 0; !builder->status && i < instruction->operand_count; i++)
        any |= reads_keys(operands[i]);
    sheaf_intrinsic_id id = instruction->detail.intrinsic->id;
    switch (any ? id : SHEAF_INTRINSIC_COUNT) {
    case SHEAF_COND:
        operands[1] = keyed_branch(builder, operands[1]);
        operands[2] = keyed_branch(builder, operands[2]);
        break;
    case SHEAF_ITERATE:
        operands[2] = keyed_step(builder, operands[2]);
        break;
    case SHEAF_WHILE_LOOP:
        return keyed_while_loop(builder, operands);
    case SHEAF_SCAN:
        operands[0] = sheaf_build_numbered_rows(builder, operands[0]);
        operands[2] = keyed_by_number(builder, operands[2], true, false);
        break;
    case SHEAF_SEQUENCE_REDUCE:
    case SHEAF_SEQUENCE_SCAN:
        operands[0] = numbered(builder, operands[0]);
        operands[2] = keyed_by_number(builder, operands[2], true, false);
        break;
    case SHEAF_SEQUENCE_MAP:
    case SHEAF_SEQUENCE_FILTER:
    case SHEAF_SEQUENCE_TAKE_WHILE:
        operands[0] = keyed_by_number(builder, operands[0], false, false);
        operands[1] = numbered(builder, operands[1]);
        if (id != SHEAF_SEQUENCE_MAP)
            return without_numbers(builder, sheaf_build_copy(builder, instruction, operands));
        break;
    default:
        break;
    }
    return sheaf_build_copy(builder, instruction, operands);
}
