/* Writes values as TFF's messages, which point into the values. */
#include "computations/closure.h"
#include "computations/scope.h"
#include "computations/shorthand.h"
#include "importers/tff/convert.h"
#include "serialization/protobuf/array.h"
#include "values/sequence.h"

static sheaf_status write_value(sheaf_arena *arena, const sheaf_value *value, Sheaf__Value **out);

static sheaf_status write_tensor(sheaf_arena *arena, const sheaf_value *value,
                                 Sheaf__Value *message) {
    message->kind_case = SHEAF__VALUE__KIND_ARRAY;
    return sheaf_array_to_proto(arena, value, SHEAF_ARRAY_RAW, &message->array);
}

static sheaf_status write_struct(sheaf_arena *arena, const sheaf_value *value,
                                 Sheaf__Value *message) {
    message->kind_case = SHEAF__VALUE__KIND_STRUCT;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->struct_, value__struct));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, message->struct_, element, value->fields.count));
    Sheaf__Value__Struct__Element **fields = message->struct_->element;
    for (size_t i = 0; i < value->fields.count; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, fields[i], value__struct__element));
        fields[i]->name = (char *)sheaf_value_name(value, i);
        SHEAF_TRY(write_value(arena, value->fields.values[i], &fields[i]->value));
    }
    return SHEAF_OK;
}

static sheaf_status write_element(sheaf_arena *arena, const sheaf_value *element,
                                  Sheaf__Value__Sequence__Element *message) {
    if (element->holds & ~(SHEAF_HOLDS(SHEAF_TENSOR) | SHEAF_HOLDS(SHEAF_STRUCT)))
        return write_value(arena, element, &message->value);
    size_t count = sheaf_value_leaf_count(element);
    sheaf_value **leaves = sheaf_arena_allocate(arena, count, sizeof *leaves);
    if (!leaves)
        return sheaf_no_memory();
    sheaf_value_leaves(element, leaves);
    SHEAF_TRY(SHEAF_NEW_LIST(arena, message, flat_value, count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(
            sheaf_array_to_proto(arena, leaves[i], SHEAF_ARRAY_LIST, &message->flat_value[i]));
    return SHEAF_OK;
}

static sheaf_status write_sequence(sheaf_arena *arena, const sheaf_value *value,
                                   Sheaf__Value *message) {
    if (!sheaf_sequence_is_list(value))
        return sheaf_fail(SHEAF_INVALID, "a lazy sequence cannot be sent until it is computed");
    sheaf_items items = sheaf_list_items(value);
    message->kind_case = SHEAF__VALUE__KIND_SEQUENCE;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->sequence, value__sequence));
    Sheaf__Value__Sequence *sequence = message->sequence;
    SHEAF_TRY(sheaf_type_to_proto(arena, value->sequence.element, &sequence->element_type));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, sequence, element, items.count));
    for (size_t i = 0; i < items.count; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, sequence->element[i], value__sequence__element));
        SHEAF_TRY(write_element(arena, items.values[i], sequence->element[i]));
    }
    return SHEAF_OK;
}

static sheaf_status write_federated(sheaf_arena *arena, const sheaf_value *value,
                                    Sheaf__Value *message) {
    sheaf_items members = sheaf_list_items(value->federated.members);
    message->kind_case = SHEAF__VALUE__KIND_FEDERATED;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->federated, value__federated));
    Sheaf__Value__Federated *federated = message->federated;
    SHEAF_TRY(sheaf_placement_to_proto(arena, value->federated.placement,
                                       value->federated.members->sequence.element,
                                       &federated->type));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, federated, value, members.count));
    for (size_t i = 0; i < members.count; i++)
        SHEAF_TRY(write_value(arena, members.values[i], &federated->value[i]));
    return SHEAF_OK;
}

static sheaf_status write_data(sheaf_arena *arena, const sheaf_value *value,
                               Sheaf__Value *message) {
    message->kind_case = SHEAF__VALUE__KIND_COMPUTATION;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->computation, computation));
    Sheaf__Computation *computation = message->computation;
    computation->kind_case = SHEAF__COMPUTATION__KIND_DATA;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, computation->data, data));
    computation->data->uri = (char *)value->data.uri;
    return sheaf_type_to_proto(arena, value->data.type, &computation->type);
}

/* The function from the leaves that a closure of `body` captures to that closure. */
static sheaf_node *build_maker(sheaf_builder *builder, const sheaf_computation *body,
                               size_t leaf_count) {
    sheaf_type *nested = sheaf_tuple_type(builder, body->capture_count,
                                          (const sheaf_type *const *)body->capture_types);
    sheaf_type **flat = sheaf_builder_allocate(builder, leaf_count, sizeof *flat);
    if (!nested || !flat)
        return NULL;
    sheaf_type_leaves(nested, flat);
    sheaf_node *given = sheaf_build_parameter(
        builder, sheaf_tuple_type(builder, leaf_count, (const sheaf_type *const *)flat));
    sheaf_node *captures = sheaf_build_packed(builder, nested, sheaf_build_leaves(builder, given));
    if (!captures)
        return NULL;
    return sheaf_build_lambda(
        builder, sheaf_build_closure(builder, body, body->capture_count, captures->operands));
}

static sheaf_status write_maker(sheaf_arena *arena, const sheaf_closure *closure,
                                Sheaf__Computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_computation *maker = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    SHEAF_TRY(
        sheaf_builder_finish(builder, build_maker(builder, closure->body, closure->count), &maker));
    return sheaf_computation_to_proto(arena, maker, out);
}

/* Closures may capture closures, to a depth that their types do not show. */
static bool nests_deeper(const sheaf_value *value, size_t levels) {
    const sheaf_closure *closure = sheaf_closure_of(value);
    for (size_t i = 0; closure && i < closure->count; i++)
        if (!levels || nests_deeper(closure->captured[i], levels - 1))
            return true;
    return false;
}

static sheaf_status write_function(sheaf_arena *arena, const sheaf_value *value,
                                   Sheaf__Value *message) {
    const sheaf_closure *closure = sheaf_closure_of(value);
    if (!closure)
        return sheaf_fail(SHEAF_INVALID, "a function of the kind \"%s\" cannot be sent",
                          value->function.methods->name);
    if (!closure->body->capture_count) {
        message->kind_case = SHEAF__VALUE__KIND_COMPUTATION;
        return sheaf_computation_to_proto(arena, closure->body, &message->computation);
    }
    if (nests_deeper(value, SHEAF_MAX_DEPTH))
        return sheaf_fail(SHEAF_INVALID, "closures are nested deeper than the limit of %d levels",
                          SHEAF_MAX_DEPTH);
    message->kind_case = SHEAF__VALUE__KIND_CLOSURE;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, message->closure, value__closure));
    SHEAF_TRY(SHEAF_NEW_LIST(arena, message->closure, captured, closure->count));
    for (size_t i = 0; i < closure->count; i++)
        SHEAF_TRY(write_value(arena, closure->captured[i], &message->closure->captured[i]));
    return write_maker(arena, closure, &message->closure->maker);
}

static sheaf_status write_value(sheaf_arena *arena, const sheaf_value *value, Sheaf__Value **out) {
    static sheaf_status (*const writers[])(sheaf_arena *, const sheaf_value *, Sheaf__Value *) = {
        [SHEAF_TENSOR] = write_tensor,       [SHEAF_STRUCT] = write_struct,
        [SHEAF_SEQUENCE] = write_sequence,   [SHEAF_FUNCTION] = write_function,
        [SHEAF_FEDERATED] = write_federated, [SHEAF_DATA] = write_data,
    };
    SHEAF_TRY(SHEAF_NEW_MESSAGE(arena, *out, value));
    return writers[value->kind](arena, value, *out);
}

sheaf_status sheaf_value_to_proto(sheaf_arena *arena, const sheaf_value *value,
                                  Sheaf__Value **out) {
    SHEAF_TRY(sheaf_arena_hold(arena, sheaf_retain(value)));
    return write_value(arena, value, out);
}
