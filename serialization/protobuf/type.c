/* Types to and from messages. */
#include <string.h>

#include "serialization/protobuf/array.h"
#include "serialization/protobuf/type.h"

static sheaf_status read_tensor(const Sheaf__TensorType *message, sheaf_type **out) {
    sheaf_dtype dtype;
    SHEAF_TRY(sheaf_dtype_from_proto(message->dtype, &dtype));
    if (message->unknown_rank)
        return sheaf_unsupported("a tensor of unknown rank");
    return sheaf_type_tensor(dtype, message->n_dims, message->dims, out);
}

static sheaf_status read_struct(const Sheaf__StructType *message, sheaf_type **out) {
    size_t count = message->n_element;
    SHEAF_SCOPED sheaf_list *fields = sheaf_list_create(count);
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(count, sizeof *names);
    if (!fields || !names)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        names[i] = *message->element[i]->name ? message->element[i]->name : NULL;
        SHEAF_TRY(
            sheaf_type_from_proto(message->element[i]->value, (sheaf_type **)fields->items + i));
    }
    return sheaf_type_struct(count, names, (sheaf_type **)fields->items, out);
}

static sheaf_status read_sequence(const Sheaf__SequenceType *message, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *element = NULL;
    SHEAF_TRY(sheaf_type_from_proto(message->element, &element));
    return sheaf_type_sequence(element, out);
}

static sheaf_status read_function(const Sheaf__FunctionType *message, sheaf_type **out) {
    SHEAF_SCOPED sheaf_type *parameter = NULL, *result = NULL;
    if (message->parameter && message->parameter->kind_case)
        SHEAF_TRY(sheaf_type_from_proto(message->parameter, &parameter));
    SHEAF_TRY(sheaf_type_from_proto(message->result, &result));
    return sheaf_type_function(parameter, result, out);
}

sheaf_status sheaf_placement_from_proto(const Sheaf__FederatedType *message, sheaf_placement *out) {
    if (!message || !message->placement || !message->placement->value)
        return sheaf_fail(SHEAF_INVALID, "a federated type has no placement");
    const char *uri = message->placement->value->uri;
    if (!strcmp(uri, "server"))
        *out = SHEAF_AT_SERVER;
    else if (!strcmp(uri, "clients"))
        *out = message->all_equal ? SHEAF_AT_ALL_CLIENTS : SHEAF_AT_CLIENTS;
    else
        return sheaf_unsupported("the placement \"%s\"", uri);
    return SHEAF_OK;
}

static sheaf_status read_federated(const Sheaf__FederatedType *message, sheaf_type **out) {
    sheaf_placement placement = SHEAF_AT_SERVER;
    SHEAF_SCOPED sheaf_type *member = NULL;
    SHEAF_TRY(sheaf_placement_from_proto(message, &placement));
    SHEAF_TRY(sheaf_type_from_proto(message->member, &member));
    return sheaf_type_federated(member, placement, out);
}

sheaf_status sheaf_type_from_proto(const Sheaf__Type *message, sheaf_type **out) {
    switch (message ? message->kind_case : SHEAF__TYPE__KIND__NOT_SET) {
    case SHEAF__TYPE__KIND_TENSOR:
        return read_tensor(message->tensor, out);
    case SHEAF__TYPE__KIND_STRUCT:
        return read_struct(message->struct_, out);
    case SHEAF__TYPE__KIND_SEQUENCE:
        return read_sequence(message->sequence, out);
    case SHEAF__TYPE__KIND_FUNCTION:
        return read_function(message->function, out);
    case SHEAF__TYPE__KIND_FEDERATED:
        return read_federated(message->federated, out);
    case SHEAF__TYPE__KIND_ABSTRACT:
        return sheaf_unsupported("an abstract type");
    case SHEAF__TYPE__KIND_PLACEMENT:
        return sheaf_unsupported("a placement as a value");
    default:
        return sheaf_fail(SHEAF_INVALID, "a type is missing");
    }
}

static sheaf_status write_type(sheaf_arena *arena, const sheaf_type *type, Sheaf__Type **out);

static sheaf_status write_tensor(sheaf_arena *arena, const sheaf_type *type, Sheaf__Type *message) {
    message->kind_case = SHEAF__TYPE__KIND_TENSOR;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->tensor, tensor_type));
    message->tensor->dtype = sheaf_dtype_to_proto(type->tensor.dtype);
    message->tensor->n_dims = type->tensor.rank;
    message->tensor->dims = (int64_t *)type->tensor.sizes;
    return SHEAF_OK;
}

static sheaf_status write_struct(sheaf_arena *arena, const sheaf_type *type, Sheaf__Type *message) {
    message->kind_case = SHEAF__TYPE__KIND_STRUCT;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->struct_, struct_type));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, message->struct_, element, type->fields.count));
    Sheaf__StructType__Element **fields = message->struct_->element;
    for (size_t i = 0; i < type->fields.count; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, fields[i], struct_type__element));
        fields[i]->name = (char *)sheaf_type_name(type, i);
        SHEAF_TRY(write_type(arena, type->fields.types[i], &fields[i]->value));
    }
    return SHEAF_OK;
}

static sheaf_status write_sequence(sheaf_arena *arena, const sheaf_type *type,
                                   Sheaf__Type *message) {
    message->kind_case = SHEAF__TYPE__KIND_SEQUENCE;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->sequence, sequence_type));
    return write_type(arena, type->element, &message->sequence->element);
}

static sheaf_status write_function(sheaf_arena *arena, const sheaf_type *type,
                                   Sheaf__Type *message) {
    message->kind_case = SHEAF__TYPE__KIND_FUNCTION;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->function, function_type));
    if (type->function.parameter)
        SHEAF_TRY(write_type(arena, type->function.parameter, &message->function->parameter));
    return write_type(arena, type->function.result, &message->function->result);
}

sheaf_status sheaf_placement_to_proto(sheaf_arena *arena, sheaf_placement placement,
                                      const sheaf_type *member, Sheaf__FederatedType **out) {
    Sheaf__FederatedType *message;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message, federated_type));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->placement, placement_spec));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->placement->value, placement));
    message->placement->value->uri = placement == SHEAF_AT_SERVER ? "server" : "clients";
    message->all_equal = placement != SHEAF_AT_CLIENTS;
    *out = message;
    return sheaf_type_to_proto(arena, member, &message->member);
}

static sheaf_status write_federated(sheaf_arena *arena, const sheaf_type *type,
                                    Sheaf__Type *message) {
    message->kind_case = SHEAF__TYPE__KIND_FEDERATED;
    return sheaf_placement_to_proto(arena, type->federated.placement, type->federated.member,
                                    &message->federated);
}

static sheaf_status write_type(sheaf_arena *arena, const sheaf_type *type, Sheaf__Type **out) {
    static sheaf_status (*const writers[])(sheaf_arena *, const sheaf_type *, Sheaf__Type *) = {
        [SHEAF_TENSOR] = write_tensor,       [SHEAF_STRUCT] = write_struct,
        [SHEAF_SEQUENCE] = write_sequence,   [SHEAF_FUNCTION] = write_function,
        [SHEAF_FEDERATED] = write_federated,
    };
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, type));
    return writers[type->kind](arena, type, *out);
}

sheaf_status sheaf_type_to_proto(sheaf_arena *arena, const sheaf_type *type, Sheaf__Type **out) {
    SHEAF_TRY(sheaf_arena_hold(arena, sheaf_retain(type)));
    return write_type(arena, type, out);
}
