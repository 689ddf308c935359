/* The federating executor: a client stack on every lane, which gets a block of clients as one call.
 */
#include "executors/builtin.h"
#include "executors/federated/blocks.h"
#include "executors/items.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"

static const sheaf_type *block_inputs(sheaf_builder *builder, const sheaf_type *members) {
    size_t count = members->fields.count;
    const sheaf_type **lists = sheaf_builder_allocate(builder, count, sizeof *lists);
    for (size_t i = 0; lists && i < count; i++)
        lists[i] = sheaf_sequence_type(builder, members->fields.types[i]);
    const sheaf_type *number = sheaf_scalar_type(builder, SHEAF_INT64);
    const sheaf_type *fields[] = {number, number, sheaf_tuple_type(builder, count, lists)};
    return sheaf_tuple_type(builder, SHEAF_COUNT(fields), fields);
}

/* One client's work and its addition to `partials`, or the start of them, as one function: so the
 * compiler fuses the two, and what the client sends is never stored. */
static sheaf_node *build_visit(sheaf_builder *builder, const sheaf_pass_parts *parts,
                               sheaf_node *partials, sheaf_node *members) {
    sheaf_node *done = sheaf_build_inlined(builder, parts->work, members);
    sheaf_node *call_options = sheaf_build_item(builder, done, 0);
    partials = partials ? sheaf_build_inlined(builder, parts->add,
                                              SHEAF_TUPLE(builder, partials, call_options))
                        : sheaf_build_inlined(builder, parts->start, call_options);
    return sheaf_build_lambda(builder,
                              SHEAF_TUPLE(builder, partials, sheaf_build_item(builder, done, 1)));
}

static sheaf_node *build_block(sheaf_builder *builder, sheaf_node *inputs,
                               const sheaf_pass_parts *parts) {
    const sheaf_type *members = parts->work->type->function.parameter;
    sheaf_node *first = build_visit(builder, parts, NULL, sheaf_build_parameter(builder, members));
    sheaf_node *pair[2];
    sheaf_build_pair_parameter(builder, parts->start->type->function.result, members, pair);
    sheaf_node *next = build_visit(builder, parts, pair[0], pair[1]);
    return SHEAF_APPLY(builder, "fold_clients", sheaf_build_item(builder, inputs, 0),
                       sheaf_build_item(builder, inputs, 1), sheaf_build_item(builder, inputs, 2),
                       first, next);
}

static sheaf_future *place_at_clients(void *unused, void *members) {
    (void)unused;
    sheaf_value *placed;
    SHEAF_TRY_ASYNC(sheaf_federated_of(SHEAF_AT_CLIENTS, members, &placed));
    return sheaf_future_of(SHEAF_OK, placed);
}

static sheaf_future *fetch(sheaf_executor *executor, const sheaf_context *context,
                           sheaf_fanout *unused, const sheaf_value *content) {
    (void)unused;
    sheaf_executor *stack = sheaf_workers_of(executor)->items[0];
    sheaf_future *embedded = sheaf_embed(stack, context, content->federated.members);
    return sheaf_future_then(sheaf_compute_when_ready(stack, context, embedded), NULL,
                             place_at_clients, NULL);
}

static sheaf_status configure(sheaf_executor *executor,
                              const sheaf_executor_config *executor_config) {
    static const sheaf_dispatch dispatch = {
        {block_inputs, build_block, false}, sheaf_run_blocks, fetch};
    SHEAF_TRY(sheaf_json_object(executor_config->entry, SHEAF_WORDS("executor", "clients")));
    sheaf_json own = sheaf_json_optional(executor_config->entry, "clients");
    size_t lanes = executor->runtime->lanes->count;
    SHEAF_TRY(sheaf_coordinator_create(executor, &dispatch, lanes));
    for (size_t i = 0; i < lanes; i++) {
        sheaf_executor *stack;
        SHEAF_TRY(sheaf_stack_assemble(executor_config, own.value ? own : executor_config->list,
                                       own.value ? 0 : executor_config->position + 1,
                                       (executor->lane + i) % lanes, &stack));
        sheaf_workers_of(executor)->items[i] = stack;
    }
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_federating_executor = {
    .name = "federating",
    .configure = configure,
    SHEAF_COORDINATOR_METHODS,
};
