/* The sizing executor counts the bytes that are broadcast and aggregated. Above a coordinator it
 * makes each federated function measure itself, client by client. In a client stack it sees what
 * each block of clients is sent, and what it sends back. */
#include "executors/builtin.h"
#include "executors/executor.h"
#include "executors/federated/lower.h"
#include "executors/federated/per_client.h"
#include "executors/stack.h"

static sheaf_node *build_measure(sheaf_builder *builder, const sheaf_type *type);

static sheaf_node *build_bytes(sheaf_builder *builder, sheaf_node *value) {
    sheaf_node **leaves = sheaf_build_leaves(builder, value);
    sheaf_node *total = sheaf_build_scalar(builder, SHEAF_INT64, 0);
    for (size_t i = 0; leaves && total && i < value->type->leaf_count; i++) {
        const sheaf_type *type = leaves[i]->type;
        sheaf_node *bytes =
            type->kind == SHEAF_TENSOR
                ? SHEAF_APPLY(builder, "nbytes", leaves[i])
                : SHEAF_APPLY(builder, "sequence_sum",
                              SHEAF_APPLY(builder, "sequence_map",
                                          build_measure(builder, type->element), leaves[i]));
        total = SHEAF_APPLY(builder, "add", total, bytes);
    }
    return total;
}

static sheaf_node *build_measure(sheaf_builder *builder, const sheaf_type *type) {
    return sheaf_build_lambda(builder, build_bytes(builder, sheaf_build_parameter(builder, type)));
}

/* The bytes of a value at the server, or of all the members of one at the clients. */
static sheaf_node *measure(sheaf_builder *builder, sheaf_node *value) {
    sheaf_node *bytes = SHEAF_APPLY(builder, "federated_map",
                                    build_measure(builder, value->type->federated.member), value);
    return value->type->federated.placement == SHEAF_AT_SERVER
               ? bytes
               : SHEAF_APPLY(builder, "federated_sum", bytes);
}

typedef SHEAF_VECTOR(sheaf_node *) readings;

typedef struct meter {
    readings broadcast, aggregated;
} meter;

static readings *direction_of(meter *self, const sheaf_instruction *instruction) {
    if (instruction->form != SHEAF_FORM_INTRINSIC)
        return NULL;
    sheaf_intrinsic_id id = instruction->detail.intrinsic->id;
    if (sheaf_is_aggregation(id) || id == SHEAF_FEDERATED_FOLD || id == SHEAF_FEDERATED_COLLECT)
        return &self->aggregated;
    return id == SHEAF_FEDERATED_BROADCAST ? &self->broadcast : NULL;
}

static sheaf_node *copy_and_measure(void *state, sheaf_builder *builder,
                                    const sheaf_instruction *instruction,
                                    sheaf_node *const *operands) {
    readings *direction = direction_of(state, instruction);
    for (size_t i = 0; direction && i < instruction->operand_count; i++) {
        if (operands[i]->type->kind != SHEAF_FEDERATED)
            continue;
        sheaf_status status = SHEAF_PUSH(direction, measure(builder, operands[i]));
        if (status)
            return sheaf_builder_fail(builder, status);
    }
    return sheaf_build_copy(builder, instruction, operands);
}

/* The same function, but it gives <result, <bytes of each broadcast>, <of each aggregation>>. */
static sheaf_status instrument_resolved(const sheaf_computation *function, sheaf_value **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    meter self = {0};
    sheaf_node *argument = sheaf_build_parameter(builder, function->type->function.parameter);
    sheaf_node *result =
        sheaf_build_rewritten(builder, function, argument, copy_and_measure, &self);
    result = SHEAF_TUPLE(builder, result,
                         sheaf_build_tuple(builder, self.broadcast.count, self.broadcast.items),
                         sheaf_build_tuple(builder, self.aggregated.count, self.aggregated.items));
    sheaf_status status = sheaf_finish_function(builder, sheaf_build_lambda(builder, result), out);
    sheaf_free(self.broadcast.items);
    sheaf_free(self.aggregated.items);
    return status;
}

static sheaf_status instrument(const sheaf_computation *function, sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *resolved = NULL;
    SHEAF_TRY(sheaf_resolve(function, &resolved));
    return instrument_resolved(resolved, out);
}

/* The state of a federated function's content is a list: the closure, and the content below of its
 * instrumented copy. */
static const sheaf_function_class measured_class = {"measured function"};

const sheaf_value *sheaf_measured_function(const sheaf_value *content) {
    const sheaf_list *both = sheaf_function_state(content, &measured_class);
    return both ? both->items[0] : NULL;
}

static sheaf_future *keep_instrumented(void *closure, void *instrumented) {
    SHEAF_SCOPED sheaf_list *both = sheaf_list_create(2);
    if (!both)
        return sheaf_future_failed(sheaf_no_memory());
    both->items[0] = sheaf_retain(closure);
    both->items[1] = sheaf_retain(instrumented);
    sheaf_value *content = NULL;
    sheaf_status status = sheaf_function_create(((sheaf_value *)closure)->function.type,
                                                &measured_class, both, &content);
    return sheaf_future_of(status, content);
}

static sheaf_status embed_leaf(sheaf_request *request, sheaf_value *leaf, sheaf_leaf_outcome *out) {
    sheaf_executor *below = request->executor->below;
    const sheaf_closure *closure = sheaf_closure_of(leaf);
    if (sheaf_function_state(leaf, &measured_class)) {
        out->ready = sheaf_retain(leaf);
    } else if (!closure || !(closure->body->needs & SHEAF_NEEDS_FEDERATING) ||
               sheaf_is_higher_order(leaf->function.type)) {
        out->later = sheaf_embed(below, request->context, leaf);
    } else {
        SHEAF_SCOPED sheaf_value *instrumented = NULL;
        SHEAF_TRY(instrument(closure->body, &instrumented));
        out->later = sheaf_future_then(sheaf_embed(below, request->context, instrumented), NULL,
                                       keep_instrumented, leaf);
    }
    return SHEAF_OK;
}

/* Each leaf goes below by itself, since a measured function is unknown there. */
static sheaf_future *embed(sheaf_request *request) {
    return sheaf_gather_leaves(request, request->value, SHEAF_HOLDS_ANYTHING, embed_leaf);
}

static sheaf_status unwrap_function(sheaf_request *request, sheaf_value *leaf,
                                    sheaf_leaf_outcome *out) {
    (void)request;
    const sheaf_list *both = sheaf_function_state(leaf, &measured_class);
    out->ready = sheaf_retain(both ? both->items[0] : leaf);
    return SHEAF_OK;
}

static sheaf_future *unwrap(sheaf_request *request, const sheaf_value *content) {
    return sheaf_gather_leaves(request, content, SHEAF_HOLDS(SHEAF_FUNCTION), unwrap_function);
}

static sheaf_future *compute(sheaf_request *request) {
    return sheaf_compute_when_ready(request->executor->below, request->context,
                                    unwrap(request, request->value));
}

static uint64_t total_of(const sheaf_value *counts) {
    uint64_t total = 0;
    for (size_t i = 0; i < counts->fields.count; i++)
        total += *(uint64_t *)sheaf_value_item(counts->fields.values[i], 0)->tensor.elements;
    return total;
}

/* An object: a measured call that has its result. */
typedef struct tally {
    sheaf_traffic *traffic;
    sheaf_value *result;
    size_t clients;
} tally;

static void destroy_tally(void *object) {
    tally *self = object;
    sheaf_release(self->traffic);
    sheaf_release(self->result);
}

static sheaf_future *add_readings(void *state, void *counts) {
    const tally *self = state;
    self->traffic->broadcast += self->clients * total_of(sheaf_value_item(counts, 0));
    self->traffic->aggregated += total_of(sheaf_value_item(counts, 1));
    return sheaf_future_ready(self->result);
}

static sheaf_future *read_meter(void *state, void *content) {
    const sheaf_request *request = state;
    sheaf_value *const *parts = ((sheaf_value *)content)->fields.values;
    SHEAF_SCOPED sheaf_value *counts = NULL;
    sheaf_cohort cohort = request->context->cohort;
    SHEAF_TRY_ASYNC(sheaf_count_clients(request->argument, &cohort));
    SHEAF_TRY_ASYNC(sheaf_value_struct_with(2, NULL, parts + 1, &counts));
    sheaf_future *computed = sheaf_compute(request->executor->below, request->context, counts);
    SHEAF_SCOPED tally *self = sheaf_object_create(sizeof *self, destroy_tally);
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), computed);
    *self = (tally){sheaf_retain(request->executor->traffic), sheaf_retain(parts[0]), cohort.count};
    return sheaf_future_then(computed, NULL, add_readings, self);
}

/* A block takes <shared, inputs>, and gives <partial results, kept>. */
static sheaf_future *count_block(void *state, void *content) {
    const sheaf_request *request = state;
    sheaf_traffic *traffic = request->executor->traffic;
    traffic->broadcast += sheaf_value_bytes(sheaf_value_item(request->argument, 0));
    traffic->aggregated += sheaf_value_bytes(sheaf_value_item(content, 0));
    return sheaf_future_ready(content);
}

static sheaf_future *call_below(void *state, void *argument) {
    const sheaf_request *request = state;
    return sheaf_invoke(request->executor->below, request->context, request->value, argument);
}

static sheaf_future *call(sheaf_request *request) {
    const sheaf_list *both = sheaf_function_state(request->value, &measured_class);
    if (request->argument && sheaf_is_higher_order(request->value->function.type))
        return sheaf_future_then(unwrap(request, request->argument), NULL, call_below, request);
    sheaf_future *content = sheaf_call(request->executor->below, request->context,
                                       both ? both->items[1] : request->value, request->argument);
    if (both)
        return sheaf_future_then(content, NULL, read_meter, request);
    if (request->context->cohort.is_block)
        return sheaf_future_then(content, NULL, count_block, request);
    return content;
}

static sheaf_status configure(sheaf_executor *executor, const sheaf_executor_config *config) {
    (void)config;
    executor->traffic->measured = true;
    return SHEAF_OK;
}

const sheaf_executor_class sheaf_sizing_executor = {
    .name = "sizing",
    .keys = SHEAF_WORDS("executor"),
    .configure = configure,
    .embed = embed,
    .embeds = SHEAF_HOLDS(SHEAF_FUNCTION),
    .call = call,
    .compute = compute,
    .computes = SHEAF_HOLDS(SHEAF_FUNCTION),
};
