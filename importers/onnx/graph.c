/* Lowers a graph's nodes in order. It goes on past what is unsupported, so as to list all of it. */
#include "importers/onnx/call.h"
#include "serialization/load.h"
#include "sheaf/onnx.h"

typedef struct named_value {
    const char *name;
    sheaf_node *node;      /* NULL if it depends on something unsupported */
    sheaf_node **weight;   /* its place among the pass's weights, or NULL */
    const char *unmade_by; /* the op of which it is an output that Sheaf does not give, or NULL */
} named_value;

enum {
    DEEPEST_BRANCH = 64
};

static sheaf_node *lower_if(sheaf_lowering *call);

static const onnx_op control_ops[] = {
    {"If", 1, 1, lower_if, .attributes = "then_branch else_branch"},
    {0},
};

static const onnx_op *op_of(const Sheaf__OnnxNode *node) {
    static const onnx_op *const tables[] = {
        sheaf_onnx_elementwise_ops, sheaf_onnx_shape_ops,   sheaf_onnx_indexing_ops,
        sheaf_onnx_reduction_ops,   sheaf_onnx_network_ops, sheaf_onnx_window_ops,
        sheaf_onnx_resize_ops,      sheaf_onnx_einsum_ops,  control_ops,
        sheaf_onnx_recurrent_ops};
    for (size_t i = 0; sheaf_onnx_is_standard(node->domain) && i < SHEAF_COUNT(tables); i++)
        for (const onnx_op *op = tables[i]; op->name; op++)
            if (!strcmp(op->name, node->op_type))
                return op;
    return NULL;
}

static void define(onnx_graph *graph, named_value value) {
    named_value *kept = sheaf_builder_allocate(graph->pass->builder, 1, sizeof *kept);
    if (!kept)
        return;
    *kept = value;
    sheaf_builder_check(graph->pass->builder, sheaf_onnx_define(&graph->values, kept));
}

static sheaf_node *value_of(onnx_graph *graph, const char *name) {
    sheaf_builder *builder = graph->pass->builder;
    const named_value *value = sheaf_onnx_find(&graph->values, name);
    if (!value)
        return SHEAF_REFUSE(builder, "\"%.200s\" is not defined before it is read", name);
    if (value->unmade_by)
        return SHEAF_UNSUPPORTED(builder, "reading the later outputs of this %s", value->unmade_by);
    return value->node;
}

sheaf_node **sheaf_onnx_weight(sheaf_lowering *call, size_t index) {
    const onnx_call *self = onnx_of(call);
    const named_value *value = sheaf_onnx_find(&self->graph->values, self->node->input[index]);
    return value->weight;
}

/* Names the place of the builder's error, and sets it aside if it is about something unsupported.
 */
static void settle(onnx_graph *graph, const char *kind, const char *name, const char *op) {
    sheaf_builder *builder = graph->pass->builder;
    sheaf_status status = builder->status;
    if (op && !sheaf_status_is_unsupported(status))
        status = sheaf_annotate(status, "%s \"%.200s\" (%.200s)", kind, name, op);
    else
        status = sheaf_annotate(status, "%s \"%.200s\"", kind, name);
    builder->status = sheaf_unsupported_collect(&graph->unsupported, status);
}

static bool has_word(const char *words, const char *word) {
    for (size_t length; words && *words; words += strcspn(words, " "), words += *words == ' ')
        if ((length = strcspn(words, " ")) == strlen(word) && !strncmp(words, word, length))
            return true;
    return false;
}

static bool check_node(sheaf_lowering *call) {
    const Sheaf__OnnxNode *node = onnx_of(call)->node;
    const onnx_op *op = onnx_of(call)->op;
    bool is_standard = sheaf_onnx_is_standard(node->domain);
    if (!op)
        return SHEAF_UNSUPPORTED(call->builder, "the op %.100s%s%.100s",
                                 is_standard ? "" : node->domain, is_standard ? "" : ".",
                                 node->op_type);
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!has_word(op->attributes, node->attribute[i]->name))
            return SHEAF_UNSUPPORTED(call->builder, "%s with the attribute %.100s", op->name,
                                     node->attribute[i]->name);
    for (size_t i = 0; i < node->n_attribute; i++)
        for (size_t j = 0; j < i; j++)
            if (!strcmp(node->attribute[i]->name, node->attribute[j]->name))
                return SHEAF_REFUSE(call->builder, "it has the attribute %s twice",
                                    node->attribute[i]->name);
    if (node->n_input < op->least || node->n_input > op->most)
        return SHEAF_REFUSE(call->builder, "it cannot take %zu inputs", node->n_input);
    return node->n_output || SHEAF_REFUSE(call->builder, "it has no outputs");
}

/* Says whether all could be made. */
static bool gather_inputs(sheaf_lowering *call) {
    const onnx_call *self = onnx_of(call);
    bool is_variadic = self->op->most == ONNX_VARIADIC;
    call->count = self->node->n_input;
    call->in = sheaf_builder_allocate(call->builder, is_variadic ? call->count : self->op->most,
                                      sizeof *call->in);
    for (size_t i = 0; call->in && i < call->count; i++) {
        const char *name = self->node->input[i];
        if (!*name && (i < self->op->least || is_variadic))
            return SHEAF_REFUSE(call->builder, "input %zu is missing", i);
        if (!*name)
            continue;
        if (!(call->in[i] = value_of(self->graph, name)))
            return false;
        bool wants_sequence = !i && self->op->takes_sequence;
        if (wants_sequence == (call->in[i]->type->kind == SHEAF_TENSOR))
            return SHEAF_REFUSE(call->builder, "input %zu must be a %s", i,
                                wants_sequence ? "sequence" : "tensor");
    }
    return !has_failed(call);
}

/* Sheaf computes on halves as float32, and rounds each op's results. */
static void lower_op(sheaf_lowering *call) {
    onnx_call *self = onnx_of(call);
    sheaf_dtype half = SHEAF_FLOAT32;
    bool is_exempt = self->op->takes_sequence || !strncmp(self->op->name, "Cast", strlen("Cast"));
    for (size_t i = 0; !is_exempt && i < call->count; i++) {
        if (!is_in(call->in[i], SHEAF_HALVES))
            continue;
        half = dtype_of(call->in[i]);
        call->in[i] = cast(call, call->in[i], SHEAF_FLOAT32);
    }
    self->out[0] = has_failed(call) ? NULL : self->op->lower(call);
    for (size_t i = 0; i < self->node->n_output; i++) {
        sheaf_node *out = self->out[i];
        if (out && half != SHEAF_FLOAT32 &&
            (out->type->kind != SHEAF_TENSOR || dtype_of(out) == SHEAF_FLOAT32))
            out = sheaf_build_cast(call->builder, out, half);
        self->out[i] = out ? sheaf_build_materialized(call->builder, out) : NULL;
    }
}

static void lower_node(onnx_graph *graph, const Sheaf__OnnxNode *node) {
    sheaf_builder *builder = graph->pass->builder;
    const char *name = *node->name || !node->n_output ? node->name : node->output[0];
    onnx_call call = {{builder, &graph->engine, node->op_type, name, 0, NULL},
                      graph,
                      node,
                      op_of(node),
                      graph->lowered_count++,
                      NULL};
    call.out =
        sheaf_builder_allocate(builder, node->n_output + ONNX_MOST_OUTPUTS, sizeof *call.out);
    bool is_lowered = call.out &&
                      sheaf_builder_spend(builder, 1 + node->n_input + node->n_output) &&
                      check_node(&call.base) && call.op && gather_inputs(&call.base);
    if (is_lowered)
        lower_op(&call.base);
    is_lowered &= !builder->status;
    for (size_t i = 0; is_lowered && i < node->n_output; i++)
        if (*node->output[i])
            define(graph,
                   (named_value){node->output[i], call.out[i],
                                 .unmade_by =
                                     call.out[i] || call.op == control_ops ? NULL : call.op->name});
    settle(graph, "node", name, node->op_type);
    for (size_t i = 0; !is_lowered && !builder->status && i < node->n_output; i++)
        if (*node->output[i])
            define(graph, (named_value){.name = node->output[i]});
}

/* Exporters write an If on sizes, which are known here. The branch that is taken joins the graph.
 */
static sheaf_node *lower_if(sheaf_lowering *call) {
    onnx_call *self = onnx_of(call);
    bool holds = sheaf_onnx_constant(call, call->in[0], 0, "condition") != 0;
    const Sheaf__OnnxAttribute *found =
        sheaf_onnx_attribute(call, holds ? "then_branch" : "else_branch", ONNX_GRAPH);
    const Sheaf__OnnxGraph *branch = found ? found->g : NULL;
    if (!branch || branch->n_output != self->node->n_output)
        return SHEAF_REFUSE(call->builder, "it needs branches with as many outputs as it has");
    if (branch->n_initializer || branch->n_sparse_initializer)
        return SHEAF_UNSUPPORTED(call->builder, "initializers in a branch");
    if (self->graph->depth == DEEPEST_BRANCH)
        return SHEAF_REFUSE(call->builder, "branches nest deeper than the limit of %d",
                            DEEPEST_BRANCH);
    self->graph->depth++;
    for (size_t i = 0; !has_failed(call) && i < branch->n_node; i++)
        lower_node(self->graph, branch->node[i]);
    self->graph->depth--;
    for (size_t i = 0; !has_failed(call) && i < branch->n_output; i++)
        self->out[i] = value_of(self->graph, branch->output[i]->name);
    return self->out[0];
}

/* A job sets the flag `training`, so that a graph can differ between the two modes. */
static sheaf_node *build_constant(const sheaf_onnx_pass *pass, const sheaf_onnx_initializer *one) {
    bool is_flag = pass->mode != SHEAF_ONNX_AS_WRITTEN && !strcmp(one->name, "training") &&
                   one->value && one->value->tensor.dtype == SHEAF_BOOL && !one->value->tensor.rank;
    if (!is_flag)
        return sheaf_build_literal(pass->builder, one->value);
    SHEAF_SCOPED sheaf_value *flag = NULL;
    bool is_set = pass->mode == SHEAF_ONNX_TRAINING;
    return sheaf_builder_check(pass->builder,
                               sheaf_value_tensor(SHEAF_BOOL, 0, NULL, &is_set, &flag))
               ? sheaf_build_literal(pass->builder, flag)
               : NULL;
}

static void define_initializers(onnx_graph *graph) {
    sheaf_builder *builder = graph->pass->builder;
    sheaf_node **weights = graph->pass->weights;
    for (size_t i = 0; !builder->status && i < graph->model->initializer_count; i++) {
        const sheaf_onnx_initializer *one = &graph->model->initializers[i];
        named_value value = {.name = one->name,
                             .weight = weights && weights[i] ? &weights[i] : NULL};
        sheaf_dtype dtype;
        if (sheaf_builder_check(
                builder,
                sheaf_onnx_dtype(graph->model->message->graph->initializer[i]->data_type, &dtype)))
            value.node = value.weight ? *value.weight : build_constant(graph->pass, one);
        settle(graph, "initializer", one->name, NULL);
        define(graph, value);
    }
}

/* The lowering relies on sizes of one name being equal, so a caller's inputs are checked. */
static sheaf_node *with_sizes_checked(sheaf_lowering *call, sheaf_node *input) {
    const onnx_graph *graph = onnx_of(call)->graph;
    onnx_shape shape = sheaf_onnx_shape_of(call, input);
    sheaf_node *checked = input;
    for (size_t axis = 0; axis < shape.rank; axis++) {
        uint64_t bits = shape.sizes[axis].symbols;
        const onnx_symbol *first = bits ? &graph->symbols[__builtin_ctzll(bits)] : NULL;
        if (first && (first->tensor != input || first->axis != axis))
            checked = sheaf_lower_require(call, checked,
                                          APPLY(call, "equal", sheaf_lower_size(call, input, axis),
                                                sheaf_lower_size(call, first->tensor, first->axis)),
                                          "a size differs from an earlier one of the same name");
    }
    return checked;
}

static void define_input(onnx_graph *graph, const Sheaf__OnnxValue *input, sheaf_node *node) {
    onnx_call call = {{graph->pass->builder, &graph->engine, "input", input->name, 0, NULL},
                      .graph = graph};
    const Sheaf__OnnxShape *declared = input->type->tensor_type->shape;
    const char *names[SHEAF_MAX_RANK] = {0};
    bool is_batch = graph->pass->mode != SHEAF_ONNX_AS_WRITTEN;
    for (size_t axis = 0; axis < declared->n_dim; axis++)
        names[axis] = is_batch ? "batch" : declared->dim[axis]->dim_param;
    if (is_batch && declared->n_dim && declared->dim[0]->dim_value > 0)
        graph->fixed_batch = declared->dim[0]->dim_value;
    sheaf_onnx_name_sizes(&call.base, node, names);
    graph->batch = sheaf_onnx_shape_of(&call.base, node).sizes[0];
    define(graph, (named_value){input->name,
                                .node = is_batch ? node : with_sizes_checked(&call.base, node)});
}

static sheaf_node *gather_outputs(onnx_graph *graph) {
    const Sheaf__OnnxGraph *message = graph->model->message->graph;
    sheaf_builder *builder = graph->pass->builder;
    const char **names = sheaf_builder_allocate(builder, message->n_output, sizeof *names);
    sheaf_node **outputs = sheaf_builder_allocate(builder, message->n_output, sizeof *outputs);
    if (!message->n_output)
        return SHEAF_REFUSE(builder, "the graph has no outputs");
    for (size_t i = 0; names && outputs && !builder->status && i < message->n_output; i++) {
        outputs[i] = value_of(graph, names[i] = message->output[i]->name);
        settle(graph, "output", names[i], NULL);
    }
    return builder->status || graph->unsupported.errors.count
               ? NULL
               : sheaf_build_struct(builder, message->n_output, names, outputs);
}

sheaf_node *sheaf_onnx_build(const sheaf_onnx *model, const sheaf_onnx_pass *pass) {
    const Sheaf__OnnxGraph *message = model->message->graph;
    sheaf_builder *builder = pass->builder;
    onnx_graph graph = {.model = model, .pass = pass, .unsupported.page = "docs/onnx.md"};
    define_initializers(&graph);
    for (size_t i = 0, next = 0; !builder->status && i < message->n_input; i++)
        if (!sheaf_onnx_find(&graph.values, message->input[i]->name))
            define_input(&graph, message->input[i],
                         sheaf_build_item(builder, pass->inputs, next++));
    for (size_t i = 0; !builder->status && i < message->n_node; i++)
        lower_node(&graph, message->node[i]);
    sheaf_node *outputs = gather_outputs(&graph);
    builder->status = sheaf_unsupported_finish(&graph.unsupported, builder->status);
    sheaf_release(graph.engine);
    sheaf_index_clear(&graph.values);
    sheaf_free(graph.shapes.items);
    return outputs;
}

sheaf_status sheaf_onnx_function(const sheaf_onnx *model, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *function = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_onnx_pass pass = {.builder = builder};
    pass.inputs =
        sheaf_build_parameter(builder, model->inputs->fields.count ? model->inputs : NULL);
    sheaf_node *outputs = sheaf_onnx_build(model, &pass);
    SHEAF_TRY(sheaf_builder_finish(builder, sheaf_build_lambda(builder, outputs), &function));
    *out = SHEAF_TAKE(function);
    return SHEAF_OK;
}

sheaf_status sheaf_computation_from_onnx(const void *bytes, size_t size, const char *folder,
                                         sheaf_computation **out) {
    SHEAF_SCOPED sheaf_onnx *model = NULL;
    SHEAF_TRY(sheaf_onnx_read(bytes, size, folder, &model));
    return sheaf_onnx_function(model, out);
}
