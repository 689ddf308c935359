/* Reads values from TFF's messages. */
#include "computations/builder.h"
#include "computations/shorthand.h"
#include "importers/tff/older_values.h"
#include "serialization/protobuf/array.h"
#include "values/path.h"
#include "values/sequence.h"

typedef struct reader {
    const sheaf_library *library;
    const sheaf_list *made; /* or NULL */
    size_t taken;
} reader;

static sheaf_status read_value(reader *self, const Sheaf__Value *message, sheaf_value **out);

static sheaf_status take_made(reader *self, const char *what, sheaf_value **out) {
    if (!self->made || self->taken == self->made->count)
        return sheaf_fail(SHEAF_INVALID, "only TensorFlow Federated's service reads %s", what);
    *out = sheaf_retain(self->made->items[self->taken++]);
    return SHEAF_OK;
}

static sheaf_status read_older_tensor(reader *self, const Sheaf__Any *message, sheaf_value **out) {
    sheaf_value *whole = NULL;
    SHEAF_TRY(sheaf_older_tensor_read(message, &whole));
    if (!whole)
        return take_made(self, "a TensorProto that leaves elements out", out);
    *out = whole;
    return SHEAF_OK;
}

static sheaf_value **values_in(sheaf_list *list) {
    return (sheaf_value **)list->items;
}

static sheaf_status read_values(reader *self, size_t count, Sheaf__Value *const *messages,
                                sheaf_list **out) {
    SHEAF_SCOPED sheaf_list *values = sheaf_list_create(count);
    if (!values)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_annotate_path(read_value(self, messages[i], values_in(values) + i),
                                      &(sheaf_path){.index = i}));
    *out = SHEAF_TAKE(values);
    return SHEAF_OK;
}

static sheaf_status read_struct(reader *self, const Sheaf__Value__Struct *message,
                                sheaf_value **out) {
    SHEAF_SCOPED_MEMORY const char **labels = sheaf_allocate(message->n_element, sizeof *labels);
    if (!labels)
        return sheaf_no_memory();
    for (size_t i = 0; i < message->n_element; i++)
        labels[i] = *message->element[i]->name ? message->element[i]->name : NULL;
    SHEAF_SCOPED sheaf_names *names = NULL;
    sheaf_value *begun;
    SHEAF_TRY(sheaf_names_create(message->n_element, labels, &names));
    SHEAF_TRY(sheaf_struct_begin(message->n_element, names, &begun));
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < message->n_element; i++)
        status = sheaf_annotate_path(
            read_value(self, message->element[i]->value, &begun->fields.values[i]),
            &(sheaf_path){.name = sheaf_value_name(begun, i), .index = i});
    return sheaf_struct_finish(begun, status, out);
}

static sheaf_status read_element(reader *self, const Sheaf__Value__Sequence__Element *message,
                                 const sheaf_type *type, sheaf_value **out) {
    if (message->value)
        return sheaf_value_from_proto(self->library, message->value, out);
    SHEAF_SCOPED sheaf_list *leaves = sheaf_list_create(message->n_flat_value);
    if (!leaves)
        return sheaf_no_memory();
    for (size_t i = 0; i < leaves->count; i++)
        SHEAF_TRY(sheaf_array_from_proto(message->flat_value[i], values_in(leaves) + i));
    return sheaf_value_pack(type, leaves->count, values_in(leaves), out);
}

static sheaf_status read_sequence(reader *self, const Sheaf__Value__Sequence *message,
                                  sheaf_value **out) {
    if (message->serialized_graph_def.len && !message->n_element)
        return take_made(self, "a dataset as a graph", out);
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_annotate(sheaf_type_from_proto(message->element_type, &type), "a sequence"));
    /* Each element gets all the structs of the type, however few bytes it took in the message. */
    if (message->n_element > SHEAF_MAX_MESSAGE_FIELDS / type->parts)
        return sheaf_fail(SHEAF_INVALID, "a sequence has more than the limit of %d fields",
                          SHEAF_MAX_MESSAGE_FIELDS);
    SHEAF_SCOPED sheaf_list *elements = sheaf_list_create(message->n_element);
    if (!elements)
        return sheaf_no_memory();
    for (size_t i = 0; i < elements->count; i++)
        SHEAF_TRY(sheaf_annotate_path(
            read_element(self, message->element[i], type, values_in(elements) + i),
            &(sheaf_path){.index = i}));
    return sheaf_value_sequence(type, elements->count, values_in(elements), out);
}

/* Makes `*type`, which may start as NULL, accept `member` too. */
static sheaf_status join_member_type(const sheaf_value *member, sheaf_type **type) {
    SHEAF_SCOPED sheaf_type *own = NULL;
    sheaf_type *before = *type;
    SHEAF_TRY(sheaf_value_type(member, &own));
    SHEAF_TRY(sheaf_type_join(before ? before : own, own, type));
    sheaf_release(before);
    return SHEAF_OK;
}

static sheaf_status find_member_type(const Sheaf__Type *declared, sheaf_list *members,
                                     sheaf_type **type) {
    if ((declared && declared->kind_case) || !members->count)
        return sheaf_annotate(sheaf_type_from_proto(declared, type), "a federated value's member");
    for (size_t i = 0; i < members->count; i++)
        SHEAF_TRY(join_member_type(members->items[i], type));
    return SHEAF_OK;
}

static sheaf_status read_federated(reader *self, const Sheaf__Value__Federated *message,
                                   sheaf_value **out) {
    sheaf_placement placement;
    SHEAF_SCOPED sheaf_list *members = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_placement_from_proto(message->type, &placement));
    SHEAF_TRY(read_values(self, message->n_value, message->value, &members));
    SHEAF_TRY(find_member_type(message->type->member, members, &type));
    return sheaf_value_federated(type, placement, members->count, values_in(members), out);
}

static sheaf_status as_value(sheaf_computation *computation, sheaf_value **out) {
    const sheaf_instruction *only = computation->instructions;
    if (!computation->is_expression || computation->count != 1 ||
        (only->form != SHEAF_FORM_DATA && only->form != SHEAF_FORM_LITERAL))
        return sheaf_value_function(computation, out);
    *out = sheaf_retain(only->detail.value);
    return SHEAF_OK;
}

/* What was captured becomes constants, so that executors can treat it as any other function. */
static sheaf_status bind_captures(const sheaf_computation *maker, const sheaf_list *captured,
                                  sheaf_value **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node **leaves = sheaf_builder_allocate(builder, captured->count, sizeof *leaves);
    for (size_t i = 0; leaves && i < captured->count; i++)
        leaves[i] = sheaf_build_literal(builder, captured->items[i]);
    sheaf_node *function = sheaf_build_inlined(builder, sheaf_build_computation(builder, maker),
                                               sheaf_build_tuple(builder, captured->count, leaves));
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_TRY(sheaf_builder_finish(builder, function, &computation));
    return as_value(computation, out);
}

static sheaf_status read_closure(reader *self, const Sheaf__Value__Closure *message,
                                 sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *maker = NULL;
    SHEAF_SCOPED sheaf_list *captured = NULL;
    SHEAF_TRY(sheaf_computation_from_proto(self->library, message->maker, &maker));
    SHEAF_TRY(read_values(&(reader){.library = self->library}, message->n_captured,
                          message->captured, &captured));
    return bind_captures(maker, captured, out);
}

static sheaf_status read_value(reader *self, const Sheaf__Value *message, sheaf_value **out) {
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    switch (message ? message->kind_case : SHEAF__VALUE__KIND__NOT_SET) {
    case SHEAF__VALUE__KIND_ARRAY:
        return sheaf_array_from_proto(message->array, out);
    case SHEAF__VALUE__KIND_STRUCT:
        return read_struct(self, message->struct_, out);
    case SHEAF__VALUE__KIND_SEQUENCE:
        return read_sequence(self, message->sequence, out);
    case SHEAF__VALUE__KIND_FEDERATED:
        return read_federated(self, message->federated, out);
    case SHEAF__VALUE__KIND_CLOSURE:
        return read_closure(self, message->closure, out);
    case SHEAF__VALUE__KIND_COMPUTATION:
        SHEAF_TRY(sheaf_computation_from_proto(self->library, message->computation, &computation));
        return as_value(computation, out);
    default:
        if (message && message->tensor)
            return read_older_tensor(self, message->tensor, out);
        return sheaf_fail(SHEAF_INVALID, "a value is missing, or is of an unknown kind");
    }
}

sheaf_status sheaf_value_from_parts(const sheaf_library *library, const Sheaf__Value *message,
                                    const sheaf_list *made, sheaf_value **out) {
    return read_value(&(reader){library, .made = made}, message, out);
}

sheaf_status sheaf_value_from_proto(const sheaf_library *library, const Sheaf__Value *message,
                                    sheaf_value **out) {
    return sheaf_value_from_parts(library, message, NULL, out);
}
