/* Calls, structs, selections and widenings. */
#include <string.h>

#include "computations/scope.h"

sheaf_status sheaf_check_call(const sheaf_type *function, const sheaf_type *argument) {
    if (function->kind != SHEAF_FUNCTION)
        return sheaf_fail(SHEAF_INVALID, "cannot call this: expected a function, found %s",
                          sheaf_label(function).text);
    const sheaf_type *parameter = function->function.parameter;
    if (parameter && argument)
        return sheaf_annotate(sheaf_type_expect(parameter, argument), "the argument does not fit");
    if (parameter)
        return sheaf_fail(SHEAF_INVALID, "the argument is missing: expected %s, found nothing",
                          sheaf_label(parameter).text);
    if (argument)
        return sheaf_fail(SHEAF_INVALID, "the function takes no argument, but was given %s",
                          sheaf_label(argument).text);
    return SHEAF_OK;
}

static bool check_call(sheaf_builder *builder, const sheaf_type *function,
                       const sheaf_type *argument) {
    const sheaf_type *parameter = sheaf_type_parameter(function);
    return (parameter && argument && sheaf_builder_fit(builder, parameter, argument)) ||
           sheaf_builder_check(builder, sheaf_check_call(function, argument));
}

sheaf_node *sheaf_build_call(sheaf_builder *builder, sheaf_node *function, sheaf_node *argument) {
    size_t count = argument ? 2 : 1;
    sheaf_node **operands =
        sheaf_builder_gather(builder, count, (sheaf_node *[]){function, argument});
    if (!operands || !check_call(builder, operands[0]->type, argument ? operands[1]->type : NULL))
        return NULL;
    return sheaf_builder_add(builder, (sheaf_node){.form = SHEAF_FORM_CALL,
                                                   .type = operands[0]->type->function.result,
                                                   .operand_count = count,
                                                   .operands = operands});
}

sheaf_node *sheaf_build_struct_with(sheaf_builder *builder, size_t count, const sheaf_names *names,
                                    sheaf_node *const *fields) {
    sheaf_node draft = {.form = SHEAF_FORM_STRUCT,
                        .operand_count = count,
                        .operands = sheaf_builder_gather(builder, count, fields)};
    sheaf_type **types = sheaf_builder_allocate(builder, count, sizeof *types);
    if (!draft.operands || !types)
        return NULL;
    for (size_t i = 0; i < count; i++)
        types[i] = draft.operands[i]->type;
    if (!sheaf_builder_check(builder, sheaf_type_struct_with(count, names, types, &draft.type)))
        return NULL;
    return sheaf_builder_add_typed(builder, draft);
}

sheaf_node *sheaf_build_struct(sheaf_builder *builder, size_t count, const char *const *names,
                               sheaf_node *const *fields) {
    SHEAF_SCOPED sheaf_names *shared = NULL;
    if (builder->status || !sheaf_builder_check(builder, sheaf_names_create(count, names, &shared)))
        return NULL;
    return sheaf_build_struct_with(builder, count, shared, fields);
}

/* The struct type whose fields can be selected from `source`; or NULL, and the builder fails. */
static const sheaf_type *selectable_type(sheaf_builder *builder, sheaf_node *source) {
    if (!sheaf_builder_validate(builder, 1, &source))
        return NULL;
    const sheaf_type *type = source->type;
    if (type->kind == SHEAF_FEDERATED)
        type = type->federated.member;
    if (type->kind == SHEAF_STRUCT)
        return type;
    SHEAF_REFUSE(builder, "cannot select a field: expected a struct, found %s%s",
                 sheaf_label(source->type).text,
                 type->kind == SHEAF_TENSOR && type->tensor.rank
                     ? "; index a tensor with gather or slice"
                     : "");
    return NULL;
}

static sheaf_node *select_field(sheaf_builder *builder, sheaf_node *source, sheaf_type *field,
                                size_t index) {
    sheaf_node draft = {.form = SHEAF_FORM_SELECTION,
                        .type = field,
                        .detail.index = index,
                        .operand_count = 1,
                        .operands = sheaf_builder_gather(builder, 1, &source)};
    if (source->type->kind == SHEAF_STRUCT)
        return sheaf_builder_add(builder, draft);
    sheaf_placement placement = source->type->federated.placement;
    if (builder->status ||
        !sheaf_builder_check(builder, sheaf_type_federated(field, placement, &draft.type)))
        return NULL;
    return sheaf_builder_add_typed(builder, draft);
}

sheaf_node *sheaf_build_item(sheaf_builder *builder, sheaf_node *source, size_t index) {
    const sheaf_type *type = selectable_type(builder, source);
    if (!type)
        return NULL;
    if (index >= type->fields.count)
        return SHEAF_REFUSE(builder, "there is no field %zu in %s", index,
                            sheaf_label(source->type).text);
    const sheaf_node *origin = sheaf_node_origin(source);
    if (origin->form != SHEAF_FORM_STRUCT)
        return select_field(builder, source, type->fields.types[index], index);
    /* Selecting from a struct of values counts as using them all. From a struct of functions, such
     * as a library, it uses only the one. */
    if (!(type->holds & SHEAF_HOLDS(SHEAF_FUNCTION)))
        builder->scope->touches_placement |= origin->touches_placement;
    return sheaf_build_materialized(builder, origin->operands[index]);
}

sheaf_node *sheaf_build_field(sheaf_builder *builder, sheaf_node *source, const char *name) {
    const sheaf_type *type = selectable_type(builder, source);
    size_t index;
    if (!type)
        return NULL;
    if (sheaf_names_find(type->fields.names, name, strlen(name), &index))
        return sheaf_build_item(builder, source, index);
    return SHEAF_REFUSE(builder, "there is no field \"%s\" in %s", name,
                        sheaf_label(source->type).text);
}

static sheaf_node *widen(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type) {
    if (!node || sheaf_builder_fit(builder, type, node->type) == SHEAF_SAME_TYPE)
        return node;
    if (type->kind != SHEAF_STRUCT) {
        sheaf_node *narrowest = node->form == SHEAF_FORM_WIDENING ? node->operands[0] : node;
        sheaf_node **operands = sheaf_builder_gather(builder, 1, &narrowest);
        return sheaf_builder_add(builder, (sheaf_node){.form = SHEAF_FORM_WIDENING,
                                                       .type = (sheaf_type *)type,
                                                       .operand_count = 1,
                                                       .operands = operands});
    }
    size_t count = type->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; !builder->status && i < count; i++)
        fields[i] = widen(builder, sheaf_build_item(builder, node, i), type->fields.types[i]);
    return sheaf_build_struct_with(builder, count, type->fields.names, fields);
}

sheaf_node *sheaf_build_widened(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type) {
    node = sheaf_build_materialized(builder, node);
    if (!node || !(sheaf_builder_fit(builder, type, node->type) ||
                   sheaf_builder_check(builder, sheaf_type_expect(type, node->type))))
        return NULL;
    return widen(builder, node, type);
}

static void flatten(sheaf_builder *builder, sheaf_node *node, sheaf_node **leaves) {
    if (!node || !node->type->leaf_count)
        return;
    const sheaf_type *type = node->type;
    if (type->kind != SHEAF_STRUCT)
        *leaves = node;
    for (size_t i = 0; type->kind == SHEAF_STRUCT && i < type->fields.count; i++)
        flatten(builder, sheaf_build_item(builder, node, i), leaves + type->fields.first_leaf[i]);
}

sheaf_node **sheaf_build_leaves(sheaf_builder *builder, sheaf_node *node) {
    node = sheaf_build_materialized(builder, node);
    if (!node)
        return NULL;
    sheaf_node **leaves = sheaf_builder_allocate(builder, node->type->leaf_count, sizeof *leaves);
    if (leaves)
        flatten(builder, node, leaves);
    return builder->status ? NULL : leaves;
}

sheaf_node *sheaf_build_packed(sheaf_builder *builder, const sheaf_type *shape,
                               sheaf_node *const *leaves) {
    if (builder->status)
        return NULL;
    if (shape->kind != SHEAF_STRUCT)
        return sheaf_build_materialized(builder, leaves[0]);
    size_t count = shape->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = sheaf_build_packed(builder, shape->fields.types[i],
                                       leaves + shape->fields.first_leaf[i]);
    return sheaf_build_struct_with(builder, count, shape->fields.names, fields);
}
