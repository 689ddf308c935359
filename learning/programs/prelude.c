/* Defines the prelude's types and functions for one model. */
#include "learning/programs/prelude.h"

#include <string.h>

static void define(sheaf_prelude *prelude, sheaf_definition definition) {
    if ((definition.type || definition.node) &&
        prelude->count + 1 < SHEAF_COUNT(prelude->definitions))
        prelude->definitions[prelude->count++] = definition;
}

void sheaf_prelude_add_type(sheaf_prelude *prelude, const char *name, const sheaf_type *type) {
    define(prelude, (sheaf_definition){name, .type = type});
}

void sheaf_prelude_add_value(sheaf_prelude *prelude, const char *name, sheaf_node *node) {
    define(prelude, (sheaf_definition){name, .node = node});
}

sheaf_prelude sheaf_prelude_of(const sheaf_type *types) {
    sheaf_prelude prelude = {0};
    for (size_t i = 0; types && i < types->fields.count; i++)
        sheaf_prelude_add_type(&prelude, sheaf_type_name(types, i), types->fields.types[i]);
    return prelude;
}

const sheaf_type *sheaf_prelude_find_type(const sheaf_prelude *prelude, const char *name) {
    for (size_t i = 0; i < prelude->count; i++)
        if (!strcmp(prelude->definitions[i].name, name))
            return prelude->definitions[i].type;
    return NULL;
}

sheaf_node *sheaf_build_part_like(sheaf_builder *builder, sheaf_node *whole,
                                  const sheaf_type *part) {
    if (!whole || sheaf_type_equal(whole->type, part))
        return whole;
    sheaf_node **fields = sheaf_builder_allocate(builder, part->fields.count, sizeof *fields);
    for (size_t i = 0; fields && i < part->fields.count; i++)
        fields[i] = sheaf_build_field(builder, whole, sheaf_type_name(part, i));
    return sheaf_build_struct_with(builder, part->fields.count, part->fields.names, fields);
}

/* A program's Weights, and where the model's other tensors come from. */
typedef struct view {
    sheaf_builder *builder;
    const sheaf_type *weights_type;
    sheaf_node *rest;
} view;

/* The tensors, with a gradient of zero; or, given a `message`, with one that fails with it. */
static sheaf_node *as_constants(sheaf_builder *builder, sheaf_node *tensors, const char *message) {
    sheaf_node **leaves = sheaf_build_leaves(builder, tensors);
    for (size_t i = 0; leaves && i < tensors->type->leaf_count; i++)
        leaves[i] = message ? SHEAF_APPLY(builder, "prevent_gradient", leaves[i],
                                          sheaf_build_string(builder, message))
                            : SHEAF_APPLY(builder, "stop_gradient", leaves[i]);
    return leaves ? sheaf_build_packed(builder, tensors->type, leaves) : NULL;
}

/* The model's WEIGHTS for a program's Weights. Only what is trainable has a gradient. */
static sheaf_node *model_weights(const view *view, sheaf_node *weights) {
    sheaf_builder *builder = view->builder;
    if (!weights)
        return NULL;
    if (!view->rest)
        return sheaf_build_weights(builder, sheaf_build_field(builder, weights, "trainable"),
                                   as_constants(builder, weights, NULL));
    sheaf_node *trainable = sheaf_build_field(builder, view->rest, "trainable");
    if (!trainable || sheaf_type_equal(trainable->type, weights->type))
        return sheaf_build_weights(builder, weights, view->rest);
    for (size_t i = 0; i < weights->type->fields.count; i++)
        trainable = sheaf_build_with_field(builder, trainable, sheaf_type_name(weights->type, i),
                                           sheaf_build_item(builder, weights, i));
    return sheaf_build_weights(builder, trainable, view->rest);
}

/* (weights, batch, seed -> a forward pass in training, or this field of it) */
static sheaf_node *define_pass(const view *view, const sheaf_model_nodes *nodes, const char *name,
                               const char *field) {
    sheaf_builder *builder = view->builder;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", view->weights_type},
                                         {"batch", nodes->model->batch_type},
                                         {"seed", sheaf_scalar_type(builder, SHEAF_INT64)});
    sheaf_node *pass = SHEAF_CALL(
        builder, nodes->training, model_weights(view, sheaf_build_item(builder, given, 0)),
        sheaf_build_item(builder, given, 1), sheaf_build_item(builder, given, 2));
    return sheaf_build_function(builder, name,
                                field ? sheaf_build_field(builder, pass, field) : pass);
}

/* Whether training gives other outputs than inference. Equal nodes are merged, so it shows when
 * both are inlined in a function, which is then thrown away. */
static bool trains_otherwise(const sheaf_model_nodes *nodes) {
    sheaf_builder *builder = nodes->builder;
    sheaf_node *given = sheaf_open_forward(builder, nodes->model);
    sheaf_node *unseeded =
        sheaf_build_with_field(builder, given, "seed", sheaf_build_scalar(builder, SHEAF_INT64, 0));
    sheaf_node *trained = sheaf_build_inlined(builder, nodes->training, given);
    sheaf_node *inferred = sheaf_build_inlined(builder, nodes->inference, unseeded);
    bool differ = sheaf_build_field(builder, trained, "predictions") !=
                  sheaf_build_field(builder, inferred, "predictions");
    return sheaf_build_lambda(builder, given) && differ;
}

/* To follow its gradient would be to train another model than the job's. Other uses are sound: as a
 * teacher, or for a gradient of x. */
static sheaf_node *define_predict(const view *view, const sheaf_model_nodes *nodes) {
    sheaf_builder *builder = view->builder;
    const sheaf_model *model = nodes->model;
    bool is_guarded = trains_otherwise(nodes);
    const sheaf_type *x = sheaf_type_item(model->predict->type->function.parameter, 1);
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"weights", view->weights_type}, {"x", x});
    sheaf_node *weights = sheaf_build_item(builder, given, 0);
    if (is_guarded)
        weights = as_constants(builder, weights,
                               "the gradient of predict would train the model without its dropout "
                               "and with frozen statistics; use forward(weights, batch, "
                               "seed).predictions, or make model.loss a program");
    sheaf_node *output = SHEAF_FORMULA(builder, "predict, w, given: predict(w, given.x)",
                                       sheaf_build_computation(builder, model->predict),
                                       model_weights(view, weights), given);
    return sheaf_build_function(builder, "predict", output);
}

/* Vector and Matrix are defined only if all tensors have one dtype. */
static void define_flat_types(sheaf_builder *builder, sheaf_prelude *prelude,
                              const sheaf_type *tensors) {
    sheaf_node *zeros = sheaf_build_zeros(builder, tensors);
    sheaf_node **leaves = sheaf_build_leaves(builder, zeros);
    bool alike = leaves && tensors->leaf_count;
    for (size_t i = 1; alike && i < tensors->leaf_count; i++)
        alike = leaves[i]->type->tensor.dtype == leaves[0]->type->tensor.dtype;
    sheaf_node *vector = alike ? SHEAF_APPLY(builder, "to_vector", zeros) : NULL;
    if (!vector)
        return;
    sheaf_type *matrix = NULL;
    sheaf_status status =
        sheaf_type_tensor(vector->type->tensor.dtype, 2,
                          (int64_t[]){SHEAF_ANY_SIZE, vector->type->tensor.sizes[0]}, &matrix);
    sheaf_prelude_add_type(prelude, "Vector", vector->type);
    sheaf_prelude_add_type(prelude, "Matrix", sheaf_keep_type(builder, status, &matrix));
}

sheaf_prelude sheaf_model_prelude(sheaf_builder *builder, const sheaf_model *model,
                                  const sheaf_type *part, sheaf_node *rest) {
    sheaf_prelude prelude = {0};
    const sheaf_type *client = sheaf_build_client_type(builder, model->batch_type);
    sheaf_model_nodes nodes = sheaf_define_model(builder, model);
    if (sheaf_builder_status(builder))
        return prelude;
    view view = {builder, part ? part : model->weights_type, rest};
    sheaf_prelude_add_type(&prelude, "Weights", view.weights_type);
    define_flat_types(builder, &prelude, part ? part : sheaf_type_item(model->weights_type, 0));
    sheaf_prelude_add_type(&prelude, "Row", sheaf_field_type(client, "examples")->element);
    sheaf_prelude_add_type(&prelude, "Batch", model->batch_type);
    sheaf_prelude_add_type(&prelude, "Round", sheaf_build_round_type(builder));
    sheaf_prelude_add_type(&prelude, "Totals", model->totals_type);
    sheaf_prelude_add_value(&prelude, "forward",
                            rest ? define_pass(&view, &nodes, "forward", NULL) : nodes.training);
    sheaf_prelude_add_value(&prelude, "loss", define_pass(&view, &nodes, "loss", "loss"));
    sheaf_prelude_add_value(&prelude, "measure", define_pass(&view, &nodes, "measure", "totals"));
    sheaf_prelude_add_value(&prelude, "predict", define_predict(&view, &nodes));
    sheaf_prelude_add_value(&prelude, "summarize", nodes.summarize);
    return prelude;
}
