/* The resolving executor: lambdas, blocks, references and closures. It inlines a function's calls
 * when the function is embedded, so what runs below is flat, and calling it costs nothing here.
 *
 * A federated function that takes or gives functions cannot be flattened until it has its argument,
 * and is specialised at each call. */
#include "compiler/machine.h"
#include "executors/builtin.h"
#include "executors/executor.h"
#include "executors/rewrite_function.h"
#include "serialization/json/body_table.h"
#include "values/containers.h"

enum {
    NODE_BYTES = 128, /* an instruction, with its operands and its share of the types */
    FREE_NODES = 64   /* as little as any value's bookkeeping, so not charged */
};

typedef struct node_charge {
    sheaf_account *account;
    size_t bytes;
} node_charge;

static void destroy_charge(void *object) {
    const node_charge *self = object;
    sheaf_account_credit(self->account, 0, self->bytes);
    sheaf_release(self->account);
}

/* A stack may resolve more than once. The charge is the only handler that has no capability. */
static bool is_charged(const sheaf_closure *closure) {
    for (const sheaf_handler *handler = closure->handlers; handler; handler = handler->next)
        if (!handler->capability)
            return true;
    return false;
}

static sheaf_status count_nodes(const sheaf_computation *program, size_t *out) {
    SHEAF_SCOPED_WITH(sheaf_body_table_clear) sheaf_body_table bodies = {0};
    SHEAF_TRY(sheaf_body_table_fill(&bodies, program));
    *out = program->count;
    for (size_t i = 0; i < bodies.entries.count; i++)
        *out += bodies.entries.items[i]->body->count;
    return SHEAF_OK;
}

static sheaf_status charge_nodes(const sheaf_request *request, size_t nodes, node_charge *charge) {
    sheaf_account *account;
    SHEAF_TRY(sheaf_context_account(request->context, request->executor->runtime, &account));
    SHEAF_TRY(sheaf_annotate(sheaf_account_charge(account, 0, nodes * NODE_BYTES),
                             "a program of %zu nodes, with its calls inlined", nodes));
    *charge = (node_charge){sheaf_retain(account), nodes * NODE_BYTES};
    return SHEAF_OK;
}

/* `function`, with its nodes charged to the request's budget for as long as it lasts. A short
 * program can inline to millions of nodes. */
static sheaf_status charge_function(const sheaf_request *request, const sheaf_value *function,
                                    sheaf_value **out) {
    const sheaf_closure *closure = sheaf_closure_of(function);
    const sheaf_call_options *call_options = request->context->call_options;
    size_t nodes = 0;
    if (closure && call_options && call_options->budget && !is_charged(closure))
        SHEAF_TRY(count_nodes(closure->body, &nodes));
    if (nodes <= FREE_NODES) {
        *out = sheaf_retain(function);
        return SHEAF_OK;
    }
    SHEAF_SCOPED node_charge *charge = sheaf_object_create(sizeof *charge, destroy_charge);
    if (!charge)
        return sheaf_no_memory();
    SHEAF_TRY(charge_nodes(request, nodes, charge));
    return sheaf_attach_handler(function, 0, NULL, charge, out);
}

/* The only calls that inlining leaves are of functions that are chosen while the program runs. */
static sheaf_status allow_calls(const sheaf_value *function, sheaf_value **out) {
    return sheaf_attach_handler(function, SHEAF_NEEDS_RESOLVING, NULL, NULL, out);
}

static sheaf_status resolve_closure(const sheaf_closure *closure, sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *body = NULL;
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_TRY(sheaf_resolve(closure->body, &body));
    SHEAF_TRY(sheaf_closure_create(&(sheaf_closure){.body = body, .handlers = closure->handlers},
                                   &function));
    return allow_calls(function, out);
}

static sheaf_status embed_function(sheaf_request *request, sheaf_value *leaf,
                                   sheaf_leaf_outcome *out) {
    const sheaf_closure *closure = sheaf_closure_of(leaf);
    bool can_inline = closure && !closure->body->capture_count && !sheaf_is_resolved(closure->body);
    SHEAF_SCOPED sheaf_value *flat = NULL;
    SHEAF_TRY(can_inline ? resolve_closure(closure, &flat) : allow_calls(leaf, &flat));
    return charge_function(request, flat, &out->ready);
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
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY_ASYNC(sheaf_builder_create(&builder));
    SHEAF_SCOPED sheaf_value *function = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_finish_function(builder, build_part(builder, call, part, index), &function));
    return part->kind == SHEAF_FUNCTION
               ? sheaf_embed(request->executor, request->context, function)
               : sheaf_invoke(request->executor, request->context, function, NULL);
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
    SHEAF_SCOPED_MEMORY sheaf_type **leaves = sheaf_allocate(type->leaf_count, sizeof *leaves);
    sheaf_list *parts = leaves ? sheaf_list_create(type->leaf_count) : NULL;
    if (parts) {
        sheaf_type_leaves(type, leaves);
        for (size_t i = 0; i < parts->count; i++)
            parts->items[i] = embed_part(request, call, leaves[i], i);
    }
    return sheaf_future_then(sheaf_future_gather_list(parts), NULL, pack_parts, type);
}

static sheaf_future *call(sheaf_request *request) {
    sheaf_executor *below = request->executor->below;
    if (sheaf_closure_of(request->value) || !sheaf_is_higher_order(request->value->function.type))
        return sheaf_call(below, request->context, request->value, request->argument);

    SHEAF_SCOPED sheaf_value *both = NULL;
    SHEAF_TRY_ASYNC(sheaf_pair_of(request->value, request->argument, &both));
    sheaf_future *computed = sheaf_compute(below, request->context, both);
    return sheaf_future_then(computed, request->executor->actor, specialise, request);
}

const sheaf_executor_class sheaf_resolving_executor = {
    .name = "resolving",
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_FUNCTION),
    .call = call,
};
