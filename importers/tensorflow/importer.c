/* Runs a graph's nodes in order, and lowers each through its row in the table of ops. */
#include "importers/tensorflow/importer.h"

#include <string.h>

#include "computations/shorthand.h"
#include "importers/tensorflow/epochs.h"
#include "importers/tensorflow/pipeline.h"

void sheaf_tf_importer_begin(tf_importer *importer, sheaf_builder *builder, tf_graph *graph) {
    *importer = (tf_importer){
        builder, graph, .checks = {TF_CHECKS, .value = sheaf_build_scalar(builder, SHEAF_BOOL, 1)}};
    sheaf_builder_check(builder, SHEAF_PUSH(&importer->resources, &importer->checks));
    graph->translations++;
}

void sheaf_tf_importer_clear(tf_importer *importer) {
    sheaf_free(importer->resources.items);
    sheaf_release(importer->engine);
}

tf_resource *sheaf_tf_new_resource(tf_importer *importer, tf_resource_kind kind, const char *name) {
    tf_resource *made = sheaf_builder_allocate(importer->builder, 1, sizeof *made);
    if (!made || !sheaf_builder_check(importer->builder, SHEAF_PUSH(&importer->resources, made)))
        return NULL;
    *made = (tf_resource){kind, .name = name};
    return made;
}

sheaf_node *sheaf_tf_read(tf_importer *importer, const tf_resource *resource) {
    if (resource->value)
        return resource->value;
    return SHEAF_REFUSE(importer->builder, "\"%.200s\" is read before it is initialized",
                        resource->name ? resource->name : "a resource");
}

static bool is_a(const sheaf_node *node, sheaf_kind kind) {
    return node && node->type->kind == kind;
}

static bool is_tensor_in(const sheaf_node *node, unsigned families) {
    return is_a(node, SHEAF_TENSOR) && sheaf_dtype_in(node->type->tensor.dtype, families);
}

/* NULL if `value` is what the letter asks for. */
static const char *mismatch(char letter, const tf_value *value) {
    switch (letter) {
    case 'a':
        return NULL;
    case 'd':
    case 's':
        return is_a(value->node, SHEAF_SEQUENCE) ? NULL : "a dataset";
    case 'i':
        return is_tensor_in(value->node, SHEAF_INTEGERS) ? NULL : "integers";
    case 'm':
        return is_a(value->node, SHEAF_STRUCT) ? NULL : mismatch('t', value);
    case 'o':
        return !value->resource && (!value->node || is_a(value->node, SHEAF_STRUCT))
                   ? NULL
                   : "an optional or a list";
    case TF_VARIABLE:
    case TF_TABLE:
    case TF_ITERATOR:
        return value->resource && value->resource->kind == (tf_resource_kind)letter
                   ? NULL
                   : "a resource of the op's own kind";
    default:
        return is_a(value->node, SHEAF_TENSOR) ? NULL : "a tensor";
    }
}

static void dereference(tf_importer *importer, tf_value *value) {
    if (value->resource && value->resource->is_reference)
        *value = (tf_value){.node = sheaf_tf_read(importer, value->resource)};
}

sheaf_node *sheaf_tf_node_of(tf_importer *importer, tf_value value) {
    dereference(importer, &value);
    if (value.has_dynamic_rank)
        return SHEAF_UNSUPPORTED(importer->builder, "a tensor whose rank is computed");
    if (!value.node)
        return SHEAF_UNSUPPORTED(
            importer->builder,
            "a resource or an empty optional as a result, an element or a state");
    return value.stage_count ? sheaf_tf_as_sequence(importer, value) : value.node;
}

static void check_input(sheaf_lowering *call, size_t index, char letter) {
    tf_value *value = &tf_call_of(call)->values[index];
    if (letter != TF_VARIABLE)
        dereference(tf_call_of(call)->importer, value);
    const char *expected = mismatch(letter, value);
    if (expected)
        SHEAF_REFUSE(call->builder, "input %zu: expected %s", index + 1, expected);
    else if (strchr("dimnt", letter))
        value->node = sheaf_tf_node_of(tf_call_of(call)->importer, *value);
    if (letter == 'n' && is_tensor_in(value->node, SHEAF_COMPLEXES | SHEAF_STRINGS))
        SHEAF_UNSUPPORTED(call->builder, "%s of %s", call->op_name,
                          sheaf_dtypes[value->node->type->tensor.dtype].name);
    call->in[index] = value->node;
    if (strchr("mn", letter) && is_tensor_in(value->node, SHEAF_HALVES))
        call->in[index] = sheaf_build_cast(call->builder, value->node, SHEAF_FLOAT32);
}

static bool check_inputs(sheaf_lowering *call) {
    const char *letters = tf_call_of(call)->op->inputs;
    size_t count = strcspn(letters, "*");
    bool repeats = letters[count];
    if (repeats ? call->count < count - 1 : call->count != count)
        SHEAF_REFUSE(call->builder, "expected %s%zu inputs, found %zu", repeats ? "at least " : "",
                     count - repeats, call->count);
    for (size_t i = 0; i < call->count && !call->builder->status; i++)
        check_input(call, i, letters[i < count ? i : count - 1]);
    return !call->builder->status;
}

/* Casts results back to the 16-bit float that was widened to float32 for the op. */
static void narrow_outputs(tf_call *call) {
    for (size_t i = 0; i < call->lowering.count; i++) {
        const sheaf_node *given = call->values[i].node;
        if (given == call->lowering.in[i] || !is_tensor_in(given, SHEAF_HALVES))
            continue;
        for (size_t j = 0; j < call->outputs.count; j++) {
            sheaf_node **output = &call->outputs.items[j].node;
            if (is_tensor_in(*output, SHEAF_FLOATS))
                *output =
                    sheaf_build_cast(call->lowering.builder, *output, given->type->tensor.dtype);
        }
    }
}

/* A dataset inherits the reads of those that it is made of. Pending stages have read nothing.
 */
static void inherit_reads(tf_call *call) {
    tf_value *made = call->outputs.items;
    if (call->outputs.count != 1 || !is_a(made->node, SHEAF_SEQUENCE) ||
        !strspn(call->op->inputs, "ds"))
        return;
    for (size_t i = 0; i < call->lowering.count; i++) {
        tf_value source = call->values[i];
        bool is_pending = i == 0 && made->stage_count;
        made->reads = sheaf_tf_merge_reads(
            call->lowering.builder, made->reads,
            is_pending ? source.reads : sheaf_tf_reads_of(call->lowering.builder, source));
    }
}

static tf_recipe *begin_recipe(sheaf_builder *builder, tf_vertex *node, tf_values inputs) {
    tf_recipe *recipe =
        strspn(node->op->inputs, "ds") ? sheaf_builder_allocate(builder, 1, sizeof *recipe) : NULL;
    if (recipe)
        *recipe = (tf_recipe){node, .inputs = sheaf_tf_joined(builder, inputs, (tf_values){0})};
    return recipe;
}

/* A dataset gets its recipe if it is random, or is made of one that is. One that was only passed on
 * has that of its source. */
static void attach_recipe(tf_call *call) {
    tf_recipe *recipe = call->recipe;
    tf_value *made = call->outputs.items;
    if (!recipe || call->outputs.count != 1 || !is_a(made->node, SHEAF_SEQUENCE) || made->recipe)
        return;
    size_t depth = call->importer->draws != call->draws_before;
    for (size_t i = 0; i < recipe->inputs.count; i++) {
        const tf_recipe *source = recipe->inputs.items[i].recipe;
        depth = source && source->depth >= depth ? source->depth + 1 : depth;
    }
    if (depth > SHEAF_TF_MAX_DEPTH)
        SHEAF_REFUSE(call->lowering.builder,
                     "a random dataset has more than the limit of %d stages", SHEAF_TF_MAX_DEPTH);
    recipe->depth = depth;
    made->recipe = depth ? recipe : NULL;
}

tf_values sheaf_tf_values_at(const tf_activation *self, size_t count, const tf_edge *edges) {
    sheaf_builder *builder = self->importer->builder;
    tf_values values = sheaf_tf_values(builder, count);
    for (size_t i = 0; i < values.count; i++) {
        tf_values given = self->outputs[edges[i].source - self->body->vertices];
        if (edges[i].output >= given.count) {
            SHEAF_REFUSE(builder, "node \"%.200s\" has no output %zu", edges[i].source->name,
                         edges[i].output);
            return (tf_values){0};
        }
        values.items[i] = given.items[edges[i].output];
    }
    return values;
}

tf_values sheaf_tf_lower_node(tf_importer *importer, tf_vertex *node, tf_values inputs,
                              tf_recipe *again) {
    sheaf_builder *builder = importer->builder;
    sheaf_node **in = sheaf_builder_allocate(builder, inputs.count, sizeof *in);
    tf_call call = {.lowering = {.builder = builder,
                                 .engine = &importer->engine,
                                 .op_name = node->op->name,
                                 .node_name = node->def->name,
                                 .count = inputs.count,
                                 .in = in},
                    .importer = importer,
                    .op = node->op,
                    .def = node->def,
                    .values = inputs.items,
                    .node = node,
                    .recipe = again ? again : begin_recipe(builder, node, inputs),
                    .is_remade = again != NULL,
                    .draws_before = importer->draws};
    if (!in || !check_inputs(&call.lowering))
        return (tf_values){0};
    sheaf_node *only = node->op->lower(&call.lowering);
    if (only && (call.outputs = sheaf_tf_values(builder, 1)).count)
        call.outputs.items->node = sheaf_build_materialized(builder, only);
    narrow_outputs(&call);
    inherit_reads(&call);
    if (!again)
        attach_recipe(&call);
    return call.outputs;
}

void sheaf_tf_run_node(const tf_activation *self, tf_vertex *node) {
    tf_importer *importer = self->importer;
    sheaf_builder *builder = importer->builder;
    for (size_t i = 0; i < node->input_count; i++)
        node->is_refused |= node->edges[i].source->is_refused;
    if (node->is_refused)
        return;
    self->outputs[node - self->body->vertices] = sheaf_tf_lower_node(
        importer, node, sheaf_tf_values_at(self, node->input_count, node->edges), NULL);
    if (builder->status && !importer->graph->failed_node)
        importer->graph->failed_node = node;
    /* A runaway recursion would fill its message with places. */
    if (builder->status && importer->depth < SHEAF_TF_MAX_DEPTH / 8)
        builder->status =
            sheaf_annotate(builder->status, "node \"%.200s\" (%.200s)", node->name, node->def->op);
}

static bool has_dataflow(tf_schedule nodes) {
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.nodes[i]->op && nodes.nodes[i]->op->flow >= TF_SWITCH)
            return true;
    return false;
}

tf_values sheaf_tf_run(tf_importer *importer, const tf_body *body, tf_schedule nodes,
                       tf_values arguments, size_t count, const tf_edge *results) {
    sheaf_builder *builder = importer->builder;
    if (arguments.count != body->argument_count)
        SHEAF_REFUSE(builder, "its function takes %zu arguments, but is given %zu",
                     body->argument_count, arguments.count);
    sheaf_builder_spend(builder, body->count + 1);
    tf_activation self = {importer, body,
                          sheaf_builder_allocate(builder, body->count, sizeof *self.outputs)};
    if (!self.outputs)
        return (tf_values){0};
    for (size_t i = 0; i < arguments.count; i++)
        self.outputs[i] = some_of(arguments, i, 1);
    if (has_dataflow(nodes))
        sheaf_tf_run_dataflow(&self, nodes, count, results);
    else
        for (size_t i = 0; i < nodes.count && !builder->status; i++)
            sheaf_tf_run_node(&self, nodes.nodes[i]);
    return sheaf_tf_values_at(&self, count, results);
}

tf_values sheaf_tf_call(tf_importer *importer, const tf_body *function, tf_values arguments) {
    if (!function || importer->depth == SHEAF_TF_MAX_DEPTH) {
        SHEAF_REFUSE(importer->builder,
                     "a function calls itself, or calls are nested deeper than the limit of %d",
                     SHEAF_TF_MAX_DEPTH);
        return (tf_values){0};
    }
    importer->depth++;
    tf_values results = sheaf_tf_run(importer, function, function->needed, arguments,
                                     function->result_count, function->results);
    importer->depth--;
    return results;
}

sheaf_node *sheaf_tf_checked(tf_importer *importer, sheaf_node *node) {
    sheaf_builder *builder = importer->builder;
    sheaf_node *checks = importer->checks.value;
    if (!checks || checks->form == SHEAF_FORM_LITERAL)
        return node;
    sheaf_node **leaves = sheaf_build_leaves(builder, node);
    sheaf_node *unseen = sheaf_build_scalar(builder, SHEAF_STR, 0); /* `checks` fails first */
    for (size_t i = 0; leaves && i < node->type->leaf_count; i++)
        if (is_a(leaves[i], SHEAF_TENSOR))
            leaves[i] = SHEAF_APPLY(builder, "require", leaves[i], checks, unseen);
    return leaves ? sheaf_build_packed(builder, node->type, leaves) : NULL;
}

tf_values sheaf_tf_values(sheaf_builder *builder, size_t count) {
    sheaf_builder_spend(builder, count);
    tf_value *items = sheaf_builder_allocate(builder, count, sizeof *items);
    return (tf_values){items ? count : 0, items};
}

tf_values sheaf_tf_joined(sheaf_builder *builder, tf_values first, tf_values second) {
    tf_values both = sheaf_tf_values(builder, first.count + second.count);
    for (size_t i = 0; i < both.count; i++)
        both.items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return both;
}

tf_values sheaf_tf_fields(sheaf_builder *builder, sheaf_node *tuple) {
    tf_values fields = sheaf_tf_values(builder, tuple ? sheaf_type_count(tuple->type) : 0);
    for (size_t i = 0; i < fields.count; i++)
        fields.items[i].node = sheaf_build_item(builder, tuple, i);
    return fields;
}

sheaf_node *sheaf_tf_tuple(tf_importer *importer, tf_values values) {
    sheaf_node **fields = sheaf_builder_allocate(importer->builder, values.count, sizeof *fields);
    for (size_t i = 0; fields && i < values.count; i++)
        fields[i] = sheaf_tf_node_of(importer, values.items[i]);
    return sheaf_build_tuple(importer->builder, values.count, fields);
}
