/* The resolving executor: lambdas, blocks, references and closures. It inlines a function's calls
 * when the function is embedded, so what runs below is flat, and calling it costs nothing here.
 *
 * A federated function that takes or gives functions cannot be flattened until it has its argument,
 * and is specialised at each call. */
#include "executors/builtin.h"
#include "executors/functions.h"
#include "executors/leaves.h"
#include "executors/runtime/footprint.h"

/* The only calls that inlining leaves are of functions that are chosen while the program runs. */
static sheaf_status allow_calls(const sheaf_value *function, sheaf_value **out) {
    return sheaf_attach_handler(function, SHEAF_NEEDS_RESOLVING, NULL, NULL, out);
}

static sheaf_status resolve_closure(const sheaf_closure *closure, sheaf_value **out) {
    sheaf_closure resolved = {.handlers = closure->handlers};
    SHEAF_TRY(sheaf_resolve(closure->body, &resolved.body));
    sheaf_value *function = NULL;
    sheaf_status status = sheaf_closure_create(&resolved, &function);
    if (!status)
        status = allow_calls(function, out);
    sheaf_release(function);
    sheaf_release(resolved.body);
    return status;
}

static sheaf_status embed_function(sheaf_request *request, sheaf_value *leaf,
                                   sheaf_leaf_outcome *out) {
    const sheaf_closure *closure = sheaf_closure_of(leaf);
    bool can_inline = closure && !closure->body->capture_count &&
                      (closure->body->needs & SHEAF_NEEDS_RESOLVING || closure->body->reads_keys);
    sheaf_value *flat;
    SHEAF_TRY(can_inline ? resolve_closure(closure, &flat) : allow_calls(leaf, &flat));
    sheaf_status status = sheaf_charge_function(request, flat, &out->ready);
    sheaf_release(flat);
    return status;
}

static sheaf_future *embed(sheaf_request *request) {
    return sheaf_embed_leaves(request, embed_function);
}

#define WHOLE_RESULT SIZE_MAX

/* A function that makes the call, and gives leaf `index` of its result. If that leaf is a function,
 * it stands in for it, and makes the call only once it has an argument of its own. */
static sheaf_node *build_part(sheaf_builder *builder, const sheaf_value *call,
                              const sheaf_type *part, size_t index) {
    const sheaf_value *argument = sheaf_value_item(call, 1);
    sheaf_node *parameter = sheaf_build_parameter(builder, sheaf_type_parameter(part));
    sheaf_node *function = sheaf_build_literal(builder, sheaf_value_item(call, 0));
    sheaf_node *result = sheaf_build_call(builder, function,
                                          argument ? sheaf_build_literal(builder, argument) : NULL);
    if (index != WHOLE_RESULT) {
        sheaf_node **leaves = sheaf_build_leaves(builder, result);
        result = leaves ? leaves[index] : NULL;
    }
    if (part->kind == SHEAF_FUNCTION)
        result = sheaf_build_call(builder, result, parameter);
    return sheaf_build_lambda(builder, result);
}

static sheaf_future *embed_part(const sheaf_request *request, const sheaf_value *call,
                                const sheaf_type *part, size_t index) {
    sheaf_builder *builder;
    SHEAF_TRY_ASYNC(sheaf_builder_create(&builder));
    sheaf_value *function;
    sheaf_status status =
        sheaf_finish_function(builder, build_part(builder, call, part, index), &function);
    sheaf_release(builder);
    SHEAF_TRY_ASYNC(status);
    sheaf_future *content = part->kind == SHEAF_FUNCTION
                                ? sheaf_embed(request->executor, request->context, function)
                                : sheaf_invoke(request->executor, request->context, function, NULL);
    sheaf_release(function);
    return content;
}

static sheaf_future *pack_parts(void *type, void *result) {
    const sheaf_list *parts = result;
    sheaf_value *packed;
    SHEAF_TRY_ASYNC(
        sheaf_value_pack(type, parts->count, (sheaf_value *const *)parts->items, &packed));
    return sheaf_future_of(SHEAF_OK, packed);
}

/* `call` is the function and its argument, computed. */
static sheaf_future *specialise(void *state, void *call) {
    const sheaf_request *request = state;
    const sheaf_type *type = request->value->function.type->function.result;
    if (!(type->holds & SHEAF_HOLDS(SHEAF_FUNCTION)))
        return embed_part(request, call, type, WHOLE_RESULT);
    sheaf_type **leaves = sheaf_allocate(type->leaf_count, sizeof *leaves);
    sheaf_list *parts = leaves ? sheaf_list_create(type->leaf_count) : NULL;
    if (parts) {
        sheaf_type_leaves(type, leaves);
        for (size_t i = 0; i < parts->count; i++)
            parts->items[i] = embed_part(request, call, leaves[i], i);
    }
    sheaf_free(leaves);
    return sheaf_future_then(sheaf_future_gather_list(parts), NULL, pack_parts, type);
}

static sheaf_future *call(sheaf_request *request) {
    sheaf_executor *below = request->executor->below;
    if (sheaf_closure_of(request->value) || !sheaf_is_higher_order(request->value->function.type))
        return sheaf_call(below, request->context, request->value, request->argument);
    sheaf_value *parts[] = {request->value, request->argument}, *both;
    SHEAF_TRY_ASYNC(sheaf_value_struct_with(request->argument ? 2 : 1, NULL, parts, &both));
    sheaf_future *computed = sheaf_compute(below, request->context, both);
    sheaf_release(both);
    return sheaf_future_then(computed, request->executor->actor, specialise, request);
}

const sheaf_executor_class sheaf_resolving_executor = {
    .name = "resolving",
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_FUNCTION),
    .call = call,
};
