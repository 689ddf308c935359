/* Fits a node to a declared type, and joins two types. */
#include "computations/intrinsic.h"
#include "computations/rules/rules.h"
#include "computations/scope.h"

static sheaf_node *conform_fields(sheaf_builder *builder, sheaf_node *node,
                                  const sheaf_type *type) {
    size_t count = type->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++)
        fields[i] = sheaf_build_conformed(builder, sheaf_build_item(builder, node, i),
                                          type->fields.types[i]);
    return sheaf_build_struct_with(builder, count, type->fields.names, fields);
}

/* Conforms each of the elements or members of `node`, through the intrinsic `map`. */
static sheaf_node *conform_each(sheaf_builder *builder, sheaf_intrinsic_id map, sheaf_node *node,
                                const sheaf_type *from, const sheaf_type *to) {
    sheaf_node *item = sheaf_build_parameter(builder, from);
    sheaf_node *function = sheaf_build_lambda(builder, sheaf_build_conformed(builder, item, to));
    return sheaf_build_intrinsic(builder, map, SHEAF_NODES(function, node));
}

static sheaf_node *narrow(sheaf_builder *builder, sheaf_node *node, const sheaf_type *type) {
    static const sheaf_intrinsic_id maps[] = {
        [SHEAF_AT_SERVER] = SHEAF_FEDERATED_APPLY,
        [SHEAF_AT_CLIENTS] = SHEAF_FEDERATED_MAP,
        [SHEAF_AT_ALL_CLIENTS] = SHEAF_FEDERATED_MAP_ALL_EQUAL,
    };
    const sheaf_type *own = node->type;
    if (own->kind != type->kind || sheaf_type_accepts(type, own))
        return node;
    if (type->kind == SHEAF_STRUCT && type->fields.count == own->fields.count)
        return conform_fields(builder, node, type);
    if (type->kind == SHEAF_TENSOR && type->tensor.dtype == own->tensor.dtype)
        return SHEAF_APPLY(builder, "ensure_shape", node,
                           sheaf_build_sizes(builder, type->tensor.rank, type->tensor.sizes));
    if (type->kind == SHEAF_SEQUENCE)
        return conform_each(builder, SHEAF_SEQUENCE_MAP, node, own->element, type->element);
    if (type->kind == SHEAF_FEDERATED)
        return conform_each(builder, maps[own->federated.placement], node, own->federated.member,
                            type->federated.member);
    return node;
}

sheaf_node *sheaf_build_conformed(sheaf_builder *builder, sheaf_node *node,
                                  const sheaf_type *type) {
    node = sheaf_build_materialized(builder, node);
    return node ? sheaf_build_widened(builder, narrow(builder, node, type), type) : NULL;
}

static sheaf_status join_tensors(const sheaf_type *a, const sheaf_type *b, sheaf_type **out) {
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < a->tensor.rank; i++)
        sizes[i] = a->tensor.sizes[i] == b->tensor.sizes[i] ? a->tensor.sizes[i] : SHEAF_ANY_SIZE;
    return sheaf_type_tensor(a->tensor.dtype, a->tensor.rank, sizes, out);
}

static sheaf_status join_next_field(void *others, sheaf_type *field, sheaf_type **out) {
    sheaf_type ***next = others;
    return sheaf_type_join(field, *(*next)++, out);
}

sheaf_status sheaf_type_join(const sheaf_type *a, const sheaf_type *b, sheaf_type **out) {
    if (sheaf_type_accepts(a, b)) {
        *out = sheaf_retain(a);
        return SHEAF_OK;
    }
    bool alike = a->kind == b->kind;
    if (alike && a->kind == SHEAF_TENSOR && a->tensor.dtype == b->tensor.dtype &&
        a->tensor.rank == b->tensor.rank)
        return join_tensors(a, b, out);
    if (alike && a->kind == SHEAF_STRUCT && a->fields.count == b->fields.count)
        return sheaf_map_fields(a, join_next_field, &(sheaf_type **){b->fields.types}, out);
    if (!alike || a->kind != SHEAF_SEQUENCE)
        return sheaf_fail(SHEAF_INVALID, "%s and %s have no type in common", sheaf_label(a).text,
                          sheaf_label(b).text);
    SHEAF_SCOPED sheaf_type *element = NULL;
    SHEAF_TRY(sheaf_type_join(a->element, b->element, &element));
    return sheaf_type_sequence(element, out);
}
