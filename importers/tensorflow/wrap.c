/* A bare GraphDef as a wrapped function: its variables become the tracer's. */
#include <string.h>

#include "base/options.h"
#include "computations/builder.h"
#include "importers/tensorflow/attributes.h"
#include "importers/tensorflow/control_flow.h"
#include "sheaf/tff.h"

typedef struct wrapping {
    sheaf_graph_options options;
    tf_graph *graph;
    sheaf_type *parameter;
    tf_edge *results;
    tf_schedule initializing, computing;
} wrapping;

/* TensorFlow names the first assignment to the variable NAME "NAME/Assign". */
static bool initializes(const tf_vertex *node) {
    if (!node->op || !node->input_count)
        return false;
    if (node->op->inputs[0] == TF_TABLE)
        return node->op->lower == sheaf_tf_op_named("LookupTableImportV2")->lower;
    const char *variable = node->edges[0].source->name;
    return node->op->inputs[0] == TF_VARIABLE && !strncmp(node->name, variable, strlen(variable)) &&
           !strcmp(node->name + strlen(variable), "/Assign");
}

static sheaf_status plan_initializing(wrapping *self) {
    tf_graph *graph = self->graph;
    tf_edge *roots;
    if (self->options.initializer)
        return sheaf_tf_fetch(graph, 1, &self->options.initializer, &roots, &self->initializing);
    tf_schedule all = graph->main.all;
    size_t count = 0;
    if (!(roots = sheaf_arena_allocate(&graph->arena, all.count, sizeof *roots)))
        return sheaf_no_memory();
    for (size_t i = 0; i < all.count; i++)
        if (initializes(all.nodes[i]))
            roots[count++] = (tf_edge){all.nodes[i], TF_CONTROL};
    return sheaf_tf_select(graph, &graph->main, count, roots, &self->initializing);
}

static sheaf_status plan_computing(wrapping *self) {
    size_t count = self->options.output_count;
    const char **names = sheaf_arena_allocate(&self->graph->arena, count + 1, sizeof *names);
    if (!names)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        names[i] = self->options.outputs[i];
    names[count] = self->options.update;
    return sheaf_tf_fetch(self->graph, count + (names[count] != NULL), names, &self->results,
                          &self->computing);
}

static sheaf_status find_input_type(const tf_graph *graph, const tf_vertex *argument,
                                    sheaf_type **out) {
    for (size_t i = 0; i < graph->main.all.count; i++) {
        const tf_vertex *node = graph->main.all.nodes[i];
        if (node->feed == argument && !strncmp(node->def->op, "Placeholder", strlen("Placeholder")))
            return sheaf_tf_declared_type(node->def, out);
    }
    return sheaf_fail(SHEAF_INVALID, "it is no placeholder");
}

static sheaf_status find_parameter(wrapping *self) {
    const sheaf_graph_options *options = &self->options;
    size_t count = options->input_count;
    if (options->parameter &&
        (sheaf_type_count(options->parameter) != count || options->parameter->depth > 2 ||
         options->parameter->holds & ~(SHEAF_HOLDS(SHEAF_TENSOR) | SHEAF_HOLDS(SHEAF_STRUCT))))
        return sheaf_fail(SHEAF_INVALID,
                          "expected a struct of %zu tensors as the parameter, found %s", count,
                          sheaf_label(options->parameter).text);
    if (options->parameter || !count) {
        self->parameter = count ? sheaf_retain(options->parameter) : NULL;
        return SHEAF_OK;
    }
    sheaf_list *types = sheaf_list_create(count);
    SHEAF_TRY(types ? sheaf_arena_hold(&self->graph->arena, types) : sheaf_no_memory());
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_annotate(find_input_type(self->graph, &self->graph->main.vertices[i],
                                                 (sheaf_type **)types->items + i),
                                 "the input \"%.200s\" needs its type in `parameter`",
                                 options->inputs[i]));
    return sheaf_type_struct(count, options->inputs, (sheaf_type **)types->items, &self->parameter);
}

static sheaf_status check_names(const char *field, size_t count, const char *const *names) {
    for (size_t i = 0; i < count; i++)
        if (!names || !names[i])
            return sheaf_fail(SHEAF_INVALID, "%s[%zu] is missing", field, i);
    return SHEAF_OK;
}

static sheaf_status plan(wrapping *self, const void *bytes, size_t size,
                         sheaf_unsupported_list *unsupported) {
    const sheaf_graph_options *options = &self->options;
    SHEAF_TRY(check_names("inputs", options->input_count, options->inputs));
    SHEAF_TRY(check_names("outputs", options->output_count, options->outputs));
    SHEAF_TRY(
        sheaf_tf_graph_read(bytes, size, options->input_count, options->inputs, &self->graph));
    SHEAF_TRY(find_parameter(self));
    SHEAF_TRY(plan_initializing(self));
    SHEAF_TRY(plan_computing(self));
    SHEAF_TRY(sheaf_tf_check_support(self->graph, self->initializing, unsupported));
    return sheaf_tf_check_support(self->graph, self->computing, unsupported);
}

/* Gives each resource that is an initialized variable one of the tracer's, and the others NULL. */
static sheaf_variable **lift(tf_importer *importer, sheaf_tracer *tracer) {
    size_t count = importer->resources.count;
    sheaf_variable **lifted = sheaf_builder_allocate(importer->builder, count, sizeof *lifted);
    for (size_t i = 0; lifted && i < count; i++) {
        tf_resource *resource = importer->resources.items[i];
        if (resource->kind != TF_VARIABLE || !resource->value || !resource->name)
            continue;
        sheaf_node *initial = resource->value;
        if (resource->declared)
            initial = sheaf_build_conformed(importer->builder, initial, resource->declared);
        bool is_real = sheaf_dtype_in(resource->value->type->tensor.dtype, SHEAF_FLOATS);
        lifted[i] = sheaf_tracer_variable(tracer, resource->name,
                                          is_real ? SHEAF_TRAINABLE : SHEAF_NON_TRAINABLE, initial);
        resource->value = sheaf_variable_read(lifted[i]);
    }
    return lifted;
}

/* A change to anything but a variable that was lifted would be lost at the end of the call. */
static void store(tf_importer *importer, sheaf_variable *const *lifted, tf_values before) {
    sheaf_builder *builder = importer->builder;
    for (size_t i = 0; i < importer->resources.count && !builder->status; i++) {
        const tf_resource *resource = importer->resources.items[i];
        if (!resource->name || resource->value == (i < before.count ? before.items[i].node : NULL))
            continue;
        if (i >= before.count || !lifted[i]) {
            SHEAF_REFUSE(builder,
                         "a call changes \"%.200s\", which cannot persist: only variables "
                         "that the initializer assigns to can",
                         resource->name);
            return;
        }
        sheaf_node *value = sheaf_tf_checked(importer, resource->value);
        sheaf_variable_assign(
            lifted[i], sheaf_build_conformed(builder, value, sheaf_variable_type(lifted[i])));
    }
}

static sheaf_status trace(void *state, sheaf_tracer *tracer, sheaf_node *argument,
                          sheaf_node **out) {
    const wrapping *self = state;
    sheaf_builder *builder = sheaf_tracer_builder(tracer);
    const tf_body *body = &self->graph->main;
    size_t count = self->options.output_count;
    tf_importer importer;
    sheaf_tf_importer_begin(&importer, builder, self->graph);
    tf_values fed = sheaf_tf_fields(builder, argument);
    importer.first_run = builder->scope;
    importer.seeds_by_name = true;
    sheaf_tf_run(&importer, body, self->initializing, fed, 0, NULL);
    importer.first_run = NULL;
    sheaf_variable **lifted = lift(&importer, tracer);
    tf_values before = sheaf_tf_snapshot(&importer);
    tf_values results = sheaf_tf_run(&importer, body, self->computing, fed, count, self->results);
    sheaf_node *tuple = sheaf_tf_checked(&importer, sheaf_tf_tuple(&importer, results));
    store(&importer, lifted, before);
    *out =
        tuple ? sheaf_build_struct(builder, count, self->options.outputs, tuple->operands) : NULL;
    sheaf_tf_importer_clear(&importer);
    return SHEAF_OK;
}

sheaf_status sheaf_wrapped_from_graph(sheaf_executor *stack, const void *bytes, size_t size,
                                      const sheaf_graph_options *options, sheaf_wrapped **out) {
    wrapping self = {0};
    SHEAF_TRY(SHEAF_READ_OPTIONS(options, &self.options));
    sheaf_unsupported_list unsupported = {0};
    SHEAF_SCOPED sheaf_wrapped *wrapped = NULL;
    sheaf_status status = plan(&self, bytes, size, &unsupported);
    for (bool again = !status; again;
         again = sheaf_tf_should_retry(self.graph, &unsupported, &status))
        status = sheaf_wrapped_trace(stack, self.parameter, trace, &self, &wrapped);
    status = sheaf_unsupported_finish(&unsupported, status);
    if (!status)
        *out = SHEAF_TAKE(wrapped);
    sheaf_release(self.parameter);
    sheaf_release(self.graph);
    return status;
}
