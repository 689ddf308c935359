/* The resolver: inlines calls, recognizes ops that are spelled out, expands `grad`, and unrolls the
 * loops that cannot stay loops.
 *
 * A lambda is left as it is while it may yet be called, since its argument may bring the functions
 * that it needs. Only one that escapes, into an intrinsic, an unknown call or the result, is traced
 * again as a function of its own. */
#include "base/limits.h"
#include "computations/scan.h"
#include "computations/scope.h"

static sheaf_node *inline_call(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument);

static bool is_intrinsic(const sheaf_node *node, sheaf_intrinsic_id id) {
    return node->form == SHEAF_FORM_INTRINSIC && node->detail.intrinsic->id == id;
}

/* The node that made a function, behind captures and widenings. */
static sheaf_node *definition_of(sheaf_node *function) {
    function = sheaf_node_origin(function);
    while (function->form == SHEAF_FORM_WIDENING)
        function = sheaf_node_origin(function->operands[0]);
    return function;
}

static bool is_known(sheaf_node *function) {
    function = definition_of(function);
    while (is_intrinsic(function, SHEAF_GRAD))
        function = definition_of(function->operands[0]);
    return function->form == SHEAF_FORM_LAMBDA;
}

/* Whether the node is a call that could not be inlined, or is handed a function that has one. */
static bool calls_unknown(const sheaf_node *node) {
    bool is_handed = node->form == SHEAF_FORM_INTRINSIC && !is_intrinsic(node, SHEAF_GRAD);
    for (size_t i = 0; is_handed && i < node->operand_count; i++) {
        const sheaf_node *operand = node->operands[i];
        if (operand->form == SHEAF_FORM_LAMBDA &&
            (operand->detail.body->needs & SHEAF_NEEDS_RESOLVING))
            return true;
    }
    return node->form == SHEAF_FORM_CALL;
}

/* Whether a gradient might have to flow through such a node on its way to the parameter. */
static bool feeds_unknown_call(sheaf_builder *builder) {
    size_t count;
    sheaf_node *const *nodes = sheaf_builder_nodes(builder, &count);
    bool *varies = sheaf_builder_allocate(builder, count, sizeof *varies);
    for (size_t i = 0; varies && i < count; i++) {
        const sheaf_type *type = nodes[i]->type;
        if (type->kind == SHEAF_TENSOR &&
            !sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS | SHEAF_HALVES))
            continue;
        varies[i] = nodes[i]->form == SHEAF_FORM_PARAMETER;
        for (size_t j = 0; j < nodes[i]->operand_count; j++)
            varies[i] |= varies[nodes[i]->operands[j]->position];
        if (varies[i] && calls_unknown(nodes[i]))
            return true;
    }
    return false;
}

/* grad(function) as a lambda. It stays an intrinsic if the function calls an unknown one. */
static sheaf_node *differentiate(sheaf_builder *builder, sheaf_node *function) {
    const sheaf_type *type = function->type->function.parameter;
    sheaf_node *parameter = sheaf_build_parameter(builder, type);
    if (!parameter)
        return NULL;
    builder->scope->under_grad = true;
    sheaf_node *result = inline_call(builder, function, parameter);
    if (!result)
        return NULL;
    if (feeds_unknown_call(builder))
        return SHEAF_APPLY(builder, "grad", sheaf_build_lambda(builder, result));
    sheaf_node *gradient = sheaf_build_gradient(builder, result, parameter);
    return sheaf_build_lambda(builder, sheaf_build_widened(builder, gradient, type));
}

static sheaf_node *retrace(sheaf_builder *builder, sheaf_node *function) {
    bool under_grad = builder->scope->under_grad;
    sheaf_node *parameter = sheaf_build_parameter(builder, function->type->function.parameter);
    builder->scope->under_grad = under_grad;
    return sheaf_build_lambda(builder, sheaf_build_inlined(builder, function, parameter));
}

bool sheaf_is_resolved(const sheaf_computation *body) {
    return !(body->needs & SHEAF_NEEDS_RESOLVING) && !body->reads_keys && !body->spells_out_ops;
}

static bool is_plain_lambda(const sheaf_builder *builder, const sheaf_node *function) {
    return function->form == SHEAF_FORM_LAMBDA && !function->operand_count &&
           sheaf_is_resolved(function->detail.body) && !builder->scope->under_grad;
}

static sheaf_node *resolve_function(sheaf_builder *builder, sheaf_node *function) {
    function = sheaf_build_materialized(builder, function);
    if (!function || function->resolved)
        return function ? function->resolved : NULL;
    if (is_plain_lambda(builder, function) || !is_known(function))
        return function;
    const sheaf_node *origin = sheaf_node_origin(function);
    sheaf_node *resolved = is_intrinsic(origin, SHEAF_GRAD)
                               ? differentiate(builder, origin->operands[0])
                               : retrace(builder, function);
    if (resolved)
        function->resolved = resolved->resolved = resolved;
    return resolved;
}

/* `node`, with the functions among its leaves resolved. */
static sheaf_node *resolve_functions(sheaf_builder *builder, sheaf_node *node) {
    if (!node || !(node->type->holds & SHEAF_HOLDS(SHEAF_FUNCTION)))
        return node;
    if (node->type->kind == SHEAF_FUNCTION)
        return resolve_function(builder, node);
    if (sheaf_node_origin(node)->form != SHEAF_FORM_STRUCT)
        return node;
    sheaf_node **leaves = sheaf_build_leaves(builder, node);
    for (size_t i = 0; leaves && i < node->type->leaf_count; i++)
        if (leaves[i]->type->kind == SHEAF_FUNCTION)
            leaves[i] = resolve_function(builder, leaves[i]);
    return sheaf_build_packed(builder, node->type, leaves);
}

/* Placements cannot live inside a loop, and gradients do not flow through one. */
static bool must_unroll(const sheaf_builder *builder, sheaf_node *const *operands) {
    return operands[0]->form == SHEAF_FORM_LITERAL &&
           (operands[2]->touches_placement || builder->scope->under_grad);
}

/* Such a loop is just a call. */
static bool takes_one_step(sheaf_node *const *operands) {
    const sheaf_value *count =
        operands[0]->form == SHEAF_FORM_LITERAL ? operands[0]->detail.value : NULL;
    return count && sheaf_integer_at(count->tensor.dtype, count->tensor.elements, 0) == 1;
}

static sheaf_node *unroll(sheaf_builder *builder, sheaf_node *const *operands) {
    const sheaf_value *literal = operands[0]->detail.value;
    sheaf_dtype dtype = literal->tensor.dtype;
    double steps = sheaf_real_at(dtype, literal->tensor.elements, 0);
    if (steps < 0 || steps > SHEAF_MAX_NODES)
        return SHEAF_REFUSE(builder,
                            "iterate: a loop that is federated or differentiated is unrolled, so "
                            "its count must be from 0 to the limit of %d, but is %.0f",
                            SHEAF_MAX_NODES, steps);
    sheaf_node *state = operands[1];
    for (size_t step = 0; state && step < (size_t)steps; step++) {
        sheaf_node *number = sheaf_build_scalar(builder, dtype, (double)step);
        sheaf_node *pair = sheaf_build_struct(builder, 2, NULL, (sheaf_node *[]){state, number});
        state = inline_call(builder, operands[2], pair);
    }
    return state;
}

static sheaf_node *resolve_instruction(sheaf_builder *builder, const sheaf_instruction *instruction,
                                       sheaf_node **operands) {
    if (instruction->form == SHEAF_FORM_CALL)
        return inline_call(builder, operands[0],
                           instruction->operand_count > 1 ? operands[1] : NULL);
    /* What is inlined only to become part of another program is kept as it was written. */
    bool is_blank = instruction->form == SHEAF_FORM_INTRINSIC &&
                    instruction->detail.intrinsic->id == SHEAF_BLANK;
    if ((instruction->form == SHEAF_FORM_OP || is_blank) &&
        (builder->is_resolving || builder->scope->under_grad))
        return sheaf_build_recognized(builder, sheaf_build_copy(builder, instruction, operands));
    if (instruction->form != SHEAF_FORM_INTRINSIC ||
        instruction->detail.intrinsic->id == SHEAF_GRAD)
        return sheaf_build_copy(builder, instruction, operands);
    if (instruction->detail.intrinsic->id == SHEAF_ITERATE &&
        (must_unroll(builder, operands) || takes_one_step(operands)))
        return unroll(builder, operands);
    for (size_t i = 0; i < instruction->operand_count; i++)
        operands[i] = resolve_functions(builder, operands[i]);
    sheaf_node *node = sheaf_build_with_derived_keys(builder, instruction, operands);
    /* Here and not only in the compiler, so that the gradient of what is moved is moved too. */
    return node && is_intrinsic(node, SHEAF_SCAN)
               ? sheaf_build_hoisted_scan(builder, node->operands, NULL)
               : node;
}

static sheaf_node *enter(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument) {
    sheaf_node *callee = definition_of(function);
    if (is_intrinsic(callee, SHEAF_GRAD))
        function = callee = resolve_function(builder, callee);
    if (!callee)
        return NULL;
    if (callee->form != SHEAF_FORM_LAMBDA)
        return sheaf_build_call(builder, function, resolve_functions(builder, argument));
    if (argument)
        argument = sheaf_build_widened(builder, argument, callee->type->function.parameter);
    return sheaf_replay(builder, callee->detail.body, argument, callee->operands,
                        resolve_instruction);
}

/* What the call gives, in the type that `function` declares. Functions in it are left as they are.
 */
static sheaf_node *inline_call(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument) {
    function = sheaf_build_materialized(builder, function);
    if (!function)
        return NULL;
    if (builder->inlining == SHEAF_MAX_DEPTH)
        return SHEAF_REFUSE(builder, "calls are nested deeper than the limit of %d levels",
                            SHEAF_MAX_DEPTH);
    builder->inlining++;
    sheaf_node *result = enter(builder, function, argument);
    builder->inlining--;
    return sheaf_build_widened(builder, result, function->type->function.result);
}

sheaf_node *sheaf_build_inlined(sheaf_builder *builder, sheaf_node *function,
                                sheaf_node *argument) {
    if (argument)
        argument = sheaf_build_materialized(builder, argument);
    if (!sheaf_builder_validate(builder, 1, &function) ||
        !sheaf_builder_check(builder, sheaf_check_call(function->type, sheaf_node_type(argument))))
        return NULL;
    return resolve_functions(builder, inline_call(builder, function, argument));
}

sheaf_node *sheaf_build_expanded(sheaf_builder *builder, sheaf_node *node) {
    if (node && node->form == SHEAF_FORM_CALL)
        node = inline_call(builder, node->operands[0],
                           node->operand_count > 1 ? node->operands[1] : NULL);
    if (!node)
        return NULL;
    if (is_intrinsic(node, SHEAF_ITERATE) && must_unroll(builder, node->operands))
        return unroll(builder, node->operands);
    return is_intrinsic(node, SHEAF_GRAD) ? resolve_function(builder, node) : node;
}

sheaf_status sheaf_resolve(const sheaf_computation *computation, sheaf_computation **out) {
    if (sheaf_is_resolved(computation)) {
        *out = sheaf_retain(computation);
        return SHEAF_OK;
    }
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    builder->is_resolving = true;
    sheaf_node *node = computation->is_expression
                           ? sheaf_replay_expression(builder, computation, resolve_instruction)
                           : sheaf_build_computation(builder, computation);
    return sheaf_builder_finish(builder, resolve_functions(builder, node), out);
}
