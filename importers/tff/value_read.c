/* Values from messages. */
#include "computations/conform.h"
#include "computations/shorthand.h"
#include "importers/tff/convert.h"
#include "serialization/protobuf/array.h"
#include "values/path.h"
#include "values/sequence.h"

static sheaf_value **values_in(sheaf_list *list) {
    return (sheaf_value **)list->items;
}

/* Takes `made` and the `status` of filling it. */
static sheaf_status finish_list(sheaf_list *made, sheaf_status status, sheaf_list **out) {
    if (status)
        sheaf_release(made);
    else
        *out = made;
    return status;
}

static sheaf_status read_values(const sheaf_library *library, size_t count,
                                Sheaf__Value *const *messages, sheaf_list **out) {
    sheaf_list *values = sheaf_list_create(count);
    sheaf_status status = values ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; !status && i < count; i++)
        status =
            sheaf_annotate_path(sheaf_value_from_proto(library, messages[i], values_in(values) + i),
                                &(sheaf_path){.index = i});
    return finish_list(values, status, out);
}

static sheaf_status read_names(const Sheaf__Value__Struct *message, sheaf_names **out) {
    const char **names = sheaf_allocate(message->n_element, sizeof *names);
    if (!names)
        return sheaf_no_memory();
    for (size_t i = 0; i < message->n_element; i++)
        names[i] = *message->element[i]->name ? message->element[i]->name : NULL;
    sheaf_status status = sheaf_names_create(message->n_element, names, out);
    sheaf_free(names);
    return status;
}

static sheaf_status read_struct(const sheaf_library *library, const Sheaf__Value__Struct *message,
                                sheaf_value **out) {
    sheaf_names *names = NULL;
    sheaf_value *begun;
    SHEAF_TRY(read_names(message, &names));
    sheaf_status status = sheaf_struct_begin(message->n_element, names, &begun);
    sheaf_release(names);
    SHEAF_TRY(status);
    for (size_t i = 0; !status && i < message->n_element; i++)
        status = sheaf_annotate_path(
            sheaf_value_from_proto(library, message->element[i]->value, &begun->fields.values[i]),
            &(sheaf_path){.name = sheaf_value_name(begun, i), .index = i});
    return sheaf_struct_finish(begun, status, out);
}

static sheaf_status read_element(const sheaf_library *library,
                                 const Sheaf__Value__Sequence__Element *message,
                                 const sheaf_type *type, sheaf_value **out) {
    if (message->value)
        return sheaf_value_from_proto(library, message->value, out);
    sheaf_list *leaves = sheaf_list_create(message->n_flat_value);
    sheaf_status status = leaves ? SHEAF_OK : sheaf_no_memory();
    for (size_t i = 0; !status && i < leaves->count; i++)
        status = sheaf_array_from_proto(message->flat_value[i], values_in(leaves) + i);
    if (!status)
        status = sheaf_value_pack(type, leaves->count, values_in(leaves), out);
    sheaf_release(leaves);
    return status;
}

static sheaf_status read_sequence(const sheaf_library *library,
                                  const Sheaf__Value__Sequence *message, sheaf_value **out) {
    sheaf_type *type;
    SHEAF_TRY(sheaf_annotate(sheaf_type_from_proto(message->element_type, &type), "a sequence"));
    sheaf_list *elements = sheaf_list_create(message->n_element);
    sheaf_status status = elements ? SHEAF_OK : sheaf_no_memory();
    /* Each element is given all of the type's structs, however few bytes it took. */
    if (!status && message->n_element > SHEAF_MAX_MESSAGE_FIELDS / type->parts)
        status = sheaf_fail(SHEAF_INVALID, "a sequence has more than the limit of %d fields",
                            SHEAF_MAX_MESSAGE_FIELDS);
    for (size_t i = 0; !status && i < elements->count; i++)
        status = sheaf_annotate_path(
            read_element(library, message->element[i], type, values_in(elements) + i),
            &(sheaf_path){.index = i});
    if (!status)
        status = sheaf_value_sequence(type, elements->count, values_in(elements), out);
    sheaf_release(elements);
    sheaf_release(type);
    return status;
}

/* Makes `*type`, which may start as NULL, accept `member` too. */
static sheaf_status admit_member(const sheaf_value *member, sheaf_type **type) {
    sheaf_type *own, *before = *type;
    SHEAF_TRY(sheaf_value_type(member, &own));
    sheaf_status status = sheaf_type_join(before ? before : own, own, type);
    sheaf_release(own);
    if (!status)
        sheaf_release(before);
    return status;
}

static sheaf_status find_member_type(const Sheaf__Type *declared, sheaf_list *members,
                                     sheaf_type **type) {
    if ((declared && declared->kind_case) || !members->count)
        return sheaf_annotate(sheaf_type_from_proto(declared, type), "a federated value's member");
    for (size_t i = 0; i < members->count; i++)
        SHEAF_TRY(admit_member(members->items[i], type));
    return SHEAF_OK;
}

static sheaf_status read_federated(const sheaf_library *library,
                                   const Sheaf__Value__Federated *message, sheaf_value **out) {
    sheaf_placement placement;
    sheaf_list *members;
    sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_placement_from_proto(message->type, &placement));
    SHEAF_TRY(read_values(library, message->n_value, message->value, &members));
    sheaf_status status = find_member_type(message->type->member, members, &type);
    if (!status)
        status = sheaf_value_federated(type, placement, members->count, values_in(members), out);
    sheaf_release(type);
    sheaf_release(members);
    return status;
}

/* Takes `computation`. */
static sheaf_status into_value(sheaf_computation *computation, sheaf_value **out) {
    const sheaf_instruction *only = computation->instructions;
    sheaf_status status = SHEAF_OK;
    if (computation->is_expression && computation->count == 1 &&
        (only->form == SHEAF_FORM_DATA || only->form == SHEAF_FORM_LITERAL))
        *out = sheaf_retain(only->detail.value);
    else
        status = sheaf_value_function(computation, out);
    sheaf_release(computation);
    return status;
}

/* What was captured becomes constants, so that executors can treat it as any other function. */
static sheaf_status bind_captures(const sheaf_computation *maker, const sheaf_list *captured,
                                  sheaf_value **out) {
    sheaf_builder *builder;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node **leaves = sheaf_builder_allocate(builder, captured->count, sizeof *leaves);
    for (size_t i = 0; leaves && i < captured->count; i++)
        leaves[i] = sheaf_build_literal(builder, captured->items[i]);
    sheaf_node *function = sheaf_build_inlined(builder, sheaf_build_computation(builder, maker),
                                               sheaf_build_tuple(builder, captured->count, leaves));
    sheaf_computation *computation;
    sheaf_status status = sheaf_builder_finish(builder, function, &computation);
    sheaf_release(builder);
    return status ? status : into_value(computation, out);
}

static sheaf_status read_closure(const sheaf_library *library, const Sheaf__Value__Closure *message,
                                 sheaf_value **out) {
    sheaf_computation *maker;
    sheaf_list *captured = NULL;
    SHEAF_TRY(sheaf_computation_from_proto(library, message->maker, &maker));
    sheaf_status status = read_values(library, message->n_captured, message->captured, &captured);
    if (!status)
        status = bind_captures(maker, captured, out);
    sheaf_release(captured);
    sheaf_release(maker);
    return status;
}

sheaf_status sheaf_value_from_proto(const sheaf_library *library, const Sheaf__Value *message,
                                    sheaf_value **out) {
    sheaf_computation *computation;
    switch (message ? message->kind_case : SHEAF__VALUE__KIND__NOT_SET) {
    case SHEAF__VALUE__KIND_ARRAY:
        return sheaf_array_from_proto(message->array, out);
    case SHEAF__VALUE__KIND_STRUCT:
        return read_struct(library, message->struct_, out);
    case SHEAF__VALUE__KIND_SEQUENCE:
        return read_sequence(library, message->sequence, out);
    case SHEAF__VALUE__KIND_FEDERATED:
        return read_federated(library, message->federated, out);
    case SHEAF__VALUE__KIND_CLOSURE:
        return read_closure(library, message->closure, out);
    case SHEAF__VALUE__KIND_COMPUTATION:
        SHEAF_TRY(sheaf_computation_from_proto(library, message->computation, &computation));
        return into_value(computation, out);
    default:
        return sheaf_fail(SHEAF_INVALID, "a value is missing, or is of an unknown kind");
    }
}
