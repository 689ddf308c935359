/* Imports a graph as a function, by binding its tensors to a parameter and a result. */
#include "importers/tensorflow/bindings.h"

#include <stdlib.h>
#include <string.h>

#include "computations/builder.h"
#include "computations/shorthand.h"
#include "importers/tensorflow/epochs.h"

typedef Sheaf__TensorFlow__Binding binding;
typedef SHEAF_VECTOR(const char *) names;

/* Adds the name of the tensor for each leaf of `type`. */
static sheaf_status list_tensors(const binding *bound, const sheaf_type *type, names *list) {
    Sheaf__TensorFlow__Binding__KindCase kind = bound ? bound->kind_case : 0;
    if (kind == SHEAF__TENSOR_FLOW__BINDING__KIND_TENSOR && type->kind == SHEAF_TENSOR)
        return SHEAF_PUSH(list, bound->tensor->tensor_name);
    if (kind == SHEAF__TENSOR_FLOW__BINDING__KIND_SEQUENCE && type->kind == SHEAF_SEQUENCE)
        return *bound->sequence->graph_def_tensor_name
                   ? sheaf_unsupported("a sequence that is bound to a serialized dataset")
                   : SHEAF_PUSH(list, bound->sequence->variant_tensor_name);
    size_t count = kind == SHEAF__TENSOR_FLOW__BINDING__KIND_STRUCT ? bound->struct_->n_element : 0;
    if (type->kind != SHEAF_STRUCT || type->fields.count != count ||
        kind > SHEAF__TENSOR_FLOW__BINDING__KIND_STRUCT)
        return sheaf_fail(SHEAF_INVALID, "a binding does not fit %s", sheaf_label(type).text);
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(list_tensors(bound->struct_->element[i], type->fields.types[i], list));
    return SHEAF_OK;
}

static int compare_names(const void *a, const void *b, void *type) {
    return strcmp(sheaf_type_name(type, *(const size_t *)a),
                  sheaf_type_name(type, *(const size_t *)b));
}

sheaf_status sheaf_tf_order_leaves(const sheaf_type *type, size_t first, size_t *out) {
    if (type->kind != SHEAF_STRUCT) {
        *out = first;
        return SHEAF_OK;
    }
    size_t count = type->fields.count;
    SHEAF_SCOPED_MEMORY size_t *fields = sheaf_allocate(count, sizeof *fields);
    if (!fields)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        fields[i] = i;
    if (sheaf_names_complete(type->fields.names))
        qsort_r(fields, count, sizeof *fields, compare_names, (void *)type);
    for (size_t i = 0; i < count; i++) {
        const sheaf_type *field = type->fields.types[fields[i]];
        SHEAF_TRY(sheaf_tf_order_leaves(field, first + type->fields.first_leaf[fields[i]], out));
        out += field->leaf_count;
    }
    return SHEAF_OK;
}

static size_t *component_order(sheaf_builder *builder, const sheaf_type *element) {
    size_t *order = sheaf_builder_allocate(builder, element->leaf_count, sizeof *order);
    return order && sheaf_builder_check(builder, sheaf_tf_order_leaves(element, 0, order)) ? order
                                                                                           : NULL;
}

/* A leaf of the parameter, as the graph has it. */
static sheaf_node *to_graph_leaf(sheaf_builder *builder, sheaf_node *leaf) {
    const sheaf_type *element = leaf ? sheaf_type_element(leaf->type) : NULL;
    if (!element)
        return leaf;
    sheaf_node **leaves = sheaf_build_leaves(builder, sheaf_build_parameter(builder, element));
    sheaf_node **components = sheaf_builder_allocate(builder, element->leaf_count, sizeof *leaves);
    const size_t *order = component_order(builder, element);
    for (size_t i = 0; order && i < element->leaf_count; i++)
        components[i] = to_graph_leaf(builder, leaves[order[i]]);
    sheaf_node *tuple = sheaf_build_tuple(builder, element->leaf_count, components);
    return SHEAF_APPLY(builder, "sequence_map", sheaf_build_lambda(builder, tuple), leaf);
}

static sheaf_node *from_graph(sheaf_builder *builder, sheaf_node *tuple, const sheaf_type *type,
                              const size_t *order);

static sheaf_node *from_graph_leaf(sheaf_builder *builder, sheaf_node *node,
                                   const sheaf_type *type) {
    if (!node || node->type->kind != SHEAF_SEQUENCE || type->kind != SHEAF_SEQUENCE)
        return sheaf_build_conformed(builder, node, type);
    sheaf_node *tuple = sheaf_build_parameter(builder, node->type->element);
    sheaf_node *element =
        from_graph(builder, tuple, type->element, component_order(builder, type->element));
    return SHEAF_APPLY(builder, "sequence_map", sheaf_build_lambda(builder, element), node);
}

/* A value of `type` from a tuple of its leaves, which stand in `order` unless that is NULL. */
static sheaf_node *from_graph(sheaf_builder *builder, sheaf_node *tuple, const sheaf_type *type,
                              const size_t *order) {
    size_t count = type->leaf_count;
    if (tuple && sheaf_type_count(tuple->type) != count)
        SHEAF_REFUSE(builder, "the components %s do not fit %s", sheaf_label(tuple->type).text,
                     sheaf_label(type).text);
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    sheaf_node **leaves = sheaf_builder_allocate(builder, count, sizeof *leaves);
    if (!leaves)
        return NULL;
    sheaf_type_leaves(type, types);
    for (size_t i = 0; i < count; i++) {
        size_t leaf = order ? order[i] : i;
        leaves[leaf] = from_graph_leaf(builder, sheaf_build_item(builder, tuple, i), types[leaf]);
    }
    return sheaf_build_packed(builder, type, leaves);
}

typedef struct bound_graph {
    const sheaf_type *type;
    const char *initializer; /* empty if there is none */
    names feeds, fetches;
    tf_graph *graph;
    tf_edge *results;
    tf_schedule initializing, computing;
} bound_graph;

static sheaf_status read_graph(bound_graph *self, const Sheaf__TensorFlow *message) {
    if (self->type->kind != SHEAF_FUNCTION || !message->graph_def)
        return sheaf_fail(SHEAF_INVALID, "expected a GraphDef and a function's type");
    if (self->type->function.parameter)
        SHEAF_TRY(list_tensors(message->parameter, self->type->function.parameter, &self->feeds));
    if (*message->session_token_tensor_name)
        SHEAF_TRY(SHEAF_PUSH(&self->feeds, message->session_token_tensor_name));
    SHEAF_TRY(list_tensors(message->result, self->type->function.result, &self->fetches));
    return sheaf_tf_graph_read(message->graph_def->value.data, message->graph_def->value.len,
                               self->feeds.count, self->feeds.items, &self->graph);
}

static sheaf_status plan(bound_graph *self, sheaf_unsupported_list *unsupported) {
    tf_graph *graph = self->graph;
    size_t count = *self->initializer ? 1 : 0;
    SHEAF_TRY(
        sheaf_tf_fetch(graph, count, &self->initializer, &(tf_edge *){NULL}, &self->initializing));
    SHEAF_TRY(sheaf_tf_fetch(graph, self->fetches.count, self->fetches.items, &self->results,
                             &self->computing));
    SHEAF_TRY(sheaf_tf_check_support(graph, self->initializing, unsupported));
    return sheaf_tf_check_support(graph, self->computing, unsupported);
}

static void choose_scalars(sheaf_builder *builder, tf_values results, const sheaf_type *type) {
    sheaf_type **leaves = sheaf_builder_allocate(builder, type->leaf_count, sizeof *leaves);
    if (leaves)
        sheaf_type_leaves(type, leaves);
    for (size_t i = 0; leaves && i < results.count; i++)
        if (results.items[i].as_scalar && sheaf_type_accepts_tensor(leaves[i], SHEAF_BOOL, 0, NULL))
            results.items[i].node = results.items[i].as_scalar;
}

static sheaf_node *build_function(const bound_graph *self, tf_importer *importer) {
    sheaf_builder *builder = importer->builder;
    const sheaf_type *parameter = self->type->function.parameter;
    sheaf_node *argument = sheaf_build_parameter(builder, parameter);
    sheaf_node **leaves = argument ? sheaf_build_leaves(builder, argument) : NULL;
    tf_values fed = sheaf_tf_values(builder, self->feeds.count);
    /* The session token separates concurrent calls, which share nothing here, so it is empty. */
    for (size_t i = 0; i < fed.count; i++)
        fed.items[i].node = leaves && i < parameter->leaf_count
                                ? to_graph_leaf(builder, leaves[i])
                                : sheaf_build_scalar(builder, SHEAF_STR, 0);
    const tf_body *body = &self->graph->main;
    importer->first_run = builder->scope;
    sheaf_tf_run(importer, body, self->initializing, fed, 0, NULL);
    if (parameter)
        importer->first_run = NULL;
    tf_values results =
        sheaf_tf_run(importer, body, self->computing, fed, self->fetches.count, self->results);
    for (size_t i = 0; i < results.count; i++)
        results.items[i] = sheaf_tf_open_dataset(importer, results.items[i]);
    choose_scalars(builder, results, self->type->function.result);
    sheaf_node *tuple = sheaf_tf_checked(importer, sheaf_tf_tuple(importer, results));
    return sheaf_build_lambda(builder,
                              from_graph(builder, tuple, self->type->function.result, NULL));
}

static sheaf_status translate(const bound_graph *self, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_SCOPED_WITH(sheaf_tf_importer_clear) tf_importer importer = {0};
    sheaf_tf_importer_begin(&importer, builder, self->graph);
    return sheaf_builder_finish(builder, build_function(self, &importer), out);
}

static void clear_graph(bound_graph *self) {
    sheaf_release(self->graph);
    sheaf_free(self->feeds.items);
    sheaf_free(self->fetches.items);
}

static sheaf_status import(bound_graph *self, sheaf_unsupported_list *unsupported,
                           sheaf_computation **out) {
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    sheaf_status status = plan(self, unsupported);
    for (bool again = !status; again;
         again = sheaf_tf_should_retry(self->graph, unsupported, &status))
        status = translate(self, &computation);
    if (!status && !self->graph->has_unsupported)
        *out = SHEAF_TAKE(computation);
    return status;
}

sheaf_status sheaf_import_bound_graph(const Sheaf__TensorFlow *message, const sheaf_type *type,
                                      sheaf_unsupported_list *unsupported,
                                      sheaf_computation **out) {
    SHEAF_SCOPED_WITH(clear_graph)
    bound_graph self = {type, .initializer = message->initialize_op};
    SHEAF_TRY(read_graph(&self, message));
    return import(&self, unsupported, out);
}

sheaf_status sheaf_import_dataset(const void *bytes, size_t size, const sheaf_type *element,
                                  sheaf_unsupported_list *unsupported, sheaf_computation **out) {
    SHEAF_SCOPED sheaf_type *sequence = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_type_sequence(element, &sequence));
    SHEAF_TRY(sheaf_type_function(NULL, sequence, &type));
    SHEAF_SCOPED_WITH(clear_graph) bound_graph self = {type, .initializer = ""};
    SHEAF_TRY(sheaf_tf_graph_read(bytes, size, 0, NULL, &self.graph));
    const Sheaf__GraphDef *message = self.graph->message;
    for (size_t i = 0; i < message->n_node; i++)
        if (!strcmp(message->node[i]->op, "_Retval"))
            SHEAF_TRY(SHEAF_PUSH(&self.fetches, message->node[i]->name));
    if (self.fetches.count != 1)
        return sheaf_fail(SHEAF_INVALID, "expected one _Retval node, found %zu",
                          self.fetches.count);
    return import(&self, unsupported, out);
}
